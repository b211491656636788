"""Matches what the model and the user say of columns to those of a table."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from os.path import commonprefix

import pandas as pd

from gtta.core.errors import closest
from gtta.tabular.columns import Column, describe_column, is_identifier, plain_values
from gtta.tabular.spec import TableSpec

MONOTONE = "monotone"


def describe_columns(
    frame: pd.DataFrame, input_spec: TableSpec, keep: Sequence[Hashable]
) -> list[Column]:
    names, markers = list(frame.columns), input_spec.objective.markers()
    everywhere, monotone = markers.pop(None, None), set(input_spec.objective.monotone or ())
    for keyword, listed in (("keep", keep), ("monotone", monotone), ("missing", markers)):
        for name in listed:
            if name not in names and name not in range(len(names)):
                raise ValueError(
                    f"{keyword} names {name!r}, which is no column.{closest(name, names)}"
                )
    levels, columns = dict(input_spec.levels) | _placed_levels(frame, input_spec), []
    for place, name in enumerate(names):
        series, keys = frame.iloc[:, place], {name, place}
        for key in keys & levels.keys():
            own = series.astype("category")
            series = own if levels[key] is None else own.cat.set_categories(levels[key])
        reason = "declared categorical" if keys & input_spec.categorical else None
        # Left alone, it can reach no other column through a view, and so each pass is monotone.
        reason = MONOTONE if keys & monotone else reason
        # A number in `keep` is a name where a column has that name, else a position.
        if name in keep or (place in keep and place not in names):
            reason = reason if reason == MONOTONE else "named in keep"
        marker = next((markers[key] for key in keys & markers.keys()), everywhere)
        by_codes = any(levels[key] is None for key in keys & levels.keys())
        column = describe_column(name, series, reason, marker, by_codes)
        is_undeclared = column.kind == "category" and place not in input_spec.categorical
        if is_undeclared and input_spec.unplaced_levels:
            column = replace(column, ordered=True)  # which is why the model reads it as a number
        columns.append(column)
    return columns


def _placed_levels(frame: pd.DataFrame, input_spec: TableSpec) -> dict[Hashable, list[Hashable]]:
    """Which column each list of levels is of, where the model has them only in order."""
    lists = input_spec.unplaced_levels
    places = [place for place, dtype in enumerate(frame.dtypes) if dtype.name == "category"]
    if not lists or len(places) == len(lists):
        return dict(zip(places, lists, strict=False))

    def fit(place: int, levels: list[Hashable]) -> float:
        series = frame.iloc[:, place].dropna()
        is_text = not pd.api.types.is_numeric_dtype(series)
        known = series.head(1000).isin(levels).mean() if len(series) else 0
        return known + 2 * is_text + (place in input_spec.categorical)

    # The rising places with the best fit in all, list after list.
    best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())] * (frame.shape[1] + 1)
    for count, levels in enumerate(lists):
        earlier, best = best, [(-float("inf"), ())] * (count + 1)
        for place in range(count, frame.shape[1]):
            total, chosen = earlier[place]
            best.append(max(best[-1], (total + fit(place, levels), (*chosen, place))))
    return dict(zip(best[-1][1], lists, strict=True))


def with_likely_text(columns: Sequence[Column], frame: pd.DataFrame) -> Iterator[Column]:
    """For a model that refuses made-up text. Its own levels are no secret, but identifiers are."""
    for place, column in enumerate(columns):
        if column.kind == "text" and not column.typical:
            series = frame.iloc[:, place]
            typical = plain_values(series.value_counts().index[:1])
            if is_identifier(column.name, series):  # only its form stays
                start = commonprefix(series.dropna().astype(str).tolist())  # noqa: RUF071
                rest = re.sub(r"\d", "9", str(typical[0]).removeprefix(start))
                typical = [start + re.sub(r"[^\W\d]", "x", rest)]
            column = replace(column, typical=typical)
        yield column
