"""Tuning for detectors and counters: restore or not, then the views that do no harm alone."""

from collections.abc import Sequence
from typing import ClassVar

from gtta.plan import Mixture, alone, evenly
from gtta.tuning.cache import Cache
from gtta.tuning.contest import Contest, Loss, best_of
from gtta.views import Contrast, Flip, Plain, Restore, Scale, Sharpen, Shift, Turn, View, symmetries
from gtta.views.base import Statistics
from gtta.views.chain import chained
from gtta.views.restore import checking_passes

_RESTORE = Restore(cautious=False)


def _sized(factor: float) -> View:
    return Scale(factor, keep_size=False)


class ObjectStrategy(Contest):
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
        return checks + inputs * (
            sum(v.n for v in self.named_views()) if self.named else 2 * self.budget
        )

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


class DetectionStrategy(ObjectStrategy):
    default_budget = 4
    most_inputs = 500
    harm, head_start = 0.1, 0.01
    changes = (
        Flip(),
        _sized(1.25),
        chained(Flip(), _sized(0.8)),
        chained(Flip(), _sized(1.25)),
        _sized(0.8),
        chained(Sharpen(), Shift(0.02, 0.02)),
        chained(Contrast(), Flip(), Shift(-0.02, -0.02)),
    )
    safe = (_sized(1.15), _sized(0.85))


class CountingStrategy(ObjectStrategy):
    """A counter is trained on every flip and turn, so their mean is expected to help.

    A few dozen counts cannot show that, least of all those that chose the plain counter's rule.
    """

    default_budget = 8
    most_inputs = 128
    benefit_of_doubt = 2.0
    harm, head_start = 1.0, 0.3
    # Enlarged, small objects that touch come apart.
    changes = safe = tuple(
        chained(view, _sized(1.35)) if place in (0, 2, 5) else view
        for place, view in enumerate(
            (Flip(), Turn(2), Turn(3), *symmetries()[4:7], Flip("vertical"))
        )
    )
