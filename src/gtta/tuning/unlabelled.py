"""Mixtures chosen without labels: the user's views as given, or a cautious plan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gtta.core.plan import Mixture, Step, evenly
from gtta.core.view import Plain, View
from gtta.tuning.cache import Cache

DRIFT = 0.06  # the most that the outputs may move, as a share of their spread
MOST_WEIGHT = 0.8  # of all views together, so that the plain pass always counts


def within_budget(views: Sequence[View], budget: int | None) -> list[View]:
    """The views, with their passes cut in proportion if there are too many."""

    def cost(trial: Sequence[View]) -> int:
        return sum(v.n * (len(v.variants()) if v.per_input else 1) for v in trial)

    longest = max(view.n for view in views)
    for most in range(longest, 0, -1):
        trial = [view.with_passes(max(view.n * most // longest, 1)) for view in views]
        if budget is None or cost(trial) <= budget:
            return trial
    raise ValueError(f"These views need at least {cost(trial)} passes, and budget={budget}.")


def as_given(cache: Cache, views: Sequence[View]) -> Mixture:
    """Every pass counts alike. A view that stands for a choice of σ is settled by Eq. 11."""
    chosen = []
    for view in views:
        variants = view.variants()
        if len(variants) > 1:
            if len(cache.fill(variants)) < len(variants):
                raise ValueError(cache.notes()[0])
            peaks = np.array([cache.task.agreement(cache.outputs[one]) for one in variants])
            scales = peaks.std(axis=1)
            if view.per_input:
                if len(views) > 1:
                    raise ValueError("A view with per_input=True must be the only view.")
                steps = tuple(Step(one, 1 / len(variants)) for one in variants)
                return Mixture(steps, agreement_scales=tuple(scales.tolist()))
            view = variants[int(np.argmax(peaks.mean(axis=1) * scales))]
        chosen.append(view)
    return evenly(chosen)


def first_within(views: Sequence[View], passes: int) -> list[View]:
    totals = np.cumsum([view.n for view in views])
    return [view for view, total in zip(views, totals, strict=True) if total <= passes]


def with_plain(weights: dict[View, float]) -> Mixture:
    """The plain input gets the weight that the views leave."""
    steps = (Step(view, weight) for view, weight in weights.items())
    return Mixture((Step(Plain(), 1 - sum(weights.values())), *steps))


def cautious_weights(
    cache: Cache, views: Sequence[View], drift: float | None = None
) -> dict[View, float]:
    """Weights for the views, as large as keeps the outputs' move within `drift`."""
    plain = cache.task.scaled(cache.plain)
    spread = np.sqrt(plain.var(axis=0).sum())
    if not views or spread == 0:
        return {}
    changes = np.array([cache.task.scaled(cache.mean(view)) - plain for view in views]) / spread
    shares = np.ones(len(views))
    if drift is None:
        drift = DRIFT
        if cache.task.choices is None:
            # A regressor that gentle views hardly move has little error to lose, or to add to.
            usual = np.median(np.linalg.norm(changes, axis=2), axis=1)
            drift = float(np.clip(0.7 * np.quantile(usual, 0.25), DRIFT / 4, DRIFT))
            shares = np.minimum(10 * drift / _move(changes), 1) ** 2
    shares /= shares.sum()
    total = min(MOST_WEIGHT, drift / float(_move(np.tensordot(shares, changes, 1))))
    return dict(zip(views, (total * shares).tolist(), strict=True))


def _move(changes: np.ndarray) -> np.ndarray:
    """The fourth power makes a few large jumps, as at a cliff in the model, count for more."""
    return np.maximum(np.mean((changes**2).sum(axis=-1) ** 2, axis=-1) ** 0.25, 1e-12)


def as_sure_as_plain(mixture: Mixture, cache: Cache) -> Mixture:
    """Sharpened, to win back the confidence that averaging takes away."""
    rows = np.arange(len(cache.data))

    def at(temperature: float) -> Mixture:
        return Mixture(tuple(replace(step, temperature=temperature) for step in mixture.steps))

    def gap(trial: Mixture) -> float:
        return abs((cache.replay(trial, rows).mean ** 2).sum() - (cache.plain**2).sum())

    return min(map(at, np.linspace(1, 0.8, 21).tolist()), key=gap)
