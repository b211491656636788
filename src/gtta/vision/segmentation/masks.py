"""A segmenter's results, as a folder of PNG files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gtta.core import progress
from gtta.core.errors import require
from gtta.core.prediction import Prediction
from gtta.files.atomic import check_folder_writable, copy
from gtta.files.ownership import PARTIAL, Record, remove
from gtta.vision.files.folders import write_png

TABLE, _RECORD = "images.csv", ".gtta-checksums.json"
_FOLDERS = ("masks", "uncertainty")
_LEAST_SHARED_PIXELS = 0.99  # of two masks that count as equal, since rounding can flip a pixel


def check_folder(folder: Path) -> None:
    """Any masks in it must be an earlier result, and as gtta wrote them."""
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the masks.")
    check_folder_writable(folder)
    Record(folder / _RECORD).check(_results(folder), "Move it, or name another folder.")


def write_masks(out: Path, stems: Sequence[str], prediction: Prediction) -> None:
    maps = zip(stems, prediction.value, prediction.details["uncertainty_map"], strict=True)
    for name, mask, doubt in maps:
        for label, layer in enumerate(mask) if mask.ndim == 3 else [("", mask)]:
            write_png(out / "masks" / str(label) / f"{name}.png", layer)
        levels = doubt if doubt.dtype == np.uint8 else np.rint(255 * doubt).astype(np.uint8)
        write_png(out / "uncertainty" / f"{name}.png", levels)


def publish_masks(source: Path, out: Path) -> None:
    """They are copied, so that `out` may be on another disk, and a kill loses none."""
    check_folder(out)  # again, since a mask may have been corrected during the work
    out.mkdir(exist_ok=True)
    new = {file.relative_to(source).as_posix(): file for file in _results(source)}
    stale = [file for file in _results(out) if file.relative_to(out).as_posix() not in new]
    with Record(out / _RECORD).replacing(new):
        remove([*stale, *(x for name in _FOLDERS for x in (out / name).rglob(f"{PARTIAL}*"))])
        for name, file in new.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            copy(file, out / name)
    if stale:
        progress.say(f"Removed {len(stale):,} files of an earlier run from {out}.")


def _results(folder: Path) -> list[Path]:
    """The table comes last. A link stands for itself, and is not followed."""
    found = (x for name in _FOLDERS for x in (folder / name).rglob("*"))
    files = (x for x in found if (x.is_symlink() or not x.is_dir()) and not _is_litter(x))
    return [*files, folder / TABLE]


def _is_litter(path: Path) -> bool:
    return path.name in (".DS_Store", "Thumbs.db") or path.name.startswith((PARTIAL, "._"))


def _pixels(file: Path) -> np.ndarray:
    with require("PIL.PngImagePlugin", "images").PngImageFile(file) as image:
        return np.asarray(image)


def same_masks(folder: Path, other: Path | None) -> bool:
    for file in (folder / "masks").rglob("*.png") if other else ():
        theirs = Path(other or "", file.relative_to(folder))
        if not theirs.exists():
            return False
        pair = _pixels(file), _pixels(theirs)
        if pair[0].shape != pair[1].shape or np.equal(*pair).mean() < _LEAST_SHARED_PIXELS:
            return False
    return True
