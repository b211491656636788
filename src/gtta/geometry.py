"""Moves of an image's last two axes, each with its way back. They run on NumPy and on torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import islice
from operator import iadd
from typing import Any, Self

import numpy as np

from gtta.arrays import Array, Constant, all_to_numpy, is_tensor, namespace, spread_over, take

Size = tuple[int, int]  # height and width
Powers = tuple[int, int]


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
            _Taps(start + (np.arange(count) + 0.5) * step - 0.5, length, step, "cubic")
            for length, start, step, count in self._axes
        ]
        places = [(np.arange(n) + 0.5 - start) / step - 0.5 for n, start, step, _ in self._axes]
        self._back = [
            _Taps(place.clip(0, count - 1), count, 1 / step, "area" if by_area else "linear")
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


@dataclass(frozen=True, eq=False)
class Pending(Located):
    """Such an output, made of tensors that stay on their device until all passes have run."""

    tensors: Sequence[Array]
    build: Callable[..., Any]  # from their arrays

    def then(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, build=lambda *arrays: change(self.build(*arrays)))

    def moved_back(self, route: Route) -> Self:
        return self.then(lambda found: found.moved_back(route))

    def scaled(self, factors: np.ndarray) -> Self:
        return self.then(lambda found: found.scaled(factors))


def on_host(outputs: Sequence[Array]) -> list[np.ndarray]:
    """Tensors as arrays, and arrays of objects with nothing pending, in one trip to the host."""
    found: list[Any] = [x.copy() if x.dtype == object else x for x in all_to_numpy(outputs)]
    pending = [
        (own, place)
        for own in found
        if own.dtype == object
        for place in np.ndindex(own.shape)
        if isinstance(own[place], Pending)
    ]
    arrays = iter(all_to_numpy([x for own, place in pending for x in own[place].tensors]))
    for own, place in pending:
        own[place] = own[place].build(*islice(arrays, len(own[place].tensors)))
    return found


def resize(images: Array, size: Sequence[int], kernel: str = "linear") -> Array:
    """Of all axes after the first two. The kernel is "linear", "cubic" or "area"."""
    if tuple(images.shape[2:]) == tuple(size):
        return images
    if is_tensor(images) and len(size) == 2 and kernel != "area":
        from torch.nn.functional import interpolate

        # With `antialias`, torch's cubic is Pillow's.
        smooths = kernel == "cubic" or any(np.less(size, images.shape[2:]))
        return interpolate(images, tuple(size), mode=f"bi{kernel}", antialias=smooths)
    for axis, count in enumerate(size, -len(size)):
        images = _resizing(images.shape[axis], count, kernel)(images, axis)
    return images


@lru_cache(64)  # so that each crosses to a device once
def _resizing(length: int, count: int, kernel: str) -> "_Taps":
    places = ((np.arange(count) + 0.5) * length / count - 0.5).clip(0, length - 1)
    return _Taps(places, length, length / count, kernel)


@lru_cache(64)
def _padding(length: int, before: int, after: int) -> Constant:
    return Constant(_mirrored(np.arange(-before, length + after), length))


def padded(images: Array, widths: Sequence[tuple[int, int]]) -> Array:
    """Mirrored edges, before and after each of the last axes."""
    for axis, (before, after) in enumerate(widths, -len(widths)):
        if before or after:
            places = _padding(images.shape[axis], before, after)
            images = take(images, places.beside(images), axis)
    return images


class _Taps:
    """Samples one axis at `places`. Where `step` is above 1 it smooths, so that nothing aliases."""

    def __init__(self, places: np.ndarray, length: int, step: float, kernel: str) -> None:
        width = max(step, 1)
        reach = int(np.ceil(width * (2 if kernel == "cubic" else 1)))
        near = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
        gap = np.abs(near - places) / width
        weights = np.maximum(1 - gap, 0)
        if kernel == "area":
            weights = ((step + 1) / 2 - gap * width).clip(0, min(step, 1))
        if kernel == "cubic":  # Catmull-Rom, which blurs less than a straight line does
            inner, outer = (1.5 * gap - 2.5) * gap**2 + 1, (1 - gap) * (2 - gap) ** 2 / 2
            weights = np.where(gap < 1, inner, outer * (gap < 2))
        weights /= weights.sum(axis=0)
        used = np.abs(weights).max(axis=1) > 1e-9
        self.indices = Constant(np.ascontiguousarray(_mirrored(near[used], length).T))
        self.weights = Constant(np.ascontiguousarray(weights[used].T))

    def __call__(self, x: Array, axis: int) -> Array:
        indices, weights = self.indices.beside(x), self.weights.beside(x)
        if indices.shape[1] == 1:
            return take(x, indices[:, 0], axis)
        if not is_tensor(x):
            terms = (
                x.take(at, axis) * spread_over(weight, -axis)
                for at, weight in zip(indices.T, weights.T, strict=True)
            )
            return reduce(iadd, terms)
        from torch.nn.functional import embedding_bag  # a weighted sum of rows, in one step

        x = x.movedim(axis, 0)
        rows = x.reshape(len(x), -1).contiguous()
        sums = embedding_bag(indices, rows, per_sample_weights=weights, mode="sum")
        if axis == -1:  # as a matrix, which torch turns far faster than a batch of them
            return sums.t().contiguous().reshape(*x.shape[1:], -1)
        return sums.reshape(-1, *x.shape[1:]).movedim(0, axis)


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    indices = indices % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)


def _flipped(x: Array, axis: int) -> Array:
    return x.flip(axis) if is_tensor(x) else np.flip(x, axis).copy()


def _turned(x: Array, turns: int) -> Array:
    if turns % 2:
        x = namespace(x).moveaxis(x, -1, -2)
    for axis in ((), (-2,), (-2, -1), (-1,))[turns % 4]:
        x = _flipped(x, axis)
    return x
