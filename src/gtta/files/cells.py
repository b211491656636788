"""Cells of text into the types that a model was trained on."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NoReturn

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# In text, only what pandas reads as a gap, since that is what the model most likely saw.
_TEXT_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"]
_TEXT_GAPS += ["-nan", "-NaN", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"]
_GAPS = sorted(
    {gap.lower() for gap in _TEXT_GAPS}
    | {"?", "-", "--", "\u2013", "\u2014", ".", "nat", "n.a.", "\\n", "missing"}
    | {"+nan", "nan(ind)", "-nan(ind)"}
)
NUMERIC = ("number", "integer")
_TRUTH = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
_SPACES = "[ '\u00a0\u202f\u2019]"


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{thousands}]|{_SPACES})\d{{3}})+)"
    return rf"^[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


@dataclass(frozen=True)
class Field:
    """A column for `TableFile` to read.

    Args:
        name: Its name in the header. Case, spaces, hyphens and underscores need not match.
        kind: What cells of text become: "number", "integer", "boolean", "date", "text", or
            "verbatim" for text exactly as written. None infers it from the first rows. Columns
            that the file stores with another type than text keep that type.
        levels: The values that the model knows. Text that differs from one only in case, spaces
            or a final full stop gets its spelling.
    """

    name: Hashable
    kind: str | None = None
    levels: Sequence[Hashable] = ()


Refuse = Callable[[int, str], NoReturn]  # raises an error about the cell in a row


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lower case without outer spaces, and null for a gap."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\u2212", "-")
    return pc.if_else(pc.is_in(text, pa.array(_GAPS, text.type)), None, text)


def _readings(text: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    point, comma = (pc.match_substring_regex(text, p).fill_null(False) for p in _PATTERNS.values())
    return point.to_numpy(), comma.to_numpy()


def is_gap(cells: pa.ChunkedArray) -> np.ndarray:
    return _tidy(cells).is_null().to_numpy()


def is_number(cells: pa.ChunkedArray) -> np.ndarray:
    return np.logical_or(*_readings(_tidy(cells)))


def infer_kind(cells: pa.ChunkedArray) -> str:
    with suppress(pa.ArrowInvalid):
        cells.cast(pa.float64())
        return "integer"
    text = _tidy(cells).drop_null()
    if len(text) and set(text.unique().to_pylist()) <= {"true", "false"}:
        return "boolean"
    # A few cells that are no numbers are slips, which get an error rather than a column of text.
    return "integer" if not len(text) or np.logical_or(*_readings(text)).mean() > 0.9 else "text"


def decimal_marks(columns: Sequence[pa.ChunkedArray]) -> set[str]:
    """The decimal marks that some cell can only be using."""
    marks = set[str]()
    for column in columns:
        cells = column.slice(0, 5000)
        if "." in marks:  # then only cells that could call for a comma matter
            cells = cells.filter(pc.match_substring_regex(cells, r",|\..*\."))
        if len(cells):
            point, comma = _readings(_tidy(cells))
            marks |= {m for m, only in ((".", point > comma), (",", comma > point)) if only.any()}
    return marks


def convert(
    cells: pa.ChunkedArray, field: Field, decimal: str | None, refuse: Refuse
) -> pd.Series | np.ndarray:
    """`decimal` is the file's mark, "default" for a point that no cell confirms, or None."""
    if not is_text(cells) or field.kind == "verbatim":
        return cells.to_pandas()
    if field.kind in NUMERIC:
        return _numbers(cells, field.kind == "integer", decimal, refuse)
    if field.kind == "boolean":
        text = _tidy(cells).to_pandas()
        truth = text.map(_TRUTH)
        _refuse_first(truth.isna() & text.notna(), "is neither true nor false", refuse)
        return truth
    if field.kind == "date":
        text = pc.if_else(is_gap(cells), None, pc.utf8_trim_whitespace(cells))
        return _dates(text.to_pandas(), refuse)
    levels = [level for level in field.levels if isinstance(level, str)]
    series = _as_known(cells, levels).to_pandas()
    return series.where(series.notna(), np.nan)


