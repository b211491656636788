"""Views that move an image's pixels. A segmenter's outputs are moved back."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.errors import check_choice, check_count, check_range
from gtta.core.types import Array
from gtta.core.view import Plain, Sampler, Statistics, View
from gtta.views.chain import Chain
from gtta.vision.geometry import Mirror, Move, QuarterTurns, Size, Window

_AXES = {"horizontal": -1, "vertical": -2, "depth": -3}


class Spatial(View):
    kinds = ("image",)
    moves = True

    @abstractmethod
    def move(self, size: Size, draw: int, seed: int) -> Move: ...

    def route(self, size: Size, draw: int, seed: int) -> list[Move]:
        return [_kept_move(self, size, draw, seed)]

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            size = tuple(batch.values.shape[-2:])
            moved = [self.route(size, draw, seed)[0].apply(batch.values) for draw in draws]
            return moved[0][None] if len(moved) == 1 else namespace(batch.values).stack(moved)

        return sample


@lru_cache(256)
def _kept_move(view: Spatial, size: Size, draw: int, seed: int) -> Move:
    return view.move(size, draw, seed)


@dataclass(frozen=True)
class Flip(Spatial):
    """A mirror image: "horizontal" (left and right change places), "vertical" or "depth"."""

    bounded = False

    axis: str = "horizontal"

    def __post_init__(self) -> None:
        check_choice("axis", self.axis, _AXES)

    def move(self, size: Size, draw: int, seed: int) -> Move:
        return Mirror(size, _AXES[self.axis])


@dataclass(frozen=True)
class Turn(Spatial):
    """Quarter turns, anticlockwise. A volume turns in the plane of its slices."""

    bounded = False

    quarters: int = 1

    def __post_init__(self) -> None:
        check_count("quarters", self.quarters, 3)

    def move(self, size: Size, draw: int, seed: int) -> Move:
        return QuarterTurns(size, self.quarters)


@dataclass(frozen=True)
class Shift(Spatial):
    """Moves the picture right by `x` and down by `y`, and mirrors it into the gap.

    From 1 up, each is in pixels. Below 1, it is a share of the side.
    """

    bounded = False

    x: float = 0.04
    y: float = 0.0

    def __post_init__(self) -> None:
        check_range("x", self.x, -1e6)
        check_range("y", self.y, -1e6)

    def move(self, size: Size, draw: int, seed: int) -> Move:
        steps = [_pixels(by, length) for by, length in zip((self.y, self.x), size, strict=True)]
        return Window(size, np.negative(steps).tolist(), size, size)

    def __str__(self) -> str:
        return f"Shift({self.x}, {self.y})"


@dataclass(frozen=True)
class Scale(Spatial):
    """Zooms in by a `factor` above 1, or out by one below.

    Args:
        x: Where the zoom is centred, from -1 at the left edge to 1 at the right.
        y: The same, from top to bottom.
        keep_size: Crop or pad to the input's size. Otherwise the model gets the whole picture at
            its new size, in a multiple of 32, 16 or 8 where the old size was one.
    """

    factor: float = 1.1
    _: KW_ONLY
    x: float = 0.0
    y: float = 0.0
    keep_size: bool = True

    def __post_init__(self) -> None:
        check_range("factor", self.factor, 1 / 8, 8)
        check_range("x", self.x, -1, 1)
        check_range("y", self.y, -1, 1)

    @property
    def resizes(self) -> bool:
        return not self.keep_size

    def move(self, size: Size, draw: int, seed: int) -> Move:
        if self.keep_size:
            extent = np.divide(size, self.factor)
            start = (size - extent) * (np.array([self.y, self.x]) + 1) / 2
            return Window(size, start.tolist(), extent.tolist(), size)
        steps = np.gcd(size, 32)
        height, width = (np.maximum(np.rint(self.factor * (size / steps)), 1) * steps).astype(int)
        return Window(size, (0, 0), size, (int(height), int(width)))


def _pixels(shift: float, length: int) -> float:
    if abs(shift) >= 1 or not shift:
        return round(shift)
    pixels = max(round(abs(shift) * length), 1)
    # An odd number makes a network's strides meet the picture anew.
    return float(np.sign(shift) * (pixels | 1 if pixels > 3 else pixels))


def symmetries() -> list[View]:
    """All 8 flips and turns. Each prefix of 2 or 4 is a group of its own."""
    flips = [Plain(), Flip(), Flip("vertical"), Turn(2)]
    return [*flips, Turn(1), Chain(Flip(), Turn(1)), Chain(Flip(), Turn(3)), Turn(3)]
