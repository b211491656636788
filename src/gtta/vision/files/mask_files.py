"""The numbers that a mask's file stands for, however a paint program or a library stored them."""

import numpy as np

from gtta.vision.files.image_files import Raster, full_scale


def mask_numbers(raster: Raster, colours: bool) -> np.ndarray:
    """As (height, width, bands). A grey mask has one band.

    With `colours`, each colour stands for an object, so none is taken for a display of a class.
    """
    numbers, alpha = raster.numbers, raster.alpha
    if raster.palette is not None:
        if _numbers_are_classes(numbers, raster.palette, colours):
            return numbers
        numbers, alpha = raster.palette[numbers[..., 0]], True
    numbers = numbers.astype(np.uint8) if numbers.dtype == bool else numbers
    if raster.black and not raster.booleans and np.isin(numbers, (0, raster.black)).all():
        numbers = raster.black - numbers  # white marks the object
    if alpha:
        numbers, opacity = numbers[..., :-1], numbers[..., -1:]
        if (opacity < full_scale(opacity.dtype)).any():
            shown = numbers * (opacity > 0)
            is_cut_out = not (colours or _is_grey(shown))
            is_blank = not shown.any() or (numbers == numbers[0, 0]).all()
            numbers = opacity if is_cut_out or is_blank else shown
    return numbers[..., :1] if raster.rgb and _is_grey(numbers) else numbers


def _is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _numbers_are_classes(numbers: np.ndarray, palette: np.ndarray, colours: bool) -> bool:
    """As in Pascal VOC. An encoder that makes its own palette numbers the colours in any order."""
    used = np.unique(numbers)
    if len(np.unique(palette[used], axis=0)) < len(used):
        return True
    if _is_grey(palette):
        greys = np.trim_zeros(palette[:, 0], "b")
        return len(greys) > 2 and bool(np.abs(greys - np.linspace(0, 255, len(greys))).max() < 1)
    black, white = (used[(palette[used, :3] == level).all(axis=1)] for level in (0, 255))
    if colours or len(black) + len(white) == len(used):
        # Classes start from a black ground, and a stock palette has white near its end.
        return not (black.any() or (white > 127).any())
    return True
