"""A metric, and how a user's function becomes one."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Measure = Callable[[np.ndarray, np.ndarray], Any]  # of targets and outputs


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Measure
    higher_is_better: bool = False
    # If set, `measure` gives one number for each input, and the metric is this power of their mean.
    power: float | None = None

    def __call__(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        measured = self.measure(targets, outputs)
        return float(measured if self.power is None else np.mean(measured) ** self.power)

    def loss(self, targets: np.ndarray, outputs: np.ndarray) -> float:
        return -self(targets, outputs) if self.higher_is_better else self(targets, outputs)


def per_input(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).mean(axis=1)


def from_function(
    function: Callable[[Any, Any], float],
    targets: np.ndarray,
    forms: list[Callable[[np.ndarray], Any]],
) -> Metric:
    """Wrap `function(y_true, y_predicted)`.

    Trying it on good and on bad outputs shows which form it takes, and which way is better.
    """
    name = getattr(function, "__name__", "metric").replace("<lambda>", "metric")
    good = 0.9 * targets + 0.1 * targets.mean(axis=0)
    bad = good[np.random.default_rng(0).permutation(len(good))]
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
            return Metric(name, measure, higher_is_better=on_good > on_bad)
    raise ValueError(
        f"The function {name} does not tell good predictions from bad ones on these labels. It "
        "must take (y_true, y_predicted) and return a number."
        + (f" It said: {failure}" if failure else "")
    ) from failure
