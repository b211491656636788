"""COCO's JSON annotations: boxes for a detector, and instance masks for a counter."""

import json
import os
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gtta import limits, progress
from gtta.counting.cores import CROWD
from gtta.errors import closest, require, some
from gtta.files.folders import list_images
from gtta.files.image_labels import image_finder

Entry = dict[str, Any]


class Coco:
    """An annotation file, whose images lie in `folder`."""

    def __init__(self, path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> None:
        self.path, self.folder = path, Path(folder)
        try:
            listed = json.loads(Path(path).read_bytes())
            self.categories = {entry["id"]: str(entry["name"]) for entry in listed["categories"]}
            self._images = {entry["id"]: entry for entry in listed["images"]}
            self._annotations: dict[Any, list[Entry]] = defaultdict(list)
            for entry in listed["annotations"]:
                if (
                    entry["image_id"] not in self._images
                    or entry["category_id"] not in self.categories
                ):
                    raise ValueError(
                        f"annotation {entry.get('id')} has an unlisted image or category"
                    )
                self._annotations[entry["image_id"]].append(entry)
            names = {key: entry["file_name"] for key, entry in self._images.items()}
            if len(names) < len(listed["images"]):
                raise ValueError("two images share an id")
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} cannot be read as COCO JSON: {cause}.") from None
        self._files = list_images(self.folder)
        find = image_finder(list(self._files))
        self._found = {key: find(name) for key, name in names.items()}

    @cached_property
    def ids(self) -> dict[str, Any]:
        """Each image's id, by its name in the folder."""
        return {name: key for key, name in self._found.items() if name}

    def ids_of(self, classes: Sequence[str] | None) -> dict[int, Any]:
        """Each class's category id, by its number. Empty unless every category is such a class."""
        used = {x["category_id"] for entries in self._annotations.values() for x in entries}
        numbers = {name.casefold(): number for number, name in enumerate(classes or ())}
        known = {key: numbers.get(name.casefold()) for key, name in self.categories.items()}
        if unknown := [self.categories[key] for key in used if known[key] is None]:
            if any(known[key] not in (None, key) for key in used):
                raise ValueError(
                    f"The categories of {self.path} match the model's classes by name, but for "
                    f"{some(sorted(unknown))}. Rename or remove those."
                )
            return {}
        return {number: key for key, number in known.items() if number is not None}

    def boxes(self) -> tuple[list[Path], list[Entry]]:
        """Every image, and its `boxes`, `labels` and `iscrowd`. The labels are category ids."""
        labels = []
        for key in self._images:
            entries = self._annotations[key]
            boxes = np.array([_numbers(x, x.get("bbox"), "box", 4) for x in entries]).reshape(-1, 4)
            labels.append(
                {
                    "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
                    "labels": np.array([entry["category_id"] for entry in entries]),
                    "iscrowd": np.array([_is_crowd(entry) for entry in entries]),
                }
            )
        return self._paths(list(self._images)), labels

    def masks(
        self, category: str | int | None = None, *, rest_empty: bool = False
    ) -> tuple[list[Path], list["Instances"]]:
        """The annotated images, and an instance mask of one category for each.

        Args:
            category: Its name or id. It may be left out if only one is used.
            rest_empty: Images with no annotation were looked at, and truly hold nothing.
        """
        wanted = self._category(category)
        keys = [key for key in self._images if rest_empty or self._annotations[key]]
        if len(keys) < len(self._images):
            progress.say(
                f"{self.path} lists {len(self._images):,} images, of which the {len(keys):,} with "
                "annotations are used. If the rest truly hold nothing, pass rest_empty=True, or "
                "--rest-empty."
            )
        masks = []
        for key in keys:
            image = self._images[key]
            entries = [x for x in self._annotations[key] if x["category_id"] == wanted]
            if not all(_has_outline(entry.get("segmentation")) for entry in entries):
                raise ValueError(
                    f"Counting needs masks, and in {self.path} an object of {image['file_name']} "
                    "has only a box or a point. Export polygons or RLE."
                )
            size = int(image.get("height") or 0), int(image.get("width") or 0)
            if not 0 < size[0] * size[1] <= limits.PIXELS:
                raise ValueError(f"{self.path} gives {image['file_name']} the size {size}.")
            masks.append(Instances(size, entries))
        return self._paths(keys), masks

    def _category(self, asked: str | int | None) -> Any:
        used = {x["category_id"] for entries in self._annotations.values() for x in entries}
        names = {key: name for key, name in self.categories.items() if key in used}
        if not names:
            raise ValueError(f"{self.path} holds no annotations.")
        if asked is None and len(names) == 1:
            return next(iter(names))
        named = [key for key, name in names.items() if name.casefold() == str(asked).casefold()]
        if len(found := named or [key for key in names if str(key) == str(asked)]) == 1:
            return found[0]
        raise ValueError(
            f"Name the category to count, with --class: {self.path} has "
            f"{some(names.values(), 20)}.{closest(asked, names.values()) if asked else ''}"
        )

    def _paths(self, keys: list[Any]) -> list[Path]:
        if lacking := [self._images[key]["file_name"] for key in keys if not self._found[key]]:
            raise ValueError(
                f"{self.path} lists {some(lacking)}, and {self.folder} has no such image, or "
                "several."
            )
        return [self._files[self._found[key] or ""] for key in keys]


