"""Table files, read a part at a time."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from csv import Error as CSVError
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta.core import limits
from gtta.core.errors import closest, some
from gtta.files import stray_rows
from gtta.files.cells import NUMERIC, Field, convert, decimal_marks, infer_kind, is_text
from gtta.files.delimited import open_delimited
from gtta.files.sheets import Sheet, name_key, open_parquet
from gtta.files.workbooks import open_workbook


class TableFile:
    """A CSV, Excel or Parquet file, read in parts, for a plug-in's `Reader`.

    It finds the encoding, the delimiter and the header. Describe the columns that you want with
    `Field`, and pass them to `parts` or `sample`.

    Args:
        path: The file.
        expected: Names that its header should hold, which tell it from a title above it.
        decimal: The decimal mark, "." or ",". By default it is inferred from the cells.
        sheet: The one to read, if it is a workbook.
        left_out: Gets a sentence for each kind of thing that the reading leaves out. Pass the
            reader's own `left_out`, so that the user sees them.

    Raises:
        FileNotFoundError: If `path` is no file.
        ValueError: If it cannot be read as a table. Reading its rows raises this too, for a
            column that is missing or a cell that does not fit its kind.
    """

    def __init__(
        self,
        path: Path,
        expected: Sequence[Hashable],
        decimal: str | None = None,
        sheet: str | None = None,
        left_out: list[str] | None = None,
    ) -> None:
        self.path, self.decimal = path, decimal
        self.left_out = [] if left_out is None else left_out
        with self._explaining():
            self.sheet = self._open({name_key(name) for name in expected} - {""}, sheet)
        if len(self.sheet.header) > limits.COLUMNS:
            raise ValueError(f"{path} has more than the limit of {limits.COLUMNS:,} columns.")
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.sheet.header):
            self._places.setdefault(name_key(name), []).append(place)

    def _open(self, keys: set[str], sheet: str | None) -> Sheet:
        path, suffix = self.path, self.path.suffix.lower()
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise FileNotFoundError(f"{path} {problem}.")
        if suffix in (".xlsx", ".xlsm"):
            return open_workbook(path, keys, sheet, self._omit)
        if suffix in (".parquet", ".pq"):
            return open_parquet(path)
        return open_delimited(path, keys, self._omit)

    def _omit(self, count: int, what: str) -> None:
        if count:
            ending, verb = ("", "was") if count == 1 else ("s", "were")
            what = what.replace("{}", ending, 1)
            self.left_out.append(f"In {self.path}, {count:,} {what} {verb} left out.")

    def has(self, name: Hashable) -> bool:
        """Whether the header has this name, whatever its case and spacing."""
        return name_key(name) in self._places

    def others(self, taken: Sequence[Hashable]) -> list[str]:
        """The names of all columns but those taken. One with no name is an index or a margin."""
        places = {self.place(name) for name in taken if self.has(name)}
        names = [n for p, n in enumerate(self.sheet.header) if n.strip() and p not in places]
        numbered = names == [str(place) for place in range(len(names))]
        if not numbered and pd.to_numeric(pd.Series(names), errors="coerce").notna().all():
            raise ValueError(
                f"{self.path} starts with numbers. Its first row must name the columns."
            )
        return names

    def place(self, name: Hashable) -> int:
        """The column's position, from 0. A `ValueError` says if it is missing or repeated."""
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
        """For each part of the file, a pandas frame for each group of fields."""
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
            cells = pa.concat_tables(tables).take(chosen)
            return cells, np.concatenate(rows)[chosen], np.concatenate(keys)[chosen]

        for cells, rows in self._cells(groups):
            kept.append((cells, rows, rng.random(len(rows))))
            if sum(len(table) for table, _, _ in kept) > 1.25 * most:
                kept = [merged()]
        count = rows[-1]
        cells, rows, _ = merged()
        self._omit(count - len(rows), f"row{{}} beyond a random sample of {most:,}")
        return self._converter(groups, cells)(cells, rows)

    def _cells(self, groups: Sequence[Sequence[Field]]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """The columns of all fields in turn, and each row's number below the header."""
        places = [self.place(field.name) for group in groups for field in group]
        fields = dict(zip(places, chain(*groups), strict=True))
        count, before = 0, list[pa.Table]()
        with self._explaining():
            parts = self.sheet.parts({place: field.kind for place, field in fields.items()})
            for part, following in pairwise(chain(filter(len, parts), [pa.table({})])):
                if not count:
                    self._refuse(stray_rows.units(part, fields), part, count)
                self._refuse(stray_rows.totals(part, fields), part, count)
                if not len(following):
                    last = pa.concat_tables([*before, part])
                    start = count + len(part) - len(last)
                    self._refuse(stray_rows.ending(last, fields), last, start)
                yield part.select(places), np.arange(count, count + len(part)) + 1
                count, before = count + len(part), [part]
        if not count:
            raise ValueError(f"{self.path} has a header but no rows.")

    def _refuse(self, found: stray_rows.Found, part: pa.Table, start: int) -> None:
        for row, place, problem in found:
            cell = part.column(place)[row]
            raise _bad_cell(self.path, start + row + 1, self.sheet.header[place], cell, problem)

    def _converter(self, groups: Sequence[Sequence[Field]], first: pa.Table) -> "Converter":
        """Kinds and the decimal mark are settled on the first part, and hold for the file."""
        pairs = zip(chain(*groups), first.columns, strict=True)
        fields = [
            replace(f, kind=infer_kind(c)) if not f.kind and is_text(c) else f for f, c in pairs
        ]
        pairs = zip(fields, first.columns, strict=True)
        marks = decimal_marks([c for f, c in pairs if f.kind in NUMERIC and is_text(c)])
        unconfirmed = None if marks or self.sheet.delimiter == ";" else "default"
        decimal = self.decimal or (marks.pop() if len(marks) == 1 else unconfirmed)
        return Converter(self.path, groups, fields, decimal)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PermissionError):
            raise
        except (pa.ArrowException, OSError, UnicodeError, CSVError) as error:
            raise ValueError(f"{self.path} cannot be read as a table: {error}") from error


def _bad_cell(path: Path, row: int, name: Hashable, cell: pa.Scalar, problem: str) -> ValueError:
    return ValueError(f"{path}, data row {row}, column {name!r}: {cell.as_py()[:60]!r} {problem}")


@dataclass(frozen=True)
class Converter:
    """From a part's cells to a frame for each group of fields."""

    path: Path
    groups: Sequence[Sequence[Field]]
    fields: Sequence[Field]  # of all groups in turn, with their kinds settled
    decimal: str | None

    def __call__(self, cells: pa.Table, rows: np.ndarray) -> list[pd.DataFrame]:
        def refuse(field: Field, column: pa.ChunkedArray, row: int, problem: str) -> NoReturn:
            raise _bad_cell(self.path, rows[row], field.name, column[row], problem)

        series = (
            convert(c, f, self.decimal, partial(refuse, f, c))
            for f, c in zip(self.fields, cells.columns, strict=True)
        )
        return [
            pd.DataFrame({field.name: next(series) for field in group}) for group in self.groups
        ]
