"""Tuning for tables. A pass is cheap, so many views are run on all inputs and then weighed."""

from collections.abc import Sequence

from gtta.plan import Mixture
from gtta.tasks.metrics import GroundTruth
from gtta.tuning.cache import Cache
from gtta.tuning.exits import Exits
from gtta.tuning.search import Shortlist
from gtta.tuning.strategy import Weighing
from gtta.tuning.unlabelled import as_sure_as_plain, cautious_weights, first_within, with_plain
from gtta.views import Clip, Focus, Local, Plain, Rank, Subspace, View


class TableStrategy(Weighing):
    default_budget = 32
    most_inputs = 20_000
    most_unlabelled, most_plotted = 1000, 2000
    plotted_noise = tuple(Subspace(sigma, n=16) for sigma in (0.05, 0.1, 0.2, 0.4, 0.8))
    training_batch, training_rate = 128, 0.02
    trains_on_views = False  # a student's rows are perturbed already

    def learners(self) -> Sequence[View]:
        return self.named or [view for view in candidates(self.budget) if view.n <= self.budget]

    def cost(self, inputs: int, labelled: bool) -> int:
        return inputs * (1 + sum(v.n for v in (self.learners() if labelled else self._gentle())))

    def _gentle(self) -> list[View]:
        views = [view for view in self.named or cautious_candidates(self.budget) if view != Plain()]
        return first_within(views, self.budget - 1)

    def cautious(self, cache: Cache) -> Mixture:
        views = cache.fill([Plain(), *self._gentle()])[1:]
        mixture = with_plain(cautious_weights(cache, views))
        # A forest is too unsure already, and more averaging would make that worse.
        return as_sure_as_plain(mixture, cache) if self.model_votes else mixture

    def shortlist(self, cache: Cache, truth: GroundTruth) -> Shortlist:
        views, prior = cache.fill([Plain(), *self.learners()]), {}
        if not self.named:
            gentle = [view for view in cautious_candidates(self.budget) if view in views]
            prior = cautious_weights(cache, gentle, drift=0.1) | OUTLIER_GUARD
        return Shortlist(views, prior, firmness=20, exits=Exits((1,), effect=0.05))


def candidates(budget: int) -> list[View]:
    """Many kinds of view with few passes each: a mixture of them beats many passes of one."""
    n = _passes(budget)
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


def cautious_candidates(budget: int) -> list[View]:
    """Gentle views, for a plan without labels. None of them cuts off a trend beyond the data."""
    n = _passes(budget)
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
