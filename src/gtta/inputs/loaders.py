"""Inputs that are read in one pass: videos, and a DataLoader, whose labels come with it."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from gtta import progress
from gtta.arrays import is_tensor, to_numpy
from gtta.errors import some
from gtta.inputs.video import as_videos, is_video

_INPUT_KEYS = ("image", "img", "images", "pixel_values", "input", "x")
_LABEL_KEYS = ("label", "labels", "mask", "seg", "target", "y")

_PART_NUMBERS = 2**24
_Item = TypeVar("_Item")


def is_loader(X: Any) -> bool:
    data = sys.modules.get("torch.utils.data")
    if data and isinstance(X, data.Dataset):
        raise TypeError("X is a Dataset. Pass a DataLoader of it.")
    return data is not None and isinstance(X, data.DataLoader)


def is_stream(X: Any) -> bool:
    return is_loader(X) or is_video(X)


def check_order(X: Any, **columns: Any) -> None:
    """Refuse what is matched to the inputs by position, if X comes in another order each time."""
    given = [name for name, column in columns.items() if column is not None]
    if given and is_loader(X):
        samplers = X.sampler, getattr(X.batch_sampler, "sampler", None)
        if any("Random" in type(s).__name__ or getattr(s, "shuffle", False) for s in samplers):
            raise ValueError(
                f"The DataLoader shuffles, so {given[0]} cannot be matched to its inputs. Pass "
                "shuffle=False."
            )


def read_loader(loader: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch of inputs, with its labels or None."""
    inputs = None
    for batch in loader:
        if isinstance(batch, Mapping):
            inputs, labels = (
                next((batch[key] for key in keys if key in batch), None)
                for keys in (_INPUT_KEYS, _LABEL_KEYS)
            )
            if inputs is None:
                raise ValueError(
                    f"The DataLoader's batches have the keys {some(batch)}, and the inputs must be "
                    f"under one of {some(_INPUT_KEYS, 10)}."
                )
        elif isinstance(batch, list) and isinstance(batch[0], tuple):  # pairs, left uncollated
            inputs, labels, *_ = map(list, zip(*batch, strict=True))
        else:
            inputs, labels, *_ = (
                (*batch, None) if isinstance(batch, tuple | list) else (batch, None)
            )
        yield inputs, labels
    if inputs is None:
        raise ValueError("X is empty: the DataLoader gave no batch.")


def gather(X: Any) -> tuple[Any, Any]:
    """All of a loader's rows and labels. Else X itself."""
    if not is_loader(X):
        return X, None
    rows, labels = zip(*read_loader(X), strict=True)
    joined = None if labels[0] is None else np.concatenate([to_numpy(part) for part in labels])
    return sys.modules["torch"].cat(rows), joined


def one_by_one(X: Any, most_frames: int | None = None) -> Iterator[tuple[Any, Any]]:
    """Each input with its label or None, as copies, which keep no whole batch alive."""
    if is_video(X):
        for video in as_videos(X, most_frames):
            yield from ((frame.picture, None) for frame in video)
            for sentence in video.left_out():
                progress.say(sentence)
        return
    for inputs, labels in read_loader(X):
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
