"""A segmenter's results, as a folder of PNG files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gtta.files.atomic import job_folder
from gtta.files.folders import write_png
from gtta.prediction import Prediction

TABLE = "images.csv"
_HEADERS = (b'"file","uncertainty"', b'"file","frame","time","uncertainty"')


def check_folder(folder: Path) -> None:
    """A folder that holds masks must be an earlier result, not true labels."""
    table = folder / TABLE
    if not folder.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {folder}: {folder.parent} does not exist.")
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Name a folder for the masks.")
    is_unfinished = job_folder(folder).joinpath("job.json").exists()
    if not is_unfinished and not (table.is_file() and table.read_bytes().startswith(_HEADERS)):
        for taken in (table, *folder.glob("masks/*"), *folder.glob("uncertainty/*")):
            if taken.exists():
                raise FileExistsError(
                    f"{taken} is not from a finished run of gtta, and could be overwritten. Name "
                    "another folder."
                )


def write_masks(out: Path, stems: Sequence[str], prediction: Prediction) -> None:
    maps = zip(stems, prediction.value, prediction.details["uncertainty_map"], strict=True)
    for name, mask, doubt in maps:
        for label, layer in enumerate(mask) if mask.ndim == 3 else [("", mask)]:
            write_png(out / "masks" / str(label) / f"{name}.png", layer)
        write_png(out / "uncertainty" / f"{name}.png", np.rint(255 * doubt).astype(np.uint8))


def move_masks(source: Path, out: Path) -> None:
    for file in source.rglob("[!.]*.png"):
        (target := out / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
