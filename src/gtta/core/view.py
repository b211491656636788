"""What every view offers, and what it may learn from."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from gtta.core import limits
from gtta.core.arrays import Constant, like, namespace, to_numpy
from gtta.core.components import noise_bank
from gtta.core.data import Batch, Data, Memo, Values
from gtta.core.errors import check_choice, check_count
from gtta.core.schema import Schema
from gtta.core.types import Array

Statistics = dict[str, dict[str, np.ndarray]]
USERS_OWN = "/own"  # ends the name of statistics that come from inputs given to the view itself
# Gives a new array of shape (draws, inputs, ...), and leaves the batch as it is.
Sampler = Callable[[Values, range], Array]


@dataclass(eq=False)
class FitContext(Memo):
    """The inputs that views learn from, and the statistics that they have learned so far."""

    schema: Schema
    data: Data
    is_training: bool  # whether the model was trained on inputs like these
    seed: int
    statistics: Statistics
    open: Callable[[Any], Data]  # other inputs that the user gave
    # The model's outputs on a batch's candidates, magnified, as (passes, inputs, numbers).
    respond: Callable[[Batch, Array], np.ndarray]
    outputs: Callable[[Data, "View"], np.ndarray]  # a view's mean output, as (inputs, numbers)

    def __post_init__(self) -> None:
        super().__init__()

    def learn(
        self, name: str, compute: Callable[[], dict[str, np.ndarray]]
    ) -> dict[str, np.ndarray]:
        if name not in self.statistics:
            self.statistics[name] = compute()
        return self.statistics[name]

    def sample(self, most: int) -> Batch:
        return self.memo(most, lambda: next(self.data.sample(most, self.seed).batches(most)))


class View(ABC):
    """A way to change inputs. Subclasses are frozen dataclasses, so a view is plain data.

    A subclass needs only `sampler`, and `learn` if it uses statistics of the inputs.

    Examples:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Scaled(gtta.views.View):
        ...     factor: float = 1.1
        ...     def sampler(self, statistics, seed):
        ...         return lambda batch, draws: self.factor * batch.values[None]
        >>> print(Scaled(0.9))
        Scaled(factor=0.9)
    """

    registers_as: ClassVar[str] = "view"
    kinds: ClassVar[tuple[str, ...] | None] = None  # of input that it suits; None for all
    n: int = 1  # its number of passes
    moves = False  # whether it moves pixels
    needs_inputs = False  # whether it can learn only from real ones
    per_input: bool = False  # whether each input chooses among its `variants`
    repairs = False  # whether it undoes damage
    bounded = True  # whether its candidates must be brought back within the inputs' natural bounds

    def __post_init__(self) -> None:
        check_count("n", self.n, limits.PASSES)

    @property
    def parts(self) -> tuple["View", ...]:
        return (self,)

    @property
    def resizes(self) -> bool:
        """Whether the model gets its input at another size."""
        return False

    def learn(self, context: FitContext) -> None:  # noqa: B027
        """Add to the context the statistics that `sampler` will need."""

    def adapt(self, context: FitContext) -> None:  # noqa: B027
        """Learn anew, from the inputs of `tune`, whatever depends on where the model is used."""

    @abstractmethod
    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        """A function of a batch and some draws, which gives an array (draws, inputs, ...)."""

    def findings(self, statistics: Statistics) -> list[tuple[str, float]]:
        """Each damage that it repairs, in words, with the share of tuning inputs that had it."""
        return []

    def suited_to(self, kind: str) -> "View":
        """What this view stands for, with that kind of input."""
        return self

    def variants(self) -> tuple["View", ...]:
        """The views among which this one stands for a choice, or itself."""
        return (self,)

    def with_passes(self, n: int) -> Self:
        """The same view with `n` passes, if that is a setting of it."""
        adjustable = any(field.name == "n" for field in fields(self))  # type: ignore[arg-type]
        return replace(self, n=n) if adjustable else self  # type: ignore[type-var]

    def to_dict(self) -> dict[str, object]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {"view": type(self).__name__} | {k: _as_data(v) for k, v in settings.items()}

    def __str__(self) -> str:
        """The view as it would be written, without the settings that are at their default."""
        defaults = {field.name: field.default for field in fields(self)}  # type: ignore[arg-type]
        settings = [f"{k}={v!r}" for k, v in self.to_dict().items() if v != defaults.get(k, v)]
        return f"{type(self).__name__}({', '.join(settings)})"

    def rng(self, seed: int) -> np.random.Generator:
        """Views that differ get different noise, so that a mixture of them averages it out."""
        numbers = [v for v in self.to_dict().values() if isinstance(v, Real)]
        name = type(self).__name__.encode() + np.array(numbers, "<f8").tobytes()
        return np.random.default_rng([seed, zlib.crc32(name)])

    def noise_source(
        self, kind: str, seed: int, dimensions: int, shape: Callable[[np.ndarray], np.ndarray]
    ) -> Sampler:
        """Standard normal noise, as (draws, inputs or 1, dimensions), passed through `shape`."""
        if kind == "orthogonal":
            bank = Constant(shape(noise_bank(self.n, dimensions, self.rng(seed))[:, None]))
            return lambda batch, draws: bank.beside(batch.values)[draws.start : draws.stop]
        own = int(self.rng(seed).integers(2**63))

        def independent(batch: Values, draws: range) -> Array:
            noise = np.empty((len(draws), len(batch), dimensions))
            for row, key in enumerate(input_keys(batch)):
                drawn = np.random.default_rng([own, key]).standard_normal((draws.stop, dimensions))
                noise[:, row] = drawn[draws.start :]
            return like(shape(noise), batch.values)

        return independent


@dataclass(frozen=True)
class Plain(View):
    """The input as it is.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> view = [gtta.views.Plain(), gtta.views.Rank(n=2)]
        >>> tta = gtta.GTTA(lambda rows: rows.sum(axis=1), "regression", views=view).fit(X)
        >>> tta.predict(X[:1]).passes
        array([3])
    """

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        return lambda batch, draws: namespace(batch.values).stack([batch.values])


def _as_data(setting: object) -> object:
    if isinstance(setting, tuple):
        return [_as_data(part) for part in setting]
    if isinstance(setting, View):
        return setting.to_dict()
    return setting.item() if isinstance(setting, np.generic) else setting


def input_keys(batch: Values) -> list[int]:
    """A seed for each input, from its bytes."""

    def compute() -> list[int]:
        values = to_numpy(batch.values)
        values = np.where(np.isnan(values), np.nan, values + 0.0)  # one pattern for NaN and for 0
        digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in values)
        return [int.from_bytes(digest) for digest in digests]

    return batch.memo("keys", compute)


def check_noise(noise: str) -> None:
    check_choice("noise", noise, ("orthogonal", "independent"))
