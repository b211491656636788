"""What the engine and tuning need of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from gtta.arrays import Array, Filling, to_numpy
from gtta.conformal import Calibration, Widths
from gtta.description import Gives
from gtta.errors import check_choice
from gtta.geometry import Route
from gtta.objective import Objective
from gtta.prediction import Prediction
from gtta.tasks.metrics import GroundTruth, Metric, from_function
from gtta.tasks.reducers import Kept, Outcome, Reducer, RunningMean
from gtta.tasks.scaling import Scaling

# From what a model returned to its soft output, in the library and on the device of an example.
Reader = Callable[[Any, Array], Array]


class Task(ABC):
    """A task's options. Subclasses are frozen dataclasses, and `settle` fills in what is open."""

    name: ClassVar[str]
    shown: ClassVar[tuple[str, ...]]  # the metrics of every report
    watched: ClassVar[tuple[str, ...]] = ()  # those that must not get worse unseen
    temperatures: ClassVar[np.ndarray] = np.ones(1)  # those that tuning may choose
    dense: ClassVar[tuple[bool, ...]] = (False,)  # whether it may have an output for each pixel
    teaches: ClassVar[bool] = True  # whether it can be distilled
    calibrates: ClassVar[bool] = True  # whether it has intervals or label sets
    compares: ClassVar[bool] = True  # whether two results have a squared distance
    combine: str
    objective: Objective = Objective()

    @staticmethod
    def recognises(output: Any) -> bool:
        """Whether one input's output can only be this task's."""
        return False

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]: ...

    @abstractmethod
    def settle(self, gives: Sequence[Gives], outputs: Sequence[Any], output: str | None) -> Self:
        """Decide once, from each model's word and its outputs on a sample, how to read them."""

    @abstractmethod
    def reader(self, gives: Gives) -> Reader: ...

    @abstractmethod
    def targets(self, y: Any) -> np.ndarray:
        """The soft output of a perfect model."""

    @abstractmethod
    def finish(self, outcome: Outcome) -> Prediction: ...

    def predicted(self, outcome: Outcome) -> Prediction:
        """As `finish`, also where the inputs differ in size."""
        return Prediction.join([self.finish(part) for part in outcome.alike()])

    @abstractmethod
    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        """For each input, the share of passes in the fullest bin of their histogram (Eq. 11)."""

    @abstractmethod
    def metric_arguments(self) -> list[Callable[[np.ndarray], Any]]:
        """The forms in which a user's metric might want an output. The last is that of `y`."""

    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration:
        raise NotImplementedError

    def with_objective(self, gives: Sequence[Gives]) -> Self:
        """Settled for these models' objective, where it has none yet."""
        return self

    def for_teaching(self) -> Self:
        """With the options under which an outcome holds all that `teach` needs."""
        return self

    def for_another_model(self) -> Self:
        """Without what was settled for this model alone."""
        return self

    @property
    def choices(self) -> np.ndarray | None:
        """The labels that axis 1 of a soft output stands for. None if it holds no probabilities."""
        return None

    def distance(self, ours: Any, theirs: Any) -> float:
        """Between two results for one input: for arrays, the mean squared one."""
        return float(np.mean((ours - theirs) ** 2))

    def teach(self, outcome: Outcome) -> tuple[Any, Any]:
        """For each input, the target for a student, and how far each part of it is trusted."""
        raise NotImplementedError

    def teach_truth(self, targets: np.ndarray, outputs: Array) -> tuple[Any, Any]:
        """True targets in the form that `teach` gives. `outputs` are the student's."""
        return targets, np.ones_like(targets)

    def truth_weights(self, targets: np.ndarray) -> np.ndarray:
        """How much each true target counts for a student, by the model's objective."""
        return np.ones(targets.shape)

    def student_loss(self, outputs: Array, targets: Any, weights: Any, covered: Array) -> Array:
        """The mean over a batch, with its gradient. `covered`, if not None, marks what counts."""
        raise NotImplementedError

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths | None:
        """How errors vary in size, where the task has intervals."""
        return None

    @property
    def input_options(self) -> dict[str, Any]:
        """Those of its options that say how inputs reach the model."""
        return {}

    def moved_back(self, outputs: Array, route: Route) -> tuple[Array, Array]:
        """One pass's outputs in the inputs' own coordinates, and which were covered, or None."""
        return route.undo(outputs), route.covered and route.covered.beside(outputs)

    @property
    def own_metric(self) -> str:
        """The name of the one that decides by default: the model's objective, where it has one."""
        return self.shown[0]

    @property
    def assumption(self) -> str:
        """What the model is taken to be trained for, in words. Empty if the task settles that."""
        return ""

    def reported(self) -> list[Metric]:
        return [self.named_metric(name) for name in (self.own_metric, *self.shown)]

    def watched_metrics(self) -> list[Metric]:
        own = [self.own_metric] * bool(self.objective.given())
        return [self.named_metric(name) for name in (*self.watched, *own)]

    def mistake(self, truth: GroundTruth, outputs: np.ndarray, usual: Any) -> str | None:
        """The likely cause, if the plain outputs and the labels cannot belong together.

        `usual` are the model's outputs on ordinary inputs, or None.
        """
        return None

    def labelled(self, label_map: np.ndarray) -> np.ndarray:
        """Which pixels have a label, of labels with shape (channels, pixels)."""
        return np.isfinite(label_map).all(axis=0)

    @property
    def keeps_outputs(self) -> bool:
        """Whether its reducer holds on to each pass's output."""
        return self.combine == "median"

    def can_cache(self, pixels: int) -> bool:
        """Whether tuning can keep every pass's output, for inputs of so many pixels in all."""
        return True

    def under(self, is_plain: bool, options: dict[str, Any]) -> Self:
        """As it combines one mixture's outputs. The plain one has nothing to vote on."""
        return replace(self, combine="mean") if is_plain else self  # type: ignore[type-var]

    def gather(self, count: int, batches: Iterable[tuple[np.ndarray, Outcome]]) -> Outcome:
        """One outcome for all inputs, from each batch's rows and outcome."""
        columns = [Filling(count) for _ in fields(Outcome)]
        for rows, outcome in batches:
            for column, part in zip(columns, vars(outcome).values(), strict=True):
                column.put(rows, part)
        return Outcome(*(column.whole for column in columns))

    def pooled(self, outputs: Sequence[Array]) -> Array:
        """The outputs of a list of models, as those of one."""
        return sum(outputs[1:], outputs[0]) / len(outputs)

    def fingerprint(self, outputs: np.ndarray) -> np.ndarray:
        return self.magnified(outputs.astype(np.float64), floor=1e-5)

    def reducer(self, count: int, agreement_scales: Sequence[float] | None = None) -> Reducer:
        if agreement_scales is not None:
            return Kept(count, self.combine == "median", (self.agreement, agreement_scales))
        return Kept(count, median=True) if self.combine == "median" else RunningMean(count)

    def temper(self, outputs: Array, temperatures: np.ndarray) -> Array:
        """Outputs, of shape (passes, inputs, ...), as they enter the reducer."""
        return outputs

    def rescaled(self, mean: Array, scaling: Scaling | None) -> Array:
        """The mean of any mixture but the plain model itself, as it is handed out."""
        return mean

    @property
    def takes_bias(self) -> bool:
        """Whether tuning may fit a `Scaling`."""
        return False

    @property
    def one_pass_scaling(self) -> Scaling | None:
        """What even a plan of one plain pass does to the outputs."""
        return None

    def decide(self, soft: np.ndarray) -> np.ndarray:
        """The place of each answer among the `choices`."""
        raise NotImplementedError

    def margin(self, mean: Array) -> Array:
        """How far each input is from another of its `choices`."""
        raise NotImplementedError

    def scaled(self, soft: np.ndarray) -> np.ndarray:
        """An output as (inputs, numbers), in units whose squared distance is the tuning loss."""
        return soft.reshape(len(soft), -1)

    def magnified(self, soft: np.ndarray, floor: float) -> np.ndarray:
        """An output on a scale where a change shows even if the model is sure, down to `floor`."""
        return soft

    def trial_outputs(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Good and bad ones, on which a user's metric shows which way is better."""
        if len(targets) == 1:  # one mask, whose pixels are on the last axis
            good = 0.9 * targets + 0.1 * targets.mean(axis=-1, keepdims=True)
            return good, np.roll(good, 1, axis=1)
        good = 0.9 * targets + 0.1 * targets.mean(axis=0)
        return good, good[np.random.default_rng(0).permutation(len(good))]

    def metric(self, metric: Any, targets: np.ndarray) -> Metric:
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

    def to_dict(self) -> dict[str, Any]:
        options = {own.name: getattr(self, own.name) for own in fields(self)}  # type: ignore[arg-type]
        options.pop("objective", None)
        return (
            options | {"objective": self.objective.to_dict()} if self.objective.given() else options
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        if "objective" in saved:
            saved = saved | {"objective": Objective.from_dict(saved["objective"])}
        return cls(**saved)


def settled_objective(task: Task, gives: Sequence[Gives]) -> Objective:
    """The task's own if it has one, as a saved plan's does. The schema keeps what is of columns."""
    said = gives[0].objective
    found = task.objective if task.objective.given() else said
    return replace(found, link=found.link or said.link, monotone=None, missing=None)


def fullest_bin(bins: np.ndarray) -> np.ndarray:
    from scipy.stats import mode

    counts = mode(bins, axis=0).count
    return counts.reshape(len(counts), -1).mean(axis=1) / len(bins)


def as_labels(y: Any) -> np.ndarray:
    labels = to_numpy(y)
    if labels.ndim == 0:
        raise TypeError(f"y is a {type(y).__name__}. Pass one label for each input.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
