"""torch's DataLoader as an input."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from gtta.arrays import to_numpy


def is_loader(X: Any) -> bool:
    return "torch" in sys.modules and isinstance(X, sys.modules["torch"].utils.data.DataLoader)


def read_loader(loader: Any) -> Iterator[tuple[Any, Any]]:
    """Each batch of inputs, with its labels or None."""
    for batch in loader:
        if isinstance(batch, tuple | list):
            yield batch[0], batch[1] if len(batch) > 1 else None
        else:
            yield batch, None


def gather(X: Any) -> tuple[Any, Any]:
    """All of a loader's rows and labels, read in one pass since it may shuffle. Else X itself."""
    if not is_loader(X):
        return X, None
    batches = list(read_loader(X))
    if not batches:
        raise ValueError("X is empty: the DataLoader gave no batch.")
    rows, labels = zip(*batches, strict=True)
    joined = None if labels[0] is None else np.concatenate([to_numpy(part) for part in labels])
    return sys.modules["torch"].cat(rows), joined
