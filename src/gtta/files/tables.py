"""Table files, read a part at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from csv import Error as CSVError
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta import limits
from gtta.errors import closest, some
from gtta.files.cells import Field, convert, decimal_marks, infer_kind, is_text
from gtta.files.sheets import name_key, open_sheet

_NUMERIC = ("number", "integer")
_TOTALS = {"total", "totals", "total:", "grandtotal"}


class TableFile:
    """A CSV, Excel or Parquet file. `expected` are names that its header should hold."""

    def __init__(self, path: Path, expected: Sequence[Any], decimal: str | None = None) -> None:
        self.path, self.decimal = path, decimal
        with self._explaining():
            self.sheet = open_sheet(path, expected)
        if len(self.sheet.header) > limits.COLUMNS:
            raise ValueError(f"{path} has more than the limit of {limits.COLUMNS:,} columns.")
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.sheet.header):
            self._places.setdefault(name_key(name), []).append(place)

    def has(self, name: Any) -> bool:
        return name_key(name) in self._places

    def others(self, taken: Sequence[Any]) -> list[str]:
        """The names of all columns but those taken. One with no name is an index or a margin."""
        places = {self.place(name) for name in taken if self.has(name)}
        names = [n for p, n in enumerate(self.sheet.header) if n.strip() and p not in places]
        numbered = names == [str(place) for place in range(len(names))]
        if not numbered and pd.to_numeric(pd.Series(names), errors="coerce").notna().all():
            raise ValueError(
                f"{self.path} starts with numbers. Its first row must name the columns."
            )
        return names

    def place(self, name: Any) -> int:
        header, places = self.sheet.header, self._places.get(name_key(name), [])
        if not places:
            raise ValueError(
                f"{self.path} has no column {name!r}. Its columns are {some(header, 8)}."
                + closest(name, header)
            )
        places = [place for place in places if header[place] == str(name)] or places
        if len(places) > 1:
            raise ValueError(f"{self.path} has {len(places)} columns named {name!r}. Keep one.")
        return places[0]

    def parts(self, *groups: Sequence[Field]) -> Iterator[list[pd.DataFrame]]:
        """For each part of the file, a frame for each group of fields."""
        return (frames(cells, rows) for frames, cells, rows in self.raw_parts(*groups))

    def raw_parts(
        self, *groups: Sequence[Field]
    ) -> Iterator[tuple["Converter", pa.Table, np.ndarray]]:
        """Each part's cells and row numbers, after what turns them into frames."""
        converter = None
        for cells, rows in self._cells(groups):
            converter = converter or self._converter(groups, cells)
            yield converter, cells, rows

    def sample(self, most: int, *groups: Sequence[Field]) -> list[pd.DataFrame]:
        """As one part: the whole file, or `most` rows of it chosen at random, in their order."""
        rng = np.random.default_rng(0)
        kept: list[tuple[pa.Table, np.ndarray, np.ndarray]] = []

        def merged() -> tuple[pa.Table, np.ndarray, np.ndarray]:
            tables, rows, keys = zip(*kept, strict=True)
            chosen = np.sort(np.argsort(np.concatenate(keys))[:most])
            return (
                pa.concat_tables(tables).take(chosen),
                np.concatenate(rows)[chosen],
                np.concatenate(keys)[chosen],
            )

        for cells, rows in self._cells(groups):
            kept.append((cells, rows, rng.random(len(rows))))
            if sum(len(table) for table, _, _ in kept) > 1.25 * most:
                kept = [merged()]
        cells, rows, _ = merged()
        return self._converter(groups, cells)(cells, rows)

    def _cells(self, groups: Sequence[Sequence[Field]]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """The columns of all fields in turn, and each row's number below the header."""
        places = [self.place(field.name) for group in groups for field in group]
        count = 0
        with self._explaining():
            for part in filter(len, self.sheet.parts()):
                yield part.select(places), np.arange(count, count + len(part)) + 1
                count += len(part)
        if not count:
            raise ValueError(f"{self.path} has a header but no rows.")
        first = part.column(0)
        if name_key(first[-1]) in _TOTALS and first.to_pylist().count(first[-1].as_py()) == 1:
            raise ValueError(f"{self.path} ends in a row of totals, which is no input. Remove it.")

    def _converter(self, groups: Sequence[Sequence[Field]], first: pa.Table) -> "Converter":
        """Kinds and the decimal mark are settled on the first part, and hold for the file."""
        pairs = list(
            zip((field for group in groups for field in group), first.columns, strict=True)
        )
        fields = [
            replace(f, kind=infer_kind(c)) if not f.kind and is_text(c) else f for f, c in pairs
        ]
        marks = decimal_marks(
            [
                c
                for f, c in zip(fields, first.columns, strict=True)
                if f.kind in _NUMERIC and is_text(c)
            ]
        )
        unconfirmed = None if marks or self.sheet.delimiter == ";" else "default"
        decimal = self.decimal or (marks.pop() if len(marks) == 1 else unconfirmed)
        return Converter(self.path, groups, fields, decimal)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PermissionError):
            raise
        except (pa.ArrowException, OSError, UnicodeError, BadZipFile, CSVError) as error:
            raise ValueError(f"{self.path} cannot be read as a table: {error}") from error


@dataclass(frozen=True)
class Converter:
    """From a part's cells to a frame for each group of fields."""

    path: Path
    groups: Sequence[Sequence[Field]]
    fields: Sequence[Field]  # of all groups in turn, with their kinds settled
    decimal: str | None

    def __call__(self, cells: pa.Table, rows: np.ndarray) -> list[pd.DataFrame]:
        def refuse(field: Field, column: pa.ChunkedArray, row: int, problem: str) -> NoReturn:
            raise ValueError(
                f"{self.path}, data row {rows[row]}, column {field.name!r}: "
                f"{column[row].as_py()[:60]!r} {problem}"
            )

        series = (
            convert(c, f, self.decimal, partial(refuse, f, c))
            for f, c in zip(self.fields, cells.columns, strict=True)
        )
        return [
            pd.DataFrame({field.name: next(series) for field in group}) for group in self.groups
        ]
