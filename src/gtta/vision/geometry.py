"""Moves of an image's last two axes, each with its way back. They run on NumPy and on torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gtta.core.arrays import Constant, is_tensor, namespace
from gtta.core.pending import Pending
from gtta.core.resampling import Taps
from gtta.core.types import Array

Size = tuple[int, int]  # height and width
Powers = tuple[int, int]


def size_of(images: Array) -> Size:
    return images.shape[-2], images.shape[-1]


class Move(ABC):
    size: Size  # of the moved image
    inside: np.ndarray | None = None  # which of the original's pixels it shows; None for all
    any_scale = False  # whether `undo` takes a map that is coarser than the image
    zoom: Constant | None = None  # by how much it enlarges lengths, at each pixel or at all
    resizes = False  # whether it does so by changing the image's size

    @abstractmethod
    def apply(self, images: Array) -> Array:
        """A new array."""

    @abstractmethod
    def undo(self, maps: Array) -> Array:
        """Maps of the moved image, laid on the original. What was not shown gets a nearby value."""

    @abstractmethod
    def origins(self, points: np.ndarray) -> np.ndarray:
        """Where points of the moved image lay before. The last axis holds (x, y) from a corner."""

    @abstractmethod
    def for_map(self, size: Size) -> "Move":
        """The same move, of a map of this size that spans the original."""


class Mirror(Move):
    any_scale = True

    def __init__(self, size: Size, axis: int) -> None:
        self.size, self.axis = size, axis

    def apply(self, images: Array) -> Array:
        if self.axis == -3 and images.ndim < 5:
            raise ValueError("Flip('depth') is for volumes, and these images are flat.")
        return _flipped(images, self.axis)

    def undo(self, maps: Array) -> Array:
        return _flipped(maps, self.axis)

    def origins(self, points: np.ndarray) -> np.ndarray:
        return np.where([self.axis == -1, self.axis == -2], self.size[::-1] - points, points)

    def for_map(self, size: Size) -> Move:
        return Mirror(size, self.axis)


class QuarterTurns(Move):
    """Anticlockwise."""

    any_scale = True

    def __init__(self, size: Size, turns: int) -> None:
        self.size, self.turns = (size[1], size[0]) if turns % 2 else size, turns

    def apply(self, images: Array) -> Array:
        return _turned(images, self.turns)

    def undo(self, maps: Array) -> Array:
        return _turned(maps, -self.turns)

    def origins(self, points: np.ndarray) -> np.ndarray:
        height, width = self.size
        for _ in range(self.turns):
            points = np.stack([height - points[..., 1], points[..., 0]], axis=-1)
            height, width = width, height
        return points

    def for_map(self, size: Size) -> Move:
        return QuarterTurns(size, self.turns)


class Window(Move):
    """Shows the box at `start` of the given `extent`, as `size` pixels. Edges are mirrored.

    With `by_area`, the way back shares out each cell by overlap, so that no part of a sum is lost.
    """

    def __init__(
        self,
        original: Size,
        start: Sequence[float],
        extent: Sequence[float],
        size: Size,
        by_area: bool = False,
    ) -> None:
        self.size, self.zoom = size, Constant(np.sqrt(np.divide(size, extent).prod(keepdims=True)))
        self.resizes = tuple(original) != tuple(size)
        self._axes = list(zip(original, start, np.divide(extent, size), size, strict=True))
        self._there = [
            Taps(start + (np.arange(count) + 0.5) * step - 0.5, length, step, "cubic")
            for length, start, step, count in self._axes
        ]
        places = [(np.arange(n) + 0.5 - start) / step - 0.5 for n, start, step, _ in self._axes]
        self._back = [
            Taps(place.clip(0, count - 1), count, 1 / step, "area" if by_area else "linear")
            for place, (_, _, step, count) in zip(places, self._axes, strict=True)
        ]
        shown = [
            np.abs(place + 0.5 - count / 2) <= count / 2 - by_area * (0.5 / step - 1e-9)
            for place, (_, _, step, count) in zip(places, self._axes, strict=True)
        ]
        self.inside = None if all(map(np.all, shown)) else np.outer(*shown)

    def apply(self, images: Array) -> Array:
        return self._there[1](self._there[0](images, -2), -1)

    def undo(self, maps: Array) -> Array:
        return self._back[1](self._back[0](maps, -2), -1)

    def origins(self, points: np.ndarray) -> np.ndarray:
        _, start, step, _ = np.transpose(self._axes[::-1])
        return start + points * step

    def for_map(self, size: Size) -> Move:
        original, start, step, count = np.transpose(self._axes)
        ratio = size / original
        height, width = np.maximum(np.rint(count * ratio), 1).astype(int).tolist()
        return Window(size, start * ratio, step * count * ratio, (height, width), by_area=True)


class Route:
    """Moves, one after another, of an image of the given size.

    A map's numbers go with a zoom, and with a change of size, to the given `powers`: -2 for a
    density, and 0 for a probability.
    """

    def __init__(self, size: Size, moves: Sequence[Move], powers: Powers = (0, 0)) -> None:
        self.size, self.moves, self.powers = size, moves, powers
        self.moved_size = moves[-1].size if moves else size
        self._for_maps: dict[tuple[Size, Size, Powers], Route] = {}

    def for_map(self, size: Size, moved_size: Size, powers: Powers) -> "Route":
        """The same route, of a map with these sizes at its two ends."""
        if (key := (size, moved_size, powers)) not in self._for_maps:
            moves: list[Move] = []
            for move in self.moves:
                moves.append(move.for_map(size))
                size = moves[-1].size
            if size != moved_size:  # by a network's own rounding, or its fixed size
                moves.append(Window(size, (0, 0), size, moved_size, by_area=True))
            self._for_maps[key] = Route(key[0], moves, powers)
        return self._for_maps[key]

    def origins(self, points: np.ndarray) -> np.ndarray:
        for move in reversed(self.moves):
            points = move.origins(points)
        return points

    def undo(self, maps: Array) -> Array:
        for move in reversed(self.moves):
            maps = move.undo(maps)
            if move.zoom and (power := self.powers[move.resizes]):
                maps = maps * move.zoom.beside(maps) ** -power
        return maps

    @cached_property
    def covered(self) -> Constant | None:
        """Which of the original's pixels the last image shows. None for all."""
        share = None
        for move in reversed(self.moves):
            share = None if share is None else move.undo(share)
            if move.inside is not None:
                share = move.inside * (np.float32(1) if share is None else share)
            if share is not None and share.ndim == 2:
                share = share[None]  # an axis for a flip of depth to turn
        return None if share is None else Constant(share[0] > 0.99)


class Located(ABC):
    """One image's output that has places in it, and is no map of the image's own size."""

    @abstractmethod
    def moved_back(self, route: Route) -> Self: ...


class PendingLocated(Pending, Located):
    def moved_back(self, route: Route) -> Self:
        return self.then(lambda found: found.moved_back(route))

    def scaled(self, factors: np.ndarray) -> Self:
        return self.then(lambda found: found.scaled(factors))


def _flipped(x: Array, axis: int) -> Array:
    return x.flip(axis) if is_tensor(x) else np.flip(x, axis).copy()


def _turned(x: Array, turns: int) -> Array:
    if turns % 2:
        x = namespace(x).moveaxis(x, -1, -2)
    for axis in ((), (-2,), (-2, -1), (-1,))[turns % 4]:
        x = _flipped(x, axis)
    return x
