"""What prediction needs of a task: how outputs are read, combined and handed out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gtta.core.arrays import Filling, to_numpy
from gtta.core.objective import Objective
from gtta.core.prediction import Prediction
from gtta.core.reducers import Kept, Outcome, Reducer, RunningMean
from gtta.core.scaling import Scaling
from gtta.core.specs import OutputSpec
from gtta.core.types import Array, Labels, OutputKind

if TYPE_CHECKING:
    from gtta.core.schema import Schema

# From what a model returned to its soft output, in the library and on the device of an example.
OutputReader = Callable[[Array, Array], Array]


class Task(ABC):
    """A task's options. Subclasses are frozen dataclasses, and `resolve` fills in what is open."""

    registers_as: ClassVar[str] = "task"
    name: ClassVar[str]
    combine: str = "mean"
    objective: Objective = Objective()

    @staticmethod
    def recognises(output: object) -> bool:
        """Whether one input's output can only be this task's."""
        return False

    @staticmethod
    def parse(result: object, count: int) -> np.ndarray | None:
        """An object for each of so many inputs, if a model's result can only be this task's."""
        return None

    def check_inputs(self, schema: "Schema") -> None:  # noqa: B027
        """Refuse inputs, or a form of output, that it cannot have."""

    @abstractmethod
    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        """Decide once, from each model's word and its outputs on a sample, how to read them."""

    @abstractmethod
    def output_reader(self, output_spec: OutputSpec) -> OutputReader: ...

    @abstractmethod
    def finish(self, outcome: Outcome) -> Prediction: ...

    def predicted(self, outcome: Outcome) -> Prediction:
        """As `finish`, also where the inputs differ in size."""
        return Prediction.join([self.finish(part) for part in outcome.alike()])

    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        """For each input, the share of passes in the fullest bin of their histogram (Eq. 11)."""
        raise ValueError(f"sigma='auto' is not for {self.name}. Give a number.")

    def with_objective(self, specs: Sequence[OutputSpec]) -> Self:
        """With these models' objective, where it has none yet."""
        return self

    @property
    def choices(self) -> np.ndarray | None:
        """The labels that axis 1 of a soft output stands for. None if it holds no probabilities."""
        return None

    @property
    def input_options(self) -> dict[str, Any]:
        """Those of its options that say how inputs reach the model."""
        return {}

    @property
    def assumption(self) -> str:
        """What the model is taken to be trained for, in words. Empty if the task settles that."""
        return ""

    @property
    def keeps_outputs(self) -> bool:
        """Whether its reducer holds on to each pass's output."""
        return self.combine == "median"

    def can_cache(self, pixels: int) -> bool:
        """Whether tuning can keep every pass's output, for inputs of so many pixels in all."""
        return True

    def with_options(self, is_plain: bool, options: Mapping[str, int]) -> Self:
        """As it combines one mixture's outputs. The plain one has nothing to vote on."""
        if not is_plain or self.combine == "mean":
            return self
        return replace(self, combine="mean")  # type: ignore[type-var]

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

    def fused(self, outcome: Outcome) -> Outcome:
        """The results, where the reducer has only gathered the passes."""
        return outcome

    def temper(self, outputs: Array, temperatures: np.ndarray) -> Array:
        """Outputs, of shape (passes, inputs, ...), as they enter the reducer."""
        return outputs

    def rescaled(self, mean: Array, scaling: Scaling | None) -> Array:
        """The mean of any mixture but the plain model itself, as it is handed out."""
        return mean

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

    def to_dict(self) -> dict[str, object]:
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


def resolved_objective(task: Task, specs: Sequence[OutputSpec]) -> Objective:
    """The task's own if it has one, as a saved plan's does. The schema keeps what is of columns."""
    said = specs[0].objective
    found = task.objective if task.objective.given() else said
    return replace(found, link=found.link or said.link, monotone=None, missing=None)


def fullest_bin(bins: np.ndarray) -> np.ndarray:
    from scipy.stats import mode

    counts = mode(bins, axis=0).count
    return counts.reshape(len(counts), -1).mean(axis=1) / len(bins)


def as_labels(y: Labels) -> np.ndarray:
    labels = to_numpy(y)
    if labels.ndim == 0:
        raise TypeError(f"y is a {type(y).__name__}. Pass one label for each input.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels
