"""What counts as one vector for principal components: a row, a whole image, a patch or a frame."""

import sys
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gtta.core.data import Values
from gtta.core.types import Array
from gtta.core.view import FitContext, Statistics


class Vectors(ABC):
    registers_as: ClassVar[str] = "vectors"
    kind: ClassVar[str]  # of input
    most_inputs = sys.maxsize  # that the components are learned from
    draws = 1  # how many vectors of noise one input gets
    scale: np.ndarray | float = 1.0  # of a vector's numbers, in the input's units

    @staticmethod
    @abstractmethod
    def learn(context: FitContext, patch: int | None) -> None: ...

    @classmethod
    @abstractmethod
    def found(cls, statistics: Statistics, patch: int | None) -> "Vectors | None":
        """None if these statistics are not those that `learn` adds."""

    def as_array(self, item: np.ndarray) -> np.ndarray:
        """One input, where a batch holds inputs of several sizes."""
        return item

    @abstractmethod
    def of(self, batch: Values) -> Array:
        """The vectors, along the last axis."""

    @abstractmethod
    def back(self, vectors: Array, batch: Values) -> Array: ...

    def examples(self, batch: Values) -> Array:
        """Vectors to learn from, one in each row."""
        return self.of(batch)

    def laid_over(self, steps: Array, batch: Values) -> Array:
        """Steps of shape (passes, inputs or 1, draws, numbers), to add to the batch."""
        return steps.reshape((*steps.shape[:2], *batch.values.shape[1:]))
