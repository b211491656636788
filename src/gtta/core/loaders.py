"""torch's DataLoader, which is read in one pass, and brings its labels with it."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from gtta.core.arrays import to_numpy
from gtta.core.errors import some
from gtta.core.types import Inputs

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

_INPUT_KEYS = ("image", "img", "images", "pixel_values", "input", "x")
_LABEL_KEYS = ("label", "labels", "mask", "seg", "target", "y")


def is_loader(X: object) -> TypeGuard["DataLoader[object]"]:
    data = sys.modules.get("torch.utils.data")
    if data and isinstance(X, data.Dataset):
        raise TypeError("X is a Dataset. Pass a DataLoader of it.")
    return data is not None and isinstance(X, data.DataLoader)


def check_order(X: Inputs, **columns: object) -> None:
    """Refuse what is matched to the inputs by position, if X comes in another order each time."""
    given = [name for name, column in columns.items() if column is not None]
    if given and is_loader(X):
        samplers = X.sampler, getattr(X.batch_sampler, "sampler", None)
        if any("Random" in type(s).__name__ or getattr(s, "shuffle", False) for s in samplers):
            raise ValueError(
                f"The DataLoader shuffles, so {given[0]} cannot be matched to its inputs. Pass "
                "shuffle=False."
            )


def read_loader(loader: Iterable[object]) -> Iterator[tuple[Any, Any]]:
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


def gather(X: Inputs) -> tuple[Any, Any]:
    """All of a loader's rows and labels. Else X itself."""
    if not is_loader(X):
        return X, None
    rows, labels = zip(*read_loader(X), strict=True)
    joined = None if labels[0] is None else np.concatenate([to_numpy(part) for part in labels])
    return sys.modules["torch"].cat(rows), joined
