"""What a model says about itself: plain data, shared by layers that know nothing of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from typing import Literal, Self

import numpy as np

from gtta.core.objective import Objective
from gtta.core.types import Array, OutputKind

OTHER_COLUMNS = "The models of a list must be trained on the same columns, in order."


@dataclass(frozen=True)
class InputSpec:
    """What a model has said about its input. Each kind of data adds its own facts in a subclass."""

    container: Literal["array", "frame"] | None = None  # if it takes only one of them
    shape: tuple[int | None, ...] | None = None  # of one input, with None for a free length
    dtype: str | None = None
    place: Callable[[Array], Array] | None = None  # moves a tensor to the model's device, as floats
    objective: Objective = field(default_factory=Objective)  # for what it says of columns

    @property
    def width(self) -> int | None:
        """The number of columns, if an input is a row."""
        return self.shape[0] if self.shape and len(self.shape) == 1 else None

    @classmethod
    def of(cls, spec: "InputSpec") -> Self:
        """As this subclass, with defaults for the facts that the model has not said."""
        if isinstance(spec, cls):
            return spec
        return cls(**{own.name: getattr(spec, own.name) for own in fields(InputSpec)})

    @staticmethod
    def common(specs: Sequence["InputSpec"]) -> "InputSpec":
        """That of a list of models, which all get the same inputs."""
        kind = next((type(spec) for spec in specs if type(spec) is not InputSpec), InputSpec)
        return reduce(kind.merged, map(kind.of, specs))

    def merged(self, other: Self) -> Self:
        if self.width != other.width:
            raise ValueError(OTHER_COLUMNS)
        return self


@dataclass(frozen=True)
class OutputSpec:
    """What a model has said about its output. None stands for "it has not said"."""

    task: str | None = None
    output: OutputKind | None = None  # "probabilities", "logits" or "labels"
    classes: np.ndarray | list[np.ndarray] | None = None  # a list has one array for each target
    multilabel: bool = False
    votes: bool = False  # its probabilities are already a mean over many models
    objective: Objective = field(default_factory=Objective)
