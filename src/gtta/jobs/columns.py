"""A prediction as the columns of a table."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta.core.errors import some
from gtta.core.prediction import Prediction


def result_columns(
    prediction: Prediction, level: float | None, most_classes: float = np.inf
) -> dict[str, object]:
    """With more than `most_classes`, the chosen class's probability stands for them all."""
    value, mean, classes = prediction.value, prediction.mean, prediction.classes
    if isinstance(value, list):
        raise _changing_form(*sorted({np.shape(x) for x in value})[:2])
    columns = {"prediction": value}
    if value.ndim > 1:
        names = classes if classes is not None and mean.ndim == 2 else range(value.shape[1])
        columns = {f"prediction_{name}": x for name, x in zip(names, value.T, strict=True)}
    columns["uncertainty"] = prediction.uncertainty
    if level is not None:
        columns |= coverage_columns(prediction, level)
    if classes is not None and len(classes) > most_classes and value.ndim == 1:
        return columns | {"probability": mean.max(axis=1)}
    for place, label in enumerate(() if classes is None else classes):
        if mean.ndim == 2:
            columns[f"p_{label}"] = mean[:, place]
        else:
            columns |= {f"p_{label}_{target}": p for target, p in enumerate(mean[:, place].T)}
    return columns


def with_ids(ids: pd.DataFrame, results: dict[str, object]) -> pa.Table:
    if clash := results.keys() & set(ids):
        raise ValueError(f"The output has a column {some(clash)} of its own. Rename yours.")
    return pa.table({name: pa.array(ids[name]) for name in ids} | results)


def check_same_columns(first: pa.Table, other: pa.Table) -> None:
    if first.column_names != other.column_names:
        raise _changing_form(first.column_names, other.column_names)


def _changing_form(*forms: Collection[object]) -> ValueError:
    return ValueError(
        f"The model's outputs change in form: {', and '.join(f'({some(x, 8)})' for x in forms)}. "
        "It must give the same form for every input."
    )


def coverage_columns(prediction: Prediction, level: float) -> dict[str, np.ndarray]:
    if prediction.classes is None:
        ends = dict(zip(("low", "high"), map(np.asarray, prediction.interval(level)), strict=True))
    else:
        names, marks = (
            prediction.classes.astype(str),
            np.moveaxis(np.asarray(prediction.label_set(level)), 1, -1),
        )
        sets = ["|".join(names[row]) for row in marks.reshape(-1, len(names))]
        ends = {"label_set": np.reshape(sets, marks.shape[:-1])}
    if all(x.ndim == 1 for x in ends.values()):
        return ends
    return {f"{name}_{place}": one for name, x in ends.items() for place, one in enumerate(x.T)}


def least_sure(parts: Iterable[pa.Table], count: int) -> Iterator[pa.Table]:
    """The rows with the highest uncertainty, each with its number in the input, from 1."""
    kept, seen = [], 0
    for part in parts:
        kept.append(part.add_column(0, "review_row", pa.array(seen + 1 + np.arange(len(part)))))
        joined, seen = pa.concat_tables(kept, promote_options="permissive"), seen + len(part)
        kept = [joined.sort_by([("uncertainty", "descending")]).slice(0, count)]
    yield from kept
