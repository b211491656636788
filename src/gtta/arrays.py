"""The few array operations that NumPy and torch do not spell alike."""

from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # a NumPy array or a torch tensor


def is_tensor(x: object) -> bool:
    return array_api_compat.is_torch_array(x)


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
