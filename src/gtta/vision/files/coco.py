"""COCO's JSON annotations: boxes for a detector, and instance masks for a counter."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from gtta.core import limits, progress
from gtta.core.errors import closest, some, were
from gtta.core.types import FilePath
from gtta.files.labels import image_finder
from gtta.vision.detection.boxes import Id, class_numbers
from gtta.vision.files.coco_masks import Entry, Instances, numbers, read_outline
from gtta.vision.files.folders import list_images
from gtta.vision.files.turns import Turn, stored_form
from gtta.vision.geometry import Size

_FIELDS = {
    "categories": ("id", "name"),
    "images": ("id", "file_name"),
    "annotations": ("image_id", "category_id"),
}


class Coco:
    """An annotation file in COCO's JSON format, as labels for a detector or a counter.

    Args:
        path: The JSON file.
        folder: Where its images lie.
        say: Gets a sentence for whatever is left out, with its count.

    Attributes:
        categories: Each category's name, by its id.

    Raises:
        ValueError: If the file is not COCO JSON, or the folder holds no images.

    Examples:
        >>> import json, pathlib, PIL.Image
        >>> PIL.Image.new("RGB", (8, 8)).save("a.png")
        >>> fish = {"bbox": [1, 2, 4, 3], "segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]]}
        >>> listed = {
        ...     "images": [{"id": 1, "file_name": "a.png"}],
        ...     "categories": [{"id": 7, "name": "fish"}],
        ...     "annotations": [{"image_id": 1, "category_id": 7, **fish}],
        ... }
        >>> _ = pathlib.Path("coco.json").write_text(json.dumps(listed))
        >>> gtta.Coco("coco.json", ".").categories
        {7: 'fish'}
    """

    def __init__(
        self, path: FilePath, folder: FilePath, *, say: Callable[[str], None] = progress.say
    ) -> None:
        self.path, self.folder, self._say = path, Path(folder), say
        try:
            listed = _checked(json.loads(Path(path).read_bytes()))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} cannot be read as COCO JSON: {error}.") from None
        self.categories = {x["id"]: str(x["name"]).strip() for x in listed["categories"]}
        self._images = {entry["id"]: entry for entry in listed["images"]}
        self._annotations: dict[Id, list[Entry]] = defaultdict(list)
        for entry in listed["annotations"]:
            self._annotations[entry["image_id"]].append(entry)
        used = {entry["category_id"] for entry in listed["annotations"]}
        self._used = {key: name for key, name in self.categories.items() if key in used}
        self._files = list_images(self.folder)
        find = image_finder(list(self._files))
        self._found = {key: find(entry["file_name"]) for key, entry in self._images.items()}

    @cached_property
    def ids(self) -> dict[str, Id]:
        """Each image's id, by its name in the folder."""
        return {name: key for key, name in self._found.items() if name}

    def ids_of(self, classes: Sequence[str] | None) -> dict[int, Id]:
        """Each class's category id, by its number. Empty where they are matched by number."""
        if self._used and not class_numbers(self._used, classes):
            return {}
        each = (class_numbers({key: name}, classes) for key, name in self.categories.items())
        return {number: key for own in each for key, number in own.items()}

    def boxes(self) -> tuple[list[Path], list[Entry]]:
        """Every listed image and its boxes, as X and y for a detector.

        Returns:
            The images' paths, and for each a dict of `boxes` as (left, top, right, bottom),
            `labels` and `iscrowd`. The labels are category ids, and `categories` gives their names,
            by which they are matched to a model's classes.

        Raises:
            ValueError: If an image is missing or is not of its stated size, or a box is malformed.

        Examples:
            >>> import json, pathlib, PIL.Image
            >>> PIL.Image.new("RGB", (8, 8)).save("a.png")
            >>> fish = {"bbox": [1, 2, 4, 3], "segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]]}
            >>> listed = {
            ...     "images": [{"id": 1, "file_name": "a.png"}],
            ...     "categories": [{"id": 7, "name": "fish"}],
            ...     "annotations": [{"image_id": 1, "category_id": 7, **fish}],
            ... }
            >>> _ = pathlib.Path("coco.json").write_text(json.dumps(listed))
            >>> files, labels = gtta.Coco("coco.json", ".").boxes()
            >>> files[0].name, labels[0]["boxes"].tolist()
            ('a.png', [[1.0, 2.0, 5.0, 5.0]])
        """
        files, labels = self._paths(list(self._images)), []
        for key in self._images:
            entries = self._annotations[key]
            boxes = np.array([numbers(x, x.get("bbox"), "box", 4) for x in entries]).reshape(-1, 4)
            size, turn = self._frames[key]
            corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
            ids = np.array([entry["category_id"] for entry in entries])
            label = {"boxes": turn.boxes(corners, size), "labels": ids}
            crowds = np.array([_is_crowd(entry) for entry in entries])
            labels.append({**label, "iscrowd": crowds, "categories": self._used})
        self._account(lambda entry: True)
        return files, labels

    def masks(
        self, category: str | int | None = None, *, rest_empty: bool = False
    ) -> tuple[list[Path], list[Instances]]:
        """The annotated images and their instance masks of one category, for a counter.

        Args:
            category: Its name or id. It may be left out if only one is used.
            rest_empty: Images with no annotation were looked at, and truly hold nothing.

        Returns:
            The images' paths, and a mask for each, which is drawn when `np.asarray` asks for it.
            It has 0 for the background, an id for each object, and -1 for a crowd.

        Raises:
            ValueError: If the category is unclear, an image is missing or is not of its stated
                size, or an object has no valid outline.

        Examples:
            >>> import json, pathlib, PIL.Image
            >>> PIL.Image.new("RGB", (8, 8)).save("a.png")
            >>> fish = {"bbox": [1, 2, 4, 3], "segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]]}
            >>> listed = {
            ...     "images": [{"id": 1, "file_name": "a.png"}],
            ...     "categories": [{"id": 7, "name": "fish"}],
            ...     "annotations": [{"image_id": 1, "category_id": 7, **fish}],
            ... }
            >>> _ = pathlib.Path("coco.json").write_text(json.dumps(listed))
            >>> files, masks = gtta.Coco("coco.json", ".").masks("fish")
            >>> np.asarray(masks[0])[3].tolist()
            [0, 1, 1, 1, 1, 0, 0, 0]
        """
        wanted = self._category(category)
        keys = [key for key in self._images if rest_empty or self._annotations[key]]
        files, masks = self._paths(keys), []
        for key in keys:
            name, (size, turn) = self._images[key]["file_name"], self._frames[key]
            if size[0] * size[1] > limits.PIXELS:
                raise ValueError(f"{name} has more than the limit of {limits.PIXELS:,} pixels.")
            entries = [x for x in self._annotations[key] if x["category_id"] == wanted]
            outlines = [x for entry in entries if (x := read_outline(entry, size)) is not None]
            if len(outlines) < len(entries):
                raise ValueError(
                    f"Counting needs masks, and in {self.path} an object of {name} has only a box "
                    "or a point. Export polygons or RLE."
                )
            masks.append(Instances(size, outlines, list(map(_is_crowd, entries)), turn))
        if len(keys) < len(self._images):
            self._say(
                f"{self.path} lists {len(self._images):,} images, of which the {len(keys):,} with "
                "annotations are used. If the rest truly hold nothing, pass rest_empty=True, or "
                "--rest-empty."
            )
        self._account(lambda entry: entry["category_id"] == wanted)
        return files, masks

    def as_annotated(self, row: Entry) -> Entry:
        """A row of results for an upright image, in the frame in which that was annotated."""
        size, turn = self._frames[self.ids[row["file"]]]
        boxes = turn.undone().boxes(np.array(row["boxes"]), turn.size(size))
        spread = np.abs(turn.undone().boxes(np.array(row["spread"]), (0, 0)))
        return row | {"boxes": boxes.tolist(), "spread": spread.tolist()}

    @cached_property
    def _frames(self) -> dict[Id, tuple[Size, Turn]]:
        """For each image, the size that it was annotated at, and the turn that sets that upright.

        Some tools ignore EXIF, which the stated size shows for a photo that lies on its side.
        Where it cannot, as for one that is upside down, the file's other photos tell.
        """
        forms, ignored = {}, dict[Id, bool]()
        for key, name in self._found.items():
            image = self._images[key]
            stated = image.get("height") or 0, image.get("width") or 0
            # An image that cannot be read is named by whatever opens it.
            stored, turn = (name and stored_form(self._files[name])) or (stated, Turn())
            forms[key] = stored, turn
            if all(stated) and stated not in (stored, turn.size(stored)):
                height, width = turn.size(stored)
                raise ValueError(
                    f"{self.path} says that {name} is {stated[1]}×{stated[0]}, but it is "
                    f"{width}×{height}. Use the images that were annotated."
                )
            if all(stated) and stored != turn.size(stored):
                ignored[key] = stated == stored
        verdicts = set(ignored.values())
        unsure = sum(turn != Turn() and key not in ignored for key, (_, turn) in forms.items())
        if unsure and len(verdicts) != 1:
            self._say(
                f"EXIF turns {unsure:,} of the images, and their sizes in {self.path} do not tell "
                "how they were annotated. They were taken as annotated upright."
            )
        raw = {key for key in forms if ignored.get(key, verdicts == {True})}
        upright = {key: (turn.size(stored), Turn()) for key, (stored, turn) in forms.items()}
        return upright | {key: forms[key] for key in raw}

    def _account(self, is_wanted: Callable[[Entry], bool]) -> None:
        entries = [entry for own in self._annotations.values() for entry in own]
        wanted = list(filter(is_wanted, entries))
        for sentence in (
            *were(len(self._files) - len(self.ids), "image", f"left out as not in {self.path}"),
            *were(len(entries) - len(wanted), "annotation", "left out as of another category"),
            *were(sum(map(_is_crowd, wanted)), "annotation", "left out as crowds"),
        ):
            self._say(sentence)

    def _category(self, asked: str | int | None) -> Id:
        if not (names := self._used):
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

    def _paths(self, keys: list[Id]) -> list[Path]:
        if lacking := [self._images[key]["file_name"] for key in keys if not self._found[key]]:
            raise ValueError(
                f"{self.path} lists {some(lacking)}, and {self.folder} has no such image, or "
                "several."
            )
        names = Counter(self._found[key] or "" for key in keys)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"{self.path} lists {some(twice)} more than once.")
        return [self._files[name] for name in names]


