"""Reducers combine a batch's outputs, pass after pass, on NumPy or on torch's device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gtta.core.arrays import Constant, few_like, namespace, spread_over, to_numpy
from gtta.core.types import Array


@dataclass(frozen=True)
class Outcome:
    mean: Any  # an array, or a list of them where sizes differ
    std: Any
    passes: np.ndarray
    failed: np.ndarray  # how many of an input's passes were left out, for not being finite

    def mapped(self, change: Callable[[np.ndarray], Array]) -> Self:
        return replace(self, mean=change(self.mean), std=change(self.std))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def alike(self) -> Iterable[Self]:
        """In parts that each have one shape."""
        return self.each() if isinstance(self.mean, list) else [self]

    def each(self) -> Iterator[Self]:
        for row in zip(*vars(self).values(), strict=True):
            yield type(self)(*(np.asarray(x)[None] for x in row))


class Reducer(ABC):
    def __init__(self, count: int) -> None:
        self.count = count
        self.passes = np.zeros(count, np.int64)

    @abstractmethod
    def add(
        self,
        rows: np.ndarray,
        outputs: Array,
        weights: np.ndarray,
        steps: np.ndarray,
        covered: Array | None,
    ) -> Callable[[], np.ndarray]:
        """Take outputs of shape (passes, rows, ...), with each pass's weight and step.

        `covered`, if not None, marks the pixels that count. What it returns tells which outputs
        were finite, and only that waits for a device.
        """

    @abstractmethod
    def moments(self) -> tuple[Array, Array]:
        """The result and its standard deviation, over the passes so far."""

    @abstractmethod
    def finish(self) -> Outcome: ...


class OfNumbers(Reducer):
    failed: Array
    _rows: Constant | None = None

    def add(
        self,
        rows: np.ndarray,
        outputs: Array,
        weights: np.ndarray,
        steps: np.ndarray,
        covered: Array | None,
    ) -> Callable[[], np.ndarray]:
        xp = namespace(outputs)
        if not hasattr(self, "failed"):
            self.failed = xp.zeros(self.count, dtype=outputs.dtype, device=outputs.device)
        if self._rows is None or len(rows) != len(self._rows.array):  # inputs only ever leave
            self._rows = Constant(rows)
        where = slice(None) if len(rows) == self.count else self._rows.beside(outputs)
        # A sum is finite only if all of its terms are.
        finite = xp.isfinite(xp.einsum("pij->pi", outputs.reshape((*outputs.shape[:2], -1))))
        self.passes[rows] += len(outputs)
        self.failed[where] += xp.sum(~finite, axis=0)
        counted = spread_over(finite * few_like(weights, outputs)[:, None], outputs.ndim)
        counted = counted if covered is None else counted * covered
        self._add(where, xp.nan_to_num(outputs, posinf=0, neginf=0), counted, steps)
        return lambda: to_numpy(finite)

    def finish(self) -> Outcome:
        mean, std, failed = map(to_numpy, (*self.moments(), self.failed))
        return Outcome(mean, std, self.passes, failed.astype(np.int64))

    @abstractmethod
    def _add(
        self, where: slice | Array, outputs: Array, weights: Array, steps: np.ndarray
    ) -> None: ...


class RunningMean(OfNumbers):
    """Sums deviations from the first pass: no digits are lost, and memory does not grow."""

    first: Array
    sum: Array
    squares: Array
    weight: Array

    def _add(self, where: slice | Array, outputs: Array, weights: Array, steps: np.ndarray) -> None:
        xp = namespace(outputs)
        if not hasattr(self, "first"):
            self.first = outputs[0] + 0
            self.sum, self.squares = xp.zeros_like(self.first), xp.zeros_like(self.first)
            self.weight = xp.zeros_like(weights[0])
        deviations = outputs - self.first[where]
        weighted = weights * deviations
        deviations *= weighted
        if (
            shape := np.broadcast_shapes(self.weight.shape[1:], weights.shape[2:])
        ) != self.weight.shape[1:]:
            self.weight = self.weight + xp.zeros(
                shape, dtype=weights.dtype, device=weights.device
            )  # one for each pixel now
        for total, terms in (
            (self.weight, weights),
            (self.sum, weighted),
            (self.squares, deviations),
        ):
            added: Any = terms[0] if len(terms) == 1 else xp.sum(terms, axis=0)
            total[where] += added

    def moments(self) -> tuple[Array, Array]:
        xp = namespace(self.first)
        weight = xp.where(self.weight > 0, self.weight, 1)
        shift = self.sum / weight
        return self.first + shift, xp.sqrt(xp.abs(self.squares / weight - shift**2))


class Kept(OfNumbers):
    """Keeps every output of its batch, for a median or to choose one step for each input."""

    def __init__(
        self,
        count: int,
        median: bool,
        choice: tuple[Callable[[np.ndarray], np.ndarray], Sequence[float]] | None = None,
    ) -> None:
        super().__init__(count)
        self.median, self.choice = median, choice
        self.parts: list[tuple[Array, Array, np.ndarray]] = []

    def _add(self, where: slice | Array, outputs: Array, weights: Array, steps: np.ndarray) -> None:
        shape = (2, len(outputs), self.count, *outputs.shape[2:])
        both = namespace(outputs).zeros(shape, dtype=outputs.dtype, device=outputs.device)
        all_outputs, all_weights = both
        all_outputs[:, where], all_weights[:, where] = outputs, weights
        self.parts.append((all_outputs, all_weights, steps))

    def moments(self) -> tuple[Array, Array]:
        columns = (namespace(own[0]).concat(own) for own in zip(*self.parts, strict=True))
        outputs, weights, steps = (to_numpy(x).astype(float) for x in columns)
        if self.choice:
            agreement, scales = self.choice
            scores = [agreement(outputs[steps == i]) * scale for i, scale in enumerate(scales)]
            weights *= spread_over(steps[:, None] == np.argmax(scores, axis=0), weights.ndim)
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        mean = (weights * outputs).sum(axis=0)
        std = np.sqrt((weights * (outputs - mean) ** 2).sum(axis=0))
        return (_weighted_median(outputs, weights) if self.median else mean), std


def _weighted_median(outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Midway between the two middle values where the weight splits evenly, as a median is."""
    order = outputs.argsort(axis=0)
    below = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    middle = np.stack([(below > 0.5 + slack).argmax(axis=0) for slack in (-1e-9, 1e-9)])
    return np.take_along_axis(np.take_along_axis(outputs, order, axis=0), middle, axis=0).mean(0)
