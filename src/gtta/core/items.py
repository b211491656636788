"""Inputs of any type in a list, such as texts, for a schema that needs no batching of its own."""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Self

import numpy as np

from gtta.core.arrays import objects
from gtta.core.data import Batch, Data, ModelCall
from gtta.core.types import Array


class ItemData(Data):
    batch_size = 32

    def __init__(self, items: Sequence[object]) -> None:
        self.items, self.positions = list(items), np.arange(len(items))

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: np.ndarray) -> Self:
        taken = copy(self)
        taken.items, taken.positions = [self.items[row] for row in rows], self.positions[rows]
        return taken

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            span = slice(start, start + size)
            yield ItemBatch(objects(self.items[span]), self.positions[span])

    def inputs(self) -> list[object]:
        return self.items

    def hashes(self) -> np.ndarray:
        from joblib import hash as digest

        return np.array([int(digest(item)[:16], 16) for item in self.items], np.uint64)


class ItemBatch(Batch):
    example = np.zeros(0)

    def __init__(self, values: np.ndarray, positions: np.ndarray) -> None:
        super().__init__(values)
        self.positions = positions

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(np.asarray(self.values)[rows], self.positions[rows])

    def copied(self, candidates: Array) -> Array:
        return candidates  # every call copies its own

    def call_model(self, model: ModelCall, candidates: Array) -> Array:
        items = deepcopy(candidates.ravel().tolist())
        return model(items, len(items))
