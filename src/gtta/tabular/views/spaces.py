"""Comparable coordinates: each column's standard scores, or its normal ranks."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gtta.core.data import Values
from gtta.core.types import Array
from gtta.core.view import FitContext, Statistics
from gtta.views.vectors import Vectors

SAMPLE_ROWS = 20_000  # the most that quantiles and clusters are learned from
_REACH = 3.0  # of the rank scale, in standard deviations
_KNOTS, _STEPS = 65, 1025  # quantiles stored for a column; entries of its look-up table


def sample_of(context: FitContext) -> Values:
    """Enough rows for quantiles and clusters, in bounded memory."""
    width = context.sample(1).values.shape[1]
    return context.sample(int(np.clip(2**23 // width, 256, SAMPLE_ROWS)))


class Space(ABC):
    name: str

    def coordinates(self, batch: Values) -> np.ndarray:
        """Where each row lies. A gap lies in the middle."""
        return batch.memo(self.name, lambda: self._locate(batch))

    @abstractmethod
    def _locate(self, batch: Values) -> np.ndarray: ...

    @abstractmethod
    def move(self, batch: Values, steps: np.ndarray) -> np.ndarray:
        """The rows after steps of shape (draws, rows or 1, columns), in their own units."""


class Standard(Space):
    name = "standard"

    @staticmethod
    def learn(context: FitContext) -> None:
        def compute() -> dict[str, np.ndarray]:
            values = np.ma.masked_invalid(next(context.data.batches(len(context.data))).values)
            scale = values.std(axis=0).filled(0)
            return {"mean": values.mean(axis=0).filled(0), "scale": np.where(scale > 0, scale, 1)}

        context.learn("standard", compute)

    def __init__(self, statistics: Statistics) -> None:
        self.mean, self.scale = statistics["standard"]["mean"], statistics["standard"]["scale"]

    def _locate(self, batch: Values) -> np.ndarray:
        scores = (batch.values - self.mean) / self.scale
        scores[~np.isfinite(scores)] = 0
        return scores

    def move(self, batch: Values, steps: np.ndarray) -> np.ndarray:
        return batch.values + steps * self.scale


class Ranks(Space):
    """Each column's quantiles, laid on a normal scale. Steps are small where values crowd."""

    name = "rank"

    @staticmethod
    def learn(context: FitContext) -> None:
        def compute() -> dict[str, np.ndarray]:
            levels = ndtr(np.linspace(-_REACH, _REACH, _KNOTS))
            columns = (column[np.isfinite(column)] for column in sample_of(context).values.T)
            knots = [np.quantile(c, levels) if len(c) else 0 * levels for c in columns]
            return {"quantiles": np.array(knots)}

        context.learn("rank", compute)

    def __init__(self, statistics: Statistics) -> None:
        knots = statistics["rank"]["quantiles"]
        # A fine table turns the way back from a rank into a single look-up.
        self.size = _STEPS if len(knots) <= 1024 else _KNOTS
        places = np.linspace(0, _KNOTS - 1, self.size)
        self.table = np.array([np.interp(places, np.arange(_KNOTS), column) for column in knots])
        self.starts = np.arange(len(knots)) * self.size
        self.per_unit = (self.size - 1) / (2 * _REACH)

    @cached_property
    def middles(self) -> np.ndarray:
        """For each entry, the place in the flat table of the middle one of its equals."""
        ends = [row.searchsorted(row) + row.searchsorted(row, "right") - 1 for row in self.table]
        return np.array(ends) // 2 + self.starts[:, None]

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """Each column's value at the given normal ranks."""
        places = np.rint((ranks.clip(-_REACH, _REACH) + _REACH) * self.per_unit).astype(np.intp)
        return self.table.take(places + self.starts)

    def _places(self, batch: Values) -> tuple[np.ndarray, np.ndarray]:
        """Each value's place in the table, the middle one among ties, and the entry there."""

        def compute() -> tuple[np.ndarray, np.ndarray]:
            columns = np.clip(batch.values, self.table[:, 0], self.table[:, -1]).T.copy()
            places = np.array(list(map(np.ndarray.searchsorted, self.table, columns)))
            places = places.clip(max=self.size - 1) + self.starts[:, None]
            is_tied = self.table.take(places) == columns
            places[is_tied] = self.middles.take(places[is_tied])
            places -= self.starts[:, None]
            places = np.where(np.isfinite(batch.values), places.T, self.size // 2)
            return places, self.table.take(places + self.starts)

        return batch.memo("places", compute)

    def _locate(self, batch: Values) -> np.ndarray:
        return self._places(batch)[0] / self.per_unit - _REACH

    def move(self, batch: Values, steps: np.ndarray) -> np.ndarray:
        places, entries = self._places(batch)
        moved = places + np.rint(steps * self.per_unit).astype(np.intp)
        np.clip(moved, 0, self.size - 1, out=moved)
        moved += self.starts
        # Moving by the table's difference keeps what lies beyond the training range.
        candidates = self.table.take(moved)
        candidates -= entries
        candidates += batch.values
        return candidates


SPACES: dict[str, type[Standard] | type[Ranks]] = {"standard": Standard, "rank": Ranks}


class RowVectors(Vectors):
    @staticmethod
    def learn(context: FitContext, patch: int | None) -> None:
        Standard.learn(context)

    @classmethod
    def found(cls, statistics: Statistics, patch: int | None) -> Vectors | None:
        return cls(statistics) if Standard.name in statistics else None

    def __init__(self, statistics: Statistics) -> None:
        self.space = Standard(statistics)
        self.scale = self.space.scale

    def of(self, batch: Values) -> Array:
        return self.space.coordinates(batch)

    def back(self, vectors: Array, batch: Values) -> Array:
        return self.space.mean + vectors * self.scale
