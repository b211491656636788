"""Image files and Pillow images as a viewer shows them, and what a model gets of them."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from gtta.core import limits
from gtta.core.arrays import is_tensor, to_numpy
from gtta.core.errors import BrokenFile, require
from gtta.core.resampling import resize
from gtta.core.types import Array, FilePath
from gtta.files.folders import SUFFIXES
from gtta.vision.files.image_files import as_type, decode, full_scale
from gtta.vision.files.mask_files import mask_numbers
from gtta.vision.spec import Conversion, Preparation

if TYPE_CHECKING:
    from PIL.Image import Image


_BICUBIC = 3  # Pillow's number for it
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as Pillow makes grey


@dataclass(frozen=True)
class Picture:
    """One that has been read: upright, as (height, width, bands), in the file's own depth."""

    pixels: np.ndarray
    source: dict[str, Any] = field(default_factory=dict)  # of a frame: its number and time
    ground: int | None = None  # if the last band is opacity: 1 to show it on white, 0 on black
    rgb: bool = True  # whether the first of many bands are red, green and blue
    name: str = "An image"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def bands(self) -> int:
        """Without opacity."""
        return self.shape[2] - (self.ground is not None)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)


def is_picture(item: object) -> TypeGuard["FilePath | Image | Picture"]:
    """A path or a Pillow image, or a `Picture` read from one, as against an array."""
    if isinstance(item, str):
        return Path(item).suffix.lower() in SUFFIXES
    pillow = sys.modules.get("PIL.Image")
    is_pillow = pillow is not None and isinstance(item, pillow.Image)
    return is_pillow or isinstance(item, os.PathLike | Picture)


def open_picture(item: object) -> Picture:
    """A path, a Pillow image, or an array that stands for a picture."""
    if not (is_picture(item) or isinstance(item, str)):
        return _from_array(item)
    if isinstance(item, Picture):
        return item
    raster = decode(item)
    pixels, alpha = raster.numbers, raster.alpha
    if raster.palette is not None:
        alpha = bool(raster.palette[:, 3].min() < 255)
        pixels = raster.palette[:, : 3 + alpha][pixels[..., 0]]
    if pixels.dtype == bool:
        pixels = (~pixels if raster.black else pixels) * np.uint8(255)
    elif raster.black is not None:
        pixels[..., :1] = raster.black - pixels[..., :1]
    name = os.fspath(item) if isinstance(item, str | os.PathLike) else Picture.name
    return Picture(pixels, {}, _ground(pixels) if alpha else None, raster.rgb, name)


def _from_array(item: object) -> Picture:
    pixels = np.atleast_3d(given := to_numpy(item))
    first, last = pixels.shape[0], pixels.shape[-1]
    if given.ndim == 3 and ((first <= 4 and is_tensor(item)) or last > max(first, 4)):
        pixels = pixels.transpose(1, 2, 0)
    if given.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "iuf":
        raise ValueError(
            f"An image has shape {given.shape} and holds {pixels.dtype}. Pass numbers "
            "as (H, W), (H, W, C) or (C, H, W)."
        )
    # No tag tells opacity from a band such as near-infrared, but opacity is mostly none or full.
    ends = 0, full_scale(pixels.dtype)
    alpha = pixels.shape[2] in (2, 4) and np.isin(pixels[..., -1], ends).mean() > 0.5
    alpha = alpha and pixels[..., -1].any()
    return Picture(pixels, {}, _ground(pixels) if alpha else None, pixels.shape[2] <= 4)


def _ground(pixels: np.ndarray) -> int:
    """White, as in a viewer, unless all that is drawn would vanish on it."""
    drawn = pixels[..., -1:] > 0
    if drawn.all() or not drawn.any():
        return 1
    darkest = pixels[..., :-1].min(where=drawn, initial=pixels.max())
    return int(darkest < 0.9 * full_scale(pixels.dtype))


def read_mask(item: Any, colours: bool = False, bands: int = 1) -> np.ndarray:
    """The number at each pixel. A list has a file for each region.

    With `colours`, each colour stands for a number, and black for 0. A file may have one band, or
    as many as `bands`, which then come last.
    """
    if isinstance(item, list | tuple):
        return np.stack([read_mask(one) for one in item])
    if str(item).lower().endswith((".jpg", ".jpeg")):
        raise BrokenFile(f"{item} is a JPEG, which alters a mask's numbers. Save masks as PNG.")
    raster = decode(item)
    if raster.numbers.shape[2] == bands > 1:
        return raster.numbers
    numbers = mask_numbers(raster, colours)
    if numbers.shape[2] == 1:
        return numbers[..., 0]
    if colours and numbers.shape[2] == 3:
        return numbers.astype(np.int64) @ (int(full_scale(numbers.dtype)) + 1) ** np.arange(3)[::-1]
    what = "is in colour" if raster.rgb else f"has {numbers.shape[2]} bands"
    raise BrokenFile(f"{item} {what}, but a mask holds a class number at each pixel.")


