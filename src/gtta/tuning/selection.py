"""Where outputs are not averaged, whole mixtures compete on the task's own metric."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache as remembered
from typing import ClassVar

import numpy as np

from gtta.core.errors import is_refusal
from gtta.core.metrics import GroundTruth, Metric
from gtta.core.plan import Mixture
from gtta.core.reducers import Outcome
from gtta.core.view import Plain, Statistics, View
from gtta.tuning.cache import Cache
from gtta.tuning.comparison import compare_outputs
from gtta.tuning.search import LEAST_GAIN, Choice, Trial, cross_fit
from gtta.tuning.strategy import Strategy
from gtta.tuning.unlabelled import first_within

Loss = Callable[[Mixture], float]  # infinite if the model refuses one of its views


class CandidateSelection(Strategy):
    states_cost = True
    most_unlabelled = 1
    # By how many standard errors passes may trail the plain model, and still be kept.
    benefit_of_doubt: ClassVar[float] = 0.0

    @abstractmethod
    def pick(self, loss: Loss, statistics: Statistics) -> Mixture: ...

    def named_views(self) -> list[View]:
        return first_within(list(dict.fromkeys([Plain(), *(self.named or ())])), self.budget)

    def choose(self, cache: Cache, truth: GroundTruth, metric: Metric) -> Choice:
        @remembered
        def records(mixture: Mixture) -> np.ndarray | None:
            try:
                outcome = cache.result(mixture)
            except Exception as error:
                if not is_refusal(error):
                    raise
                cache.errors.setdefault(mixture.steps[-1].view, error)
                return None
            return metric.measure(truth.targets, outcome.mean)

        def pick(rows: np.ndarray) -> Mixture:
            own = truth.take(rows)

            @remembered
            def loss(mixture: Mixture) -> float:
                found = records(mixture)
                score = np.nan if found is None else metric.of(found[rows], own.groups, own.weights)
                return np.nan_to_num(metric.as_loss(score), nan=np.inf)

            return self.pick(loss, cache.plan.statistics)

        def replay(mixture: Mixture, rows: np.ndarray) -> Outcome:
            return cache.result(mixture).take(rows)

        alone = cache.result(Mixture())
        plain = Trial(Mixture(), alone.mean, alone.passes)
        mixed = cross_fit(pick, replay, truth.groups, cache.plan.seed)
        change = compare_outputs(metric, truth, plain.outputs, mixed.outputs)
        least = -self.benefit_of_doubt * change.error if self.benefit_of_doubt else LEAST_GAIN
        return Choice(mixed if change.gain > least and not mixed.mixture.is_plain else plain, plain)


def best_of(candidates: Sequence[Mixture], loss: Loss, head_start: float) -> Mixture:
    """The first is expected to win, so another must beat it by that share of its loss."""
    first, best = loss(candidates[0]), min(candidates, key=loss)
    is_close = np.isfinite(first) and first - loss(best) < head_start * abs(first)
    return candidates[0] if is_close else best
