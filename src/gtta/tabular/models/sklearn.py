"""scikit-learn's estimators and pipelines, and whatever else has their methods."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gtta.core.errors import require
from gtta.core.objective import Objective
from gtta.core.specs import OutputSpec
from gtta.core.types import OutputKind
from gtta.models.adapter import Adapter, Refitter, Save
from gtta.tabular.containers import Table
from gtta.tabular.models import boosters, sklearn_students
from gtta.tabular.models.booster_objectives import gives_margins
from gtta.tabular.models.sklearn_objectives import objective_of, threshold_of
from gtta.tabular.models.sklearn_parts import declared_categories, has_threshold, layers, unwrap
from gtta.tabular.spec import TableSpec

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier")
_METHODS: dict[OutputKind, str] = {"probabilities": "predict_proba", "logits": "decision_function"}


class Estimator(Adapter):
    @staticmethod
    def accepts(model: object) -> bool:
        return hasattr(model, "predict") and not (callable(model) and hasattr(model, "layers"))

    def __init__(self, model: "BaseEstimator") -> None:
        super().__init__(model)
        output_spec, self.input_spec = _describe_output(model), _describe_input(model)
        objective = objective_of(model, list(range(self.input_spec.width or 0)))
        task = "regression" if objective.loss == "ranking" else output_spec.task
        self.gives_margins = gives_margins([*layers(model)][-1])
        output = "logits" if self.gives_margins else output_spec.output
        self.output_spec = replace(output_spec, task=task, output=output, objective=objective)

    def __call__(self, X: Table) -> np.ndarray:
        if self.gives_margins:
            return self.model.predict_proba(X)[:, 1]
        method = _METHODS.get(self.output_spec.output or "labels", "predict")
        result = getattr(self.model, method)(X)
        # The targets of a multi-output classifier, side by side.
        return np.hstack(result) if isinstance(self.output_spec.classes, list) else result

    def as_version_1(self) -> Adapter | None:
        """A model with a threshold gave votes."""
        if not any(map(has_threshold, layers(self.model))):
            return None
        other = copy(self)
        objective = replace(self.output_spec.objective, threshold=None, positive=None)
        other.output_spec = replace(self.output_spec, output="labels", objective=objective)
        return other

    @staticmethod
    def refitter(model: "BaseEstimator", stated: Objective) -> Refitter | None:
        return sklearn_students.refitter(model) if _is_estimator(model) else None

    @staticmethod
    def formats(model: "BaseEstimator") -> dict[str, Save]:
        return {".skops": _save_skops} | boosters.formats_of(model) if _is_estimator(model) else {}


def _is_estimator(model: object) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


def _save_skops(model: object, path: str) -> None:
    require("skops.io", "skops").dump(model, path)


def _describe_output(model: "BaseEstimator") -> OutputSpec:
    from sklearn.base import BaseEstimator, is_regressor
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
        if is_regressor(model):
            return OutputSpec("regression")
    if (classes := getattr(model, "classes_", None)) is None:
        has_proba = hasattr(model, "predict_proba")
        return OutputSpec("classification", "probabilities") if has_proba else OutputSpec()
    *outer, last = layers(model)
    if isinstance(classes, list) and np.ndim(classes[0]) == 1:
        if not hasattr(model, "predict_proba"):
            raise TypeError("A classifier of several targets needs a predict_proba method.")
        if type(last).__name__ != "ClassifierChain":
            return OutputSpec("classification", "probabilities", [np.asarray(c) for c in classes])
        return OutputSpec("classification", "probabilities", multilabel=True)
    binarizer = getattr(last, "_label_binarizer", getattr(last, "label_binarizer_", None))
    multilabel = getattr(binarizer, "y_type_", "").startswith("multilabel")
    multilabel |= boosters.has_several_targets(last)
    pairwise = getattr(last, "decision_function_shape", None) == "ovo" and len(classes) > 2
    output: OutputKind = next((k for k, name in _METHODS.items() if hasattr(model, name)), "labels")
    if any(threshold_of(layer)[1] for layer in outer if has_threshold(layer)):
        output = "logits"
    elif pairwise and output == "logits":
        output = "labels"
    votes = type(last).__name__ in _FORESTS
    return OutputSpec("classification", output, np.asarray(classes), multilabel, votes)


def _describe_input(model: "BaseEstimator") -> TableSpec:
    direct = unwrap(model)
    if (input_spec := boosters.input_spec_of(direct)) is not None:
        return input_spec
    names = getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    if names is None:
        input_spec = TableSpec("array" if width else None, (width,))
    else:
        input_spec = TableSpec("frame", (width,), columns=tuple(names))
    if not width:
        return input_spec
    declared = list(declared_categories(direct, list(input_spec.columns or range(width))))
    return replace(
        input_spec,
        categorical=frozenset(column for column, _ in declared),
        text={column: strings for column, strings in declared if strings},
    )