def open_usable(item: object, how: Preparation) -> Picture:
    """As `open_picture`, but it also refuses one that this model cannot take."""
    picture = open_picture(item)
    how, pixels, bands = Conversion.of(how), picture.pixels, picture.bands
    is_photo = bands in (1, 3) or (picture.rgb and bands > 3)
    if how.channels not in (bands, pixels.shape[2]) and not (
        is_photo and (how.channels in (1, 3) or (how.channels == 4 and bands <= 3))
    ):
        raise BrokenFile(f"{picture.name} has {bands} bands, and the model takes {how.channels}.")
    if pixels.dtype in (np.uint8, np.uint16):
        return picture
    low, high, white = pixels.min(), pixels.max(), full_scale(pixels.dtype)
    if not np.isfinite([low, high]).all():
        raise BrokenFile(f"{picture.name} has pixels that are NaN or infinite. Fill them first.")
    if pixels.dtype.kind == "f":
        is_within = low > -0.01 and high < 1.01
    else:  # an array of such integers could have any white
        is_within = low >= 0 and high <= white and is_picture(item)
    if how.bounded and not (is_within or how.levels(pixels.dtype)):
        raise BrokenFile(
            f"{picture.name} holds {pixels.dtype} from {low:g} to {high:g}. This model does its "
            "own preprocessing, so it takes uint8, uint16, or floats from 0 to 1. For inputs that "
            "are already normalised, wrap the network: GTTA(model.model)."
        )
    return picture


def prepare(item: object, how: Preparation) -> np.ndarray:
    """What a model gets of a picture: floats with 0 for black and 1 for white, channels first."""
    picture, how = open_usable(item, how), Conversion.of(how)
    pixels, window = picture.pixels, how.levels(picture.pixels.dtype)
    black, white = window or (0, full_scale(pixels.dtype))
    if how.channels != pixels.shape[2]:
        pixels = _flattened(picture)
        pixels = pixels if how.channels == pixels.shape[2] else pixels[..., :3]
    if how.resize:
        pixels = _resized(pixels, how)
    values = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    values -= np.float32(black)
    values /= np.float32(white - black)
    values = values.clip(0, 1) if window else values
    if how.channels == len(values):
        return values
    if how.channels == 1:
        return np.tensordot(_LUMA, values, 1)[None]
    colours = np.broadcast_to(values, (3, *values.shape[1:]))
    return np.concatenate([colours, np.ones_like(values[:1])])[: how.channels]


def to_network_size(images: Array, size: Sequence[int], how: Preparation | None) -> Array:
    """For a model whose views work at the picture's own size, and so before its resizing."""
    is_cubic = how is not None and how.filter == _BICUBIC
    return resize(images, size, "cubic").clip(0, 1) if is_cubic else resize(images, size)


def _flattened(picture: Picture) -> np.ndarray:
    """Without opacity, laid on its ground."""
    pixels, white = picture.pixels, full_scale(picture.pixels.dtype)
    if picture.ground is None or pixels[..., -1].min() == white:
        return pixels[..., : picture.bands]
    opacity = pixels[..., -1:] / np.float32(white)
    return as_type(pixels[..., :-1] * opacity + picture.ground * white * (1 - opacity), pixels)


def _resized(pixels: np.ndarray, how: Preparation) -> np.ndarray:
    """Resized and cut as the model's pipeline would, but with a margin that views can draw on."""
    assert how.resize and how.kept
    pillow, size = require("PIL.Image", "images"), np.array(how.resize)
    if how.keeps_aspect:
        own = np.array(pixels.shape[:2])
        tight = np.argmax(size / own)
        if how.rounds and size[0] != size[1]:  # timm's own resizing, in place of torchvision's
            size = np.rint(own / (own[tight] / size[tight])).astype(int)
        else:
            size = own * size[tight] // own[tight]
    if size.prod() > limits.PIXELS:
        raise ValueError(f"An image of {pixels.shape[:2]} pixels is too narrow for this model.")
    whole = pixels.dtype == np.uint8 and pixels.shape[2] == 3
    planes = [pixels] if whole else np.moveaxis(pixels, 2, 0)
    planes = [p if p.dtype == np.uint8 else p.astype(np.float32) for p in planes]
    resized = (pillow.fromarray(p).resize(size[::-1].tolist(), how.filter) for p in planes)
    pixels = np.dstack(list(resized))
    crop = np.array(how.crop or how.resize)
    if (lacking := np.maximum(crop - size, 0)).any():  # a crop beyond the picture is black
        pixels = np.pad(pixels, [*((n // 2, n - n // 2) for n in lacking), (0, 0)])
    kept = np.maximum(how.kept, crop)
    centre = (np.round if how.rounds else np.floor)((size + lacking - crop) / 2).astype(int)
    top, left = centre - (kept - crop) // 2
    return pixels[top : top + kept[0], left : left + kept[1]]
