"""The user's labels and groups, checked against the inputs."""

import sys
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from gtta.core.arrays import by_row
from gtta.core.data import Data
from gtta.core.errors import some
from gtta.core.reducers import Outcome
from gtta.core.scoring import Scoring, Teaching
from gtta.core.splits import one_for_each
from gtta.core.types import Array, LabelledPart, Labels, Part, Taught

Run = Callable[[Data], dict[str, Outcome]]  # by who gave it: "plain", "tta", perhaps "student"
Scored = Iterator[
    tuple[slice | list[int], np.ndarray, dict[str, Outcome]]
]  # rows, their targets and outcomes
Answers = Callable[[np.ndarray, Array], Taught]  # rows and outputs to targets and weights
_CACHED_NUMBERS = 2**26  # of all views' outputs together, which is 0.5 GB


@dataclass(frozen=True)
class LabelReader:
    """Reads one label for each input. A kind of input with other labels has a subclass."""

    task: Scoring
    seed: int

    # The most inputs whose labels are read: to calibrate, to plot, and to check before long work.
    most_calibrated: ClassVar[int] = 100_000
    most_plotted: ClassVar[int] = sys.maxsize
    most_checked: ClassVar[int] = sys.maxsize
    notes: ClassVar[tuple[str, ...]] = ()  # for a report that rests on `sample`

    def targets(self, data: Data, y: Labels) -> np.ndarray:
        targets = self.task.targets(y)
        check_label_count(data, targets)
        return targets

    def sample(
        self, data: Data, y: Labels, rows: np.ndarray
    ) -> tuple[np.ndarray, Data, np.ndarray]:
        """Those of the rows that have labels, their inputs, and their targets."""
        return rows, data.take(rows), self.targets(data, y)[rows]

    def most_cached(self, data: Data, y: Labels, passes: float) -> int:
        """For how many inputs memory holds the outputs of so many passes."""
        return int(_CACHED_NUMBERS / (np.size(self.targets(data, y)[:1]) * passes))

    def scored(self, run: Run, data: Data, y: Labels) -> Scored:
        yield slice(None), self.targets(data, y), run(data)

    def answers(self, task: Teaching, data: Data, y: Labels) -> Answers:
        """The labels, as a student learns them."""
        targets = self.targets(data, y)
        data.check_whole()
        if not task.objective.class_weights:
            return lambda rows, outputs: task.teach_truth(targets[rows], outputs)
        weights = task.truth_weights(targets)
        return lambda rows, outputs: (targets[rows], weights[rows])


def labelled_parts(
    stream: Iterator[Part],
    y: Labels | None,
    groups: Labels | None,
    weights: Labels | None,
) -> Iterator[LabelledPart]:
    """Each part of a stream with its labels, which `y` replaces if given, groups and weights."""
    given = {"labels": y, "groups": groups, "weights": weights}
    columns = {name: list(by_row(x)) for name, x in given.items() if x is not None}
    start = 0
    for inputs, labels in stream:
        span, start = slice(start, start + len(inputs)), start + len(inputs)
        own = {name: column[span] for name, column in columns.items()}
        own.setdefault("labels", None if labels[0] is None else labels)  # type: ignore[arg-type]
        yield inputs, own.get("labels"), own.get("groups"), own.get("weights")
    for name, column in columns.items():
        if len(column) != start:
            raise ValueError(f"There are {start} inputs but {len(column)} {name}.")


def read_folds(folds: Labels, count: int, models: int) -> np.ndarray:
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


def check_label_count(data: Data, labels: Sized) -> None:
    if len(labels) != len(data):
        raise ValueError(f"There are {len(data)} inputs but {len(labels)} labels.")
