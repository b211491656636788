"""Lists the files in a folder, and names them without their formats."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gtta.core.errors import BrokenFile, some, were
from gtta.files.media import SOUNDS, VIDEOS, check_readable

SUFFIXES = {
    *(".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm"),
    *(".png", ".ppm", ".tif", ".tiff", ".webp"),
}
# Images that cannot be read. They are listed all the same, so that each is named, not passed over.
_OTHER_IMAGES = {
    *(".avif", ".heic", ".heif", ".jp2", ".jxl", ".psd", ".svg", ".exr", ".tga", ".ico"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".raw", ".dcm", ".nii", ".czi", ".nd2", ".svs"),
}
# Python keeps the bytes of a name that is not UTF-8 as surrogates, which no output can hold.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


@dataclass(frozen=True)
class Listing:
    """What a folder holds, and the folders below it."""

    files: dict[str, Path]  # the wanted ones by their names within it, in order
    others: list[Path]

    def readable(self, skip: Callable[[Path, BrokenFile], None]) -> dict[str, Path]:
        found = {}
        for name, file in self.files.items():
            try:
                check_readable(file)
                found[name] = file
            except BrokenFile as error:
                skip(file, error)
        return found

    def left_out(self, what: str, used: Iterable[Path | None]) -> list[str]:
        """`used` are files that serve otherwise, such as labels."""
        known = {os.path.realpath(file) for file in used if file}
        others = [file.name for file in self.others if os.path.realpath(file) not in known]
        return were(len(others), "file", f"passed over as no {what}: {some(others, 3)}")


def list_files(
    path: Path, wanted: Callable[[Path], bool], what: str, suffixes: set[str]
) -> Listing:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not path.is_dir():
        return Listing({path.name.translate(_LATIN_1): path}, [])
    found, others = dict[str, Path](), []
    for file in sorted(_walk(path, set())):
        # A dangling link with no suffix may stand for a whole folder of them.
        if wanted(file) or not (file.suffix or file.exists()):
            name = file.relative_to(path).as_posix().translate(_LATIN_1)
            if found.setdefault(name, file) != file:
                raise ValueError(f"{path} holds {name} twice, in two encodings. Rename one.")
        else:
            others.append(file)
    if not found:
        raise ValueError(f"{path} holds no {what}, such as {some(sorted(suffixes), 40)}.")
    return Listing(dict(sorted(found.items())), others)


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    for entry in folder.iterdir():
        if not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def is_image(path: Path) -> bool:
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES | _OTHER_IMAGES


def stem(name: str) -> str:
    """An image's name without its format, by which it is paired with a mask or a label."""
    return (
        name.rpartition(".")[0]
        if is_image(Path(name)) or Path(name).suffix.lower() in SOUNDS | VIDEOS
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
