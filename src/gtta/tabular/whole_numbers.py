"""Finds out, by trying, which whole-number columns the model can take as floats."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gtta.core.errors import is_refusal
from gtta.tabular.columns import Column

Columns = tuple[Column, ...]
Change = Callable[[np.ndarray], np.ndarray]
# Runs the model on a few rows, described by the columns, after a change at the given places.
Attempt = Callable[[Columns, list[int], Change], list[np.ndarray]]

_NUDGE = 0.01  # a step so small that only a model that jumps at whole numbers responds much


def adapt_to_model(columns: Columns, whole: dict[int, np.ndarray], attempt: Attempt) -> Columns:
    """Mark the columns that must be rounded, and leave alone those that the model reads as codes.

    `whole` gives the distinct values of each column of whole numbers, by its place.
    """

    def rounding(places: list[int]) -> Columns:
        return tuple(
            replace(column, whole=(whole[place][0], whole[place][-1]))
            if place in places
            else column
            for place, column in enumerate(columns)
        )

    # The user's own rows, as they are: a failure here is the model's and is not caught.
    plain = attempt(rounding(list(whole)), [], lambda values: values)

    def shift(described: Columns, places: list[int], change: Change) -> float:
        """How far the output moves. Infinite if the model refuses."""
        try:
            outputs = attempt(described, places, change)
        except Exception as error:
            if not is_refusal(error):
                raise
            return np.inf
        return sum(_distance(a, b) for a, b in zip(outputs, plain, strict=True))

    def sides_that_jump(places: list[int]) -> float:
        """A model that truncates jumps below a whole number; a look-up, on both sides."""
        described = rounding([place for place in whole if place not in places])
        up = shift(described, places, lambda values: values + _NUDGE)
        down = shift(described, places, lambda values: values - _NUDGE * (values != 0))
        if max(up, down) in (0, np.inf):
            return max(up, down)
        step = shift(described, places, lambda values: values + 0.49)
        step = max(step, shift(described, places, lambda values: values - 0.49 * (values != 0)))
        return int(up > step / 2) + int(down > step / 2)

    if not whole or not sides_that_jump(list(whole)):
        return columns
    jumps = {place: sides_that_jump([place]) for place in whole}
    adapted = list(rounding([place for place in whole if jumps[place]]))
    for place, seen in whole.items():
        between = np.setdiff1d(seen[:-1] + 1, seen)  # what rounding can give, and training lacks
        refuses_new_codes = (
            jumps[place] == np.inf
            and len(between) > 0
            and shift(rounding(list(whole)), [place], _filled_with(between[0])) == np.inf
        )
        if jumps[place] == 2 or refuses_new_codes:
            adapted[place] = replace(columns[place], left_alone="read as codes", floor=None)
    return tuple(adapted)


def _filled_with(value: float) -> Change:
    return lambda values: np.full_like(values, value)


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    if a.dtype.kind != "f":
        return float(np.sum(a != b))
    return float(np.nan_to_num(np.abs(a - b), nan=0.0, posinf=0.0).sum())
