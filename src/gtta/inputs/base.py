"""What every kind of input offers to the rest of the package."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from gtta.arrays import Array
from gtta.description import Needs
from gtta.geometry import Route


class Memo:
    """Work that several views or passes share is done once."""

    def __init__(self) -> None:
        self._memo: dict[Hashable, Any] = {}

    def memo(self, key: Hashable, compute: Callable[[], Any]) -> Any:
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

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def constrain(self, candidates: Array, bounded: bool) -> Array:
        """Make candidates, of shape (passes, inputs, ...), valid inputs. It may write into them."""

    @abstractmethod
    def ask(self, model: "Ask", candidates: Array) -> Any:
        """The model's result on candidates of shape (passes, inputs, ...), pass after pass."""

    def way_back(self, route: Route, outputs: Array) -> Route:
        """The route that these outputs must undo, where the inputs took the given one."""
        return route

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
    picks: np.ndarray | None = None  # for each input, the pixels that `condense` keeps
    batch_size: int  # the default number of candidates in one call of the model
    passes_per_call = 4  # with many inputs; fewer inputs get more passes into each call
    free_candidates = 0  # so many add less to a call of the model than a second call would cost
    model: Callable[[Batch, Array], list[Any]]  # each model's result on a batch's candidates
    shard_sizes = (16, 128)  # of a teacher's pass: at first, and at most

    @abstractmethod
    def __len__(self) -> int: ...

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
    def inputs(self) -> Any:
        """These inputs, as an X that can be opened again."""

    def names(self) -> list[str]:
        """Each input's file, or else its place."""
        return [
            Path(item).name if isinstance(item, str | os.PathLike) else f"input {place}"
            for item, place in zip(self.inputs(), self.positions, strict=True)
        ]

    def for_practice(self, labelled: Self | None, seed: int) -> "Data":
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

    def label_map(self, place: int, label: Any) -> np.ndarray:
        """An input's label for each pixel, as (channels, pixels)."""
        raise NotImplementedError

    def sample_rows(self, most: int, seed: int) -> np.ndarray:
        return sample_rows(len(self), most, seed)

    def sample(self, most: int, seed: int) -> Self:
        rows = self.sample_rows(most, seed)
        return self if len(rows) == len(self) else self.take(rows)


def sample_rows(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(count, min(most, count), replace=False))


def nearly_same(a: np.ndarray, b: np.ndarray) -> bool:
    """Half precision, and a GPU's own shortcuts, move a deep network's outputs by a few percent."""
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    return bool(np.sqrt(np.mean((a - b) ** 2)) <= 0.08 * a.std() + 0.005 * np.abs(a).mean())


class Schema(ABC):
    """What was learned about the form of the inputs. It is saved with the plan."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def settling(self) -> int:
        """How many inputs show what kind of output the model gives."""

    @property
    def located(self) -> bool:
        """Whether outputs have places in the input, and so must be moved back after a view."""
        return bool(self.dense)

    @property
    def dense(self) -> int:
        """If the model gives an output for each pixel, the number of axes that they lie along."""
        return 0

    @property
    def pixels(self) -> int:
        """Of a usual input."""
        return 1

    @property
    def can_vary(self) -> bool:
        """Whether there is anything for a view to change."""
        return True

    @property
    def monotone(self) -> bool:
        """Whether the output must only rise, or only fall, with some part of the input."""
        return False

    @staticmethod
    @abstractmethod
    def accepts(X: Any, needs: Needs, options: "InputOptions") -> bool: ...

    @staticmethod
    def stand_ins(needs: Needs) -> Any:
        """Blank inputs, for a model that brings its own preprocessing of this kind. Else None."""
        return None

    @classmethod
    @abstractmethod
    def learn(cls, X: Any, needs: Needs, options: "InputOptions", call: "Call") -> Self: ...

    @abstractmethod
    def open(self, X: Any, needs: Needs) -> Data: ...

    def parts(self, X: Any) -> Iterator[tuple[Any, Any]] | None:
        """For a stream too large to hold, its parts, each with a list of labels or of None."""
        return None

    def units(self, X: Any) -> Iterator[tuple[Any, Any]] | None:
        """Where X cannot be read in any order, as training must: its arrays and their labels."""
        return None

    @abstractmethod
    def probe(self) -> Any:
        """Made-up inputs, by whose outputs a model is recognised."""

    @abstractmethod
    def same_outputs(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Equal but for rounding, which another machine or library version may change."""

    def to_show(self, candidate: np.ndarray) -> np.ndarray:
        """One candidate, as a report draws it."""
        return candidate

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Facts for the report."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self: ...


@dataclass(frozen=True)
class InputOptions:
    keep: tuple[Hashable, ...] = ()
    layout: str | None = None
    tile: tuple[int, ...] | None = None
    overlap: float = 0.25
    own_size: bool = False  # maps stay at the size that the model gives them


Ask = Callable[[Any, int], Any]  # calls a model on an input that holds so many candidates
Call = Callable[[Batch], list[np.ndarray]]  # what each model returns for a batch
