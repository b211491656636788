"""Views that change how an image looks, and leave every pixel in its place."""

from dataclasses import dataclass

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.errors import check_range
from gtta.core.resampling import padded
from gtta.core.types import Array
from gtta.core.view import Sampler, Statistics, View


@dataclass(frozen=True)
class Sharpen(View):
    """Adds `amount` times each pixel's difference from its 3×3 mean. At -1 that is a blur."""

    kinds = ("image",)

    amount: float = 0.5

    def __post_init__(self) -> None:
        check_range("amount", self.amount, -1, 10)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            x = padded(batch.values, [(1, 1), (1, 1)])
            x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
            x = x[..., :-2] + x[..., 1:-1] + x[..., 2:]
            return (batch.values * (1 + self.amount) - x * (self.amount / 9))[None]

        return sample


@dataclass(frozen=True)
class Contrast(View):
    """Multiplies each pixel's difference from its channel's mean by `factor`."""

    kinds = ("image",)

    factor: float = 1.25

    def __post_init__(self) -> None:
        check_range("factor", self.factor, high=10)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            x = batch.values
            mean = namespace(x).mean(x, axis=tuple(range(2, x.ndim)), keepdims=True)
            return (x * self.factor + mean * (1 - self.factor))[None]

        return sample
