"""A table of results, written a part at a time."""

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


def check_table_name(path: Path | None) -> None:
    if path and (suffix := path.suffix.lower()) in (".xlsx", ".xls", ".json"):
        raise ValueError(
            f"Cannot write {suffix} files. Name a .csv, .tsv, .csv.gz or .parquet file."
        )


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[pa.Table], None]]:
    """Writes Parquet or CSV, by the name. With no name, CSV goes to standard output."""
    check_table_name(path)
    suffix = path.suffix.lower() if path else ""
    with ExitStack() as stack:
        sink = sys.stdout.buffer
        if path:
            file = stack.enter_context(stack.enter_context(writing(path)).open("wb"))
            sink = (
                stack.enter_context(pa.CompressedOutputStream(file, "gzip"))
                if suffix == ".gz"
                else file
            )
        writer: Any = None

        def write(table: pa.Table) -> None:
            nonlocal writer
            if suffix in (".parquet", ".pq"):
                writer = writer or stack.enter_context(
                    pyarrow.parquet.ParquetWriter(sink, table.schema)
                )
                writer.write_table(table.cast(writer.schema))
                return
            options = pyarrow.csv.WriteOptions(
                include_header=not writer, delimiter="\t" if suffix == ".tsv" else ","
            )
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
