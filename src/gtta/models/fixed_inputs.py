"""Exported networks, whose graph states the shape and number type of their input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gtta.arrays import Array, Constant, take
from gtta.description import Needs
from gtta.inputs.pictures import Conversion

_MOST_CHANNELS = 32


def with_stated_input(needs: Needs, shape: Sequence[int | None], dtype: str) -> Needs:
    """`shape` is that of one input, with None for a free length."""
    if len(shape) == 1:
        return replace(needs, width=shape[0])
    # A picture's pixels fill a narrow type of whole numbers, and are bytes in a wide one.
    pixels = dtype if dtype in ("int8", "uint16") else "uint8" if "int" in dtype else "float32"
    how, layout = Conversion(0, dtype=pixels), None
    if len(shape) == 3:
        first, middle, last = (length or np.inf for length in shape)
        if first != last and (channels := min(first, last)) <= min(middle - 1, _MOST_CHANNELS):
            layout = "CHW" if first < last else "HWC"
            size = [length for length in (shape[1:] if first < last else shape[:2]) if length]
            how = Conversion(int(channels), size if len(size) == 2 else None, dtype=pixels)
    return replace(needs, stated_preparation=how, layout=layout)


def in_fixed_batches(run: Callable[[Array], Any], X: Array, size: int) -> Iterator[Any]:
    """The last batch is filled with repeats, whose outputs the caller must drop."""
    for start in range(0, len(X), size):
        part = X[start : start + size]
        if len(part) < size:
            part = take(part, Constant(np.arange(size) % len(part)).beside(part), 0)
        yield run(part)
