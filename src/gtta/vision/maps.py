"""Maps of numbers, such as density, depth or a sharper image, which keep the model's own size."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from gtta.core.arrays import to_numpy
from gtta.core.errors import is_refusal
from gtta.core.resampling import resize
from gtta.core.types import Array
from gtta.vision.geometry import Powers, Window, size_of

_ZOOM = 1.5  # by which images are enlarged, to see how a model's numbers change
_DENSITY = -2  # the power of the zoom with which a density goes


def are_points(shape: Sequence[int], size: Sequence[int]) -> bool:
    """Whether an image's output is rows of coordinates or boxes, and no map of that image."""
    if len(shape) != 2 or shape[1] > 4:
        return False
    down, across = np.divide(size[-2:], shape)
    return bool(across > 8 or not 0.7 < down / across < 1.4)


def zoom_powers(samples: Iterable[tuple[Array, Callable[[Array], np.ndarray]]]) -> Powers:
    """How a model's numbers go with a zoom and with a larger size, from images and their mappers.

    An enlarged object still counts as one, so a density falls with the square of either. A distance
    in pixels rises, and a colour stays. A map that sums to one falls with the size alone.
    """
    zoomed, resized = [], list[tuple[float, float]]()
    for images, maps_of in samples:
        size = size_of(images)
        extent, plain = np.divide(size, _ZOOM), maps_of(images)
        for corner in product((0, 1), repeat=2):
            window = Window(size, ((size - extent) * corner).tolist(), extent.tolist(), size)
            shown = window.for_map(plain.shape[-2:]).apply(np.abs(plain.astype(float)))
            zoomed.append((_level(to_numpy(shown)), _level(maps_of(window.apply(images)))))
        if not resized:
            doubled = Window(size, (0, 0), size, (2 * size[0], 2 * size[1])).apply(images)
            try:
                larger = maps_of(doubled)
            except Exception as error:
                if not is_refusal(error):
                    raise
                continue  # a network of one size, for which no view will change that
            resized += [(_level(plain), _level(larger))] * (larger.size > plain.size)
    power = _power(zoomed, _ZOOM) or 0
    return power, power if (other := _power(resized, 2)) is None else other


def _level(maps: np.ndarray) -> float:
    return float(np.nansum(np.abs(maps.astype(float))) / maps.size)


def _power(levels: list[tuple[float, float]], factor: float) -> int | None:
    before, after = np.reshape(levels, (-1, 2)).sum(axis=0)
    if not (0 < before < np.inf and 0 < after < np.inf):
        return None
    return int(np.clip(np.rint(np.log(after / before) / np.log(factor)), _DENSITY, 2))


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
