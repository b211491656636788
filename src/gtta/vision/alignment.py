"""Moves masks, maps and boxes back from a view to the image's own coordinates."""

from functools import lru_cache
from typing import TYPE_CHECKING, cast

import numpy as np

from gtta.core.arrays import like, objects, to_numpy
from gtta.core.data import Batch, Passes
from gtta.core.schema import Aligner
from gtta.core.types import Array
from gtta.core.view import View
from gtta.views.custom import Custom
from gtta.vision.geometry import Move, Route, Size, size_of

if TYPE_CHECKING:
    from gtta.vision.batches import ImageBatch


def route_of(view: View, size: Size, draw: int, seed: int) -> Route:
    """How a pass moves the pixels of an image of this size. A view that does so has a `route`."""
    moves: list[Move] = []
    for part in view.parts:
        if hasattr(part, "route"):
            moves += part.route(moves[-1].size if moves else size, draw % part.n, seed)
    return Route(size, moves)


def aligner(seed: int, of_objects: bool) -> Aligner:
    routes = lru_cache(64)(route_of)

    def align(batch: Batch, view: View, draw: int, outputs: Array) -> Passes:
        route = routes(view, size_of(batch.values), draw, seed)
        if of_objects:
            return Passes(objects(found.moved_back(route) for found in outputs)[None])
        route = cast("ImageBatch", batch).way_back(route, outputs)
        covered = route.covered.beside(outputs) if route.covered else None
        return Passes(route.undo(outputs)[None], covered)

    return align


def check_unmoved(view: Custom, example: Array) -> None:
    """Refuse a function that moves pixels, since nothing could move a mask back."""
    if min((shape := example[:1].shape)[-2:]) < 8:
        return
    low, high = float(example.min()), float(example.max())
    noise = np.random.default_rng(0).uniform(low, high if high > low else low + 1, shape)
    changed = to_numpy(view.apply(like(noise, example), np.random.default_rng(0)))
    before, after = (x.sum(axis=1) - x.sum(axis=1).mean() for x in (noise, changed))
    match = np.abs(np.fft.ifftn(np.fft.fftn(after) * np.fft.fftn(before).conj()))
    if match.flat[0] < 0.5 * match.max():
        raise ValueError(
            f"The view {view.name} moves pixels, and a mask has no way back from it. Use "
            "Flip, Turn, Shift, Scale or Torchvision from gtta.views."
        )
