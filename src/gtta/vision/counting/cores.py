"""An object's core is what erosion leaves of it. Cores do not touch, so they can be counted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy import ndimage

from gtta.core.arrays import to_numpy
from gtta.core.resampling import resize
from gtta.core.types import Array
from gtta.vision.geometry import Located, Route, Size

Erosion = int | Literal["auto"]  # in pixels
CROWD = -1  # in a mask: a region whose objects were not told apart
_ERODED_SHARE = 0.45  # of an object's inner radius
_RIM_WEIGHT = 2  # in the loss, since what erosion took away is what parts two objects
# The grid that `Rule.fit` searches.
_THRESHOLDS, _EROSIONS = np.arange(0.2, 0.81, 0.05).round(2).tolist(), (0, 1, 2)
_AREAS = np.array([1, 2, 4, 6, 9, 13, 18, 25, 35, 50])


def cores(instances: np.ndarray, erosion: Erosion = "auto") -> np.ndarray:
    """Each instance eroded on its own, by so many pixels or else in proportion to its size.

    Each keeps one connected part, however small it is.
    """
    if erosion == 0:
        return instances > 0
    ids = np.unique(np.append(instances.clip(0), 0), return_inverse=True)[1]
    ids = ids[:-1].reshape(instances.shape)
    found = np.zeros(ids.shape, bool)
    for number, box in enumerate(ndimage.find_objects(ids), 1):
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        own = ids[around] == number
        depth = own * max(own.shape) if own.all() else ndimage.distance_transform_edt(own)
        core = depth > (max(_ERODED_SHARE * depth.max(), 1) if erosion == "auto" else erosion)
        if not core.any():
            apart = own & ~ndimage.binary_dilation((ids[around] > 0) & ~own, np.ones((3, 3)))
            depth = depth * apart if apart.any() else depth
            core = depth == depth.max()
        parts = ndimage.label(core)[0]
        found[around] |= parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    return found


def target_map(
    instances: np.ndarray, scale: float, erosion: Erosion
) -> tuple[np.ndarray, np.ndarray]:
    """The cores at the working scale, and each pixel's weight in the loss."""
    size = np.array(scaled_size(instances.shape, scale))
    steps = instances.shape / size
    middles = (((np.arange(n) + 0.5) * s).astype(int) for n, s in zip(size, steps, strict=True))
    small = instances[np.ix_(*middles)]
    for lost in np.setdiff1d(instances[instances > 0], small) if scale < 1 else ():
        small[*(np.argwhere(instances == lost).mean(axis=0) / steps).astype(int)] = lost
    target = cores(small, erosion)
    return target, np.where((small > 0) & ~target, _RIM_WEIGHT, small != CROWD)


@dataclass(frozen=True)
class Rule:
    """From a map of probabilities to objects. Sizes are in the map's pixels."""

    threshold: float = 0.5
    erosion: int = 0
    least_area: int = 1

    def _parts(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Numbered components, and the area of each."""
        chosen = probabilities > self.threshold
        if self.erosion:
            chosen = ndimage.binary_erosion(chosen, iterations=self.erosion, border_value=1)
        parts = ndimage.label(chosen)[0]
        return parts, np.bincount(parts[chosen])[1:]

    def count(self, probabilities: np.ndarray) -> int:
        return int((self._parts(probabilities)[1] >= self.least_area).sum())

    def positions(self, probabilities: np.ndarray, size: Size) -> np.ndarray:
        """Each object's centre as (x, y), in an image of the given size."""
        parts, areas = self._parts(probabilities)
        rows, columns = np.nonzero(parts)
        sums = [np.bincount(parts[rows, columns], at + 0.5)[1:] for at in (columns, rows)]
        centres = np.transpose(sums) / areas[:, None] * np.divide(size, probabilities.shape)[::-1]
        return centres[areas >= self.least_area]

    @classmethod
    def fit(
        cls, maps: Iterable[np.ndarray], counts: Sequence[int], erosion: Erosion = "auto"
    ) -> Self:
        """The rule with the least error in the counts."""
        erosions = _EROSIONS if erosion == "auto" else (int(erosion),)
        rules = [[cls(threshold, by) for threshold in _THRESHOLDS] for by in erosions]
        errors = np.zeros((len(erosions), len(_THRESHOLDS), len(_AREAS)))
        for probabilities, count in zip(maps, counts, strict=True):
            for place in np.ndindex(errors.shape[:2]):
                areas = rules[place[0]][place[1]]._parts(probabilities)[1]
                errors[place] += np.abs((areas[:, None] >= _AREAS).sum(axis=0) - count)
        # A few dozen images give a rough surface, whose lowest point would be luck. So it is
        # smoothed, and a threshold far from one half must earn its place.
        errors = ndimage.gaussian_filter(errors, (0, 1.5, 1), mode="nearest")
        errors = (errors + 1e-3) * (1 + 2 * np.subtract(_THRESHOLDS, 0.5)[:, None] ** 2)
        by, threshold, area = np.unravel_index(errors.argmin(), errors.shape)
        return replace(rules[by][threshold], least_area=int(_AREAS[area]))


@dataclass(frozen=True, eq=False)
class CoreMap(Located):
    """A counter's output for one image: the probability of a core, at the counter's own scale."""

    probabilities: Array
    size: Size  # of the image
    rule: Rule
    scale: float = 1.0
    erosion: Erosion = "auto"  # of the masks that it was trained on
    covered: np.ndarray | None = None  # which pixels its view showed; None for all

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(to_numpy(self.probabilities).sum()))

    def moved_back(self, route: Route) -> Self:
        probabilities, size = self.probabilities[None, None], scaled_size(route.size, self.scale)
        if not all(move.any_scale for move in route.moves):
            probabilities = resize(probabilities, route.moved_size)
        covered = None
        if route.covered:
            shown = resize(route.covered.array[None, None].astype(np.float32), size)
            covered = to_numpy(shown)[0, 0] > 0.99
        probabilities = resize(route.undo(probabilities), size)[0, 0]
        return replace(self, probabilities=probabilities, size=route.size, covered=covered)


def scaled_size(size: Sequence[int], scale: float) -> Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
