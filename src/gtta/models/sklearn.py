"""scikit-learn's estimators and pipelines, and whatever else has their methods."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gtta.description import Gives, Needs
from gtta.models import boosters
from gtta.models.base import Adapter

# These have a decision rule of their own, which their probabilities do not show.
_OWN_RULE = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier")
_METHODS = {"probabilities": "predict_proba", "logits": "decision_function"}


class Estimator(Adapter):
    @staticmethod
    def accepts(model: Any) -> bool:
        return hasattr(model, "predict") and not (callable(model) and hasattr(model, "layers"))

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.gives = _describe_output(model)
        self.needs = _describe_input(model)

    def __call__(self, X: Any) -> Any:
        result = getattr(self.model, _METHODS.get(self.gives.output or "", "predict"))(X)
        # The targets of a multi-output classifier, side by side.
        return np.hstack(result) if isinstance(self.gives.classes, list) else result


def _describe_output(model: Any) -> Gives:
    from sklearn.base import BaseEstimator, is_regressor
    from sklearn.utils.validation import check_is_fitted

    is_estimator = isinstance(model, BaseEstimator)
    if is_estimator:
        check_is_fitted(model)
    classes = getattr(model, "classes_", None)
    if classes is None or (is_estimator and is_regressor(model)):
        if is_estimator and is_regressor(model):
            return Gives("regression")
        return (
            Gives("classification", "probabilities") if hasattr(model, "predict_proba") else Gives()
        )
    last = _last_step(model)
    if isinstance(classes, list) and np.ndim(classes[0]) == 1:
        if not hasattr(model, "predict_proba"):
            raise TypeError("A classifier of several targets needs a predict_proba method.")
        if type(last).__name__ != "ClassifierChain":
            return Gives("classification", "probabilities", [np.asarray(c) for c in classes])
        return Gives("classification", "probabilities", multilabel=True)
    binarizer = getattr(last, "_label_binarizer", getattr(last, "label_binarizer_", None))
    multilabel = getattr(binarizer, "y_type_", "").startswith("multilabel")
    multilabel |= boosters.has_several_targets(last)
    pairwise = getattr(last, "decision_function_shape", None) == "ovo" and len(classes) > 2
    output = next((kind for kind, method in _METHODS.items() if hasattr(model, method)), "labels")
    if type(last).__name__ in _OWN_RULE or (pairwise and output == "logits"):
        output = "labels"
    votes = type(last).__name__ in _FORESTS
    return Gives("classification", output, np.asarray(classes), multilabel, votes)


def _describe_input(model: Any) -> Needs:
    direct = unwrap(model)
    if (needs := boosters.needs_of(direct)) is not None:
        return needs
    names = getattr(model, "feature_names_in_", None)
    width = getattr(model, "n_features_in_", None)
    if names is None:
        needs = Needs(width=width, container="array" if width else None)
    else:
        needs = Needs(tuple(names), width, "frame")
    if not width:
        return needs
    declared = list(_declared(direct, list(needs.columns or range(width))))
    return replace(
        needs,
        categorical=frozenset(column for column, _ in declared),
        text={column: strings for column, strings in declared if strings},
    )


def _declared(step: Any, columns: list[Hashable]) -> Iterator[tuple[Hashable, list[str]]]:
    """The columns that `step` reads as categories, each with the strings among its levels."""
    step = unwrap(step)
    if hasattr(step, "steps"):
        for _, part in step.steps:
            if part not in (None, "passthrough"):
                yield from _declared(part, columns)
                columns = _columns_after(part, columns)
    elif hasattr(step, "transformers_"):
        for _, part, selection in step.transformers_:
            yield from _declared(part, _selected(step, selection, columns))
    elif hasattr(step, "categories_"):
        for column, levels in zip(columns, step.categories_, strict=False):
            yield column, [level for level in levels if isinstance(level, str)]
    elif getattr(step, "is_categorical_", None) is not None:
        yield from (
            (c, []) for c, is_it in zip(columns, step.is_categorical_, strict=False) if is_it
        )
    elif type(step).__name__ == "CategoricalNB":
        yield from ((column, []) for column in columns)
    elif (needs := boosters.needs_of(step)) is not None:
        yield from ((c, []) for place, c in enumerate(columns) if place in needs.categorical)
    else:  # unions, and ensembles such as voting, stacking and calibration
        parts = [part for _, part in getattr(step, "transformer_list", [])]
        parts += [c.estimator for c in getattr(step, "calibrated_classifiers_", [])[:1]]
        parts += list(getattr(step, "named_estimators_", {}).values())
        for part in parts:
            yield from _declared(part, columns)


def _selected(transformer: Any, selection: Any, columns: list[Hashable]) -> list[Hashable]:
    """The columns that a ColumnTransformer gives to one of its parts."""
    if len(columns) != transformer.n_features_in_:
        return []
    import pandas as pd

    places = pd.Series(range(len(columns)), getattr(transformer, "feature_names_in_", None))
    keys = (
        [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection)
    )
    by_name = any(isinstance(key, str) for key in keys)
    return [columns[i] for i in np.ravel((places.loc if by_name else places.iloc)[selection])]


def _columns_after(step: Any, columns: list[Hashable]) -> list[Hashable]:
    """Which of the user's columns each output of `step` is, traced by name. None: a new one."""
    try:
        names = getattr(step, "feature_names_in_", [f"x{i}" for i in range(len(columns))])
        origins = dict(zip(names, columns, strict=True))
        return [origins.get(name.rpartition("__")[2]) for name in step.get_feature_names_out()]
    except (AttributeError, ValueError):
        return columns  # most steps without names work on each column in place


def unwrap(model: Any, targets: bool = True) -> Any:
    """The estimator within a freeze or a search, and with `targets` within a change of targets."""
    if type(model).__name__ == "FrozenEstimator":
        return unwrap(model.estimator, targets)
    for attribute in ("best_estimator_", "regressor_")[: 1 + targets]:
        if hasattr(model, attribute):
            return unwrap(getattr(model, attribute), targets)
    return model


def _last_step(model: Any) -> Any:
    model = unwrap(model)
    return _last_step(model.steps[-1][1]) if hasattr(model, "steps") else model
