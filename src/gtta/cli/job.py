"""What every command's work shares: the models, and the columns of a result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta.api import GTTA
from gtta.committee import Committee
from gtta.files.atomic import check_writable
from gtta.models.specs import load_model
from gtta.prediction import Prediction
from gtta.tasks import Classification, Segmentation, Task


@dataclass(frozen=True)
class Sources:
    """The options that say where labels and the like are."""

    targets: Sequence[str] = ()
    groups: str | None = None
    folds: str | None = None
    ids: Sequence[str] = ()
    kinds: dict[str, str] | None = None
    decimal: str | None = None
    labels: Path | None = None
    masks: Path | None = None
    unlabelled: bool = False


def load_models(
    specs: list[str], weights: Path | None, device: str | None, select: str | None = None
) -> Committee:
    chosen = int(select) if select and select.isdigit() else select
    return Committee.of([load_model(spec, weights, device=device) for spec in specs], chosen)


def task_from(
    name: str | None,
    classes: list[str] | None,
    multilabel: bool,
    ignore: int | None,
    tile: int | None,
) -> Task | str | None:
    shared: dict[str, Any] = {"classes": classes or None, "multilabel": multilabel}
    if name == "segmentation" or ignore is not None or tile:
        return Segmentation(ignore=ignore, tile=tile, **shared)
    return Classification(**shared) if classes or multilabel else name


def load_plan(path: Path | None, committee: Committee, tile: int | None) -> GTTA:
    if path and tile:
        raise ValueError("A plan has its own tile size. Pass --tile to gtta tune.")
    if path:
        return GTTA.load(path, committee.members)
    return GTTA(committee.members, task_from(None, None, False, None, tile)).inspect()


def check_output(out: Path, specs: list[str], *inputs: Path | None) -> None:
    modules = [f"{spec.partition(':')[0].removesuffix('.py')}.py" for spec in specs]
    check_writable(out, [Path(path) for path in (*inputs, *specs, *modules) if path])


def values(frame: pd.DataFrame) -> np.ndarray | None:
    return None if frame.empty else frame.squeeze(axis=1).to_numpy()


def result_columns(
    prediction: Prediction, level: float | None, most_classes: float = np.inf
) -> dict[str, Any]:
    """With more than `most_classes`, the chosen class's probability stands for them all."""
    value, mean, classes = prediction.value, prediction.mean, prediction.classes
    columns = {"prediction": value}
    if value.ndim > 1:
        names = classes if classes is not None and mean.ndim == 2 else range(value.shape[1])
        columns = {f"prediction_{name}": x for name, x in zip(names, value.T, strict=True)}
    columns["uncertainty"] = prediction.uncertainty
    if level is not None:
        columns |= _coverage_columns(prediction, level)
    if classes is not None and len(classes) > most_classes and value.ndim == 1:
        return columns | {"probability": mean.max(axis=1)}
    for place, label in enumerate(() if classes is None else classes):
        if mean.ndim == 2:
            columns[f"p_{label}"] = mean[:, place]
        else:
            columns |= {f"p_{label}_{target}": p for target, p in enumerate(mean[:, place].T)}
    return columns


def _coverage_columns(prediction: Prediction, level: float) -> dict[str, Any]:
    if prediction.classes is None:
        ends = dict(zip(("low", "high"), prediction.interval(level), strict=True))
    else:
        names, marks = (
            prediction.classes.astype(str),
            np.moveaxis(prediction.label_set(level), 1, -1),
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
