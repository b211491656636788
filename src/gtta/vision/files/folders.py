"""Folders of images, videos and masks."""

from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from gtta.core.errors import require, some
from gtta.files.atomic import writing
from gtta.files.folders import SUFFIXES, Listing, by_stem, is_image, list_files, stem
from gtta.files.media import VIDEOS, holds


def is_image_input(path: Path) -> bool:
    return path.is_dir() or is_image(path) or _is_video(path)


def list_images(path: Path) -> dict[str, Path]:
    return list_files(path, is_image, "images", SUFFIXES).files


def list_visuals(path: Path) -> Listing:
    """Images or videos, but not both, since their results differ in form."""
    found = list_files(path, lambda x: is_image(x) or _is_video(x), "images or videos", SUFFIXES)
    videos = [name for name, file in found.files.items() if not is_image(file) and file.exists()]
    if videos and any(map(is_image, found.files.values())):
        raise ValueError(
            f"{path} holds both images and videos, such as {videos[0]}. Keep them apart."
        )
    return found


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS or holds(path, "video")


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as partial:
        require("PIL.Image", "images").fromarray(pixels).save(partial, "PNG", compress_level=1)


def mask_labels(
    names: Sequence[str], images: Path, folder: Path
) -> list[Path] | list[tuple[Path, ...]]:
    """A file for each image, or a list of them where the folder has `0/`, `1/`… for regions."""
    masks = list_images(folder)
    found, stems = by_stem(masks, folder), list(by_stem(names, images))
    if stems[0] not in found and f"0/{stems[0]}" in found:
        regions = takewhile(Path.is_dir, (folder / str(number) for number in count()))
        return list(zip(*(mask_labels(names, images, region) for region in regions), strict=True))
    if lacking := [name for name in names if stem(name) not in found]:
        raise ValueError(f"{folder} has no mask of the same name for {some(lacking)}.")
    return [masks[found[name]] for name in stems]
