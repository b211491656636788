"""Tuning for tables. A pass is cheap, so many views are run on all inputs and then weighted."""

from dataclasses import replace

from gtta.core.metrics import GroundTruth
from gtta.core.view import View
from gtta.tabular.views.columnwise import Clip, Rank
from gtta.tabular.views.local import Focus, Local
from gtta.tuning.cache import Cache
from gtta.tuning.search import Shortlist
from gtta.tuning.strategy import WeightSearch
from gtta.tuning.unlabelled import cautious_weights
from gtta.views.subspace import Subspace


class TableStrategy(WeightSearch):
    default_budget = 32
    most_inputs = 20_000
    most_unlabelled, most_plotted = 1000, 2000
    plotted_noise = tuple(Subspace(sigma, n=16) for sigma in (0.05, 0.1, 0.2, 0.4, 0.8))
    training_batch, training_rate = 128, 0.02
    trains_on_views = False  # a student's rows are perturbed already

    def shortlist(self, cache: Cache, truth: GroundTruth) -> Shortlist:
        found = super().shortlist(cache, truth)
        if self.named:
            return found
        gentle = [view for view in self.cautious_candidates() if view in found.views]
        return replace(found, prior=cautious_weights(cache, gentle, drift=0.1) | OUTLIER_GUARD)

    def candidates(self) -> list[View]:
        """Many kinds of view with few passes each: a mixture of them beats many passes of one."""
        n = _passes(self.budget)
        return [
            Subspace(0.3, n=n),
            Rank(0.1, n=n),
            Rank(0.3, n=n),
            Local(0.7, n=n, regions=48),
            Local(0.6, n=n, pull=0.2, regions=48),
            Local(0.4, n=n, space="rank", regions=48),
            Local(0.6, n=n, pull=0.2, space="rank", regions=48),
            Local(0, pull=0.4, regions=48),
            Local(0, pull=-0.3, regions=48),
            Local(0, pull=0.6, space="rank", regions=48),
            Local(0, pull=0.2, space="rank", regions=1),
            Local(0.4, n=n, pull=-0.2, space="rank", regions=1),
            Local(0, pull=-0.2, space="rank", regions=1),
            Clip(0.01),
            Clip(0.04),
            *(
                view
                for space in ("standard", "rank")
                for view in (
                    Focus(0, threshold=0.1, space=space, regions=1),
                    Focus(0, threshold=0.6, space=space, regions=1),
                    Focus(0, threshold=1.5, stretch=0.2, space=space, regions=1),
                    Focus(0, threshold=0.01, stretch=0.2, space=space, regions=1),
                    Focus(0.7, n=n, threshold=0.05, space=space, regions=1),
                    Focus(0.4, n=n, threshold=0.3, stretch=0.15, space=space, regions=1),
                    Focus(0, threshold=0.2, space=space, regions=6),
                    Focus(0.7, n=n, threshold=0.5, space=space, regions=6),
                    Focus(0, threshold=0.2, space=space, regions=24),
                    Focus(0, threshold=1.5, space=space, regions=24),
                    Focus(0.8, n=n, threshold=0.2, space=space, regions=24),
                )
            ),
        ]

    def cautious_candidates(self) -> list[View]:
        """Gentle views. None of them cuts off a trend beyond the data."""
        n = _passes(self.budget)
        return [
            Focus(0, threshold=0.2),
            Focus(0, threshold=0.2, space="rank"),
            Focus(0, threshold=0.01, stretch=0.2, regions=1),
            Focus(0, threshold=1.5),
            Rank(0.1, n=n),
            Focus(0.8, n=n, threshold=0.2),
        ]


# An outlier can wreck a network's output, yet few validation sets hold one to show it. So
# tuning starts with this much weight on clipping, and takes it away where clipping does harm.
OUTLIER_GUARD: dict[View, float] = {Clip(0.01): 0.3}


def _passes(budget: int) -> int:
    return max(2 * (budget // 16), 2)
