"""Decodes an image file: upright, at its own depth, with every band. It changes no brightness."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gtta.core import limits
from gtta.core.errors import BrokenFile, require
from gtta.core.types import FilePath
from gtta.files.folders import SUFFIXES
from gtta.vision.files.turns import ORIENTATION, Turn

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = "JPEG, PNG, TIFF, BMP, WebP, GIF and PPM"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PLUGINS: dict[str, bytes | tuple[bytes, ...]] = {
    "Jpeg": b"\xff\xd8\xff",
    "Png": b"\x89PNG",
    "Bmp": b"BM",
    "WebP": b"RIFF",
    "Gif": b"GIF8",
    "Ppm": (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6"),
}
_HEADER = 25  # bytes, which reach a PNG's bit depth
_STRIP_PIXELS = 2**22  # taken from Pillow at a time


@dataclass(frozen=True)
class Raster:
    """The numbers in a file, as (height, width, bands), and what the file says they mean."""

    numbers: np.ndarray
    palette: np.ndarray | None = None  # RGBA, for each number
    alpha: bool = False  # whether the last band is opacity
    rgb: bool = True  # whether the first of many bands are red, green and blue
    black: float | None = None  # the number for black, where 0 is white
    booleans: bool = False  # whether tifffile wrote it from those, which it marks as min-is-white


def full_scale(dtype: np.dtype) -> float:
    """The number that stands for white. Wider integers hold 16-bit data more often than not."""
    return 1 if dtype.kind in "fb" else 255 if dtype.itemsize == 1 else 65535


def decode(item: "FilePath | Image") -> Raster:
    """A path or a Pillow image."""
    if not isinstance(item, str | os.PathLike):
        return _from_pillow(item)
    try:
        with Path(item).open("rb") as file:
            header = file.read(_HEADER)
            file.seek(0)
            if header.startswith(_TIFF):
                return _read_tiff(file)
            for plugin, signature in _PLUGINS.items():
                if header.startswith(signature):
                    return _read_common(file, plugin, header)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each codec has its own
        raise BrokenFile(f"{item} cannot be read: {str(error) or repr(error)}") from error
    is_foreign = Path(item).suffix.lower() not in SUFFIXES or header[4:8] == b"ftyp"  # as HEIC is
    cause = "in" if is_foreign and len(header) == _HEADER else "damaged, or in"
    raise BrokenFile(f"{item} is {cause} a format other than {_FORMATS}.")


def _open_in_pillow(file: BinaryIO, plugin: str) -> Any:
    """Not by `Image.open`, which warns of sizes within our limit. Muting is not safe in threads."""
    return getattr(require(f"PIL.{plugin}ImagePlugin", "images"), f"{plugin}ImageFile")(file)


def _read_common(file: BinaryIO, plugin: str, header: bytes) -> Raster:
    image = _open_in_pillow(file, plugin)
    _check_size(image.width * image.height, 1, getattr(image, "n_frames", 1))
    # Pillow would cut these two to 8 bits.
    if plugin == "Png" and header[24] == 16:
        orientation = image.getexif().get(ORIENTATION)
        file.seek(0)
        numbers = np.atleast_3d(require("imagecodecs", "images").png_decode(file.read()))
        return Raster(_upright(numbers, orientation), alpha=numbers.shape[2] in (2, 4))
    if plugin == "Ppm" and image.mode == "RGB":
        codec, _, offset, arguments = image.tile[0]
        if codec != "raw" and (white := arguments[-1]) > 255:
            file.seek(offset)
            count, is_text = 3 * image.width * image.height, codec == "ppm_plain"
            levels = np.fromfile(file, "u2" if is_text else ">u2", count, " " * is_text)
            numbers = np.rint(levels * (65535 / white)).astype(np.uint16)
            return Raster(numbers.reshape(image.height, image.width, 3))
    return _from_pillow(image)


def _from_pillow(image: "Image") -> Raster:
    image.load()  # which turns a TIFF upright, and drops its tag
    orientation, palette, mode = image.getexif().get(ORIENTATION), None, image.mode
    if mode == "P":
        swatch = image.crop((0, 0, 256, 1))  # so that Pillow applies any transparency
        swatch.putdata(range(256))
        palette = np.asarray(swatch.convert("RGBA"))[0]
    elif image.has_transparency_data and mode[0] not in "IF":
        mode = "LA" if mode[0] in "1L" else "RGBA"
    elif mode[0] not in "1LIF" or mode == "LAB":
        mode = "RGB"
    # In strips, since Pillow makes two more copies of whatever it hands over.
    step, numbers = max(_STRIP_PIXELS // max(image.width, 1), 1), np.empty((0, 0, 0))
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        part = np.atleast_3d(np.asarray(strip if mode == image.mode else strip.convert(mode)))
        if not top:
            numbers = np.empty((image.height, *part.shape[1:]), part.dtype.newbyteorder("="))
        numbers[top : top + step] = part.view(np.uint8) > 0 if mode == "1" else part
    return Raster(_upright(numbers, orientation), palette, alpha=mode in ("LA", "RGBA"))


def _read_tiff(file: BinaryIO) -> Raster:
    # An OME-TIFF may name other files, which are left shut.
    with require("tifffile", "images").TiffFile(file, _multifile=False) as tiff:
        whole = [s for s in tiff.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
        if not whole:
            raise ValueError("it holds no full image")
        series, page = whole[0], whole[0].keyframe
        sizes, kind = dict(zip(series.axes, series.shape, strict=True)), page.photometric.name
        pixels = sizes.get("Y", 1) * sizes.get("X", 1)
        bands = sizes.get("S", 1) * sizes.get("C", 1)
        _check_size(pixels, bands, len(whole) * series.size // max(pixels * bands, 1))
        for part in series.pages:
            if part is None:
                raise ValueError("some of its bands lie in other files")
            if np.add(part.dataoffsets, part.databytecounts).max() > tiff.filehandle.size:
                raise ValueError("it is truncated")
        if kind in ("YCBCR", "CIELAB") and page.bitspersample == 8:
            file.seek(0)
            return _from_pillow(_open_in_pillow(file, "Tiff"))
        if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED"):
            raise ValueError(f"its colours are stored as {kind}, which gtta does not convert")
        if series.dtype.kind not in "biuf" or not series.size:
            raise ValueError(f"it holds {series.size:,} numbers of type {series.dtype}")
        axes = series.get_axes(False)
        numbers = series.asarray().reshape(series.get_shape(False))
        numbers = np.moveaxis(numbers, (axes.index("Y"), axes.index("X")), (0, 1))
        numbers = numbers.reshape(*numbers.shape[:2], -1)
        return _tiff_colours(_upright(numbers, page.tags.valueof(ORIENTATION)), page)


def _tiff_colours(numbers: np.ndarray, page: Any) -> Raster:
    kind, bits, white = page.photometric.name, page.bitspersample, full_scale(numbers.dtype)
    if kind == "PALETTE":
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Raster(numbers, np.pad(colours, [(0, 0), (0, 1)], constant_values=255).astype("u1"))
    last = page.extrasamples[-1] if page.extrasamples else 0  # 1 and 2 mean opacity
    if bits in (2, 4):
        numbers, bits = numbers * np.uint8(255 // (2**bits - 1)), 8
    if last == 1:  # the colours have been multiplied by it
        opacity = numbers[..., -1:] / np.float32(white)
        numbers[..., :-1] = as_type(numbers[..., :-1] / np.where(opacity, opacity, 1), numbers)
    if kind == "SEPARATED":
        paper = 1 - numbers[..., :4] / np.float32(white)
        colours = as_type(white * paper[..., :3] * paper[..., 3:], numbers)
        numbers = np.dstack([colours, numbers[..., 4:]])
    raster = Raster(numbers, alpha=bool(last), rgb=not kind.startswith("MINIS"))
    if kind != "MINISWHITE":
        return raster
    black = {"f": 1, "i": -1}.get(numbers.dtype.kind, 2**bits - 1)
    return replace(raster, black=black, booleans=bits == 1 and page.is_shaped)


def as_type(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Floats in the number type of `other`."""
    if other.dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(other.dtype).min, np.iinfo(other.dtype).max)
    return values.astype(other.dtype)


def _check_size(pixels: int, bands: int, frames: int) -> None:
    if pixels * -(-bands // 16) > limits.PIXELS:
        raise ValueError(f"it has more than the limit of {limits.PIXELS:,} pixels, of 16 bands")
    if frames > 1:
        raise ValueError(f"it holds {frames} frames, and an input is one image")


def _upright(numbers: np.ndarray, orientation: object) -> np.ndarray:
    """By the tag that EXIF and TIFF share."""
    return Turn.of_exif(orientation).pixels(numbers)
