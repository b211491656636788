"""What every kind of input offers to the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from gtta.arrays import Array
from gtta.description import Needs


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

    def __len__(self) -> int:
        return len(self.values)


class Batch(Values, ABC):
    """Values, with the way back to what the model takes."""

    positions: np.ndarray  # of each input in the user's X

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def constrain(self, candidates: Array, bounded: bool) -> Array:
        """Make candidates, of shape (passes, inputs, ...), valid inputs. It may write into them."""

    @abstractmethod
    def feed(self, candidates: Array) -> Any:
        """Candidates of shape (passes, inputs, ...) as one input for the model, pass after pass."""


class Data(ABC):
    """The user's X, opened."""

    positions: np.ndarray  # of each input in the user's X
    labels: Any = None  # where X carries its own, as a DataLoader does
    batch_size: int  # the default number of candidates in one call of the model

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def batches(self, size: int) -> Iterator[Batch]: ...

    @abstractmethod
    def hashes(self) -> np.ndarray:
        """A uint64 for each input, equal for equal inputs."""

    def sample(self, most: int, seed: int) -> Self:
        return self if len(self) <= most else self.take(sample_rows(len(self), most, seed))


def sample_rows(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(count, min(most, count), replace=False))


class Schema(ABC):
    """What was learned about the form of the inputs. It is saved with the plan."""

    kind: ClassVar[str]

    @property
    def can_vary(self) -> bool:
        """Whether there is anything for a view to change."""
        return True

    @classmethod
    @abstractmethod
    def learn(cls, X: Any, needs: Needs, options: "InputOptions", call: "Call") -> Self: ...

    @abstractmethod
    def open(self, X: Any, needs: Needs) -> Data: ...

    @abstractmethod
    def probe(self) -> Any:
        """Made-up inputs, by whose outputs a model is recognised."""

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


Call = Callable[[Batch], list[np.ndarray]]  # what each model returns for a batch
