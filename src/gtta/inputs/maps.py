"""Maps of numbers, such as density, depth or a sharper image, which keep the model's own size."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from gtta.arrays import Array
from gtta.geometry import Window, resize

_ZOOM, _DENSITY = 1.5, -2


def are_points(shape: Sequence[int], size: Sequence[int]) -> bool:
    """Whether an image's output is rows of coordinates or boxes, and no map of that image."""
    if len(shape) != 2 or shape[1] > 4:
        return False
    down, across = np.divide(size[-2:], shape)
    return bool(across > 8 or not 0.7 < down / across < 1.4)


def zoom_power(samples: Iterable[tuple[Array, Callable[[Array], np.ndarray]]]) -> int:
    """How a model's numbers go with the zoom, from images and what gives their maps.

    An enlarged object still counts as one, so a density falls with the square of the zoom. A
    distance in pixels rises with it, and a colour stays.
    """
    before = after = 0.0
    for images, maps_of in samples:
        size = tuple(images.shape[-2:])
        extent, plain = np.divide(size, _ZOOM), np.abs(maps_of(images + 0).astype(float))
        for corner in product((0, 1), repeat=2):
            window = Window(size, (size - extent) * corner, extent.tolist(), size)
            before += np.nansum(window.for_map((plain.shape[-2], plain.shape[-1])).apply(plain))
            after += np.nansum(np.abs(maps_of(window.apply(images)).astype(float)))
    if not (0 < before < np.inf and 0 < after < np.inf):
        return 0
    return int(np.clip(np.rint(np.log(after / before) / np.log(_ZOOM)), _DENSITY, 2))


def at_map_size(labels: np.ndarray, size: Sequence[int], power: int) -> np.ndarray:
    """Labels of shape (channels, ...) at the map's size, by the mean of those that are known.

    A density keeps its sum.
    """
    if labels.shape[1:] == tuple(size):
        return labels
    known = np.isfinite(labels)
    sums, shares = resize(np.stack([np.where(known, labels, 0.0), known]), size, "area")
    gain = labels[0].size / np.prod(size) if power == _DENSITY else 1
    return gain * sums / np.where(shares > 0, shares, np.nan)
