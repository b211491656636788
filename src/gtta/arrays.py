"""The few array operations that NumPy and torch do not spell alike."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # a NumPy array or a torch tensor


def is_tensor(x: object) -> bool:
    return array_api_compat.is_torch_array(x)


def has_gradient(x: object) -> bool:
    return getattr(x, "requires_grad", False)


def namespace(x: Array) -> Any:
    return array_api_compat.array_namespace(x) if is_tensor(x) else np


def to_numpy(x: Any) -> np.ndarray:
    if not is_tensor(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if x.is_floating_point() and x.element_size() < 4 else x).numpy()


def like(x: Any, other: Array) -> Array:
    """`x` in the library, on the device and with the number type of `other`."""
    if not is_tensor(other):
        return to_numpy(x).astype(other.dtype, copy=False)
    return x.to(other) if is_tensor(x) else other.new_tensor(np.ascontiguousarray(x))


def spread_over(x: Array, ndim: int) -> Array:
    """`x` with trailing axes of length one, to broadcast against an array of `ndim` axes."""
    return x.reshape((*x.shape, *(1,) * (ndim - x.ndim)))


def objects(items: Iterable[Any]) -> np.ndarray:
    """An array with one item in each place, whatever the items are."""
    return np.fromiter(items, object)


def joined(parts: Sequence[Any]) -> Any:
    """The rows of all parts: one array where shapes agree, else a list."""
    if any(isinstance(p, list) for p in parts) or len({part.shape[1:] for part in parts}) > 1:
        return [row for part in parts for row in part]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Filling:
    """Rows that arrive in any order, copied into one array, or into a list once shapes differ.

    Keeping the parts instead would double the peak, and scatter the heap between the model's calls.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.whole: Any = None

    def put(self, rows: np.ndarray, part: np.ndarray) -> None:
        if self.whole is None:
            self.whole = np.empty((self.count, *part.shape[1:]), part.dtype)
        if isinstance(self.whole, np.ndarray) and self.whole.shape[1:] == part.shape[1:]:
            self.whole[rows] = part
            return
        self.whole = self.whole if isinstance(self.whole, list) else list(self.whole)
        for row, values in zip(rows, part, strict=True):
            self.whole[row] = values


def take(x: Array, indices: Array, axis: int) -> Array:
    """As `np.take`. The array standard's version spends its time on negative indices."""
    return x.index_select(axis, indices) if is_tensor(x) else x.take(indices, axis)


class Constant:
    """A NumPy array that crosses to each device once. Floats take the other array's precision."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._moved: dict[tuple[str, Any], Array] = {}

    def beside(self, other: Array) -> Array:
        key = (str(other.device), other.dtype)
        if key not in self._moved:
            self._moved[key] = (
                like(self.array, other)
                if self.array.dtype.kind == "f"
                else namespace(other).asarray(self.array.copy(), device=other.device)
            )
        return self._moved[key]


def by_row(y: Any) -> Any:
    """Labels whose items, by position, belong to the inputs. A frame's own would be its columns."""
    if not hasattr(y, "to_numpy"):
        return y
    rows = y.to_numpy()
    return rows[:, 0] if rows.shape[1:] == (1,) else rows
