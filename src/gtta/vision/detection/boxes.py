"""One image's boxes: read from a detector, moved back from a view, and fused over views."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gtta.core.arrays import is_on_device, objects, to_numpy
from gtta.core.errors import some
from gtta.vision.geometry import Located, PendingLocated, Route

Id = int | float | str  # of an image or a category, as a COCO file may give it
KEYS = ("boxes", "scores", "labels")
_EVERYWHERE = np.array([-np.inf, -np.inf, np.inf, np.inf])
_SAME = 0.9  # the overlap above which two boxes of one view are duplicates
_INSIDE_OUT = 4  # pixels, by which a raw network's thinnest boxes sometimes are
_MARGIN = 0.005  # of the image's side: a box this near to a crop's edge was cut by it


@dataclass(frozen=True, eq=False)
class Boxes(Located):
    boxes: np.ndarray  # (left, top, right, bottom) in pixels
    scores: np.ndarray
    labels: np.ndarray
    extras: tuple[str, ...] = ()  # the names of whatever else the detector gave for each box
    window: np.ndarray = field(default_factory=_EVERYWHERE.copy)  # what its view showed
    spread: np.ndarray | None = None  # of each coordinate over the views
    agreement: np.ndarray | None = None  # the share of the views that found each box

    @classmethod
    def of(cls, found: Iterable[object]) -> "Self | PendingLocated":
        """From a dict, or the three in their order. From a device, they are `PendingLocated`."""
        parts = dict(found if isinstance(found, Mapping) else zip(KEYS, found, strict=True))
        if lacking := [key for key in KEYS if key not in parts]:
            raise ValueError(f"The detector gives boxes but no {lacking[0]}.")
        own: list[Any] = [parts.pop(key) for key in KEYS]
        extras = tuple(key for key, part in parts.items() if _length(part) is not None)
        build = partial(cls._checked, extras)
        if any(map(is_on_device, own)):
            return PendingLocated(own, build)
        return build(*map(to_numpy, own))

    @classmethod
    def _checked(
        cls, extras: tuple[str, ...], boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray
    ) -> Self:
        boxes = as_corners(boxes, "The detector's")
        if not scores.shape == labels.shape == (len(boxes),):
            raise ValueError(
                f"The detector gives {len(boxes)} boxes, with scores of shape {scores.shape} and "
                f"labels of shape {labels.shape}."
            )
        return cls(boxes, scores.astype(float), labels if len(labels) else np.zeros(0, int), extras)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.boxes.sum() + self.scores.sum()))

    def scaled(self, factors: np.ndarray) -> Self:
        """By so much in height and in width."""
        return replace(self, boxes=self.boxes * np.tile(factors[::-1], 2))

    def moved_back(self, route: Route) -> Self:
        """Without what lay in the view's padding, or was cut by its edge."""
        if not route.moves or not self.finite:
            return self
        corners = np.vstack([self.boxes, [0, 0, *route.moved_size[::-1]]]).reshape(-1, 2, 2)
        *_, shown = placed = np.sort(route.origins(corners), axis=1).reshape(-1, 4)
        boxes, image = placed[:-1], np.array([0, 0, *route.size[::-1]])
        outward = np.array([-1, -1, 1, 1])
        window = shown - outward * _MARGIN * max(route.size)
        window = np.where(outward * (image - shown) > 0.5, window, _EVERYWHERE)
        edges = np.where(outward * (shown - image) > 0.5, image, _EVERYWHERE)
        inner = boxes.clip(np.tile(edges[:2], 2), np.tile(edges[2:], 2))
        kept = _within(boxes, window) & (_areas(inner) >= 0.4 * _areas(boxes))
        return type(self)(inner[kept], self.scores[kept], self.labels[kept], window=window)


def as_corners(boxes: object, whose: str) -> np.ndarray:
    corners = to_numpy(boxes).astype(float)
    corners = corners if corners.size else corners.reshape(0, 4)
    if (
        corners.shape[1:] != (4,)
        or (corners[:, 2:] < corners[:, :2] - _INSIDE_OUT).any()
        or (0 < corners.max(initial=0) <= 1.2 and (corners % 1).any())  # as shares of the image
    ):
        raise ValueError(f"{whose} boxes must be rows of (left, top, right, bottom) in pixels.")
    return np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def class_numbers(categories: Mapping[Id, str], classes: Sequence[str] | None) -> dict[Id, int]:
    """Each category's class, by its name. Empty where the ids must be the classes' numbers."""
    numbers = {name.casefold(): number for number, name in enumerate(classes or ())}
    folded = {key: name.casefold() for key, name in categories.items()}
    known = {key: numbers[name] for key, name in folded.items() if name in numbers}
    unknown = [name for key, name in categories.items() if key not in known]
    if unknown and any(key != number for key, number in known.items()):
        raise ValueError(
            "The annotations' categories match the model's classes by name, but for "
            f"{some(sorted(unknown))}. Rename or remove those."
        )
    return {} if unknown else known


