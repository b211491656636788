"""Instance masks as people give them: 0 is background, and each object has an id of its own."""

import os

import numpy as np
from scipy import ndimage

from gtta.core.arrays import to_numpy
from gtta.core.types import Inputs, Labels
from gtta.vision.counting.cores import CROWD
from gtta.vision.files.pictures import Picture, is_picture, open_picture, read_mask
from gtta.vision.streams import as_items


def read_instances(mask: object) -> np.ndarray:
    """From a path, an array, or a boolean array with a layer for each object."""
    is_file = is_picture(mask) or isinstance(mask, str)
    ids = read_mask(mask, colours=True) if is_file else to_numpy(mask)
    if ids.ndim == 3 and ids.dtype == bool:
        ids = (ids * np.arange(1, len(ids) + 1)[:, None, None]).max(axis=0, initial=0)
    if ids.ndim != 2 or ids.dtype.kind not in "iubf" or (ids % 1).any() or (ids < CROWD).any():
        raise ValueError(
            f"Counting needs masks of shape (height, width), with a whole number for each object, "
            f"and one has shape {ids.shape} and type {ids.dtype}. Boxes or points will not do."
        )
    return ids.astype(np.int64)


def count_instances(ids: np.ndarray) -> int:
    return len(np.unique(ids[ids > 0]))


def is_black_and_white(ids: np.ndarray) -> bool:
    """Whether one id marks what must be several objects."""
    return count_instances(ids) == 1 and ndimage.label(ids > 0, np.ones((3, 3)))[1] > 1


def check_ids(counts: list[int], several_parts: list[bool]) -> None:
    if max(counts) == 1 and np.mean(several_parts) > 0.3 * np.mean(counts):
        raise ValueError(
            "These masks mark all objects with one value. Counting needs an id for each object, "
            "or touching ones could not be told apart."
        )


def paired(images: Inputs, masks: Labels) -> list[tuple[object, object]]:
    items = as_items(images, pictures=False)
    if len(items) != len(masks):
        raise ValueError(f"There are {len(items)} images but {len(masks)} masks.")
    return list(zip(items, masks, strict=True))


def open_pair(pair: tuple[object, object]) -> tuple[Picture, np.ndarray]:
    picture, ids = open_picture(pair[0]), read_instances(pair[1])
    if ids.shape != picture.shape[:2]:
        name = f" {pair[0]}" if isinstance(pair[0], str | os.PathLike) else ""
        raise ValueError(
            f"A mask has shape {ids.shape}, and its image{name} has {picture.shape[:2]}."
        )
    return picture, ids
