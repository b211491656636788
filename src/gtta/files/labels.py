"""Each file's label: the name of its folder, or a row of a table."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from gtta.core.errors import closest, some
from gtta.files.cells import Field
from gtta.files.folders import stem
from gtta.files.sheets import name_key
from gtta.files.tables import TableFile

_FILE_COLUMNS = ("file", "filename", "path", "filepath", "image", "image id", "name", "id")


def folder_labels(names: Sequence[str], folder: Path) -> list[str] | None:
    """Each image's first folder. None if the images lie side by side."""
    loose = [name for name in names if "/" not in name]
    if len(loose) == len(names):
        return None
    if loose:
        raise ValueError(
            f"{folder} has a folder for each class, but {some(loose)} lie outside those. Move "
            "them, or pass --labels, --masks or --unlabelled."
        )
    return [name.partition("/")[0] for name in names]


def table_labels(
    names: Sequence[str],
    path: Path,
    key: str | None,
    *groups: Sequence[Field],
    sheet: str | None = None,
    left_out: list[str] | None = None,
) -> list[pd.DataFrame]:
    """For each group of fields, a frame whose index holds the names that the table lists."""
    expected = [*(f.name for group in groups for f in group), key or "", *_FILE_COLUMNS]
    file = TableFile(path, expected, sheet=sheet, left_out=left_out)
    key = key or next(filter(file.has, _FILE_COLUMNS), file.sheet.header[0])
    parts = zip(*file.parts([Field(key, "verbatim")], *groups), strict=True)
    listed, *frames = (pd.concat(part, ignore_index=True) for part in parts)
    find = image_finder(names)
    index = pd.Index([find(cell) for cell in listed[key]])
    if index.hasnans:
        raise ValueError(
            f"{path} lists {some(listed[key][index.isna()])} under {key!r}, and the folder has no "
            "such image, or several. If another column names the images, pass it as --id."
        )
    if index.has_duplicates:
        raise ValueError(f"{path} lists {some(index[index.duplicated()])} more than once.")
    return [frame.set_axis(index) for frame in frames]


def image_finder(names: Sequence[str]) -> Callable[[object], str | None]:
    """From an image's name as someone wrote it, to the one among `names` that it means."""
    known: dict[str, str | None] = {}
    for spell in (lambda n: stem(n.rpartition("/")[2]), lambda n: n.rpartition("/")[2], stem, str):
        spellings = [_plain(spell(name)) for name in names]
        counts = Counter(spellings)
        known |= {
            s: name if counts[s] == 1 else None for s, name in zip(spellings, names, strict=True)
        }

    def find(cell: object) -> str | None:
        folders = PureWindowsPath(str(cell).strip()).parts  # which reads both kinds of slash
        tails = (_plain("/".join(folders[start:])) for start in range(len(folders)))
        return next((known[tail] for tail in tails if tail in known), None)

    return find


def as_classes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label, as written, becomes the class with that name, synonym or number."""
    names = [str(label) for label in classes.tolist()]
    synonyms = [(name_key(word), i) for i, name in enumerate(names) for word in name.split(",")]
    counts = Counter(word for word, _ in set(synonyms))
    places = {str(i): i for i in range(len(names))}
    places |= {word: i for word, i in synonyms if counts[word] == 1}
    places |= {name_key(name): i for i, name in enumerate(names)}
    exact = {name: i for i, name in enumerate(names)}

    def place(label: str) -> int:
        number = label.strip().removesuffix(".0")
        key = str(int(number)) if number.isdecimal() else name_key(_plain(label))
        if (found := exact.get(label, places.get(key))) is None:
            raise ValueError(
                f"The label {label!r} is none of the model's classes: {some(names, 8)}."
                f"{closest(label, names)} Name each output's class, in order, with --class."
            )
        return found

    codes, distinct = pd.factorize(labels.astype(str))
    return classes[[place(label) for label in distinct.tolist()]][codes]


def _plain(text: str) -> str:
    """Systems differ in how they store an accent, and in whether case matters."""
    return unicodedata.normalize("NFC", text).casefold()
