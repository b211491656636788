"""Looks inside scikit-learn's pipelines and wrappers."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gtta.tabular.models import boosters

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline

_THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_SELECTORS = ("RFE", "RFECV", "SelfTrainingClassifier")  # of the columns or rows of one estimator
# Each of their `estimators_` gets the same columns, and a chain's get more after those.
_ENSEMBLES = (
    *("MultiOutputRegressor", "MultiOutputClassifier", "RegressorChain", "ClassifierChain"),
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
    *("BaggingRegressor", "BaggingClassifier", "AdaBoostRegressor", "AdaBoostClassifier"),
)


def steps_with_columns(
    step: "BaseEstimator", columns: list[Hashable]
) -> "Iterator[tuple[BaseEstimator, list[Hashable]]]":
    """Each estimator within `step`, with the user's column behind each of its own."""
    step = unwrap(step)
    if hasattr(step, "steps"):
        for part, own in zip(*_through_steps(step, columns), strict=False):
            yield from steps_with_columns(part, own)
    elif hasattr(step, "transformers_"):
        for _, part, selection in step.transformers_:
            yield from steps_with_columns(part, _selected(step, selection, columns))
    elif type(step).__name__ in _SELECTORS:
        yield from steps_with_columns(step.estimator_, _columns_after(step, columns))
    else:
        yield step, columns
        parts = [part for _, part in getattr(step, "transformer_list", [])] + members(step)
        parts += [c.estimator for c in getattr(step, "calibrated_classifiers_", [])[:1]]
        drawn = getattr(step, "estimators_features_", [range(len(columns))] * len(parts))
        for part, places in zip(parts, drawn, strict=False):
            yield from steps_with_columns(part, [columns[i] for i in places if i < len(columns)])


def members(model: "BaseEstimator") -> "list[BaseEstimator]":
    """The fitted models of an ensemble that could hold any kind."""
    if hasattr(model, "named_estimators_"):
        return [part for part in model.named_estimators_.values() if part != "drop"]
    if type(model).__name__ == "RANSACRegressor":
        return [model.estimator_]
    return list(model.estimators_) if type(model).__name__ in _ENSEMBLES else []


def declared_categories(
    model: "BaseEstimator", columns: list[Hashable]
) -> Iterator[tuple[Hashable, list[str]]]:
    """The columns that the model reads as categories, each with the strings among its levels."""
    for step, own in steps_with_columns(model, columns):
        if hasattr(step, "categories_"):
            for column, levels in zip(own, step.categories_, strict=False):
                yield column, [level for level in levels if isinstance(level, str)]
        elif getattr(step, "is_categorical_", None) is not None:
            yield from (
                (c, []) for c, is_it in zip(own, step.is_categorical_, strict=False) if is_it
            )
        elif type(step).__name__ == "CategoricalNB":
            yield from ((column, []) for column in own)
        elif (input_spec := boosters.input_spec_of(step)) is not None:
            yield from ((c, []) for place, c in enumerate(own) if place in input_spec.categorical)


def _selected(
    transformer: "ColumnTransformer", selection: slice | ArrayLike, columns: list[Hashable]
) -> list[Hashable]:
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


def _through_steps(
    pipeline: "Pipeline", columns: list[Hashable]
) -> "tuple[list[BaseEstimator], list[list[Hashable]]]":
    """Its steps, and the user's columns before each and after the last."""
    parts = [part for _, part in pipeline.steps if part not in (None, "passthrough")]
    each = [columns]
    for part, following in zip_longest(parts, parts[1:]):
        each.append(_columns_after(part, each[-1], getattr(following, "feature_names_in_", None)))
    return parts, each


def _columns_after(
    step: "BaseEstimator", columns: list[Hashable], named: Iterable[str] | None = None
) -> list[Hashable]:
    """Which of the user's columns each output of `step` is, with None for a new one.

    `named` are the outputs' names as the next step saw them, for a step that does not give them.
    """
    if hasattr(step := unwrap(step), "steps"):
        return list(_through_steps(step, columns)[1][-1])
    if hasattr(step, "transformers_"):
        found: list[Hashable] = []
        for name, part, selection in step.transformers_:
            places = step.output_indices_[name]
            if count := places.stop - places.start:
                own = _columns_after(part, _selected(step, selection, columns))
                found += own if len(own) == count else [None] * count
        return found
    if hasattr(step, "transformer_list"):
        parts = [part for _, part in step.transformer_list if part != "drop"]
        return [column for part in parts for column in _columns_after(part, columns)]
    names = getattr(step, "feature_names_in_", None)
    with suppress(AttributeError, ValueError):  # as from a step that has no names, or no state
        named = step.get_feature_names_out()
        names = [f"x{i}" for i in range(len(columns))] if names is None else names
    if names is None or named is None:
        return columns  # most steps without names work on each column in place
    return list(map(dict(zip(names, columns, strict=False)).get, named))


def has_threshold(model: object) -> bool:
    return type(model).__name__ in _THRESHOLDS


def _wrapped(model: "BaseEstimator", fully: bool) -> "BaseEstimator | None":
    if type(model).__name__ == "FrozenEstimator":
        return model.estimator
    if fully and has_threshold(model):
        return getattr(model, "estimator_", model.estimator)
    names = ("best_estimator_", "regressor_")[: 1 + fully]
    return next((getattr(model, name) for name in names if hasattr(model, name)), None)


def unwrap(model: "BaseEstimator", fully: bool = True) -> "BaseEstimator":
    """The estimator within a freeze or a search. `fully`: also within a threshold or a link."""
    inner = _wrapped(model, fully)
    return model if inner is None else unwrap(inner, fully)


def inner_step(model: "BaseEstimator") -> "BaseEstimator | None":
    """The one estimator whose outputs this one hands on, or None."""
    if (inner := _wrapped(model, fully=True)) is not None:
        return inner
    if type(model).__name__ in _SELECTORS:
        return model.estimator_
    return model.steps[-1][1] if hasattr(model, "steps") else None


def layers(model: "BaseEstimator") -> "Iterator[BaseEstimator]":
    """The model, and each estimator on the way to the one that predicts."""
    while model is not None:
        yield model
        model = inner_step(model)
