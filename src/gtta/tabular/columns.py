"""What a table's columns hold, and which of them may take noise."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from gtta.core.errors import closest, some
from gtta.core.limits import LEAST_GROUP

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|zip|zipcode|postcode)$)|[a-z](Id|ID)$")


@dataclass(frozen=True)
class Column:
    name: Hashable  # a string, or a position where the table has no names
    kind: str  # number, integer, boolean, text, category or date
    left_alone: str | None  # why it takes no noise
    typical: Sequence[Hashable]  # a few made-up or common values, for the probe
    levels: Sequence[Hashable] | None = None  # of a category
    ordered: bool = False
    floor: float | None = None  # noise stays at or above it
    whole: tuple[float, float] | None = None  # the range, where the model needs whole numbers
    missing: float | None = None  # the number that marks a gap


def describe_column(
    name: Hashable, series: pd.Series, reason: str | None, missing: float | None, keeps_levels: bool
) -> Column:
    """Describe a column. `reason` is why it must be left alone, if that is known already.

    `keeps_levels`: the model takes a category by its codes, so even identifiers must be stored.
    """
    kind = _kind(series)
    present = series.dropna()
    if kind == "category":
        levels = plain_values(series.cat.categories)
        typical = plain_values(present.value_counts().index[:3])
        if not keeps_levels and _mostly_distinct(present):
            levels, typical = [], []
        return Column(name, kind, reason or kind, typical, levels, bool(series.cat.ordered))
    if kind == "date":
        middle = pd.to_datetime(present).mean()
        return Column(name, kind, reason or kind, [middle.isoformat()] if len(present) else [])
    if kind in ("text", "boolean"):
        counts = present.value_counts()
        common = counts.index[counts >= LEAST_GROUP][:3] if kind == "text" else counts.index
        return Column(name, kind, reason or kind, plain_values(common))
    values = present.to_numpy(np.float64)
    values = values[np.isfinite(values) & (values != missing)]
    own_reason = _why_not_numeric(name, values)
    reason = reason or own_reason
    if not len(values):
        return Column(name, kind, reason, [])
    # A code must be one that the model knows; a measurement can lie between two rows' values.
    method: Any = "nearest" if reason or is_whole(values) else "midpoint"
    tail = np.clip(LEAST_GROUP / len(values), 0.02, 0.3)
    typical = np.quantile(values, np.linspace(tail, 1 - tail, 5), method=method).tolist()
    if own_reason == "identifier" and is_identifier(name, present):
        typical = [float(f"{x:.1g}") for x in typical]  # of the right size, and nobody's own
    # Half the least value keeps a positive column clear of zero, where a logarithm would fail.
    floor = float(values.min() / 2) if values.min() >= 0 and not reason else None
    return Column(name, kind, reason, typical, floor=floor, missing=None if reason else missing)


def is_identifier(name: Hashable, values: pd.Series) -> bool:
    """Whether a value tells one row, or a few, from all the others."""
    is_named_so = _IDENTIFIER.search(str(name)) and values.value_counts().max() < LEAST_GROUP
    return bool(is_named_so or _mostly_distinct(values))


def _mostly_distinct(values: pd.Series) -> bool:
    return bool(values.nunique() > max(len(values) / 2, LEAST_GROUP))


def _kind(series: pd.Series) -> str:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category"
    found = types.infer_dtype(series, skipna=True)
    if found in ("datetime64", "datetime", "date"):
        return "date"
    if found in ("floating", "mixed-integer-float", "integer-na", "decimal"):
        return "number"
    return found if found in ("integer", "boolean") else "text"


def _why_not_numeric(name: Hashable, values: np.ndarray) -> str | None:
    distinct = len(np.unique(values))
    if distinct <= 2:
        return "two values" if distinct == 2 else "constant"
    if not is_whole(values):
        return None
    # Measurements would have repeated about this often; serial numbers never do.
    expected_repeats = len(values) ** 2 / (2 * np.ptp(values))
    serial = distinct == len(values) and expected_repeats > 20
    too_long = np.abs(values).max() > 2**53  # for a float to hold
    return "identifier" if serial or too_long or _IDENTIFIER.search(str(name)) else None


def is_whole(values: np.ndarray) -> bool:
    return bool(np.all((values == np.rint(values)) | np.isnan(values)))


def plain_values(values: pd.Index) -> list[Hashable]:
    """Values that JSON can hold."""
    return [v if isinstance(v, str | int | float) else str(v) for v in values.tolist()]


def find_columns(wanted: Sequence[Hashable], present: Sequence[Hashable], whose: str) -> list[int]:
    """Where each wanted column stands in `present`."""
    places: dict[Hashable, list[int]] = {}
    for place, name in enumerate(present):
        places.setdefault(name, []).append(place)
    for place, name in enumerate(present):  # LightGBM stores names in this spelling
        places.setdefault(str(name).replace(" ", "_"), [place])
    missing = [name for name in wanted if name not in places]
    if missing:
        subject = "column {} is" if len(missing) == 1 else "columns {} are"
        others = [name for name in present if name not in set(wanted)]
        raise ValueError(
            f"{subject.format(some(missing))} missing. {whose} {len(wanted)} columns; this table "
            f"has {len(wanted) - len(missing)} of them.{closest(missing[0], others)}"
        )
    if repeated := [name for name in wanted if len(places[name]) > 1]:
        raise ValueError(f"column {repeated[0]!r} appears more than once. Keep one, or rename.")
    return [places[name][0] for name in wanted]
