"""X as images: a sequence of them, or a video or DataLoader that is read in one pass."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from gtta.core import progress
from gtta.core.arrays import is_tensor, to_numpy
from gtta.core.disk_cache import cached_on_disk
from gtta.core.loaders import is_loader, read_loader
from gtta.core.types import Array, Inputs, Stored
from gtta.vision.files.pictures import Picture, is_picture, open_picture
from gtta.vision.files.video import as_videos, is_video

_PART_NUMBERS = 2**24  # held at a time: 64 MiB as float32

_Item = TypeVar("_Item")

_TRAINING_FRAMES = 2000  # of a video, since neighbours add little


def is_stream(X: Inputs) -> bool:
    return is_loader(X) or is_video(X)


def one_by_one(X: Inputs, most_frames: int | None = None) -> Iterator[tuple[object, object]]:
    """Each input with its label or None, as copies, which keep no whole batch alive."""
    if is_video(X):
        for video in as_videos(X, most_frames):
            yield from ((frame.picture, None) for frame in video)
            for sentence in video.left_out():
                progress.say(sentence)
        return
    for inputs, labels in read_loader(cast(Iterable[object], X)):
        for row, item in enumerate(inputs):
            label = None if labels is None else to_numpy(labels[row]).copy()
            yield item.clone() if is_tensor(item) else item, label


def in_parts(stream: Iterable[_Item], numbers_in: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """As many items at a time as memory holds with ease."""
    part, numbers = [], 0
    for item in stream:
        part.append(item)
        numbers += numbers_in(item)
        del item  # or a very large one would stay while the next is read
        if numbers > _PART_NUMBERS:
            yield part
            part, numbers = [], 0
    yield from [part] if part else []


def stream_on_disk(X: Inputs, folder: Path) -> Stored:
    pictures: list[Picture] = []  # what is known of each, without its pixels

    def opened() -> Iterator[tuple[object, object]]:
        for item, label in one_by_one(X, most_frames=_TRAINING_FRAMES):
            if is_picture(item):
                item = open_picture(item)
                pictures.append(replace(item, pixels=np.empty(0), source={}))
            yield item, open_picture(label) if is_picture(label) else label

    items, labels = cached_on_disk(opened(), folder)
    stored = (replace(x, pixels=to_numpy(own)) for x, own in zip(pictures, items, strict=False))
    return [*stored] or items, labels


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
