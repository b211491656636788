"""Folders of images and recordings."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from gtta.errors import require, some
from gtta.files.atomic import writing
from gtta.inputs.media import SOUNDS, VIDEOS
from gtta.inputs.pictures import SUFFIXES

# Images that cannot be read. They are listed all the same, so that each is named, not passed over.
_OTHER_IMAGES = {
    *(".avif", ".heic", ".heif", ".jp2", ".jxl", ".psd", ".svg", ".exr", ".tga", ".ico"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".raw", ".dcm", ".nii", ".czi", ".nd2", ".svs"),
}
_OTHER_SOUNDS = {".amr", ".ape", ".au", ".caf", ".wma", ".wmv"}


def is_image_input(path: Path) -> bool:
    return path.is_dir() or _is_image(path) or path.suffix.lower() in VIDEOS


def list_images(path: Path) -> dict[str, Path]:
    return list_files(path, _is_image, "images", SUFFIXES)


def list_visuals(path: Path) -> dict[str, Path]:
    """Images or videos, but not both, since their results differ in form."""
    found = list_files(
        path,
        lambda x: _is_image(x) or x.suffix.lower() in VIDEOS,
        "images or videos",
        SUFFIXES | VIDEOS,
    )
    videos = [name for name, file in found.items() if file.suffix.lower() in VIDEOS]
    if 0 < len(videos) < len(found):
        raise ValueError(
            f"{path} holds both images and videos, such as {videos[0]}. Keep them apart."
        )
    return found


def list_recordings(path: Path) -> dict[str, Path]:
    known = SOUNDS | VIDEOS
    return list_files(
        path, lambda file: file.suffix.lower() in known | _OTHER_SOUNDS, "recordings", known
    )


def list_files(
    path: Path, wanted: Callable[[Path], bool], what: str, suffixes: set[str]
) -> dict[str, Path]:
    """Those in a folder and below it, by their names within it, in order."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.is_dir():
        return {path.name: path}
    found = {file.relative_to(path).as_posix(): file for file in filter(wanted, _walk(path, set()))}
    if not found:
        raise ValueError(
            f"{path} holds no {what}. Their names end in {some(sorted(suffixes), 20)}."
        )
    return dict(sorted(found.items()))


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                yield from _walk(Path(entry), above | {real})
            else:
                yield Path(entry)


def _is_image(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES | _OTHER_IMAGES


def stem(name: str) -> str:
    """An image's name without its format, by which it is paired with a mask or a label."""
    return (
        name.rpartition(".")[0]
        if _is_image(Path(name)) or Path(name).suffix.lower() in SOUNDS | VIDEOS
        else name
    )


def by_stem(names: Iterable[str], where: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        if found.setdefault(stem(name), name) != name:
            raise ValueError(
                f"{found[stem(name)]} and {name} in {where} differ only in format. Rename one."
            )
    return found


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as partial:
        require("PIL.Image", "images").fromarray(pixels).save(partial, "PNG", compress_level=1)