def as_boxes(result: object, count: int) -> np.ndarray | None:
    """A detector's result, image by image or key by key. None for any other model's."""
    if isinstance(result, Mapping) and "boxes" in result:
        if any(len(result[key]) != count for key in KEYS if key in result):
            raise ValueError(f"The detector got {count} images, and must give boxes for each.")
        names = [name for name, part in result.items() if hasattr(part, "__len__")]
        return objects(Boxes.of({k: result[k][row] for k in names}) for row in range(count))
    if not isinstance(result, list | tuple) or not result:
        return None
    if (isinstance(result[0], Mapping) and "boxes" in result[0]) or _is_triple(result[0]):
        return objects(map(Boxes.of, result))
    is_by_key = len(result) == 3 and all(_length(part) == count for part in result)
    if is_by_key and _is_triple([part[0] for part in result]):
        return objects(map(Boxes.of, zip(*result, strict=True)))
    return None


def _length(x: Any) -> int | None:
    return len(x) if isinstance(x, list | tuple) or len(getattr(x, "shape", ())) else None


def _is_triple(found: object) -> bool:
    if not isinstance(found, list | tuple) or len(found) != 3:
        return False
    lengths = set(map(_length, found))
    if None in lengths or len(lengths) > 1:
        return False
    return lengths == {0} or (_length(found[0][0]) == 4 and _length(found[1][0]) is None)


def fuse(views: Sequence[Boxes], weights: np.ndarray, overlap: float) -> Boxes:
    """One box for each object, from the best box that each view has for it.

    Its corners are their mean, weighted by score. Its score is the mean over all views that showed
    the place, where a view that found nothing there counts as zero.
    """
    sizes = [len(view.scores) for view in views]
    if len(views) == 1 or not any(sizes):
        only = views[0]
        return replace(only, spread=np.zeros_like(only.boxes), agreement=np.ones(sizes[0]))
    source = np.repeat(np.arange(len(views)), sizes)
    found = [view for view in views if len(view.scores)]
    boxes, scores, labels = (np.concatenate([getattr(x, key) for x in found]) for key in KEYS)
    order = np.argsort(-scores, kind="stable")
    source, boxes, scores, labels = source[order], boxes[order], scores[order], labels[order]
    assignments = _clusters(source, *_overlapping(boxes, labels, overlap))
    seeds, counted = np.flatnonzero(assignments == np.arange(len(assignments))), assignments >= 0
    assignments, source = np.searchsorted(seeds, assignments[counted]), source[counted]
    boxes, mass = boxes[counted], weights[source] * scores[counted]

    def totals(values: np.ndarray) -> np.ndarray:
        return np.transpose([np.bincount(assignments, x, len(seeds)) for x in values.T])

    shares = np.maximum(mass, 1e-12)[:, None]
    shares /= totals(shares)[assignments]
    corners = totals(shares * boxes)
    spread = np.sqrt(totals(shares * (boxes - corners[assignments]) ** 2))
    able = np.array([_within(corners, view.window) for view in views])
    able[source, assignments] = True
    score, agreement = totals(np.stack([mass, weights[source]], axis=1)).T / (weights @ able)
    best = np.argsort(-score, kind="stable")
    fused = Boxes(corners[best], score[best], labels[seeds][best])
    return replace(fused, spread=spread[best], agreement=agreement[best])


def _overlapping(boxes: np.ndarray, labels: np.ndarray, least: float) -> list[np.ndarray]:
    """Pairs of one class that overlap so much, the earlier box first, and their IoU."""
    # Along one line, class after class, only boxes whose left edges lie near can overlap so much.
    line = boxes[:, 0] + np.unique(labels, return_inverse=True)[1] * (2 * np.ptp(boxes) + 1)
    order = np.argsort(line)
    reach = (line + (1 - least) * (boxes[:, 2] - boxes[:, 0]))[order]
    counts = np.searchsorted(line[order], reach, "right") - np.arange(1, len(line) + 1)
    first = np.repeat(np.arange(len(line)), counts)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
    first, second = order[first], order[second]
    left, top, right, bottom = np.ascontiguousarray(boxes.T)
    width = np.minimum(right[first], right[second]) - left[second]
    height = np.minimum(bottom[first], bottom[second]) - np.maximum(top[first], top[second])
    shared, areas = width * np.maximum(height, 0), _areas(boxes)
    ious = (shared + 1e-12) / (areas[first] + areas[second] - shared + 1e-12)
    near = ious > least
    first, second = first[near], second[near]
    return [np.minimum(first, second), np.maximum(first, second), ious[near]]


def _clusters(
    source: np.ndarray, first: np.ndarray, second: np.ndarray, ious: np.ndarray
) -> np.ndarray:
    """For boxes in falling order of score: the box that each joins, or -1 for a view's repeat."""
    order = np.argsort(first * len(source) + second)
    ends = np.searchsorted(first[order], np.arange(len(source) + 1)).tolist()
    others, repeats, views = second[order].tolist(), (ious[order] > _SAME).tolist(), source.tolist()
    assignments: list[int | None] = [None] * len(views)
    for seed, view in enumerate(views):
        if assignments[seed] is None:
            assignments[seed], present = seed, {view}
            for place in range(ends[seed], ends[seed + 1]):
                if assignments[other := others[place]] is None:
                    if views[other] not in present:
                        assignments[other] = seed
                        present.add(views[other])
                    elif repeats[place]:
                        assignments[other] = -1
    return np.array(assignments)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _within(boxes: np.ndarray, window: np.ndarray) -> np.ndarray | np.bool:
    return ((boxes[:, :2] >= window[:2]) & (boxes[:, 2:] <= window[2:])).all(axis=1)
