"""Finds the header of a table file, and streams the rows below it as Arrow tables."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from bs4 import UnicodeDammit

_HEAD_BYTES, _HEAD_ROWS = 2**21, 50
_PART_CELLS = 2**17


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    parts: Callable[[], Iterator[pa.Table]]  # with a column for each cell of the header
    delimiter: str | None = None
    rows: int | None = None  # where the format says


def name_key(name: object) -> str:
    """What stays of a column's name through changes of case and spacing."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", str(name)).casefold()


def open_sheet(path: Path, expected: Collection[object]) -> Sheet:
    """`expected` are names that the header should hold, which tell it from a title above it."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    keys = {name_key(name) for name in expected}
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    return _excel(path, keys) if suffix in (".xlsx", ".xlsm") else _delimited(path, keys)


def _parquet(path: Path) -> Sheet:
    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    def parts() -> Iterator[pa.Table]:
        size = max(_PART_CELLS // max(len(names), 1), 256)
        for batch in file.iter_batches(size, columns=names, use_threads=False):
            yield pa.Table.from_batches([batch]).replace_schema_metadata()

    return Sheet(names, parts, rows=file.metadata.num_rows)


def _excel(path: Path, keys: set[str]) -> Sheet:
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    found = [
        (_find_header(s.head(_HEAD_ROWS).to_numpy().tolist(), keys), s) for s in sheets.values()
    ]
    (_, place), cells = max(found, key=lambda pair: pair[0][0][0])
    if cells.empty:
        raise ValueError(f"{path} is empty.")
    body = pa.table(
        {str(c): pa.array(cells[c].iloc[place + 1 :].tolist(), pa.string()) for c in cells}
    )
    return Sheet(cells.iloc[place].tolist(), lambda: iter([_without_empty_rows(body)]))


def _delimited(path: Path, keys: set[str]) -> Sheet:
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with pa.input_stream(path, compression) as stream:
        head = stream.read(_HEAD_BYTES)
        while head[-1:] >= b"\x80" and (more := stream.read(2)):  # end on a whole character
            head += more
    # A fixed order, after any byte-order mark: a statistical guess misreads valid UTF-8.
    decoded = UnicodeDammit(head, user_encodings=["utf8", "cp1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    if "\0" in text:
        raise ValueError(f"{path} is not text. Use CSV, gzipped CSV, .xlsx or .parquet.")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    lines = list(islice(io.StringIO(text, newline=""), _HEAD_ROWS))
    readings = {
        mark: [next(csv.reader([line], delimiter=mark)) for line in lines] for mark in ",;\t|"
    }
    delimiter = max(readings, key=lambda mark: _find_header(readings[mark], keys)[0])
    place = _find_header(readings[delimiter], keys)[1]
    reader = csv.reader(lines[place:], delimiter=delimiter)
    header = next(reader)
    names = [str(number) for number in range(len(header))]

    def parts() -> Iterator[pa.Table]:
        with pa.input_stream(path, compression) as stream:
            batches = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=max(2**18, 256 * len(names)),
                    skip_rows=place + reader.line_num,
                    column_names=names,
                    encoding=encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(f'{delimiter} \t"\x1a') else "skip"
                    ),
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            yield from _joined(_without_empty_rows(pa.Table.from_batches([b])) for b in batches)

    return Sheet(header, parts, delimiter)


def _find_header(rows: list[list[str]], keys: set[str]) -> tuple[tuple[int, int], int]:
    """A score for the best row, and its place: the first that is full and holds expected names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    counts = Counter(count for count in filled if count)
    usual = max(counts, key=lambda count: (counts[count], count), default=0)
    scores = [
        (len(keys & set(map(name_key, row))), usual * (count > usual / 2))
        for row, count in zip(rows, filled, strict=True)
    ]
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not empty.any():
            return table
    return table.filter(~empty)


def _joined(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Parts large enough to keep the model busy. The reader's own are small, as it reads ahead."""
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(len(part) for part in waiting) * table.num_columns >= _PART_CELLS:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)
