"""The change in a metric between two sets of outputs on the same inputs, with its interval."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gtta.tasks.metrics import Metric

LEVEL = 0.95
_RESAMPLES = 200
_MOST_RESAMPLED = 20_000  # groups in one resample; the spread is then scaled to the full size


@dataclass(frozen=True)
class Change:
    """A loss changes by a share of itself; a score, where higher is better, by a difference."""

    before: float
    after: float
    higher_is_better: bool
    reach: float = np.inf  # of the interval, to each side of the estimate

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def is_relative(self) -> bool:
        return not self.higher_is_better and self.before > 0

    @property
    def estimate(self) -> float:
        return self.difference / self.before if self.is_relative else self.difference

    @property
    def gain(self) -> float:
        return self.estimate if self.higher_is_better else -self.estimate

    @property
    def interval(self) -> tuple[float, float]:
        low = self.estimate - self.reach
        return max(low, -1) if self.is_relative else low, self.estimate + self.reach

    @property
    def verdict(self) -> str:
        if abs(self.estimate) > self.reach:
            return "helps" if self.gain > 0 else "hurts"
        return "unclear" if self.reach else "no effect"

    def to_dict(self) -> dict[str, Any]:
        kind = "relative" if self.is_relative else "absolute"
        return {"estimate": self.estimate, "interval": list(self.interval), "kind": kind}

    def __str__(self) -> str:
        style = "+.1%" if self.is_relative else "+.4f"
        low, high = self.interval
        interval = f" ({LEVEL:.0%} interval {low:{style}} to {high:{style}})"
        return f"{self.estimate:{style}}{interval if np.isfinite(self.reach) else ''}"


def compare(
    metric: Metric, targets: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> Change:
    """A paired comparison, in which each group of inputs counts as one observation."""
    change = Change(metric(targets, before), metric(targets, after), metric.higher_is_better)
    count = int(groups.max()) + 1
    if np.allclose(before, after, rtol=1e-12, atol=0):
        return replace(change, after=change.before, reach=0.0)
    if count < 3:
        return change
    estimate = _bootstrap_error if metric.power is None else _linear_error
    error = estimate(metric, change, targets, before, after, groups) * np.sqrt(count / (count - 1))
    return replace(change, reach=float(stdtrit(count - 1, (1 + LEVEL) / 2) * error))


def _linear_error(
    metric: Metric,
    change: Change,
    targets: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    groups: np.ndarray,
) -> float:
    """The standard error by the delta method."""
    assert metric.power is not None
    old, new = (metric.measure(targets, outputs) for outputs in (before, after))
    influence = new - old
    if change.is_relative:
        relative = new / max(new.mean(), 1e-300) - old / old.mean()
        influence = metric.power * change.after / change.before * relative
    return float(np.linalg.norm(np.bincount(groups, influence - influence.mean())) / len(groups))


def _bootstrap_error(
    metric: Metric,
    change: Change,
    targets: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    groups: np.ndarray,
) -> float:
    rng, count = np.random.default_rng(0), int(groups.max()) + 1
    drawn = min(count, _MOST_RESAMPLED)
    estimates = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(count, size=drawn), minlength=count)
        rows = np.repeat(np.arange(len(groups)), times[groups])
        with suppress(ValueError, ZeroDivisionError):  # a resample can lack a class, or any loss
            old, new = (metric(targets[rows], outputs[rows]) for outputs in (before, after))
            estimates.append((new - old) / (old if change.is_relative else 1))
    finite = [estimate for estimate in estimates if np.isfinite(estimate)]
    return float(np.std(finite) * np.sqrt(drawn / count)) if len(finite) > 1 else np.inf
