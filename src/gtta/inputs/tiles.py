"""Runs a model on overlapping tiles of images that are too large for one pass."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from gtta.arrays import Array, namespace
from gtta.geometry import padded


def by_tiles(
    run: Callable[[Array], Array], images: Array, tile: Sequence[int], overlap: float
) -> Array:
    """Each pixel's output comes from the tile in which it lies furthest from an edge.

    `tile` gives the length along each of the last axes. A shorter image is padded to it.
    """
    lengths = images.shape[-len(tile) :]
    images = padded(images, [(0, max(t - n, 0)) for t, n in zip(tile, lengths, strict=True)])
    joined = None
    for spans in product(*(_spans(n, t, overlap) for n, t in zip(lengths, tile, strict=True))):
        whole, within, place = zip(*spans, strict=True)
        output = run(images[..., *whole] + 0)  # a copy, since a model may write into its input
        if joined is None:
            shape = (*output.shape[: -len(tile)], *lengths)
            joined = namespace(output).empty(shape, dtype=output.dtype, device=output.device)
        joined[..., *place] = output[..., *within]
    return joined


def _spans(length: int, tile: int, overlap: float) -> list[tuple[slice, slice, slice]]:
    """For each tile: where it lies, the part of it that is used, and where that part lies."""
    room = max(length - tile, 0)
    count = 1 + int(np.ceil(room / max(tile * (1 - overlap), 1)))
    starts = np.linspace(0, room, count).round().astype(int)
    cuts = [0, *((starts[:-1] + starts[1:] + tile) // 2).tolist(), length]
    return [
        (slice(start, start + tile), slice(first - start, last - start), slice(first, last))
        for start, first, last in zip(starts.tolist(), cuts, cuts[1:], strict=False)
    ]
