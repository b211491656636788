"""The user's labels and groups, checked against the inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gtta.arrays import by_row, is_tensor
from gtta.errors import some
from gtta.inputs import Data
from gtta.plan import Plan
from gtta.splits import one_for_each
from gtta.tasks import Task
from gtta.tasks.metrics import GroundTruth

_MOST_PIXELS, _PIXELS_IN_ALL = 2**14, 2**20  # sampled from one image; and times classes, from all


def read_targets(task: Task, data: Data, y: Any) -> np.ndarray:
    targets = task.targets(y)
    _check_count(data, targets)
    return targets


def read_maps(
    task: Task, data: Data, y: Any, rows: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each row that has labelled pixels: the row, its (channels, pixels) labels, and those."""
    if isinstance(y, str) or not hasattr(y, "__len__"):
        raise TypeError(f"y is a {type(y).__name__}. Pass one mask, or its path, for each input.")
    y = y if is_tensor(y) or isinstance(y, np.ndarray | list) else list(by_row(y))
    _check_count(data, y)
    for row in rows.tolist():
        labels = data.label_map(row, y[row])
        if len(pixels := np.flatnonzero(task.labelled(labels))):
            yield row, labels, pixels


def whole_map(task: Task, data: Data, y: Any, row: int) -> tuple[np.ndarray, np.ndarray] | None:
    """A row's targets, with its pixels on the last axis, and a weight of 0 on unlabelled ones."""
    for _, labels, pixels in read_maps(task, data, y, np.array([row])):
        known = task.targets(labels[None][..., pixels])[0]
        targets, weights = np.zeros((2, *known.shape[:-1], labels.shape[-1]), np.float32)
        targets[..., pixels], weights[..., pixels] = known, 1
        return targets, weights
    return None


def labelled(
    plan: Plan, data: Data, y: Any, rows: np.ndarray
) -> tuple[np.ndarray, Data, np.ndarray]:
    """Those of the rows that have labels, their inputs, and their targets. Maps are sampled."""
    if plan.schema.dense:
        return _sampled_maps(plan.task, data, y, rows, plan.seed)
    return rows, data.take(rows), read_targets(plan.task, data, y)[rows]


def _sampled_maps(
    task: Task, data: Data, y: Any, rows: np.ndarray, seed: int
) -> tuple[np.ndarray, Data, np.ndarray]:
    outputs = np.size(getattr(task, "classes", 1))
    count = int(np.clip(_PIXELS_IN_ALL // (len(rows) * outputs), 128, _MOST_PIXELS))
    rng, found = np.random.default_rng(seed), []
    for row, labels, pixels in read_maps(task, data, y, rows):
        # One from each stretch of pixels, which covers the image more evenly than chance.
        picks = pixels[((np.arange(count) + rng.random(count)) * len(pixels) / count).astype(int)]
        found.append((row, picks, task.targets(labels[None][..., picks])[0]))
    if not found:
        raise ValueError("Every pixel of these masks is ignored.")
    kept, all_picks, targets = map(np.array, zip(*found, strict=True))
    if (np.ptp(targets, axis=(0, -1)) == 0).all():
        raise ValueError(
            "All labelled pixels of these masks are alike, so there is nothing to learn from. If "
            "the masks are black and white, do not ignore 255."
        )
    picked = data.take(kept)
    picked.picks = all_picks
    return kept, picked, targets


def labelled_parts(
    stream: Iterator[tuple[Any, list[Any]]], y: Any, groups: Any, weights: Any
) -> Iterator[tuple[Any, ...]]:
    """Each part of a stream with its labels, which `y` replaces if given, groups and weights."""
    given = {"labels": y, "groups": groups, "weights": weights}
    columns = {name: list(by_row(x)) for name, x in given.items() if x is not None}
    start = 0
    for inputs, labels in stream:
        span, start = slice(start, start + len(inputs)), start + len(inputs)
        own = {name: column[span] for name, column in columns.items()}
        own.setdefault("labels", None if labels[0] is None else labels)  # type: ignore[arg-type]
        yield inputs, *map(own.get, given)
    for name, column in columns.items():
        if len(column) != start:
            raise ValueError(f"There are {start} inputs but {len(column)} {name}.")


def read_folds(folds: Any, count: int, models: int) -> np.ndarray:
    members = one_for_each("folds", folds, count)
    if models < 2:
        raise ValueError("folds says which model held each row out, so it needs a list of models.")
    if wrong := [fold for fold in pd.unique(members).tolist() if fold not in range(models)]:
        raise ValueError(
            f"folds holds {some(wrong)}, but the models are numbered 0 to {models - 1}."
        )
    return members.astype(int)


def check_shapes(targets: np.ndarray, outputs: np.ndarray) -> None:
    if targets.shape != outputs.shape:
        raise ValueError(
            f"The labels do not fit the model: each of its outputs has shape {outputs.shape[1:]}, "
            f"and each label gives {targets.shape[1:]}."
        )


def check_set_up(plan: Plan, truth: GroundTruth, outputs: np.ndarray) -> None:
    if mistake := plan.task.mistake(truth, outputs, plan.fingerprint):
        raise ValueError(mistake)


def _check_count(data: Data, labels: Any) -> None:
    if len(labels) != len(data):
        raise ValueError(f"There are {len(data)} inputs but {len(labels)} labels.")
