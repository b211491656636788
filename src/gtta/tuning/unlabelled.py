"""Mixtures chosen without labels: the user's views as given, or a cautious plan."""

from collections.abc import Sequence

import numpy as np

from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.plan import Mixture, Step
from gtta.tuning.cache import Cache
from gtta.views import Plain, View

SAMPLE = 1000
DRIFT = 0.05  # the most that the outputs may move, as a share of their spread
MOST_WEIGHT = 0.8


def within_budget(views: Sequence[View], budget: int | None) -> list[View]:
    """The views, with their passes cut in proportion if there are too many."""

    def cost(trial: Sequence[View]) -> int:
        return sum(
            v.n * (len(v.variants()) if getattr(v, "per_input", False) else 1) for v in trial
        )

    longest = max(view.n for view in views)
    for most in range(longest, 0, -1):
        trial = [view.with_passes(max(view.n * most // longest, 1)) for view in views]
        if budget is None or cost(trial) <= budget:
            return trial
    raise ValueError(f"These views need at least {cost(trial)} passes, and budget={budget}.")


def as_given(ensemble: Ensemble, data: Data, views: Sequence[View]) -> Mixture:
    """Every pass counts alike. A view that stands for a choice of σ is settled by Eq. 11."""
    chosen = []
    for view in views:
        variants = view.variants()
        if len(variants) > 1:
            cache = _sample_cache(ensemble, data, variants)
            if cache.notes and len(cache.outputs) <= len(variants):
                raise ValueError(cache.notes[0])
            peaks = np.array([cache.task.agreement(cache.outputs[one]) for one in variants])
            scales = peaks.std(axis=1)
            if getattr(view, "per_input", False):
                if len(views) > 1:
                    raise ValueError("A view with per_input=True must be the only view.")
                steps = tuple(Step(one, 1 / len(variants)) for one in variants)
                return Mixture(steps, agreement_scales=tuple(scales.tolist()))
            view = variants[int(np.argmax(peaks.mean(axis=1) * scales))]
        chosen.append(view)
    total = sum(view.n for view in chosen)
    return Mixture(tuple(Step(view, view.n / total) for view in chosen))


def cautious(
    ensemble: Ensemble, data: Data, views: Sequence[View], budget: int
) -> tuple[Mixture, list[str]]:
    """The plain input, and as much of the views as barely moves the outputs. Also, any notes."""
    views = [view for view in views if view != Plain()]
    views = [
        view
        for view, total in zip(views, np.cumsum([v.n for v in views]), strict=True)
        if total < budget
    ]
    if not views:
        return Mixture(), []
    cache = _sample_cache(ensemble, data, views)
    weights = cautious_weights(cache, views)
    steps = (Step(view, weight) for view, weight in weights.items())
    return Mixture((Step(Plain(), 1 - sum(weights.values())), *steps)), cache.notes


def cautious_weights(cache: Cache, views: Sequence[View], reach: float = 1) -> dict[View, float]:
    """Equal weights for the views, as large as keeps the outputs within `reach` × DRIFT."""
    plain = cache.task.scaled(cache.plain)
    spread = np.sqrt(plain.var(axis=0).sum())
    views = [view for view in views if view in cache.outputs]
    if not views or spread == 0:
        return {}
    change = sum(cache.task.scaled(cache.mean(view)) for view in views) / len(views) - plain
    # The fourth power makes a few large jumps, as at a cliff in the model, count for more.
    drift = np.mean(((change / spread) ** 2).sum(axis=1) ** 2) ** 0.25
    return dict.fromkeys(
        views, min(MOST_WEIGHT, reach * DRIFT / max(float(drift), 1e-12)) / len(views)
    )


def _sample_cache(ensemble: Ensemble, data: Data, views: Sequence[View]) -> Cache:
    sample = data.sample(SAMPLE, ensemble.plan.seed)
    return Cache.build([(ensemble, np.arange(len(sample)))], sample, views)
