"""The change in a metric between two sets of outputs on the same inputs, with its interval."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gtta.tasks.metrics import Metric

LEVEL = 0.95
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

    @property
    def parts(self) -> tuple[str, str]:
        """The estimate and its interval, in words."""
        style = "+.1%" if self.is_relative else "+.4f"
        low, high = self.interval
        interval = f"{LEVEL:.0%} interval {low:{style}} to {high:{style}}"
        return f"{self.estimate:{style}}", interval if np.isfinite(self.reach) else ""

    def __str__(self) -> str:
        estimate, interval = self.parts
        return f"{estimate} ({interval})" if interval else estimate


class Tally:
    """What each metric needs to know of each input, for several sets of outputs.

    The first metric is the one that decides.
    """

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self.metrics = list(dict.fromkeys(metrics))
        self._parts: dict[Any, dict[str, list[np.ndarray]]] = {m.measure: {} for m in self.metrics}

    def add(self, targets: np.ndarray, outputs: dict[str, np.ndarray]) -> None:
        for measure, parts in self._parts.items():
            for who, soft in outputs.items():
                parts.setdefault(who, []).append(measure(targets, soft))

    def records(self, metric: Metric) -> dict[str, np.ndarray]:
        return {who: np.concatenate(parts) for who, parts in self._parts[metric.measure].items()}


def compare(metric: Metric, before: np.ndarray, after: np.ndarray, groups: np.ndarray) -> Change:
    """A paired comparison of a metric's records. Each group of inputs is one observation."""
    change = Change(metric.of(before), metric.of(after), metric.higher_is_better)
    groups = np.unique(groups, return_inverse=True)[1]
    count = int(groups.max()) + 1
    opaque = before.dtype == object
    if change.before == change.after if opaque else np.allclose(before, after, 1e-10, 0):
        return replace(change, after=change.before, reach=0.0)
    if count < 3:
        return change
    estimate = _bootstrap_error if metric.power is None else _linear_error
    error = estimate(metric, change, before, after, groups) * np.sqrt(count / (count - 1))
    return replace(change, reach=float(stdtrit(count - 1, (1 + LEVEL) / 2) * error))


def _linear_error(
    metric: Metric, change: Change, old: np.ndarray, new: np.ndarray, groups: np.ndarray
) -> float:
    """The standard error by the delta method."""
    assert metric.power is not None
    old, new = old.astype(float), new.astype(float)
    influence = new - old
    if change.is_relative:
        relative = new / max(new.mean(), 1e-300) - old / old.mean()
        influence = metric.power * change.after / change.before * relative
    return float(np.linalg.norm(np.bincount(groups, influence - influence.mean())) / len(groups))


def _bootstrap_error(
    metric: Metric, change: Change, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> float:
    rng, count = np.random.default_rng(0), int(groups.max()) + 1
    drawn = min(count, _MOST_RESAMPLED)
    estimates = []
    for _ in range(metric.resamples):
        times = np.bincount(rng.integers(count, size=drawn), minlength=count)
        rows = np.repeat(np.arange(len(groups)), times[groups])
        with suppress(ValueError, ZeroDivisionError):  # a resample can lack a class, or any loss
            old, new = metric.of(before[rows]), metric.of(after[rows])
            estimates.append((new - old) / (old if change.is_relative else 1))
    finite = [estimate for estimate in estimates if np.isfinite(estimate)]
    return float(np.std(finite) * np.sqrt(drawn / count)) if len(finite) > 1 else np.inf
