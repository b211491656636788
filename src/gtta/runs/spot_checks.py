"""Runs a few inputs of a finished shard again, so that a job never mixes two models' results."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtta.api import GTTA
from gtta.errors import require
from gtta.files.ownership import scratch
from gtta.jobs import Shard
from gtta.runs.columns import result_columns
from gtta.runs.recordings import SpeechShard
from gtta.runs.shards import ImageShard, TableShard, VideoShard

_ONE_IN, _MOST = 8, 256  # of a shard's inputs
# Of a column's spread. Networks round by the batch's size, and may run in half precision.
_TABLE_ROUNDING, _NETWORK_ROUNDING = 1e-3, 0.05
_LEAST_SHARED_PIXELS = 0.99


def still_holds(tta: GTTA, near: Path, shard: Shard, saved: pa.Table) -> bool:
    """A model that answers at random passes, as it does not agree with itself either."""
    if not len(saved):
        return True
    size = min(max(len(saved) // _ONE_IN, 1), _MOST)
    rows = np.sort(np.random.default_rng(0).choice(len(saved), size, replace=False))
    # Frames and pieces of speech are reached from the start.
    rows = rows if isinstance(shard, TableShard | ImageShard) else np.arange(size)
    rounding = _TABLE_ROUNDING if isinstance(shard, TableShard) else _NETWORK_ROUNDING
    with scratch(near) as folder:
        first, second = folder / "first", folder / "second"
        found = _again(tta, shard, saved, rows, first)

        def agrees(table: pa.Table, masks: Path | None) -> bool:
            return _same_rows(found, table, saved, rounding) and _same_masks(first, masks)

        return agrees(saved.take(rows), getattr(shard, "masks", None)) or not agrees(
            _again(tta, shard, saved, rows, second), second
        )


def _again(tta: GTTA, shard: Shard, saved: pa.Table, rows: np.ndarray, masks: Path) -> pa.Table:
    if isinstance(shard, TableShard):
        X = shard.convert(shard.cells.take(rows), shard.rows[rows])[0]
        return pa.table(result_columns(tta.predict(X), shard.level))
    if isinstance(shard, SpeechShard):
        return replace(shard, pieces=shard.pieces[: len(rows)])(tta)
    if isinstance(shard, VideoShard):
        span = shard.span[: len(rows)]
        return replace(shard, span=span, is_last=False, masks=shard.masks and masks)(tta)
    assert isinstance(shard, ImageShard)
    names = set(saved["file"].take(rows).to_pylist())
    files = {name: file for name, file in shard.files.items() if name in names}
    return replace(shard, files=files, masks=shard.masks and masks)(tta) if files else saved[:0]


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

    def leaves(cells: Any) -> Iterator[np.ndarray]:
        if pa.types.is_floating(cells.type):
            yield cells.to_numpy(zero_copy_only=False)
        elif pa.types.is_struct(cells.type):
            yield from (x for field in cells.flatten() for x in leaves(field))
        elif pa.types.is_list(cells.type):
            yield from leaves(cells.flatten())

    return np.concatenate([np.zeros(0), *leaves(column.combine_chunks())])


def _pixels(file: Path) -> np.ndarray:
    with require("PIL.PngImagePlugin", "images").PngImageFile(file) as image:
        return np.asarray(image)


def _same_masks(folder: Path, other: Path | None) -> bool:
    for file in (folder / "masks").rglob("*.png") if other else ():
        theirs = Path(other or "", file.relative_to(folder))
        if not theirs.exists():
            return False
        pair = _pixels(file), _pixels(theirs)
        if pair[0].shape != pair[1].shape or np.equal(*pair).mean() < _LEAST_SHARED_PIXELS:
            return False
    return True
