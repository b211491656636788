"""X as a sequence of images."""

import os
from typing import Any

import numpy as np

from gtta.core.arrays import is_tensor
from gtta.core.types import Array
from gtta.vision.files.pictures import is_picture


def as_items(X: Any, pictures: bool) -> Any:
    """X as a sequence of images. Where a model takes pictures, one alone will do."""
    if isinstance(X, str | os.PathLike) and os.path.isdir(X):  # noqa: PTH112
        raise ValueError(f"{X} is a folder. Pass a list of its files, in the order that you want.")
    shape: Any = getattr(X, "shape", ())
    alone = len(shape) == 2 or (len(shape) == 3 and min(shape[0], shape[2]) in (1, 3, 4))
    if is_picture(X) or isinstance(X, str) or (pictures and alone):
        return [X]
    if not hasattr(X, "__len__") or isinstance(X, dict):
        raise TypeError(
            f"X is a {type(X).__name__}. Pass an array, a list of images or a DataLoader."
        )
    if not len(X):
        raise ValueError("X is empty: it holds no image.")
    return X if is_tensor(X) or isinstance(X, np.ndarray) else list(X)


def type_name(image: Array) -> str:
    return str(image.dtype).removeprefix("torch.")
