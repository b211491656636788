"""Runs a few inputs of a finished shard again, so that a job never mixes two models' results."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from gtta.api import GTTA
from gtta.files.ownership import scratch
from gtta.jobs.job import Shard

_ONE_IN, _MOST = 8, 256  # of a shard's inputs


class CheckedShard(ABC):
    """A shard that can run some of its inputs again."""

    # Of a column's spread. Networks round by the batch's size, and may run in half precision.
    rounding: ClassVar[float] = 0.05
    is_sequential: ClassVar[bool] = False  # whether its inputs are reached from the start

    @abstractmethod
    def __call__(self, tta: GTTA) -> pa.Table: ...

    @abstractmethod
    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        """The results for these rows of `saved`. Any files go into `folder`."""

    def same_files(self, folder: Path, other: Path | None) -> bool:
        """Whether those files agree with the other folder's or, for None, with the job's own."""
        return True


def still_holds(tta: GTTA, near: Path, shard: Shard, saved: pa.Table) -> bool:
    """A model that answers at random passes, as it does not agree with itself either."""
    if not len(saved) or not isinstance(shard, CheckedShard):
        return True
    size = min(max(len(saved) // _ONE_IN, 1), _MOST)
    rows = np.sort(np.random.default_rng(0).choice(len(saved), size, replace=False))
    rows = np.arange(size) if shard.is_sequential else rows
    with scratch(near) as folder:
        first, second = folder / "first", folder / "second"
        found = shard.again(tta, saved, rows, first)

        def agrees(table: pa.Table, files: Path | None) -> bool:
            return _same_rows(found, table, saved, shard.rounding) and shard.same_files(
                first, files
            )

        return agrees(saved.take(rows), None) or not agrees(
            shard.again(tta, saved, rows, second), second
        )


def _same_rows(found: pa.Table, other: pa.Table, whole: pa.Table, rounding: float) -> bool:
    if not set(found.column_names) <= set(other.column_names):
        return False
    numbers = {name: _numbers(found[name]) for name in found.column_names}
    largest = max((np.abs(np.nan_to_num(x)).max(initial=0) for x in numbers.values()), default=0)
    for name, own in numbers.items():
        theirs, every = _numbers(other[name]), _numbers(whole[name])
        spread = every[np.isfinite(every)].std() if np.isfinite(every).any() else 0
        allowed = rounding * spread + rounding**2 * largest
        if own.shape != theirs.shape or not np.allclose(own, theirs, 0, allowed, equal_nan=True):
            return False
    return True


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """Its fractions, at any depth. Labels and words are passed over, as rounding can tip them."""

    def leaves(cells: pa.Array) -> Iterator[np.ndarray]:
        if pa.types.is_floating(cells.type):
            yield cells.to_numpy(zero_copy_only=False)
        elif pa.types.is_struct(cells.type):
            yield from (x for field in cells.flatten() for x in leaves(field))
        elif pa.types.is_list(cells.type):
            yield from leaves(cells.flatten())

    return np.concatenate([np.zeros(0), *leaves(column.combine_chunks())])
