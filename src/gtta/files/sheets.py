"""What the readers of all table formats give: a header, and the rows below it as Arrow tables."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

HEAD_ROWS = 50  # within which the header lies
_PART_CELLS = 2**17  # about so many are read at a time
Kinds = Mapping[int, str | None]  # of the columns that will be used, by their places


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    parts: Callable[[Kinds], Iterator[pa.Table]]  # with a column for each cell of the header
    delimiter: str | None = None
    rows: int | None = None  # where the format says


# Takes how many of a thing were left out, and its name with {} where a plural takes its "s".
Omit = Callable[[int, str], None]


def name_key(name: object) -> str:
    """What stays of a column's name through changes of case and spacing."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", str(name)).casefold()


def open_parquet(path: Path) -> Sheet:
    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def parts(kinds: Kinds) -> Iterator[pa.Table]:
        size = max(_PART_CELLS // max(len(names), 1), 256)
        for batch in file.iter_batches(size, columns=names, use_threads=False):
            yield pa.Table.from_batches([batch]).replace_schema_metadata()

    return Sheet(names, parts, rows=file.metadata.num_rows)


def find_header(rows: Sequence[Sequence[str]], keys: set[str]) -> tuple[tuple[int, int], int]:
    """The first row that holds the most expected names and is full: its score, and its place."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    counts = Counter(count for count in filled if count)
    usual = max(counts, key=lambda count: (counts[count], count), default=0)
    scores = [
        (len(keys.intersection(map(name_key, row))), usual * (count > usual / 2))
        for row, count in zip(rows, filled, strict=True)
    ]
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def omit_titles(rows: Sequence[Sequence[str]], omit: Omit) -> None:
    omit(sum(bool("".join(row).strip()) for row in rows), "row{} above the header")


def without_empty_rows(tables: Iterable[pa.Table], omit: Omit) -> Iterator[pa.Table]:
    """Those between other rows are counted, since the results then no longer line up."""
    seen = kept = end = 0
    for table in tables:
        empty = np.ones(len(table), bool)
        for column in table.columns:
            empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
            if not empty.any():
                break
        if len(rows := np.flatnonzero(~empty)):
            kept, end = kept + len(rows), seen + rows[-1] + 1
            yield table.take(rows) if empty.any() else table
        seen += len(table)
    omit(end - kept, "empty row{}")


def joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Parts large enough to keep the model busy. A job's shards end where these do."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(len(part) for part in waiting) * table.num_columns >= _PART_CELLS:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)


def may_hold(cells: pa.ChunkedArray, *pieces: bytes) -> bool:
    """Whether a column of text may hold any of them. Far quicker than a search of each cell."""
    text = b"".join([chunk.buffers()[2] or b"" for chunk in cells.chunks])
    return any(piece[0] in text and piece in text for piece in pieces)
