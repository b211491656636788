"""Runs a model on overlapping tiles of images that are too large for one pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from types import EllipsisType

import numpy as np

from gtta.core.arrays import namespace
from gtta.core.resampling import padded
from gtta.core.types import Array

Box = tuple[slice, ...]
_Index = tuple[EllipsisType | slice, ...]  # of the last axes
WHOLE_NUMBERS = 2**25  # of an image and its outputs, past which it is worth cutting into blocks


def by_tiles(
    run: Callable[[Array], Array], images: Array, tile: Sequence[int], overlap: float
) -> Array:
    """Each pixel's output comes from the tile in which it lies furthest from an edge.

    `tile` gives the length along each of the last axes. A shorter image is padded to it. The
    outputs may be coarser or finer than the tiles.
    """
    lengths = np.array(images.shape[-len(tile) :])
    images = padded(images, [(0, max(t - n, 0)) for t, n in zip(tile, lengths, strict=True)])
    # Each tile is a copy, since a model may write into its input.
    first = run(images[_index(map(slice, tile))] + 0)
    # Tiles start only where the edges of a pixel and of an output's cell meet.
    steps = np.gcd(tile, first.shape[-len(tile) :])
    pixels, cells = tile // steps, first.shape[-len(tile) :] // steps
    images = padded(images, [(0, n) for n in -np.array(images.shape[-len(tile) :]) % pixels])
    counts = -(-lengths // pixels)
    shape = (*first.shape[: -len(tile)], *(counts * cells).tolist())
    joined = namespace(first).empty(shape, dtype=first.dtype, device=first.device)
    for number, (whole, within, place) in enumerate(grid(counts.tolist(), steps.tolist(), overlap)):
        output = run(images[_times(whole, pixels)] + 0) if number else first
        joined[_times(place, cells)] = output[_times(within, cells)]
    return joined[_index(map(slice, (-(-lengths * cells // pixels)).tolist()))]


def block_size(size: Sequence[int], depth: int, tile: Sequence[int], overlap: float) -> list[int]:
    """How much of an image to hold as floats, with `depth` of them at each pixel.

    It is a whole number of tiles, so that blocks cost no more passes than the image would.
    """
    if depth * np.prod(size) <= WHOLE_NUMBERS:
        return list(size)
    side, strides = np.sqrt(WHOLE_NUMBERS / 8 / depth), np.multiply(tile, 1 - overlap)
    return (tile + np.maximum((side - tile) // strides, 1) * strides).astype(int).tolist()


def grid(lengths: Sequence[int], tile: Sequence[int], overlap: float) -> Iterator[tuple[Box, ...]]:
    """For each tile: where it lies, the part of it that is used, and where that part lies."""
    for spans in product(*(_spans(n, t, overlap) for n, t in zip(lengths, tile, strict=True))):
        yield tuple(zip(*spans, strict=True))


def _index(sides: Iterable[slice]) -> _Index:
    return (..., *sides)


def _times(box: Box, factors: np.ndarray) -> _Index:
    pairs = zip(box, factors.tolist(), strict=True)
    return _index(slice(side.start * factor, side.stop * factor) for side, factor in pairs)


def _spans(length: int, tile: int, overlap: float) -> list[tuple[slice, slice, slice]]:
    room = max(length - tile, 0)
    count = 1 + int(np.ceil(room / max(tile * (1 - overlap), 1)))
    starts = np.linspace(0, room, count).round().astype(int)
    cuts = [0, *((starts[:-1] + starts[1:] + tile) // 2).tolist(), length]
    return [
        (slice(start, start + tile), slice(first - start, last - start), slice(first, last))
        for start, first, last in zip(starts.tolist(), cuts, cuts[1:], strict=False)
    ]
