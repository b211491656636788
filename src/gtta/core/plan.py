"""A plan as plain data: which passes to run, and how much each counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtta.core.conformal import Calibration, Widths
from gtta.core.labels import LabelReader
from gtta.core.metrics import GroundTruth
from gtta.core.scaling import Scaling
from gtta.core.schema import Schema
from gtta.core.scoring import Scoring, Teaching
from gtta.core.seen import Seen
from gtta.core.task import Task
from gtta.core.view import Plain, Statistics, View


@dataclass(frozen=True)
class Step:
    """A view's passes, which share its weight equally."""

    view: View
    weight: float = 1.0
    temperature: float = 1.0


@dataclass(frozen=True)
class Mixture:
    steps: tuple[Step, ...] = (Step(Plain()),)
    # Pairs of a number of steps and a margin. An input that has that margin by then is done.
    exits: tuple[tuple[int, float], ...] = ()
    # σₐ of each step. If set, each input uses the one step that Eq. 11 chooses for it.
    agreement_scales: tuple[float, ...] | None = None
    options: tuple[tuple[str, Any], ...] = ()  # of the task, by name, where the user left them open
    scaling: Scaling | None = None  # of the passes' mean
    # These describe this very mixture's errors, so a new mixture starts without them.
    widths: Widths | None = field(default=None, compare=False)
    calibration: Calibration | None = field(default=None, compare=False)

    @property
    def passes(self) -> int:
        return sum(step.view.n for step in self.steps)

    @property
    def is_plain(self) -> bool:
        return not self.options and all(step.view == Plain() for step in self.steps)

    @property
    def adjustments(self) -> list[str]:
        """What a mixture of one plain pass does to it, in words."""
        found = ["a temperature"] * (self.steps[0].temperature != 1)
        if self.scaling and self.scaling.bias:
            return ["a temperature", "a bias for each class"]
        return ["its quantiles in order"] if self.scaling else found


def alone(view: View) -> Mixture:
    return Mixture((Step(view),))


def evenly(views: Sequence[View]) -> Mixture:
    """Every pass counts alike."""
    total = sum(view.n for view in views)
    return Mixture(tuple(Step(view, view.n / total) for view in views))


@dataclass(frozen=True, eq=False)
class Plan:
    schema: Schema
    task: Task
    seed: int
    statistics: Statistics = field(default_factory=dict)
    mixture: Mixture = Mixture()
    rival: Mixture = Mixture()  # the best that one plain pass gave on the labels, for reports
    fingerprint: np.ndarray | None = None  # the model's outputs on the schema's probe
    seen: dict[str, Seen] = field(default_factory=dict)  # the inputs of "fit" and of "tune"

    @property
    def scoring(self) -> Scoring:
        if not isinstance(self.task, Scoring):
            raise ValueError(f"There are no metrics for {self.task.name}.")
        return self.task

    @property
    def teaching(self) -> Teaching:
        if not isinstance(self.task, Teaching):
            raise ValueError(f"There is no distillation for {self.task.name}.")
        return self.task

    @property
    def labels(self) -> LabelReader:
        return self.schema.label_reader(self.scoring, self.seed)

    def check_set_up(self, truth: GroundTruth, outputs: np.ndarray) -> None:
        if mistake := self.scoring.mistake(truth, outputs, self.fingerprint):
            raise ValueError(mistake)
