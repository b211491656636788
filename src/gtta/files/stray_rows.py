"""Finds rows that are meant for a reader, and are no inputs: units, totals and footnotes."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtta.files.cells import NUMERIC, Field, is_gap, is_number, is_text
from gtta.files.sheets import may_hold

Fields = Mapping[int, Field]  # those that are used, by their places
Found = Iterator[tuple[int, int, str]]  # a row, the column that gives it away, and the problem
_TOTAL = r"(?i)^\W*((grand|sub)\W?)?(totals?|sum)\W*$"
_SUMMARY = _TOTAL + r"|^\W*((grand|sub)\W?)?totals?\b.{0,20}$|^.{0,30}\btotal$|^(average|mean)\W*$"
# Only columns that hold a clue are searched: for "total" everywhere, and for the rest at the end.
_TOTAL_CLUES, _ANY_CLUES = (b"otal", b"OTAL"), (b"t", b"T", b"m", b"M", b"v", b"V")
_UNIT = re.compile(r"(?i)units?|[\[(].*[\])]|-|")
_UNITS = "is not a number. If this is a row of units, remove it."
_TOTALS = "marks a row of totals, which is no input. Remove the row."


def units(first: pa.Table, fields: Fields) -> Found:
    """The first row, if it has words in place of all the numbers, or only dashes and brackets."""
    if len(first) < 2 or first.num_columns < 2 or not all(map(is_text, first.columns)):
        return
    top = pa.chunked_array([[column[0].as_py() for column in first.columns]], first[0].type)
    if is_number(top).any():
        return
    cells = [(cell or "").strip() for cell in top.to_pylist()]
    if any(cells) and all(map(_UNIT.fullmatch, cells)):
        yield 0, cells.index(max(cells, key=len)), _UNITS
    for place in np.flatnonzero(~is_gap(top)).tolist():
        below = first.column(place).slice(1, 100)
        numbers = is_number(below)
        takes_text = place in fields and fields[place].kind not in (None, *NUMERIC)
        if not takes_text and numbers.any() and (numbers | is_gap(below)).all():
            yield 0, place, _UNITS


def totals(part: pa.Table, fields: Fields, clues: Sequence[bytes] = _TOTAL_CLUES) -> Found:
    """Rows that are labelled so, have no other words, and leave out what all the others fill."""
    for place, rows in _labelled(part, fields, _SUMMARY, clues):
        blank = _blank(part)
        is_odd = blank[~np.delete(blank, rows, axis=1).any(axis=1)][:, rows].any(axis=0)
        others = (x.take(rows) for p, x in enumerate(part.columns) if p != place and is_text(x))
        is_wordless = all((is_number(cells) | is_gap(cells)).all() for cells in others)
        if len(rows) < len(part) and is_odd.all() and is_wordless:
            yield rows[0], place, _TOTALS


def ending(last: pa.Table, fields: Fields) -> Found:
    """Totals in the last full row, or a footnote below that."""
    yield from totals(last, fields, _ANY_CLUES)
    start = max(len(last) - 20, 0)
    filled = ~_blank(last.slice(start))
    full = np.flatnonzero(filled.sum(axis=0) >= min(2, len(filled)))
    end = start + full[-1] if len(full) else len(last) - 1
    for place, rows in _labelled(last, fields, _TOTAL, _ANY_CLUES):
        if rows[0] >= end:
            yield rows[0], place, _TOTALS
    for row in range(end + 1, len(last)):
        place = int(filled[:, row - start].argmax())
        cells, kind = last.column(place), fields[place].kind if place in fields else None
        if is_text(cells) and (len(filled) > 2 or kind != "text"):
            note, longest = cells[row].as_py() or "", pc.max(pc.utf8_length(cells[: end + 1]))
            if " " in note.strip() and len(note) > (longest.as_py() or 0):
                yield row, place, "looks like a footnote, which is no input. Remove the row."


def _labelled(
    part: pa.Table, fields: Fields, pattern: str, clues: Sequence[bytes]
) -> Iterator[tuple[int, np.ndarray]]:
    """For each column, the rows that match, but for a category that the model knows."""
    for place, cells in enumerate(part.columns):
        if is_text(cells) and may_hold(cells, *clues):
            matches = pc.match_substring_regex(cells, pattern).fill_null(False)
            if len(rows := np.flatnonzero(matches.to_numpy())):
                levels = fields[place].levels if place in fields else ()
                known = {str(level).strip().casefold() for level in levels}
                words = cells.take(rows).to_pylist()
                if len(rows := rows[[word.strip().casefold() not in known for word in words]]):
                    yield place, rows


def _blank(part: pa.Table) -> np.ndarray:
    """Of the shape (columns, rows)."""
    each = (
        pc.equal(pc.utf8_trim_whitespace(x), "").fill_null(True) if is_text(x) else x.is_null()
        for x in part.columns
    )
    return np.array([column.to_numpy() for column in each])
