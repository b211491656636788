"""Views that move an image's pixels. A segmenter's outputs are moved back."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.errors import check_choice, check_count, check_range
from gtta.core.types import Array
from gtta.core.view import Plain, Sampler, Statistics, View
from gtta.views.chain import Chain
from gtta.vision.geometry import Mirror, Move, QuarterTurns, Size, Window, size_of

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
            size = size_of(batch.values)
            moved = [self.route(size, draw, seed)[0].apply(batch.values) for draw in draws]
            return moved[0][None] if len(moved) == 1 else namespace(batch.values).stack(moved)

        return sample


@lru_cache(256)
def _kept_move(view: Spatial, size: Size, draw: int, seed: int) -> Move:
    return view.move(size, draw, seed)


@dataclass(frozen=True)
class Flip(Spatial):
    """A mirror image. Masks and boxes are flipped back.

    Args:
        axis: "horizontal" swaps left and right, "vertical" swaps top and bottom, and "depth"
            reverses a volume's slices.

    Raises:
        ValueError: If `axis` is none of those.

    Examples:
        >>> X = np.array([[[[0.0, 1.0]]]])  # one grey image
        >>> def model(images):  # reads the left pixel
        ...     return images[:, 0, 0, 0]
        >>> views = [gtta.views.Plain(), gtta.views.Flip()]
        >>> tta = gtta.GTTA(model, "regression", views=views, layout="CHW").fit(X)
        >>> tta.predict(X).value.round(2).tolist()  # the mean of the two passes
        [0.5]
    """

    bounded = False

    axis: Literal["horizontal", "vertical", "depth"] = "horizontal"

    def __post_init__(self) -> None:
        check_choice("axis", self.axis, _AXES)

    def move(self, size: Size, draw: int, seed: int) -> Move:
        return Mirror(size, _AXES[self.axis])


@dataclass(frozen=True)
class Turn(Spatial):
    """Quarter turns, anticlockwise. A volume turns in the plane of its slices.

    Args:
        quarters: 1, 2 or 3. An odd number swaps height and width.

    Raises:
        ValueError: If `quarters` is none of those.

    Examples:
        >>> X = np.array([[[[0.0, 0.2], [0.4, 1.0]]]])  # one grey image
        >>> def model(images):  # reads the top left pixel
        ...     return images[:, 0, 0, 0]
        >>> views = [gtta.views.Plain(), gtta.views.Turn(2)]
        >>> tta = gtta.GTTA(model, "regression", views=views, layout="CHW").fit(X)
        >>> tta.predict(X).value.round(2).tolist()  # the mean of the two passes
        [0.5]
    """

    bounded = False

    quarters: int = 1

    def __post_init__(self) -> None:
        check_count("quarters", self.quarters, 3)

    def move(self, size: Size, draw: int, seed: int) -> Move:
        return QuarterTurns(size, self.quarters)


@dataclass(frozen=True)
class Shift(Spatial):
    """Moves the picture, and mirrors it into the gap.

    Args:
        x: To the right, or to the left if negative. A size of 1 or more is in pixels, and a smaller
            one is a share of the width.
        y: The same, downwards.

    Raises:
        ValueError: If `x` or `y` is not a number, or lies beyond a million either way.

    Examples:
        >>> X = np.array([[[[0.0, 0.5, 1.0]]]])  # one grey image
        >>> def model(images):  # reads the right pixel
        ...     return images[:, 0, 0, -1]
        >>> views = [gtta.views.Plain(), gtta.views.Shift(1)]
        >>> tta = gtta.GTTA(model, "regression", views=views, layout="CHW").fit(X)
        >>> tta.predict(X).value.round(2).tolist()  # the mean of the two passes
        [0.75]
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
    """Zooms in or out. Masks and boxes are mapped back to the input's own size.

    Args:
        factor: From 1/8 to 8. Above 1 it zooms in, and below 1 it zooms out.
        x: Where the zoom is centred, from -1 at the left edge to 1 at the right.
        y: The same, from top to bottom.
        keep_size: Crop or pad to the input's size. Otherwise the model gets the whole picture at
            its new size, in a multiple of 32, 16 or 8 where the old size was one.

    Raises:
        ValueError: If `factor`, `x` or `y` is outside its range.

    Examples:
        >>> X = np.zeros((1, 3, 32, 32))
        >>> def model(images):  # tells the width that it was given
        ...     return np.full(len(images), float(images.shape[-1]))
        >>> views = [gtta.views.Plain(), gtta.views.Scale(2, keep_size=False)]
        >>> gtta.GTTA(model, "regression", views=views).fit(X).predict(X).value.tolist()
        [48.0]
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
    """All 8 flips and turns, for images with no natural way up, such as cells or aerial photos.

    Returns:
        The views, with the unchanged image first. The first 2, and the first 4, each form a group.

    Examples:
        >>> X = np.array([[[[1.0, 0.0], [0.0, 0.0]]]])  # one grey image
        >>> def model(images):  # reads the top left pixel
        ...     return images[:, 0, 0, 0]
        >>> tta = gtta.GTTA(model, "regression", views=gtta.views.symmetries(), layout="CHW")
        >>> found = tta.fit(X).predict(X)
        >>> found.value.tolist(), found.passes.tolist()
        ([0.25], [8])
    """
    flips = [Plain(), Flip(), Flip("vertical"), Turn(2)]
    return [*flips, Turn(1), Chain(Flip(), Turn(1)), Chain(Flip(), Turn(3)), Turn(3)]
