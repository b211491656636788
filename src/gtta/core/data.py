"""The user's inputs, opened: as a whole, and in the batches that views and the model get."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np

from gtta.core.types import Array, Inputs

_Result = TypeVar("_Result")
ModelCall = Callable[
    [object, int], Array
]  # calls a model on an input that holds so many candidates


@dataclass(frozen=True)
class Passes:
    outputs: Array  # (passes, inputs, ...), in the inputs' own coordinates
    covered: Array | None = None  # which of them the view showed to the model; None for all


class Memo:
    """Work that several views or passes share is done once."""

    def __init__(self) -> None:
        self._memo: dict[Hashable, Any] = {}

    def memo(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


class Values(Memo):
    """Some inputs as one numeric array, with inputs on axis 0. It is all that a view sees."""

    def __init__(self, values: Array) -> None:
        super().__init__()
        self.values = values
        self._each: dict[Hashable, Array] = {}

    def each(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        """As `memo`, for an array with a row for each input, which a part of the batch can keep."""
        if key not in self._each:
            self._each[key] = compute()
        return self._each[key]

    def __len__(self) -> int:
        return len(self.values)


class Batch(Values, ABC):
    """Values, with the way back to what the model takes."""

    positions: np.ndarray  # of each input in the user's X
    bulk: float = 1  # how many usual inputs each of these weighs

    @property
    def extent(self) -> float:
        """How much of the data's own extent this is."""
        return len(self)

    @property
    def example(self) -> Array:
        """Outputs take its library, device and precision."""
        return self.values

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    def copied(self, candidates: Array) -> Array:
        """For a model that may write into its input."""
        return candidates + 0

    def constrain(self, candidates: Array, bounded: bool) -> Array:
        """Make candidates, of shape (passes, inputs, ...), valid inputs. It may write into them."""
        return candidates

    @abstractmethod
    def call_model(self, model: ModelCall, candidates: Array) -> Array:
        """The model's result on candidates of shape (passes, inputs, ...), pass after pass."""

    def in_own_order(self, outputs: Array) -> Array:
        """Outputs for each pixel, with their axes in the order of the user's input."""
        return outputs

    def condense(self, outputs: Array) -> Array:
        """Outputs of shape (passes, inputs, ...), with a sample of pixels in place of all."""
        return outputs


class Data(ABC):
    """The user's X, opened."""

    positions: np.ndarray  # of each input in the user's X
    labels: Any = None  # where X carries its own, as a DataLoader does
    batch_size: int  # the default number of candidates in one call of the model
    passes_per_call = 4  # with many inputs; fewer inputs get more passes into each call
    free_candidates = 0  # so many add less to a call of the model than a second call would cost
    model: Callable[[Batch, Array], list[Any]]  # each model's result on a batch's candidates
    shard_sizes = (16, 128)  # of a teacher's pass: at first, and at most

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def is_condensed(self) -> bool:
        """Whether its labels are of a sample of each output, which `Batch.condense` takes."""
        return False

    @property
    def extent(self) -> float | None:
        """Its size, in whatever unit shows progress best."""
        return len(self)

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """`rows` are in rising order."""

    @abstractmethod
    def batches(self, size: int) -> Iterator[Batch]: ...

    @abstractmethod
    def inputs(self) -> Inputs:
        """These inputs, as an X that can be opened again."""

    def names(self) -> list[str]:
        """Each input's file, or else its place."""
        return [
            Path(item).name if isinstance(item, str | os.PathLike) else f"input {place}"
            for item, place in zip(
                cast(Iterable[object], self.inputs()), self.positions, strict=True
            )
        ]

    def augmented(self, labelled: Self | None, seed: int) -> "Data":
        """What a teacher labels for its student: these inputs, and any more that can be made."""
        return self

    def check_whole(self) -> None:  # noqa: B027
        """Refuse an input that must be cut into pieces, which its label could not be."""

    def details(self) -> dict[str, np.ndarray]:
        """What a prediction should say of where each input came from."""
        return {}

    @abstractmethod
    def hashes(self) -> np.ndarray:
        """A uint64 for each input, equal for equal inputs."""

    def sample_rows(self, most: int, seed: int) -> np.ndarray:
        return sample_rows(len(self), most, seed)

    def sample(self, most: int, seed: int) -> Self:
        rows = self.sample_rows(most, seed)
        return self if len(rows) == len(self) else self.take(rows)


def sample_rows(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(count, min(most, count), replace=False))
