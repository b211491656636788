"""Tuning for speech. Each mixture needs a decoding of its own, so only a few compete."""

from collections.abc import Sequence
from dataclasses import replace

from gtta.core.plan import Mixture, alone, evenly
from gtta.core.view import Plain, Statistics, View
from gtta.speech.views import Delay, Gain, Mask, RestoreBands, Speed
from gtta.tuning.cache import Cache
from gtta.tuning.selection import CandidateSelection, Loss, best_of
from gtta.views.chain import chained

# Two sets of views compete. The budget takes the first so many of each.
_TIMING = (Plain(), Speed(0.9), Speed(1.1), Delay(), Speed(0.95), Speed(1.05), Delay(0.61), Gain())
_SOUND = (
    Plain(),
    chained(Speed(0.92), RestoreBands()),
    chained(Gain(-8), Delay(0.13), Speed(1.06)),
    chained(Gain(8), Delay(0.41), Speed(0.97), Mask()),
    chained(Speed(1.1), RestoreBands()),
    chained(Gain(-8), Speed(0.88)),
    chained(Delay(0.77), RestoreBands()),
    chained(Gain(8), Speed(1.03), Mask(0.1)),
)
_BEAMS = (("beams", 4),)  # for every candidate but the plain model, which is greedy
_HEAD_START = 0.06  # a few dozen recordings cannot show a smaller difference


class SpeechStrategy(CandidateSelection):
    default_budget = 4
    most_inputs = 300
    training_batch, training_rate = 4, 0.0002

    def _candidates(self) -> list[Mixture]:
        if self.named:
            views = self.named_views()
            return [evenly(views), *(alone(view) for view in views if not view.moves)]
        sets = _TIMING[: self.budget], _SOUND[: self.budget], [RestoreBands()], [Plain()]
        return [*(replace(evenly(views), options=_BEAMS) for views in sets), Mixture()]

    def learners(self) -> Sequence[View]:
        return self.named or _SOUND

    def cost(self, inputs: int, labelled: bool) -> int:
        return inputs * labelled * sum(mixture.passes for mixture in set(self._candidates()))

    def built_in(self) -> Mixture:
        return self._candidates()[0]

    def cautious(self, cache: Cache) -> Mixture:
        return self.built_in()

    def pick(self, loss: Loss, statistics: Statistics) -> Mixture:
        return best_of(self._candidates(), loss, _HEAD_START)
