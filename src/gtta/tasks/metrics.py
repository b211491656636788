"""A metric, and how a user's function becomes one."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Measure = Callable[[np.ndarray, np.ndarray], Any]  # of targets and outputs


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Measure  # gives a record for each input, from which the metric follows:
    higher_is_better: bool = False
    power: float | None = None  # either it is one number, and the metric is this power of the mean,
    total: Callable[[np.ndarray], float] | None = None  # or this function takes all the records
    resamples: int = 200  # for the interval of the second kind

    @classmethod
    def on_all(cls, label: str, function: Measure, higher_is_better: bool) -> Self:
        """A metric that must see all targets and outputs together."""
        return cls(label, _pairs, higher_is_better, total=lambda x: function(x[:, 0], x[:, 1]))

    def of(self, records: np.ndarray) -> float:
        return float(
            self.total(records)
            if self.total
            else np.mean(records, dtype=float) ** (self.power or 1)
        )

    def __call__(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return self.of(self.measure(targets, outputs))

    def loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return -self(targets, outputs) if self.higher_is_better else self(targets, outputs)


def _pairs(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.stack([targets, outputs], axis=1)


def per_input(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1)


def from_function(
    function: Callable[[Any, Any], float],
    targets: np.ndarray,
    good: np.ndarray,
    bad: np.ndarray,
    forms: list[Callable[[np.ndarray], Any]],
) -> Metric:
    """Wrap `function(y_true, y_predicted)`.

    Trying it on good and on bad outputs shows which form it takes, and which way is better.
    """
    name = getattr(function, "__name__", "metric").replace("<lambda>", "metric")
    failure: Exception | None = None
    for form in forms:

        def measure(true: np.ndarray, outputs: np.ndarray, form: Any = form) -> float:
            return float(function(forms[-1](true), form(outputs)))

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
