"""What a task adds to be scored and tuned, to be calibrated, and to be distilled."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from gtta.core.conformal import Calibration, Widths
from gtta.core.errors import check_choice
from gtta.core.metrics import GroundTruth, Metric, from_function
from gtta.core.reducers import Outcome
from gtta.core.scaling import Scaling
from gtta.core.task import Task
from gtta.core.types import Array, ArrayEach, Labels, MetricLike, Taught


class Scoring(Task):
    """A task that has labels and metrics, as `tune` and `evaluate` need."""

    shown: ClassVar[tuple[str, ...]]  # the metrics of every report
    watched: ClassVar[tuple[str, ...]] = ()  # those that must not get worse unseen
    temperatures: ClassVar[np.ndarray] = np.ones(1)  # those that tuning may choose
    listed_metric: ClassVar[str] = ""  # the label of one that a report lists for each input
    scores_each_input: ClassVar[bool] = True  # whether its metrics mean anything for one alone

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]: ...

    @abstractmethod
    def targets(self, y: Labels) -> np.ndarray:
        """The soft output of a perfect model."""

    @abstractmethod
    def metric_arguments(self) -> list[Callable[[np.ndarray], object]]:
        """The forms in which a user's metric might want an output. The last is that of `y`."""

    @property
    def own_metric(self) -> str:
        """The name of the one that decides by default: the model's objective, where it has one."""
        return self.shown[0]

    def reported(self) -> list[Metric]:
        return [self.named_metric(name) for name in (self.own_metric, *self.shown)]

    def watched_metrics(self) -> list[Metric]:
        own = [self.own_metric] * bool(self.objective.given())
        return [self.named_metric(name) for name in (*self.watched, *own)]

    def mistake(
        self, truth: GroundTruth, outputs: np.ndarray, usual: np.ndarray | None
    ) -> str | None:
        """The likely cause, if the plain outputs and the labels cannot belong together.

        `usual` are the model's outputs on ordinary inputs, or None.
        """
        return None

    @property
    def takes_bias(self) -> bool:
        """Whether tuning may fit a `Scaling`."""
        return False

    @property
    def one_pass_scaling(self) -> Scaling | None:
        """What even a plan of one plain pass does to the outputs."""
        return None

    def trial_outputs(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Good and bad ones, on which a user's metric shows which way is better."""
        if len(targets) == 1:  # one mask, whose pixels are on the last axis
            good = 0.9 * targets + 0.1 * targets.mean(axis=-1, keepdims=True)
            return good, np.roll(good, 1, axis=1)
        good = 0.9 * targets + 0.1 * targets.mean(axis=0)
        return good, good[np.random.default_rng(0).permutation(len(good))]

    def metric(self, metric: MetricLike | None, targets: np.ndarray) -> Metric:
        if callable(metric):
            return from_function(
                metric, targets, *self.trial_outputs(targets), self.metric_arguments()
            )
        if not metric and not self.objective.is_known:
            raise ValueError(
                f"The model's objective is {self.objective.loss}, which gtta does not know, so it "
                "cannot judge a gain. Pass metric= (--metric), or state the nearest objective."
            )
        return self.named_metric(metric or self.own_metric)

    def named_metric(self, name: str) -> Metric:
        check_choice("metric", name, self.metrics)
        return self.metrics[name]

    def label_in_brief(self, label: object) -> object:
        """As a report shows it beside a prediction."""
        return label


class Calibrating(Scoring):
    """A task that has prediction intervals or label sets."""

    @abstractmethod
    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration: ...

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths | None:
        """How errors vary in size, where the task has intervals."""
        return None


class Teaching(Scoring):
    """A task whose plan can be distilled into a student."""

    @abstractmethod
    def teach(self, outcome: Outcome) -> Taught:
        """For each input, the target for a student, and how far each part of it is trusted."""

    @abstractmethod
    def student_loss(
        self,
        outputs: Array,
        targets: ArrayEach,
        weights: ArrayEach,
        covered: Array | None,
    ) -> Array:
        """The mean over a batch, with its gradient. `covered`, if not None, marks what counts."""

    def for_teaching(self) -> Self:
        """With the options under which an outcome holds all that `teach` needs."""
        return self

    def for_another_model(self) -> Self:
        """Without what was resolved for this model alone."""
        return self

    def distance(self, ours: Any, theirs: Any) -> float:
        """Between two results for one input: for arrays, the mean squared one."""
        return float(np.mean((ours - theirs) ** 2))

    def teach_truth(self, targets: np.ndarray, outputs: Array) -> Taught:
        """True targets in the form that `teach` gives. `outputs` are the student's."""
        return targets, np.ones_like(targets)

    def truth_weights(self, targets: np.ndarray) -> np.ndarray:
        """How much each true target counts for a student, by the model's objective."""
        return np.ones(targets.shape)
