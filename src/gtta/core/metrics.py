"""A metric, and how a user's function becomes one."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gtta.core.arrays import spread_over

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of targets and outputs
_Form = Callable[[np.ndarray], object]  # of an output, as a user's function takes it
Residuals = tuple[np.ndarray, np.ndarray | float]  # errors, and their weights in least squares
Weights = np.ndarray | None  # for each input; None where all count alike


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """All that a metric needs to know of some inputs, but for the outputs."""

    targets: np.ndarray
    groups: np.ndarray  # a code from 0
    weights: Weights = None

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.targets[rows], self.groups[rows], take_weights(self.weights, rows))


def take_weights(weights: Weights, rows: np.ndarray) -> Weights:
    return None if weights is None else weights[rows]


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Measure  # gives a record for each input, from which the metric follows:
    higher_is_better: bool = False
    power: float | None = None  # either it is one number, and the metric is this power of the mean,
    total: Callable[..., float] | None = None  # or this function takes all the records
    resamples: int = 200  # for the interval of the second kind
    takes_weights: bool = False  # whether `total` does. Otherwise its records are sums, to scale
    # Where an input's number and its weight depend on other inputs: both, from records and groups.
    pooling: Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]] | None = None
    # Near the outputs, the metric is a weighted squared error. This gives, from targets, outputs
    # and groups, those errors and their weights, as in iteratively reweighted least squares.
    least_squares: Callable[[np.ndarray, np.ndarray, Any], Residuals] | None = None
    toward_zero: bool = False  # whether it has a sign, and is best at 0

    @classmethod
    def on_all(cls, label: str, function: Callable[..., float], higher_is_better: bool) -> Self:
        """One that must see all targets, outputs and weights together."""

        def total(records: np.ndarray, weights: Weights = None) -> float:
            return function(records[:, 0], records[:, 1], weights)

        return cls(label, pairs, higher_is_better, total=total, takes_weights=True)

    @property
    def is_smooth_loss(self) -> bool:
        return self.power is not None and not self.higher_is_better

    def terms(
        self, records: np.ndarray, groups: np.ndarray | None = None, weights: Weights = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For a metric of the first kind: each input's number, and its weight, which averages 1."""
        values, own = self.pooling(records, groups) if self.pooling else (records, 1.0)
        own = own * (np.ones(len(values)) if weights is None else weights)
        return values.astype(float), own / (own.mean() or np.nan)

    def of(
        self, records: np.ndarray, groups: np.ndarray | None = None, weights: Weights = None
    ) -> float:
        if self.total is None:
            values, weights = self.terms(records, groups, weights)
            return float(np.mean(values * weights) ** (self.power or 1))
        if weights is None:
            return float(self.total(records))
        if self.takes_weights:
            return float(self.total(records, weights))
        if records.dtype == object:
            raise ValueError(f"The {self.label} takes no sample_weight.")
        return float(self.total(records * spread_over(weights / weights.mean(), records.ndim)))

    def __call__(
        self,
        targets: np.ndarray,
        outputs: np.ndarray,
        groups: np.ndarray | None = None,
        weights: Weights = None,
    ) -> float:
        return self.of(self.measure(targets, outputs), groups, weights)

    def as_loss(self, score: float) -> float:
        return abs(score) if self.toward_zero else -score if self.higher_is_better else score

    def loss(self, truth: GroundTruth, outputs: np.ndarray) -> float:
        return self.as_loss(self(truth.targets, outputs, truth.groups, truth.weights))


def pairs(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.stack([targets, outputs], axis=1)


def per_input(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1)


def from_function(
    function: Callable[..., float],
    targets: np.ndarray,
    good: np.ndarray,
    bad: np.ndarray,
    forms: list[_Form],
) -> Metric:
    """Wrap `function(y_true, y_predicted)`.

    Trying it on good and on bad outputs shows which form it takes, and which way is better.
    """
    name = getattr(function, "__name__", "metric").replace("<lambda>", "metric")
    failure: Exception | None = None
    for form in forms:

        def measure(
            true: np.ndarray, outputs: np.ndarray, weights: Weights = None, form: _Form = form
        ) -> float:
            options = {} if weights is None else {"sample_weight": weights}
            try:
                if options:
                    inspect.signature(function).bind(true, outputs, **options)
            except TypeError:
                raise ValueError(f"The function {name} must take sample_weight too.") from None
            return float(function(forms[-1](true), form(outputs), **options))

        try:
            with warnings.catch_warnings(action="ignore"):
                on_good, on_bad = measure(targets, good), measure(targets, bad)
        except Exception as error:
            failure = error
            continue
        if on_good < on_bad or on_good > on_bad:
            return Metric.on_all(name, measure, higher_is_better=on_good > on_bad)
    raise ValueError(
        f"The function {name} does not tell good predictions from bad ones on these labels. It "
        "must take (y_true, y_predicted) and return a number."
        + (f" It said: {failure}" if failure else "")
    ) from failure
