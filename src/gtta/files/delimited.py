"""CSV and its kin. Arrow reads the rows, and Python's strict reader finds the line at fault."""

import csv
import io
from collections.abc import Iterator
from functools import cache, partial
from itertools import filterfalse, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4 import UnicodeDammit

from gtta.files import sheets
from gtta.files.sheets import Kinds, Omit, Sheet

_BLOCK, _LONGEST_ROW = 2**18, 2**24  # bytes that Arrow reads at a time; characters in a row
_NOT_TEXT = "is not text in UTF-8, UTF-16 or Windows-1252. Use CSV, gzipped CSV, .xlsx or .parquet."


def open_delimited(path: Path, keys: set[str], omit: Omit) -> Sheet:
    encoding = _encoding(path)
    with _text(path, encoding) as text:
        head = (text.read(8 * _BLOCK) + text.readline(_LONGEST_ROW)).removeprefix("\ufeff")
    if "\0" in head:
        raise ValueError(f"{path} {_NOT_TEXT}")
    if not head.strip():
        raise ValueError(f"{path} is empty.")
    csv.field_size_limit(max(csv.field_size_limit(), 2 * _LONGEST_ROW))
    lines = list(islice(io.StringIO(head, newline=""), 4 * sheets.HEAD_ROWS))
    # A row is read from each line on, so that a quote in a title cannot swallow the header.
    starts = range(min(len(lines), sheets.HEAD_ROWS))
    rows = {m: [next(csv.reader(lines[n:], delimiter=m)) for n in starts] for m in ",;\t|"}
    found = {mark: sheets.find_header(own, keys) for mark, own in rows.items()}
    delimiter = max(found, key=lambda mark: found[mark][0])
    place = found[delimiter][1]
    sheets.omit_titles(rows[delimiter][:place], omit)
    header = next(reader := csv.reader(lines[place:], delimiter=delimiter))
    names = [str(number) for number in range(len(header))]
    check = cache(partial(_check_strictly, path, encoding, delimiter, place, len(header)))
    if reader.line_num > 1:
        check()

    def blocks() -> Iterator[pa.Table]:
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(_BLOCK, 256 * len(names), 2 * max(map(len, lines))),
            skip_rows=place + reader.line_num,
            column_names=names,
            encoding=encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: "skip" if _is_blank(row.text, delimiter) else "error",
        )
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with _bytes(path) as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, as_text):
                yield pa.Table.from_batches([batch])

    def parts(kinds: Kinds) -> Iterator[pa.Table]:
        if len(lines) == place + reader.line_num and len(head) < 8 * _BLOCK:
            return  # Arrow takes a header with no line end for a fault
        try:
            for part in sheets.joined(sheets.without_empty_rows(blocks(), omit)):
                if any(_may_hold_rows(cells, delimiter, len(names)) for cells in part.columns):
                    check()
                yield part
        except pa.ArrowInvalid:
            check()
            raise

    return Sheet(header, parts, delimiter)


def _bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None)


def _text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_bytes(path), encoding, errors="replace", newline="")


def _encoding(path: Path) -> str:
    """The encodings agree on ASCII, so the sample is the first block that holds more."""
    with _bytes(path) as stream:
        blocks = iter(lambda: bytes(stream.read_buffer(8 * _BLOCK)), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b" ")
        while sample[-1] > 127 and (more := stream.read(2)):  # end on a whole character
            sample += more
    # A fixed order, after any byte-order mark: a statistical guess misreads valid UTF-8.
    found = UnicodeDammit(sample, user_encodings=["utf8", "cp1252"])
    # Where those fail, it guesses after all if charset_normalizer or chardet is installed.
    name, known = found.original_encoding, ("utf8", "cp1252", found.detector.sniffed_encoding)
    if found.contains_replacement_characters or not name or name not in known:
        raise ValueError(f"{path} {_NOT_TEXT}")
    return name


def _is_blank(row: str, delimiter: str) -> bool:
    return not row.strip(f'{delimiter} \t"\x1a')


def _may_hold_rows(cells: pa.ChunkedArray, delimiter: str, width: int) -> bool:
    """Arrow lets a quote stay open, and the rows below it then become part of one cell."""
    if not sheets.may_hold(cells, b"\r", b"\n"):
        return False
    long = cells.filter(pc.match_substring_regex(cells, r"[\r\n]"))
    is_wide = pc.greater_equal(pc.count_substring(long, delimiter), width - 1)
    return bool(pc.any(pc.or_(is_wide, pc.match_substring_regex(long, r"[\r\n]$"))).as_py())


def _check_strictly(path: Path, encoding: str, delimiter: str, skip: int, width: int) -> None:
    """Raise an error with the line of the first row that is not sound CSV."""
    with _text(path, encoding) as text:
        lines = (line.removeprefix("\ufeff") for line in islice(text, skip, None))
        rows, start = csv.reader(lines, delimiter=delimiter, strict=True), 1
        try:
            for row in rows:
                if rows.line_num > start + 2 and _holds_rows(row, delimiter):
                    raise csv.Error
                if len(row) != width and not _is_blank("".join(row), delimiter):
                    raise ValueError(
                        f"{path}, line {skip + start}: Expected {width} columns, got {len(row)}: "
                        f"{delimiter.join(row)[:60]!r}"
                    )
                start = rows.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{path}, line {skip + start}: a quote opens a cell, and is not closed at its end. "
                'Put the whole cell in quotes, and write a quote within it as "".'
            ) from None


def _holds_rows(row: list[str], delimiter: str) -> bool:
    """Two stray quotes make one sound cell of all the rows between them."""
    marks = ({line.count(delimiter) for line in cell.splitlines()[1:-1]} for cell in row)
    return len(row) > 2 and {len(row) - 1} in marks
