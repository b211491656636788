"""Resizes and pads the last axes of an array, on NumPy or on torch's device."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import iadd

import numpy as np

from gtta.core.arrays import Constant, is_tensor, spread_over, take
from gtta.core.types import Array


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
def _resizing(length: int, count: int, kernel: str) -> "Taps":
    places = ((np.arange(count) + 0.5) * length / count - 0.5).clip(0, length - 1)
    return Taps(places, length, length / count, kernel)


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


class Taps:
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
        if self.indices.array.shape[1] == 1:
            return take(x, self.indices.beside(x)[:, 0], axis)
        if isinstance(x, np.ndarray):
            terms = (
                x.take(at, axis) * spread_over(weight, -axis)
                for at, weight in zip(self.indices.array.T, self.weights.beside(x).T, strict=True)
            )
            return reduce(iadd, terms)
        from torch.nn.functional import embedding_bag  # a weighted sum of rows, in one step

        indices, weights, x = self.indices.beside(x), self.weights.beside(x), x.movedim(axis, 0)
        rows = x.reshape(len(x), -1).contiguous()
        sums = embedding_bag(indices, rows, per_sample_weights=weights, mode="sum")
        if axis == -1:  # as a matrix, which torch turns far faster than a batch of them
            return sums.t().contiguous().reshape(*x.shape[1:], -1)
        return sums.reshape(-1, *x.shape[1:]).movedim(0, axis)


def _mirrored(indices: np.ndarray, length: int) -> np.ndarray:
    indices = indices % (2 * length)
    return np.minimum(indices, 2 * length - 1 - indices)
