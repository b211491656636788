"""The eight ways in which a stored picture is turned or mirrored before it is shown."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gtta.core.errors import require
from gtta.files.media import check_readable

ORIENTATION = 0x0112  # the tag that EXIF and TIFF share


@dataclass(frozen=True)
class Turn:
    """In this order: rows become columns, left becomes right, and top becomes bottom."""

    transposes: bool = False
    mirrors: bool = False
    flips: bool = False

    @classmethod
    def of_exif(cls, orientation: object) -> Self:
        return cls(*(orientation in tags for tags in ((5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8))))

    @classmethod
    def of_display_matrix(cls, matrix: bytes) -> Self:
        """A video's, which takes (x, y) to (a x + c y, b x + d y). To the nearest quarter turn."""
        (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def undone(self) -> Self:
        return type(self)(True, self.flips, self.mirrors) if self.transposes else self

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.transposes else size

    def pixels(self, pixels: np.ndarray) -> np.ndarray:
        """A view of them, which takes no memory."""
        pixels = pixels.swapaxes(0, 1) if self.transposes else pixels
        return pixels[:: -1 if self.flips else 1, :: -1 if self.mirrors else 1]

    def boxes(self, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Rows of (left, top, right, bottom), in a picture of that height and width."""
        corners = np.reshape(boxes, (-1, 2, 2))[..., :: -1 if self.transposes else 1]
        opposite = self.size(size)[::-1] - corners[:, ::-1]
        return np.where([self.mirrors, self.flips], opposite, corners).reshape(-1, 4)


def stored_form(path: Path) -> tuple[tuple[int, int], Turn] | None:
    """An image's height and width as stored, and its turn, from its header. None if that is bad."""
    pillow = require("PIL.Image", "images")
    try:
        check_readable(path)
        if path.suffix.lower() in (".tif", ".tiff"):
            with require("tifffile", "images").TiffFile(path) as file:
                page = file.pages.first
                turn = Turn.of_exif(page.tags.valueof(ORIENTATION))
                return (page.imagelength, page.imagewidth), turn
        with pillow.open(path) as image:
            return (image.height, image.width), Turn.of_exif(image.getexif().get(ORIENTATION))
    except (OSError, ValueError, SyntaxError, EOFError, IndexError, pillow.DecompressionBombError):
        return None
