"""The values of black and of white in a model's input."""

from collections.abc import Iterable, Sequence

import numpy as np

from gtta.core.types import Array
from gtta.vision.files.image_files import full_scale

Levels = tuple[list[float], list[float], bool]  # black and white by channel, and whether certain

_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # ImageNet's


def picture_levels(pictures: Iterable[np.ndarray], channels: int) -> Levels:
    """0 and 1, unless these pixels go beyond, as floats and signed numbers may."""
    ends = np.array([np.divide([x.min(), x.max()], full_scale(x.dtype)) for x in pictures])
    low, high = float(np.nan_to_num(ends.min())), float(np.nan_to_num(ends.max()))
    if low >= 0 and high < 1.01:
        return [0.0] * channels, [1.0] * channels, True
    return [low] * channels, [high if high > low else low + 1] * channels, False


def find_levels(images: Sequence[Array], dtype: str) -> Levels:
    """Those of a usual convention that the images follow, or else the range that they show."""
    pixels = np.hstack([image.reshape(len(image), -1) for image in images])
    low, high = (np.nan_to_num(f(pixels, axis=1)) for f in (np.fmin.reduce, np.fmax.reduce))
    sample, ones = pixels[:, :: max(pixels.shape[1] // 4096, 1)], np.ones(len(pixels))
    usual = [(0 * ones, ones), (-ones, ones), (0 * ones, 255 * ones)]
    if len(pixels) == 3:
        usual.append((-_MEAN / _STD, (1 - _MEAN) / _STD))
    within = [
        (black, white)
        for black, white in ([usual[2]] if dtype == "uint8" else usual)
        if dtype != "uint16" and (low > black - 1e-3).all() and (high < white + 1e-3).all()
    ]
    for black, white in within:
        steps = 255 * (sample.T - black) / (white - black)
        if (np.abs(steps - np.rint(steps)) < 0.15).all():  # they came from 8-bit files
            return black.tolist(), white.tolist(), True
    if dtype.startswith(("float", "bfloat")) and low.min() >= 0 and high.max() <= 1:
        return (0 * ones).tolist(), ones.tolist(), True
    return low.tolist(), np.where(high > low, high, low + 1).tolist(), False
