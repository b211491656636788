"""Segments a very large picture block by block, so that no float copy of the whole is made."""

from dataclasses import replace
from typing import Any

import numpy as np

from gtta.api import GTTA
from gtta.core.prediction import Prediction
from gtta.vision.files.pictures import Picture
from gtta.vision.schema import ImageSchema
from gtta.vision.tiles import grid


def segment_by_blocks(tta: GTTA, schema: ImageSchema, pictures: list[Picture]) -> Prediction:
    """Of a large picture, no `mean` or `std` is kept, and its uncertainty is in bytes."""
    if all(schema.block(x.shape[:2]) == list(x.shape[:2]) for x in pictures):
        return tta.predict(pictures)
    masks, doubts, means, passes = zip(*(_by_blocks(tta, schema, x) for x in pictures), strict=True)
    details = {"uncertainty_map": list(doubts)}
    return Prediction(list(masks), None, None, np.array(means), np.array(passes), None, details)


def _by_blocks(
    tta: GTTA, schema: ImageSchema, picture: Picture
) -> tuple[np.ndarray, np.ndarray, np.float32, int]:
    assert schema.tile
    size, block = picture.shape[:2], schema.block(picture.shape[:2])
    overlap = schema.overlap * max(np.divide(schema.tile[-2:], block))  # as much as two tiles have
    mask: Any = None
    doubt, total, passes = np.empty(size, np.uint8), 0.0, 0
    for whole, within, place in grid(size, block, overlap):
        found = tta.predict([replace(picture, pixels=picture.pixels[whole])])
        value, own = found.value[0], found.details["uncertainty_map"][0][within]
        if mask is None:
            mask = np.empty((*value.shape[:-2], *size), value.dtype)
        mask[..., *place] = value[..., *within]
        doubt[place] = np.rint(255 * own)
        total += float(found.uncertainty[0]) * own.size
        passes = max(passes, found.passes[0])
    return mask, doubt, np.float32(total / doubt.size), passes