def _checked(listed: object) -> dict[str, list[Entry]]:
    """With all that is needed to tell which annotation belongs where."""
    if not isinstance(listed, dict):
        raise ValueError(f"it must be an object with {some(_FIELDS)}")
    for part, keys in _FIELDS.items():
        if not isinstance(listed.get(part), list):
            raise ValueError(f"{part!r} is {'no list' if part in listed else 'missing'}")
        for place, entry in enumerate(listed[part], 1):
            for key in keys:
                if not isinstance(entry, dict) or not isinstance(entry.get(key), str | int | float):
                    raise ValueError(f"entry {place:,} of {part!r} has no {key!r}")
    for part, key in (("images", "image_id"), ("categories", "category_id")):
        ids = {entry["id"] for entry in listed[part]}
        if len(ids) < len(listed[part]):
            raise ValueError(f"two {part} share an id")
        if wrong := next((x for x in listed["annotations"] if x[key] not in ids), None):
            raise ValueError(f"annotation {wrong.get('id')} has the unlisted {key} {wrong[key]!r}")
    for image in listed["images"]:
        for key in ("height", "width"):
            if not (length := str(image.get(key) or 0).removesuffix(".0")).isdecimal():
                raise ValueError(f"the {key} of {image['file_name']} is {image[key]!r:.80}")
            image[key] = int(length)
    return listed


def _is_crowd(entry: Entry) -> bool:
    """CVAT marks every brush mask as one. It is known by the `occluded` that it gives them all."""
    attributes = entry.get("attributes")
    by_cvat = isinstance(attributes, dict) and "occluded" in attributes
    is_brush = by_cvat and isinstance(entry.get("segmentation"), dict)
    return entry.get("iscrowd") in (1, "1") and not is_brush
