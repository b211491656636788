"""What every command's work shares: the models, and the columns of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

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


def result_columns(prediction: Prediction, most_classes: float = np.inf) -> dict[str, Any]:
    """With more than `most_classes`, the chosen class's probability stands for them all."""
    value, mean, classes = prediction.value, prediction.mean, prediction.classes
    columns = {"prediction": value}
    if value.ndim > 1:
        names = classes if classes is not None and mean.ndim == 2 else range(value.shape[1])
        columns = {f"prediction_{name}": x for name, x in zip(names, value.T, strict=True)}
    columns["uncertainty"] = prediction.uncertainty
    if classes is not None and len(classes) > most_classes and value.ndim == 1:
        return columns | {"probability": mean.max(axis=1)}
    for place, label in enumerate(() if classes is None else classes):
        if mean.ndim == 2:
            columns[f"p_{label}"] = mean[:, place]
        else:
            columns |= {f"p_{label}_{target}": p for target, p in enumerate(mean[:, place].T)}
    return columns
