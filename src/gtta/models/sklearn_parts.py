"""Looks inside scikit-learn's pipelines and wrappers."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from gtta.models import boosters


def declared_categories(step: Any, columns: list[Hashable]) -> Iterator[tuple[Hashable, list[str]]]:
    """The columns that `step` reads as categories, each with the strings among its levels."""
    step = unwrap(step)
    if hasattr(step, "steps"):
        for _, part in step.steps:
            if part not in (None, "passthrough"):
                yield from declared_categories(part, columns)
                columns = _columns_after(part, columns)
    elif hasattr(step, "transformers_"):
        for _, part, selection in step.transformers_:
            yield from declared_categories(part, _selected(step, selection, columns))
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
            yield from declared_categories(part, columns)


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


def last_step(model: Any) -> Any:
    model = unwrap(model)
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model