@dataclass(frozen=True, eq=False)
class Instances:
    """An image's instance mask, drawn when `np.asarray` asks for it. A crowd is marked -1."""

    size: tuple[int, int]
    entries: list[Entry]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        ids, shapes = np.zeros(self.size, np.int32), [self._drawn(x) for x in self.entries]
        crowds = list(map(_is_crowd, self.entries))
        # Small objects are drawn last, so that none is hidden.
        for place in sorted(range(len(shapes)), key=lambda i: (not crowds[i], -len(shapes[i]))):
            ids.flat[shapes[place]] = CROWD if crowds[place] else place + 1
        return ids.astype(dtype or ids.dtype, copy=False)

    def _drawn(self, entry: Entry) -> np.ndarray:
        """The places of its pixels."""
        tools, outline = require("pycocotools.mask", "counting"), entry["segmentation"]
        if isinstance(outline, list):
            polygons = [
                _numbers(entry, x, "outline").tolist() for x in _polygons(outline) if len(x) >= 6
            ]
            if not np.abs(np.concatenate(polygons)).max() < 4 * max(self.size):
                raise ValueError(f"Annotation {entry.get('id')} lies far outside its image.")
            coded = tools.merge(tools.frPyObjects(polygons, *self.size))
        elif tuple(outline["size"]) != self.size:
            raise ValueError(f"The mask of annotation {entry.get('id')} has not its image's size.")
        else:
            is_plain = isinstance(outline["counts"], list)
            coded = tools.frPyObjects(outline, *self.size) if is_plain else outline
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pixels = np.flatnonzero(tools.decode(coded))
        if not len(pixels) and isinstance(outline, list):  # smaller than a pixel
            x, y = np.reshape(polygons[0], (-1, 2)).mean(axis=0).astype(int)
            return np.ravel_multi_index(([y], [x]), self.size, mode="clip")
        return pixels


def _numbers(entry: Entry, values: Any, what: str, count: int | None = None) -> np.ndarray:
    with suppress(ValueError, TypeError):
        numbers = np.array(values, float)
        if numbers.shape == (count or numbers.size,) and np.isfinite(numbers).all():
            return numbers
    raise ValueError(f"The {what} of annotation {entry.get('id')} is {values!r:.80}, not numbers.")


def _polygons(outline: list[Any]) -> list[list[float]]:
    return outline if outline and isinstance(outline[0], list) else [outline]


def _is_crowd(entry: Entry) -> bool:
    return entry.get("iscrowd") in (1, "1")


def _has_outline(outline: Any) -> bool:
    if isinstance(outline, list):
        return any(len(points) >= 6 for points in _polygons(outline))
    return isinstance(outline, dict) and {"size", "counts"} <= outline.keys()
