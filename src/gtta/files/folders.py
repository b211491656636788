"""Folders of images in, and masks out."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gtta.errors import require, some
from gtta.files.atomic import writing
from gtta.inputs.pictures import SUFFIXES

# Images that cannot be read. They are listed all the same, so that each is named, not passed over.
_OTHER_IMAGES = {
    *(".avif", ".heic", ".heif", ".jp2", ".jxl", ".psd", ".svg", ".exr", ".tga", ".ico"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".raw", ".dcm", ".nii", ".czi", ".nd2", ".svs"),
}


def is_image_input(path: Path) -> bool:
    return path.is_dir() or _is_image(path)


def list_images(path: Path) -> dict[str, Path]:
    """The images in a folder and below it, by their names within it, in order."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.is_dir():
        return {path.name: path}
    images = {file.relative_to(path).as_posix(): file for file in _walk(path, set())}
    if not images:
        raise ValueError(
            f"{path} holds no images. Their names end in {some(sorted(SUFFIXES), 20)}."
        )
    return dict(sorted(images.items()))


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                yield from _walk(Path(entry), above | {real})
            elif _is_image(Path(entry)):
                yield Path(entry)


def _is_image(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES | _OTHER_IMAGES


def stem(name: str) -> str:
    """An image's name without its format, by which it is paired with a mask or a label."""
    return name.rpartition(".")[0] if _is_image(Path(name)) else name


def by_stem(names: Iterable[str], where: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        if found.setdefault(stem(name), name) != name:
            raise ValueError(
                f"{found[stem(name)]} and {name} in {where} would share one mask. Rename one."
            )
    return found


def claim_folder(folder: Path) -> None:
    """Make a folder for masks. One that holds masks must be an earlier result, not true labels."""
    table = folder / "images.csv"
    if not folder.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {folder}: {folder.parent} does not exist.")
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the masks.")
    if not (table.is_file() and table.read_bytes().startswith(b'"file","uncertainty"')):
        for taken in (table, *folder.glob("masks/*"), *folder.glob("uncertainty/*")):
            if taken.exists():
                raise FileExistsError(
                    f"{taken} is not from a finished run of gtta, and could be overwritten. Name "
                    "another folder."
                )
    folder.mkdir(exist_ok=True)


def write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as partial:
        require("PIL.Image", "images").fromarray(pixels).save(partial, "PNG", compress_level=1)