def _as_known(cells: pa.ChunkedArray, levels: list[str]) -> pa.ChunkedArray:
    """Text in the model's own spelling, where only case, spaces or a full stop set it apart."""

    def key(text: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")

    known, counts = set(levels), Counter(map(key, levels))
    by_key = {key(level): level for level in levels if counts[key(level)] == 1}

    def spelling(text: str | None) -> str | None:
        if text is None or text in known:
            return text
        if text.strip() in known:
            return text.strip()
        return None if text.strip() in _TEXT_GAPS else by_key.get(key(text), text)

    coded = cells.combine_chunks().dictionary_encode()
    spellings = pa.array(map(spelling, coded.dictionary.to_pylist()), cells.type)
    return pa.chunked_array([spellings.take(coded.indices)])


def _numbers(
    cells: pa.ChunkedArray, integer: bool, decimal: str | None, refuse: Refuse
) -> np.ndarray:
    def cast(text: pa.ChunkedArray) -> np.ndarray:
        numbers = text.cast(pa.float64()).to_numpy()
        if not (integer and np.all((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**63))):
            return numbers
        if np.abs(numbers).max(initial=0) < 2**53:  # so the floats are exact
            return numbers.astype(np.int64)
        return text.cast(pa.decimal128(38)).cast(pa.int64()).to_numpy()

    if decimal in (".", "default"):
        with suppress(pa.ArrowInvalid):
            if not pc.any(pc.equal(cells, "")).as_py():
                return cast(cells)
        with suppress(pa.ArrowInvalid):  # then some cell is no plain number, and each is looked at
            # Trimming also copies. Some releases of Arrow misread a slice in `if_else`.
            text = pc.ascii_trim_whitespace(cells)
            return cast(pc.if_else(pc.equal(text, ""), None, text))
    text = _tidy(cells)
    point, comma = _readings(text)
    _refuse_first(~(point | comma | text.is_null().to_numpy()), "is not a number", refuse)
    if decimal not in (".", ","):
        marked = pc.match_substring_regex(text, "," if decimal else "[.,]").fill_null(False)
        problem = "can be read in two ways; say which with --decimal . or --decimal ,"
        _refuse_first(point & comma & marked.to_numpy(), problem, refuse)
    text = pc.replace_substring_regex(text, rf"{_SPACES}|^\+", "")
    with_comma = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    as_comma = comma if decimal == "," else comma & ~point
    return cast(pc.if_else(as_comma, with_comma, pc.replace_substring(text, ",", "")))


def _dates(text: pd.Series, refuse: Refuse) -> pd.Series:
    short = text[~text.str.contains(r"^\d{4}|[\s,./-]\d{4}$", na=True)].unique()
    _refuse_first(text.isin(list(filter(_lacks_year, short))), "has no year", refuse)
    _refuse_first(text.isin(["now", "today"]), "is not a date", refuse)  # pandas reads the clock
    try:
        return _in_one_zone(text, refuse)
    except ValueError as error:
        if "Mixed timezones" in str(error):
            zones = text.dropna().str.extract(r"\d:[\d:.]+\s*(?:[AP]M)?(.*)$")[0].fillna("")
            problem = "is not in the time zone of the other dates; write all in one, such as UTC"
            refuse(zones.ne(zones.iloc[0]).idxmax(), problem)
        raise


def _in_one_zone(text: pd.Series, refuse: Refuse) -> pd.Series:
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if (dates.notna() | text.isna()).all():
        return dates
    with warnings.catch_warnings(action="ignore"):  # that the order asked for could not be kept
        month_first, day_first = (
            pd.to_datetime(text, format="mixed", dayfirst=order, errors="coerce")
            for order in (False, True)
        )
    year_first = text.str.match(r"\d{4}\D", na=False)
    _refuse_first(month_first.isna() & text.notna(), "is not a date", refuse)
    unsure = (month_first != day_first) & text.notna() & ~year_first
    _refuse_first(unsure, "can be read in two ways; write dates as YYYY-MM-DD", refuse)
    return month_first


def _lacks_year(text: str) -> bool:
    """pandas would take the year 1, or this one."""
    try:
        return dateutil.parser.parse(text, default=datetime(4, 1, 1), ignoretz=True).year == 4
    except (ValueError, ArithmeticError):
        return False


def _refuse_first(wrong: pd.Series | np.ndarray, problem: str, refuse: Refuse) -> None:
    if wrong.any():
        refuse(int(np.argmax(wrong)), problem)
