"""Outputs that are objects, whose tensors stay on their device until all passes have run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from gtta.core.arrays import all_to_numpy
from gtta.core.types import Array


@dataclass(frozen=True, eq=False)
class Pending:
    tensors: Sequence[Array]
    build: Callable[..., Any]  # the output, from their arrays

    def then(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, build=lambda *arrays: change(self.build(*arrays)))


def on_host(outputs: Sequence[Array]) -> list[np.ndarray]:
    """Tensors as arrays, and arrays of objects with nothing pending, in one trip to the host."""
    found: list[Any] = [x.copy() if x.dtype == object else x for x in all_to_numpy(outputs)]
    pending = [
        (own, place)
        for own in found
        if own.dtype == object
        for place in np.ndindex(own.shape)
        if isinstance(own[place], Pending)
    ]
    arrays = iter(all_to_numpy([x for own, place in pending for x in own[place].tensors]))
    for own, place in pending:
        own[place] = own[place].build(*islice(arrays, len(own[place].tensors)))
    return found
