"""Which bands a counter takes, and which numbers are black and white in its training images."""

from collections.abc import Iterable

import numpy as np

from gtta.vision.files.pictures import Picture
from gtta.vision.spec import Conversion


def fit_conversion(examples: Iterable[tuple[Picture, np.ndarray]], prefers_rgb: bool) -> Conversion:
    """A microscope or a scanner may fill a sliver of 16 bits, where a network would see black."""
    counts, ends, dtype = set(), [], None
    for picture, ids in examples:
        is_photo = picture.bands in (1, 3) or (picture.rgb and prefers_rgb and picture.bands > 3)
        counts.add(3 if is_photo else picture.bands)
        if picture.pixels.itemsize > 1:
            pixels, dtype = picture.pixels[..., : picture.bands], picture.pixels.dtype
            # Quantiles pass over hot pixels, and those of the objects over none that matter.
            parts = [pixels[::2, ::2], *[pixels[ids > 0]] * bool(ids.max() > 0)]
            ends += [np.nanquantile(x.astype(np.float64), [0.002, 0.998]) for x in parts]
    if len(counts) > 1:
        raise ValueError(f"These images differ in their number of bands: {sorted(counts)}.")
    if dtype is None:
        return Conversion(counts.pop())
    low, high = float(np.min(ends)), float(np.max(ends))
    # Zero is black, unless the images lie far from it.
    black = 0.0 if -0.01 * high <= low <= high / 2 else low - (high - low) / 2
    span = 2 ** np.ceil(np.log2(high - black + (dtype.kind != "f") or 1))
    if dtype.kind != "f":
        span = max(span - 1, 255)  # so many whole bits
    elif black == 0 and 1 / 8 < span < 1:
        span = 1  # the usual scale, of images that are merely dark
    return Conversion(counts.pop(), window=[dtype.name, black, black + float(span)])
