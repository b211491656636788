"""Tuning for detectors and counters: restore or not, then the views that do no harm alone."""

from collections.abc import Sequence
from typing import ClassVar

from gtta.core.plan import Mixture, alone, evenly
from gtta.core.view import Plain, Statistics, View
from gtta.tuning.cache import Cache
from gtta.tuning.selection import CandidateSelection, Loss, best_of
from gtta.views.chain import chained
from gtta.vision.views.restore import Restore, checking_passes
from gtta.vision.views.spatial import Scale

_RESTORE = Restore(cautious=False)


def resized(factor: float) -> View:
    return Scale(factor, keep_size=False)


class ObjectStrategy(CandidateSelection):
    changes: ClassVar[Sequence[View]]  # the most promising first
    safe: ClassVar[Sequence[View]]  # those that need no labels
    harm: ClassVar[float]  # the share by which a view alone may be worse than no change
    head_start: ClassVar[float]  # for not restoring, and for all views over a few

    def learners(self) -> Sequence[View]:
        return self.named or [_RESTORE]

    def cost(self, inputs: int, labelled: bool) -> int:
        checks = checking_passes(self.learners(), inputs)
        if not labelled:
            return checks + self.budget
        passes = sum(v.n for v in self.named_views()) if self.named else 2 * self.budget
        return checks + inputs * passes

    def built_in(self) -> Mixture:
        return evenly([Plain(), *self.safe][: self.budget])

    def cautious(self, cache: Cache) -> Mixture:
        base = Restore() if Restore().damages(cache.plan.statistics) else Plain()
        views = [chained(base, step.view) for step in self.built_in().steps]
        return evenly(cache.fill(self.named_views() if self.named else views))

    def pick(self, loss: Loss, statistics: Statistics) -> Mixture:
        if self.named:
            views = self.named_views()
        else:
            bases = [Plain(), *[_RESTORE] * bool(_RESTORE.damages(statistics))]
            base = best_of(list(map(alone, bases)), loss, self.head_start).steps[0].view
            views = [chained(base, view) for view in (Plain(), *self.changes)][: self.budget]
        whole = min(loss(alone(view)) for view in views if not view.moves)
        views = [view for view in views if loss(alone(view)) <= whole + self.harm * abs(whole)]
        views.sort(key=lambda view: view.moves)  # so that each prefix covers every pixel
        counts = sorted({min(count, len(views)) for count in (1, 2, 4, len(views))}, reverse=True)
        return best_of([evenly(views[:count]) for count in counts], loss, self.head_start)
