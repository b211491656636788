"""Copies a stream to disk, since training reads its inputs in any order."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gtta.core.arrays import to_numpy
from gtta.core.types import Stored

_FILE_BYTES = 2**27  # held in memory before they go to disk


def cached_on_disk(units: Iterator[tuple[object, object]], folder: Path) -> Stored:
    """A stream's inputs and labels, as arrays that lie on disk and can be read in any order."""
    items: list[Any] = []
    labels: list[Any] = []
    waiting: list[tuple[list[Any], int]] = []
    held = 0

    def flush() -> None:
        path = folder / f"{secrets.token_hex(8)}.bytes"
        arrays = [np.ascontiguousarray(own[place]) for own, place in waiting]
        with path.open("wb") as file:
            for array in arrays:
                file.write(array.data.cast("B") if array.size else b"")
                file.write(bytes(-array.nbytes % 8))
        mapped, start = np.memmap(path, mode="r"), 0
        for (own, place), array in zip(waiting, arrays, strict=True):
            own[place] = np.ndarray(array.shape, array.dtype, mapped, start)
            start += array.nbytes + -array.nbytes % 8
        waiting.clear()

    for pair in units:
        for own, part in zip((items, labels), pair, strict=True):
            own.append(None if part is None else to_numpy(part))
            if np.ndim(own[-1]) and own[-1].size > 64:
                waiting.append((own, len(own) - 1))
                held += own[-1].nbytes
        if held > _FILE_BYTES:
            held = 0
            flush()
    return items, None if all(label is None for label in labels) else labels
