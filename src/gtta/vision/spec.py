"""What a model has said about the images that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gtta.core.specs import InputSpec

_MOST_CHANNELS = 32  # a longer axis is taken for a side of the image


@dataclass(frozen=True)
class Preparation:
    """How a picture becomes floats from 0 to 1, before any view. Sizes are (height, width)."""

    channels: int = 3
    resize: Sequence[int] | None = None
    keeps_aspect: bool = False  # resize to cover that size, instead of stretching to it
    filter: int = 2  # Pillow's number for it
    crop: Sequence[int] | None = None  # the centre, which is all that the network sees
    rounds: bool = False  # a crop that falls between two pixels goes to the even one, not the first

    @property
    def kept(self) -> tuple[int, ...] | None:
        """The size that views work on: the crop, with an equal margin on each side."""
        if not self.resize:
            return None
        pairs = zip(self.resize, self.crop or self.resize, strict=True)
        return tuple(whole - (whole - crop) % 2 for whole, crop in pairs)


@dataclass(frozen=True)
class Conversion(Preparation):
    """A preparation that also says which numbers the model takes."""

    dtype: str = "float32"  # or an integer, whose whole range then runs from black to white
    bounded: bool = True  # whether it must refuse what lies beyond black and white
    # A number type whose images fill little of its range, with their black and their white.
    window: Sequence[Any] | None = None

    @classmethod
    def of(cls, how: Preparation) -> Self:
        return cls(**vars(how))

    @property
    def ends(self) -> tuple[float, float]:
        """Black and white, as the model takes them."""
        if self.dtype == "float32":
            return 0.0, 1.0
        return float(np.iinfo(self.dtype).min), float(np.iinfo(self.dtype).max)

    def levels(self, dtype: np.dtype) -> tuple[float, float] | None:
        """Black and white of a picture of this type, if the window is for it."""
        if self.window and dtype.itemsize > 1 and np.dtype(self.window[0]).kind == dtype.kind:
            return self.window[1], self.window[2]
        return None


@dataclass(frozen=True)
class ImageSpec(InputSpec):
    preparation: Preparation | None = None  # of a model that brings its own
    # Of a detector: the size at which it wants an image of the given size.
    network_size: Callable[[Sequence[int]], Sequence[int]] | None = None

    def merged(self, other: Self) -> Self:
        if self.preparation != other.preparation:
            raise ValueError("The models of a list must resize their images alike.")
        return super().merged(other)

    @property
    def layout(self) -> str | None:
        """Of an exported network, where the shape in its graph shows that."""
        if not self.shape or len(self.shape) != 3:
            return None
        first, middle, last = (length or np.inf for length in self.shape)
        if first == last or min(first, last) > min(middle - 1, _MOST_CHANNELS):
            return None
        return "CHW" if first < last else "HWC"

    @property
    def stated_preparation(self) -> Conversion | None:
        """What an exported network's graph asks of a picture."""
        if self.shape is None or self.dtype is None or len(self.shape) == 1:
            return None
        # A picture's pixels fill a narrow type of whole numbers, and are bytes in a wide one.
        wide = "uint8" if "int" in self.dtype else "float32"
        dtype = self.dtype if self.dtype in ("int8", "uint16") else wide
        lengths = dict(zip(self.layout or "", self.shape, strict=False))
        size = [length for axis in "HW" if (length := lengths.get(axis))]
        return Conversion(lengths.get("C") or 0, size if len(size) == 2 else None, dtype=dtype)
