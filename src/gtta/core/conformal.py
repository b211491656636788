"""Split conformal prediction: intervals and label sets that hold their coverage.

A score says how far the truth lay from a prediction. A new input is like any calibration input, so
its score falls below the right quantile of theirs as often as was asked.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

_MOST_SCORES = 2**16  # kept in a plan, which bounds its size
# How widths are expected to grow with the spread, and how many inputs that belief counts as.
_PRIOR_SLOPE, _PRIOR_INPUTS = 0.25, 20
_TRUST = 0.8  # widths that follow the errors fully would be longer on average


@dataclass(frozen=True, eq=False)
class Widths:
    """How an interval's width varies: with the passes' spread, and with the prediction's size."""

    floor: np.ndarray  # each has the targets on its last axis
    centre: np.ndarray
    scale: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(
        cls, mean: np.ndarray, std: np.ndarray, targets: np.ndarray | None = None, growth: float = 0
    ) -> Self:
        """From held-out errors. Without them, widths grow gently with the spread.

        `growth` is how they are expected to grow with the prediction.
        """
        prior = np.array([_PRIOR_SLOPE, growth, 0])
        mean, std = _columns(mean), _columns(std)
        # The spread is often exactly zero, as for a tree or after an early exit.
        floor, scale = (np.where(x > 0, x, 1) for x in (std.mean(axis=0) / 3, mean.std(axis=0)))
        slopes = np.tile(prior[:, None], len(floor))
        widths = cls(floor, mean.mean(axis=0), scale, slopes)
        if targets is not None:
            errors, features = np.abs(_columns(targets) - mean).T, widths._features(mean, std).T
            slopes = np.transpose(
                [_slopes(*pair, prior) for pair in zip(features, errors, strict=True)]
            )
        return cls(floor, widths.centre, scale, slopes)

    def _features(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        size = np.clip((mean - self.centre) / self.scale, -3, 3)
        return np.stack([np.log1p(std / self.floor), size, np.abs(size)])

    def __call__(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        features = self._features(_columns(mean), _columns(std))
        return np.exp((features * self.slopes[:, None]).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Calibration:
    inputs: int
    scores: np.ndarray  # in order, with a column for each target
    widths: Widths | None = None  # for numbers
    multilabel: bool = False
    counts: bool = False  # whether the numbers are whole, from 0
    signed: bool = False  # whether scores have a sign, so that each end is sized on its own
    # For each target, whether no label and no output was below zero.
    nonnegative: Sequence[bool] = ()
    threshold: float | None = None  # of a binary classifier

    @classmethod
    def of_numbers(
        cls,
        targets: np.ndarray,
        mean: np.ndarray,
        std: np.ndarray,
        widths: Widths,
        signed: bool = False,
    ) -> Self:
        scores = _columns(targets - mean) / widths(mean, std)
        nonnegative = (_columns(np.minimum(targets, mean)).min(axis=0) >= 0).tolist()
        ordered = _ordered(scores if signed else np.abs(scores))
        return cls(len(mean), ordered, widths, signed=signed, nonnegative=nonnegative)

    @classmethod
    def of_classes(
        cls, targets: np.ndarray, mean: np.ndarray, multilabel: bool, threshold: float | None = None
    ) -> Self:
        """A multi-label input scores as its least likely true label does."""
        scores = _ordered(
            (_doubts(mean, multilabel, threshold) * targets).max(axis=1).reshape(-1, 1)
        )
        return cls(len(mean), scores, multilabel=multilabel, threshold=threshold)

    def interval(self, mean: np.ndarray, std: np.ndarray, level: float) -> np.ndarray:
        """Its two ends, on axis 1."""
        if self.widths is None:
            raise ValueError("interval is for numbers. For classes, call label_set.")
        place, widths, own = self._place(level), self.widths(mean, std), _columns(mean)
        high = self.scores[place]
        reaches = (
            np.array([self.scores[-1 - place] if self.signed else -high, high])[:, None] * widths
        )
        ends = own + (np.trunc(reaches + np.sign(reaches) * 1e-9) if self.counts else reaches)
        if any(self.nonnegative):
            ends = np.where(np.array(self.nonnegative) & (own >= 0), ends.clip(0), ends)
        ends = np.moveaxis(ends.reshape(2, len(mean), *mean.shape[2:], -1), -1, 2)
        ends = ends.reshape(2, *mean.shape).swapaxes(0, 1)
        return ends.clip(0).astype(np.int64) if self.counts else ends

    def label_set(self, mean: np.ndarray, level: float) -> np.ndarray:
        if self.widths is not None:
            raise ValueError("label_set is for classes. For numbers, call interval.")
        # The slack keeps rounding from breaking a tie, which a tree's probabilities are full of.
        most = self.quantile(level)[0] * (1 + 1e-12)
        return _doubts(mean, self.multilabel, self.threshold) <= most

    def quantile(self, level: float) -> np.ndarray:
        return self.scores[self._place(level)]

    def inputs_needed(self, level: float) -> int:
        return inputs_needed((1 + level) / 2 if self.signed else level)

    def _place(self, level: float) -> int:
        if not isinstance(level, Real) or not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if self.inputs < (needed := self.inputs_needed(level)):
            raise ValueError(
                f"A level of {level:g} needs {needed:,} calibration inputs, and there were "
                f"{self.inputs:,}."
            )
        share = ((1 + level) / 2 if self.signed else level) * (self.inputs + 1) / self.inputs
        return min(math.ceil(share * len(self.scores) - 1e-9), len(self.scores)) - 1


def inputs_needed(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)


def _doubts(mean: np.ndarray, multilabel: bool, threshold: float | None) -> np.ndarray:
    """The chosen class has none, so no set is empty and no coverage is wasted on that."""
    doubts = -np.log(np.maximum(mean, 1e-30), dtype=np.float64) + 1e-9
    if multilabel:
        return doubts
    if threshold is None:
        return doubts * (mean < mean.max(axis=1, keepdims=True))
    return doubts * np.stack([mean[:, 1] >= threshold, mean[:, 1] < threshold], axis=1)


def _columns(x: np.ndarray) -> np.ndarray:
    """A row for each input or pixel, and a column for each target."""
    return x[:, None] if x.ndim == 1 else np.moveaxis(x, 1, -1).reshape(-1, x.shape[1])


def _ordered(scores: np.ndarray) -> np.ndarray:
    """Of very many, the largest of each run, which can only add coverage."""
    ends = np.ceil(np.linspace(0, len(scores), min(len(scores), _MOST_SCORES) + 1)[1:] - 1e-9)
    return np.sort(scores, axis=0)[ends.astype(int) - 1]


def _slopes(features: np.ndarray, errors: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Those under which the errors are likeliest, if their sizes are exponential."""
    from scipy.optimize import minimize

    if not errors.any():
        return prior
    centred, errors = (
        features - features.mean(axis=0),
        np.minimum(errors, np.quantile(errors, 0.99, method="higher")),
    )

    def cost(slopes: np.ndarray) -> float:
        pull = _PRIOR_INPUTS / len(errors) * ((slopes - prior) ** 2).sum()
        return np.log(np.mean(errors * np.exp(-centred @ slopes)) + 1e-300) + pull

    return _TRUST * minimize(cost, prior).x
