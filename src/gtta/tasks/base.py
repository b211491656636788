"""What the engine and tuning need of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from gtta.arrays import Array, to_numpy
from gtta.conformal import Calibration, Widths
from gtta.description import Gives
from gtta.errors import check_choice
from gtta.prediction import Prediction
from gtta.tasks.metrics import Metric, from_function
from gtta.tasks.reducers import Kept, Outcome, Reducer, RunningMean

# From what a model returned to its soft output, in the library and on the device of an example.
Reader = Callable[[Any, Array], Array]


class Task(ABC):
    """A task's options. Subclasses are frozen dataclasses, and `settle` fills in what is open."""

    name: ClassVar[str]
    shown: ClassVar[tuple[str, ...]]  # the metrics of every report; the first is the default
    temperatures: ClassVar[np.ndarray] = np.ones(1)  # those that tuning may choose
    dense: ClassVar[tuple[bool, ...]] = (False,)  # whether it may have an output for each pixel
    combine: str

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

    @abstractmethod
    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        """For each input, the share of passes in the fullest bin of their histogram (Eq. 11)."""

    @abstractmethod
    def metric_arguments(self) -> list[Callable[[np.ndarray], Any]]:
        """The forms in which a user's metric might want an output. The last is that of `y`."""

    @abstractmethod
    def calibration(
        self, prediction: Prediction, targets: np.ndarray, widths: Widths | None
    ) -> Calibration: ...

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths | None:
        """How errors vary in size, where the task has intervals."""
        return None

    def reported(self) -> list[Metric]:
        return [self.metrics[name] for name in self.shown]

    def labelled(self, label_map: np.ndarray) -> np.ndarray:
        """Which pixels have a label, of labels with shape (channels, pixels)."""
        return np.isfinite(label_map).all(axis=0)

    def reducer(self, count: int, agreement_scales: Sequence[float] | None = None) -> Reducer:
        if agreement_scales is not None:
            return Kept(count, self.combine == "median", (self.agreement, agreement_scales))
        return Kept(count, median=True) if self.combine == "median" else RunningMean(count)

    def temper(self, outputs: Array, temperatures: np.ndarray) -> Array:
        """Outputs, of shape (passes, inputs, ...), as they enter the reducer."""
        return outputs

    def margin(self, mean: Array) -> Array | None:
        """How far each input is from another answer. None where early exit has no meaning."""
        return None

    def scaled(self, soft: np.ndarray) -> np.ndarray:
        """An output as (inputs, numbers), in units whose squared distance is the tuning loss."""
        return soft.reshape(len(soft), -1)

    def magnified(self, soft: np.ndarray, floor: float) -> np.ndarray:
        """An output on a scale where a change shows even if the model is sure, down to `floor`."""
        return soft

    def metric(self, metric: Any, targets: np.ndarray) -> Metric:
        if callable(metric):
            return from_function(metric, targets, self.metric_arguments())
        check_choice("metric", metric or self.shown[0], self.metrics)
        return self.metrics[metric or self.shown[0]]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)


def fullest_bin(bins: np.ndarray) -> np.ndarray:
    from scipy.stats import mode

    counts = mode(bins, axis=0).count
    return counts.reshape(len(counts), -1).mean(axis=1) / len(bins)


def as_labels(y: Any) -> np.ndarray:
    labels = to_numpy(y)
    if labels.ndim == 0:
        raise TypeError(f"y is a {type(y).__name__}. Pass one label for each input.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
