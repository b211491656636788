"""The few array operations that NumPy and torch do not spell alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, cast

import array_api_compat
import numpy as np

from gtta.core.types import Array, ArrayEach, Labels

if TYPE_CHECKING:
    import torch


_Array = TypeVar("_Array", bound=Array)
_Result = TypeVar("_Result")


def is_tensor(x: object) -> TypeGuard["torch.Tensor"]:
    return array_api_compat.is_torch_array(x)


def has_gradient(x: object) -> bool:
    return getattr(x, "requires_grad", False)


def namespace(x: Array) -> Any:
    return array_api_compat.array_namespace(x) if is_tensor(x) else np


def to_numpy(x: object) -> np.ndarray:
    if not is_tensor(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if x.is_floating_point() and x.element_size() < 4 else x).numpy()


def is_on_device(x: object) -> TypeGuard["torch.Tensor"]:
    """On an accelerator, where each copy to or from the host makes the program wait."""
    return is_tensor(x) and x.device.type != "cpu"


def all_to_numpy(arrays: Sequence[object]) -> list[np.ndarray]:
    """As `to_numpy`, with one copy from the device for each number type."""
    found, by_type = list(arrays), defaultdict[object, dict[int, "torch.Tensor"]](dict)
    for place, x in enumerate(arrays):
        if is_on_device(x):
            by_type[x.dtype, x.device][place] = x
    for tensors in by_type.values():
        flat = [x.reshape(-1) for x in tensors.values()]
        ends = np.cumsum([len(x) for x in flat])[:-1]
        parts = np.split(to_numpy(namespace(flat[0]).concat(flat)), ends)
        for (place, x), part in zip(tensors.items(), parts, strict=True):
            found[place] = part.reshape(tuple(x.shape))
    return list(map(to_numpy, found))


def present_device(device: str) -> str:
    """That one or else the host, since a plan may come from a machine with another accelerator."""
    import torch

    place = torch.device(device)
    backend = getattr(torch, place.type, None)
    return device if not backend or (place.index or 0) < backend.device_count() else "cpu"


def few_like(numbers: np.ndarray, other: _Array) -> _Array:
    """As `like`, for a number for each pass. A device fills them in, which needs no copy."""
    if not is_on_device(other):
        return like(numbers, other)
    return namespace(other).stack([other.new_full((), x) for x in numbers.tolist()])


def like(x: object, other: _Array) -> _Array:
    """`x` in the library, on the device and with the number type of `other`."""
    if isinstance(other, np.ndarray | np.generic):
        return cast("_Array", to_numpy(x).astype(other.dtype, copy=False))
    tensor = x.to(other) if is_tensor(x) else other.new_tensor(np.ascontiguousarray(x))
    return cast("_Array", tensor)


def spread_over(x: _Array, ndim: int) -> _Array:
    """`x` with trailing axes of length one, to broadcast against an array of `ndim` axes."""
    return cast("_Array", x.reshape((*x.shape, *(1,) * (ndim - x.ndim))))


def objects(items: Iterable[object]) -> np.ndarray:
    """An array with one item in each place, whatever the items are."""
    return np.fromiter(items, object)


def joined(parts: Sequence[Any]) -> ArrayEach:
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


def take(x: _Array, indices: Array, axis: int) -> _Array:
    """As `np.take`. The array standard's version spends its time on negative indices."""
    if isinstance(x, np.ndarray):
        return cast("_Array", x.take(indices, axis))
    return cast("_Array", x.index_select(axis, cast("torch.Tensor", indices)))


class Constant:
    """A NumPy array that crosses to each device once. Floats take the other array's precision."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self._moved: dict[tuple[str, Any], Array] = {}

    def beside(self, other: _Array) -> _Array:
        key = (str(other.device), other.dtype)
        if key not in self._moved:
            self._moved[key] = (
                like(self.array, other)
                if self.array.dtype.kind == "f"
                else namespace(other).asarray(self.array.copy(), device=other.device)
            )
        return cast("_Array", self._moved[key])


def by_row(y: Labels) -> Any:
    """Labels whose items, by position, belong to the inputs. A frame's own would be its columns."""
    if not hasattr(y, "to_numpy"):
        return y
    rows = y.to_numpy()
    return rows[:, 0] if rows.shape[1:] == (1,) else rows


def in_fixed_batches(run: Callable[[_Array], _Result], X: _Array, size: int) -> Iterator[_Result]:
    """The last batch is filled with repeats, whose outputs the caller must drop."""
    for start in range(0, len(X), size):
        part = X[start : start + size]
        if len(part) < size:
            part = take(part, Constant(np.arange(size) % len(part)).beside(part), 0)
        yield run(cast("_Array", part))
