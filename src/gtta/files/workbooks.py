"""Excel workbooks, through openpyxl, which tells formulas and number formats from values."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from gtta.core.errors import closest, some
from gtta.files import sheets
from gtta.files.sheets import Kinds, Omit, Sheet

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

_TOKEN = re.compile(r'"[^"]*"|\\.|[0 -]')  # of a format for identifiers, such as "A"000-00


def open_workbook(path: Path, keys: set[str], name: str | None, omit: Omit) -> Sheet:
    with _opened(path) as book:
        heads = {
            title: [[_text(cell) for cell in row] for row in islice(own, sheets.HEAD_ROWS)]
            for title, own in book.items()
        }
    found = {title: sheets.find_header(head, keys) for title, head in heads.items()}
    scores = {title: score for title, (score, _) in found.items() if any(score)}
    if name is not None and name not in heads:
        raise ValueError(f"{path} has no sheet {name!r}, but {some(heads)}.{closest(name, heads)}")
    if not scores or name not in (None, *scores):
        raise ValueError(f"{path} is empty{f' on the sheet {name!r}' if name else ''}.")
    title = name or _choose(path, scores)
    others = [other for other in scores if other != title]
    omit(len(others), f"sheet{{}} ({some(others)})")
    head, place = heads[title], found[title][1]
    sheets.omit_titles(head[:place], omit)
    header = head[place]

    def parts(kinds: Kinds) -> Iterator[pa.Table]:
        rows = _rows(path, title, place + 1, len(header), kinds)
        tables = []
        while block := list(islice(rows, 1024)):
            columns = [pa.array(cells, pa.string()) for cells in zip(*block, strict=True)]
            tables.append(pa.table(columns, header))
        if filled := list(sheets.without_empty_rows(tables, omit)):
            yield pa.concat_tables(filled)

    return Sheet(header, parts)


def _choose(path: Path, scores: dict[str, tuple[int, int]]) -> str:
    """The sheet with the most expected names. One name may be chance, and then the widest."""
    ranks = {title: (names, width * (names < 2)) for title, (names, width) in scores.items()}
    best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ValueError(f"{path} has a table on each of {some(best, 12)}. Name one with --sheet.")
    return best[0]


@contextmanager
def _opened(
    path: Path, formulas: bool = False
) -> "Iterator[dict[str, Iterator[tuple[ReadOnlyCell, ...]]]]":
    """Each sheet's rows of cells, by its title."""
    import openpyxl

    def rows(sheet: "ReadOnlyWorksheet") -> "Iterator[tuple[ReadOnlyCell, ...]]":
        sheet.reset_dimensions()  # some programs state too few rows
        with _as_unreadable():
            yield from sheet.iter_rows()

    # It warns of styles and extensions that it would lose in saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        with _as_unreadable():
            book = openpyxl.load_workbook(file, True, data_only=not formulas, keep_links=False)
        yield {sheet.title: rows(sheet) for sheet in book.worksheets}


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl passes on whatever a damaged file leads to
        raise OSError(f"it is damaged, or no workbook ({error})") from error


def _rows(path: Path, title: str, skip: int, width: int, kinds: Kinds) -> Iterator[list[str]]:
    with _opened(path) as book, ExitStack() as stack:
        # Only a second reading tells a formula with no value from an empty cell with a style.
        formulas = cache(lambda: enumerate(stack.enter_context(_opened(path, True))[title]))
        for number, row in islice(enumerate(book[title]), skip, None):
            texts = [_text(cell, kinds.get(place, "")) for place, cell in enumerate(row[:width])]
            if blank := [p for p in kinds if p < len(row) and not texts[p] and _is_unset(row[p])]:
                written = next(own for other, own in formulas() if other == number)
                for cell in (written[p] for p in blank if written[p].data_type == "f"):
                    raise ValueError(
                        f"{path}, sheet {title!r}, cell {cell.coordinate}: the formula has no "
                        "stored value. Open the workbook in a spreadsheet program, and save it."
                    )
            yield texts + [""] * (width - len(texts))


def _is_unset(cell: "ReadOnlyCell") -> bool:
    """In the file, but with no value. A formula that gave empty text has the type "str"."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _text(cell: "ReadOnlyCell", kind: str | None = "") -> str:
    """Numbers keep all their digits, however few are shown."""
    value = cell.value
    if type(value) is float and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    if type(value) is int and value >= 0 and kind in ("verbatim", "text"):
        return _as_shown(str(value), cell.number_format)
    text = "" if value is None else str(value)
    # A stored 1.234 must not pass for a thousand, whatever mark the cells of text use.
    is_number = type(value) is float and kind in (None, "number", "integer")
    return f"{text}0" if is_number and text[-4:-3] == "." else text


def _as_shown(digits: str, number_format: str) -> str:
    tokens = _TOKEN.findall(number_format)
    if "".join(tokens) != number_format or tokens.count("0") < 2:
        return digits
    left = list(digits.zfill(tokens.count("0")))
    extra = len(left) - tokens.count("0") + 1
    places = iter(["".join(left[:extra]), *left[extra:]])
    return "".join(next(places) if x == "0" else x.strip('"').removeprefix("\\") for x in tokens)
