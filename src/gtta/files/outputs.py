"""A table of results, written a part at a time."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gtta.files.atomic import writing
from gtta.files.cells import is_text

_TEXT = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_LINES, _PARQUET = (".jsonl", ".ndjson"), (".parquet", ".pq")


def check_table_name(path: Path | None) -> str:
    """Gives the suffix that names the format."""
    name = path.name.lower() if path else ""
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in (*_TEXT, *_LINES) and not name.endswith(_PARQUET):
        raise ValueError(
            f"Cannot write {suffix}{'.gz' * name.endswith('.gz')} files. Name a .csv, .tsv or "
            ".jsonl file, with or without .gz, or a .parquet file."
        )
    return suffix


@contextmanager
def table_writer(path: Path | None, as_json: bool = False) -> Iterator[Callable[[pa.Table], None]]:
    """Writes the format that the name says. With no name, it prints CSV or JSON Lines."""
    suffix = _LINES[0] if as_json and not path else check_table_name(path)
    with ExitStack() as stack:
        sink = sys.stdout.buffer
        if path:
            sink = stack.enter_context(stack.enter_context(writing(path)).open("wb"))
            if path.suffix.lower() == ".gz":
                sink = stack.enter_context(pa.CompressedOutputStream(sink, "gzip"))
        writer: Any = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            if suffix in _LINES:
                lines = (f"{json.dumps(row, default=str)}\n" for row in table.to_pylist())
                sink.write("".join(lines).encode())
                return
            if suffix in _PARQUET:
                writer = writer or stack.enter_context(
                    pyarrow.parquet.ParquetWriter(sink, table.schema)
                )
                writer.write_table(table.cast(writer.schema))
                return
            options = pyarrow.csv.WriteOptions(include_header=not writer, delimiter=_TEXT[suffix])
            names = _as_text(pa.chunked_array([table.column_names])).to_pylist()
            rendered, writer = pa.BufferOutputStream(), True
            pyarrow.csv.write_csv(
                pa.table([_as_text(c) for c in table.columns], names), rendered, options
            )
            sink.write(rendered.getvalue())

        yield write


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe before what a spreadsheet would run as a formula. Numbers stay as they are."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if not is_text(cells):
        return cells
    number = pc.match_substring_regex(cells, r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$")
    return pc.if_else(number, cells, pc.replace_substring_regex(cells, r"^( *[=+\-@\t\r])", r"'\1"))
