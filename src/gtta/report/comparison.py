"""The change in a metric between two sets of outputs on the same inputs, with its interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from gtta.tasks.metrics import Metric

LEVEL = 0.95
_RESAMPLES = 200
_MOST_RESAMPLED = 20_000  # groups in one resample; the spread is then scaled to the full size


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    low: float  # of the interval for after − before
    high: float
    higher_is_better: bool

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def verdict(self) -> str:
        if self.low > 0 or self.high < 0:
            return "helps" if (self.low > 0) == self.higher_is_better else "hurts"
        return "no effect" if self.low == self.high == 0 else "unclear"

    def to_dict(self) -> dict[str, float | list[float] | None]:
        return {
            "difference": self.difference,
            "interval": [self.low, self.high],
            "relative": self.difference / abs(self.before) if self.before else None,
        }

    def __str__(self) -> str:
        relative = not self.higher_is_better and self.before > 0
        numbers = (self.difference, self.low, self.high)
        shown = [f"{x / self.before:+.1%}" if relative else f"{x:+.4f}" for x in numbers]
        known = np.isfinite([self.low, self.high]).all()
        return shown[0] + (f" ({LEVEL:.0%} interval {shown[1]} to {shown[2]})" if known else "")


def compare(
    metric: Metric, targets: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> Change:
    """A paired comparison, in which each group of inputs counts as one observation."""
    scores = metric(targets, before), metric(targets, after)
    count = int(groups.max()) + 1
    if np.allclose(before, after, rtol=1e-12, atol=0):
        return Change(scores[0], scores[0], 0.0, 0.0, metric.higher_is_better)
    if count < 3:
        reach = np.inf
    else:
        estimate = _bootstrap_error if metric.power is None else _linear_error
        error = estimate(metric, targets, before, after, groups) * np.sqrt(count / (count - 1))
        reach = float(stdtrit(count - 1, (1 + LEVEL) / 2) * error)
    difference = scores[1] - scores[0]
    return Change(*scores, difference - reach, difference + reach, metric.higher_is_better)


def _linear_error(
    metric: Metric, targets: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> float:
    """The delta method. It is of the ratio for a loss, whose scale a few inputs can dominate."""
    assert metric.power is not None
    old, new = (metric.measure(targets, outputs) for outputs in (before, after))
    influence = new - old
    if not metric.higher_is_better and old.mean() > 0 and new.mean() > 0:
        influence = (
            metric.power * new.mean() ** metric.power * (new / new.mean() - old / old.mean())
        )
    return float(np.linalg.norm(np.bincount(groups, influence - influence.mean())) / len(groups))


def _bootstrap_error(
    metric: Metric, targets: np.ndarray, before: np.ndarray, after: np.ndarray, groups: np.ndarray
) -> float:
    rng, count = np.random.default_rng(0), int(groups.max()) + 1
    drawn = min(count, _MOST_RESAMPLED)
    differences = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(count, size=drawn), minlength=count)
        rows = np.repeat(np.arange(len(groups)), times[groups])
        try:
            differences.append(
                metric(targets[rows], after[rows]) - metric(targets[rows], before[rows])
            )
        except ValueError:  # a resample can lack a class that the user's function needs
            continue
    finite = [difference for difference in differences if np.isfinite(difference)]
    return float(np.std(finite) * np.sqrt(drawn / count)) if len(finite) > 1 else np.inf
