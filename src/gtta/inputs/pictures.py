"""Image files and Pillow images as arrays, and the resizing that a model's own pipeline does."""

import os
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gtta import limits
from gtta.arrays import is_tensor, to_numpy
from gtta.description import Preparation
from gtta.errors import BrokenFile, require

SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Picture:
    """One that has been read: upright, as (height, width, channels), in the file's own depth."""

    pixels: np.ndarray
    source: dict[str, Any] = field(default_factory=dict)  # of a frame: its number and time

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype, copy=copy)


def is_picture(item: Any) -> bool:
    """A path or a Pillow image, as against an array."""
    if isinstance(item, str):
        return Path(item).suffix.lower() in SUFFIXES
    pillow = sys.modules.get("PIL.Image")
    return isinstance(item, os.PathLike | Picture) or (
        pillow is not None and isinstance(item, pillow.Image)
    )


def open_picture(item: Any) -> Picture:
    if isinstance(item, Picture):
        return item
    image = _decoded(item)
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode[0] not in "IF" and image.mode not in ("L", "RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = np.atleast_3d(np.asarray(image))
    if image.mode[0] == "I":
        if pixels.min() < 0 or pixels.max() > 65535:
            raise BrokenFile(f"{item} has pixels beyond 16 bits. Pass it as an array.")
        pixels = pixels.astype(np.uint16)
    if image.mode == "F" and not -0.01 < pixels.min() <= pixels.max() < 1.01:
        raise BrokenFile(f"{item} holds floats beyond 0 to 1. Scale it, or pass it as an array.")
    return Picture(pixels)


def picture_pixels(item: Any) -> np.ndarray:
    """A picture, or an array that stands for one, as (height, width, channels)."""
    if is_picture(item) or isinstance(item, str):
        return open_picture(item).pixels
    pixels = np.atleast_3d(to_numpy(item))
    if pixels.shape[0] <= 4 and (pixels.shape[-1] > 4 or is_tensor(item)) and np.ndim(item) == 3:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"An image has shape {tuple(np.shape(item))}. Pass (H, W), (H, W, C) or (C, H, W)."
        )
    is_unit = pixels.dtype.kind == "f" and -0.01 < pixels.min() <= pixels.max() < 1.01
    if not is_unit and pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(
            f"An image holds {pixels.dtype} from {pixels.min():g} to {pixels.max():g}. This model "
            "does its own preprocessing, so pass paths, uint8 or uint16 arrays, or floats from 0 "
            "to 1. For inputs that are already normalised, wrap the network: GTTA(model.model)."
        )
    return pixels


def read_mask(item: Any, colours: bool = False) -> np.ndarray:
    """The number at each pixel, not its colour in a palette. A list has a file for each region.

    With `colours`, each colour stands for a number, and black for 0.
    """
    if isinstance(item, list | tuple):
        return np.stack([read_mask(one) for one in item])
    if str(item).lower().endswith((".jpg", ".jpeg")):
        raise BrokenFile(f"{item} is a JPEG, which alters a mask's numbers. Save masks as PNG.")
    pixels = np.atleast_3d(np.asarray(_decoded(item)))
    if pixels.shape[2] > 2 and (pixels[..., :3] != pixels[..., :1]).any():
        if colours:
            return pixels[..., :3].astype(np.int64) @ [2**16, 2**8, 1]
        raise BrokenFile(f"{item} is in colour, but a mask holds a class number at each pixel.")
    return pixels[..., 0].astype(np.int64)


def _decoded(item: Any) -> Any:
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    if isinstance(item, pillow.Image):
        return operations.exif_transpose(item)
    try:
        # Pillow warns of odd metadata, and of sizes that are within our own limit.
        with warnings.catch_warnings(action="ignore"), pillow.open(item, formats=_FORMATS) as image:
            if image.width * image.height > limits.PIXELS:
                raise ValueError(f"it has more than the limit of {limits.PIXELS:,} pixels")
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise ValueError(f"it holds {image.n_frames} frames")
            return operations.exif_transpose(image)
    except pillow.UnidentifiedImageError:
        known = ", ".join(_FORMATS)
        raise BrokenFile(f"{item} is damaged, or in a format other than {known}.") from None
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise BrokenFile(f"{item} cannot be read: {error}") from None


def prepare(pixels: np.ndarray, how: Preparation) -> np.ndarray:
    """Pixels of shape (height, width, channels) as floats from 0 to 1, channels first."""
    white = 1.0 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if pixels.shape[2] in (2, 4) and how.channels != pixels.shape[2]:
        pixels = pixels[..., :-1]
    if how.resize:
        pixels = _resized(pixels, how)
    values = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32) / np.float32(white)
    if how.channels == len(values):
        return values
    if how.channels == 1:
        return np.tensordot(_LUMA, values, 1)[None]
    colours = np.broadcast_to(values, (3, *values.shape[1:]))
    return np.concatenate([colours, np.ones_like(values[:1])])[: how.channels]


def _resized(pixels: np.ndarray, how: Preparation) -> np.ndarray:
    """Resized and cut as the model's pipeline would, but with a margin that views can draw on."""
    assert how.resize and how.kept
    pillow, size = require("PIL.Image", "images"), np.array(how.resize)
    if how.keeps_aspect:
        own = np.array(pixels.shape[:2])
        tight = np.argmax(size / own)
        size = own * size[tight] // own[tight]
    if size.prod() > limits.PIXELS:
        raise ValueError(f"An image of {pixels.shape[:2]} pixels is too narrow for this model.")
    whole = pixels.dtype == np.uint8 and pixels.shape[2] == 3
    planes = [pixels] if whole else np.moveaxis(pixels, 2, 0)
    planes = [p if p.dtype == np.uint8 else p.astype(np.float32) for p in planes]
    pixels = np.dstack(
        [pillow.fromarray(p).resize(size[::-1].tolist(), how.filter) for p in planes]
    )
    crop, kept = np.array(how.crop or how.resize), np.array(how.kept)
    centre = (np.round if how.rounds else np.floor)((size - crop) / 2).astype(int)
    top, left = centre - (kept - crop) // 2
    return pixels[top : top + kept[0], left : left + kept[1]]
