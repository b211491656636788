"""The change in a metric between two sets of outputs on the same inputs, with its interval."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gtta.core.metrics import GroundTruth, Metric, Weights, take_weights

LEVEL = 0.95  # of the interval around a change
_ROUGH_RESAMPLES = 40  # give a standard error to about a tenth
_MOST_RESAMPLED = 20_000  # groups in one resample; the spread is then scaled to the full size


@dataclass(frozen=True)
class Change:
    """A loss changes by a share of itself; a score, where higher is better, by a difference."""

    before: float
    after: float
    higher_is_better: bool
    reach: float = np.inf  # of the interval, to each side of the estimate
    is_size: bool = False  # of a signed metric, which may lie too near 0 to have shares

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def is_relative(self) -> bool:
        return not self.higher_is_better and self.before > 0 and not self.is_size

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
    def error(self) -> float:
        """About one standard error."""
        return self.reach / 2

    @property
    def verdict(self) -> str:
        if abs(self.estimate) > self.reach:
            return "helps" if self.gain > 0 else "hurts"
        return "unclear" if self.reach else "no effect"

    def to_dict(self) -> dict[str, object]:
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


def compare(
    metric: Metric,
    before: np.ndarray,
    after: np.ndarray,
    groups: np.ndarray,
    weights: Weights = None,
) -> Change:
    """A paired comparison of a metric's records. Each group of inputs is one observation."""
    if weights is not None:
        before, after, groups, weights = (x[weights > 0] for x in (before, after, groups, weights))
    groups = np.unique(groups, return_inverse=True)[1]
    scores = _scores(metric, before, after, groups, weights)
    change = Change(*scores, metric.higher_is_better, is_size=metric.toward_zero)
    count = int(groups.max()) + 1
    opaque = before.dtype == object
    if change.before == change.after if opaque else np.allclose(before, after, 1e-10, 0):
        return replace(change, after=change.before, reach=0.0)
    if count < 3:
        return change
    estimate = _bootstrap_error if metric.power is None else _linear_error
    error = estimate(metric, change, before, after, groups, weights) * np.sqrt(count / (count - 1))
    return replace(change, reach=float(stdtrit(count - 1, (1 + LEVEL) / 2) * error))


def compare_outputs(
    metric: Metric, truth: GroundTruth, before: np.ndarray, after: np.ndarray
) -> Change:
    """For a choice within tuning, which needs only a rough interval."""
    old, new = (metric.measure(truth.targets, outputs) for outputs in (before, after))
    return compare(_rough(metric), old, new, truth.groups, truth.weights)


def worsening(
    metric: Metric, before: np.ndarray, after: np.ndarray, groups: np.ndarray, weights: Weights
) -> Change | None:
    """As `compare`, for a metric that does not decide. None, at little cost, if it is no worse."""
    old, new = _scores(metric, before, after, groups, weights)
    # A shift of all outputs is sure however small. It matters if the bias itself is known so well.
    slack = 2 * before.std() / np.sqrt(len(before)) if metric.toward_zero else 0
    if not metric.as_loss(new) > metric.as_loss(old) + slack:
        return None
    return compare(_rough(metric), before, after, groups, weights)


def _rough(metric: Metric) -> Metric:
    return replace(metric, resamples=min(metric.resamples, _ROUGH_RESAMPLES))


def _scores(
    metric: Metric, before: np.ndarray, after: np.ndarray, groups: np.ndarray, weights: Weights
) -> tuple[float, float]:
    old, new = (metric.of(records, groups, weights) for records in (before, after))
    return (abs(old), abs(new)) if metric.toward_zero else (old, new)


def _linear_error(
    metric: Metric,
    change: Change,
    before: np.ndarray,
    after: np.ndarray,
    groups: np.ndarray,
    weights: Weights,
) -> float:
    """The standard error by the delta method."""
    assert metric.power is not None
    (old, weights), (new, _) = (metric.terms(x, groups, weights) for x in (before, after))
    influence = new - old
    if change.is_relative:
        relative = new / max(np.mean(new * weights), 1e-300) - old / np.mean(old * weights)
        influence = metric.power * change.after / change.before * relative
    influence = weights * (influence - np.mean(influence * weights))
    return float(np.linalg.norm(np.bincount(groups, influence)) / len(groups))


def _bootstrap_error(
    metric: Metric,
    change: Change,
    before: np.ndarray,
    after: np.ndarray,
    groups: np.ndarray,
    weights: Weights,
) -> float:
    rng, count = np.random.default_rng(0), int(groups.max()) + 1
    drawn = min(count, _MOST_RESAMPLED)
    estimates = []
    for _ in range(metric.resamples):
        times = np.bincount(rng.integers(count, size=drawn), minlength=count)
        rows = np.repeat(np.arange(len(groups)), times[groups])
        with suppress(ValueError, ZeroDivisionError):  # a resample can lack a class, or any loss
            own = groups[rows], take_weights(weights, rows)
            old, new = _scores(metric, before[rows], after[rows], *own)
            estimates.append((new - old) / (old if change.is_relative else 1))
    finite = [estimate for estimate in estimates if np.isfinite(estimate)]
    return float(np.std(finite) * np.sqrt(drawn / count)) if len(finite) > 1 else np.inf
