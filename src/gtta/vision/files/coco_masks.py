"""COCO's outlines, which are polygons or run lengths, as instance masks."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gtta.core.errors import require
from gtta.vision.counting.cores import CROWD
from gtta.vision.files.turns import Turn

Entry = dict[str, Any]  # an object of the JSON file
Outline = list[list[float]] | np.ndarray  # polygons, or the lengths of runs down the columns


@dataclass(frozen=True, eq=False)
class Instances:
    """An image's instance mask, drawn when `np.asarray` asks for it. A crowd is marked -1."""

    size: tuple[int, int]  # before the turn
    outlines: list[Outline]
    crowds: list[bool]
    turn: Turn

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        ids, shapes = np.zeros(self.size, np.int32), list(map(self._drawn, self.outlines))
        # Small objects are drawn last, so that none is hidden.
        for i in sorted(range(len(shapes)), key=lambda i: (not self.crowds[i], -len(shapes[i]))):
            ids.flat[shapes[i]] = CROWD if self.crowds[i] else i + 1
        return self.turn.pixels(ids).astype(dtype or ids.dtype, copy=False)

    def _drawn(self, outline: Outline) -> np.ndarray:
        """The places of its pixels."""
        if isinstance(outline, np.ndarray):
            inside = np.repeat(np.arange(len(outline)) % 2 == 1, outline)
            return np.flatnonzero(inside.reshape(self.size, order="F"))
        tools = require("pycocotools.mask", "counting")
        coded = tools.merge(tools.frPyObjects(outline, *self.size))
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pixels = np.flatnonzero(tools.decode(coded))
        if not len(pixels):  # smaller than a pixel
            x, y = np.reshape(outline[0], (-1, 2)).mean(axis=0).astype(int)
            return np.ravel_multi_index(([y], [x]), self.size, mode="clip")
        return pixels


def read_outline(entry: Entry, size: tuple[int, int]) -> Outline | None:
    """None where the annotation has only a box or a point."""
    outline, name = entry.get("segmentation"), f"annotation {entry.get('id')}"
    if isinstance(outline, dict) and {"size", "counts"} <= outline.keys():
        if outline["size"] != list(size):
            raise ValueError(f"The mask of {name} has not its image's size.")
        counts, total = outline["counts"], size[0] * size[1]
        runs = numbers(entry, _unpacked(counts) if isinstance(counts, str) else counts, "mask")
        if ((runs < 0) | (runs > total) | (runs % 1 > 0)).any() or runs.sum() != total:
            raise ValueError(f"The runs of the mask of {name} do not add up to its image.")
        return runs.astype(np.int32)
    if not outline or not isinstance(outline, list):
        return None
    parts = outline if isinstance(outline[0], list) else [outline]
    polygons = [x for part in parts if len(x := numbers(entry, part, "outline")) >= 6]
    if any(len(points) % 2 for points in polygons):
        raise ValueError(f"The outline of {name} is not pairs of x and y.")
    if any(np.abs(points).max() >= 4 * max(size) for points in polygons):
        raise ValueError(f"The outline of {name} lies far outside its image.")
    return [points.tolist() for points in polygons] or None


def _unpacked(text: str) -> list[int] | str:
    """Compressed run lengths, or the text if it holds none. pycocotools reads past a cut one."""
    values = re.findall("[P-o]{0,6}[0-O]", text)
    runs: list[int] = []
    for value in values:  # 5 bits in each letter, the lowest first, and the last is the sign
        run = sum((ord(letter) - 48) % 32 << 5 * place for place, letter in enumerate(value))
        run -= (value[-1] >= "@") << 5 * len(value)
        runs.append(run + (runs[-2] if len(runs) > 2 else 0))
    return runs if "".join(values) == text else text


def numbers(entry: Entry, values: object, what: str, count: int | None = None) -> np.ndarray:
    with suppress(ValueError, TypeError, OverflowError):
        found = np.array(values, float)
        if found.shape == (count or found.size,) and (np.abs(found) < 2**53).all():
            return found
    raise ValueError(f"The {what} of annotation {entry.get('id')} is {values!r:.80}, not numbers.")
