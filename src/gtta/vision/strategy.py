"""Tuning for images. A pass is costly, so only views that passed screening are composed and run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from gtta.core.metrics import GroundTruth
from gtta.core.plan import Mixture, Step, evenly
from gtta.core.view import Plain, Statistics, View
from gtta.tuning.cache import Cache
from gtta.tuning.exits import Exits
from gtta.tuning.search import Shortlist
from gtta.tuning.strategy import WeightSearch
from gtta.tuning.unlabelled import cautious_weights, first_within, with_plain
from gtta.views.chain import chained
from gtta.views.subspace import Subspace
from gtta.vision.screening import CHANGES, ENLARGE, RESTORES, ViewScreening, count_screened
from gtta.vision.views.restore import Restore, checking_passes
from gtta.vision.views.spatial import Flip, Scale, Shift, Turn, symmetries
from gtta.vision.views.tone import Contrast, Sharpen

# The directions in which successive views shift or zoom.
_CORNERS = ((1, 1), (-1, -1), (1, -1), (-1, 1), (0, 1), (0, -1), (1, 0), (-1, 0))
_EXITS = Exits((1, 2, 4, 8, 16), effect=0.08, labels=0.02)
_LEAST_SPREAD = 0.85  # of the best view's, that a view's outputs must keep to be used unlabelled


class ImageStrategy(WeightSearch):
    default_budget = 8
    most_inputs = 2000
    most_unlabelled = most_plotted = 128
    plotted_noise = tuple(Subspace(sigma, n=4, patch=4) for sigma in (0.05, 0.2, 0.8))
    states_cost = True

    def learners(self) -> Sequence[View]:
        return self.named or RESTORES

    def cost(self, inputs: int, labelled: bool) -> int:
        checks = checking_passes(self.learners(), inputs)
        views = 1 + sum(view.n for view in self.named or self._shifted(Restore()))
        if not labelled:
            return checks + min(inputs, self.most_unlabelled) * views
        if self.named:
            return checks + inputs * views
        screening = count_screened(inputs)
        return checks + screening * (len(RESTORES) + len(CHANGES)) + inputs * (2 + self.budget)

    def _shifted(self, base: View) -> list[View]:
        shifts = (chained(base, Shift(0.04 * x, 0.04 * y)) for x, y in _CORNERS[:3])
        return [base, *shifts][: self.budget if self.may_move else 1]

    def cautious(self, cache: Cache) -> Mixture:
        """The views that leave the outputs about as distinct as the best of them does."""
        base = Restore() if Restore().damages(cache.plan.statistics) else Plain()
        named = [Plain(), *(self.named or ())]
        views = first_within(named, self.budget) if self.named else self._shifted(base)
        cache.anchor = views[0]
        views = cache.fill([Plain(), *views])[base != Plain() and not self.named :]
        if cache.task.choices is None and base == Plain():
            # Nothing shows how far a number may change, so it gets the stricter rule.
            return with_plain(cautious_weights(cache, views[1:]))
        spreads = np.array([cache.task.scaled(cache.mean(v)).var(axis=0).sum() for v in views])
        least = _LEAST_SPREAD * spreads.max()
        kept = [view for view, spread in zip(views, spreads, strict=True) if spread >= least]
        if all(view.moves for view in kept):
            kept.insert(0, views[0])
        return _EXITS.add_to(evenly(kept), cache, np.arange(len(cache.data)))

    def cautions(self, statistics: Statistics) -> list[str]:
        kept = {kind for kind, _ in Restore().findings(statistics)}
        return [
            f"Found {kind} in {share:.0%} of the images, but left it, since the model seemed no "
            "surer after the repair. Labels would show whether it helps."
            for kind, share in Restore(cautious=False).findings(statistics)
            if kind not in kept
        ]

    def built_in(self) -> Mixture:
        plain, *shifts = self._shifted(Plain())
        total = 1.5 + len(shifts)
        return Mixture((Step(plain, 1.5 / total), *(Step(view, 1 / total) for view in shifts)))

    def shortlist(self, cache: Cache, truth: GroundTruth) -> Shortlist:
        if self.named:
            return Shortlist(cache.fill([Plain(), *self.named]), {}, 20, _EXITS)
        screening = ViewScreening(cache, truth, self.may_move)
        base = cache.anchor = screening.best_base()
        changes = screening.harmless_changes(base) if self.budget > 1 else []
        wanted = [chained(base, view) for view in _compositions(changes, self.budget)]
        views = cache.fill([Plain(), *wanted])
        shares = np.where(np.arange(len(wanted)) < 2, 1.4, 1)  # the first two are changed least
        prior = dict(zip(wanted, (shares / shares.sum()).tolist(), strict=True))
        return Shortlist(views, prior, 150, _EXITS, screening.rows.tolist())


def _compositions(changes: list[View], count: int) -> list[View]:
    """Views that differ in as many ways as the changes allow. The first is plain."""
    mirrors = [Plain(), *(flip for flip in (Flip(), Flip("vertical")) if flip in changes)]
    if len(mirrors) == 3:
        mirrors = symmetries()[: 8 if Turn() in changes else 4]
    elif Turn() in changes:
        mirrors.append(Turn())
    warps: list[View] = [c for c in changes if isinstance(c, Shift | Scale) and c != ENLARGE]
    warps = [warps[place % len(warps)] for place in (0, 0, 1, 0, 2)] if warps else [Plain()]
    tones = [Plain(), *(change for change in changes if isinstance(change, Sharpen | Contrast))]
    sizes: list[View] = [Plain()]
    if ENLARGE in changes:  # on three views of four if it is among the best changes, else on one
        sizes = [ENLARGE, *[ENLARGE if ENLARGE in changes[:2] else Plain()] * 2, Plain()]
    views: list[View] = [Plain()]
    for place, (x, y) in enumerate(islice(cycle(_CORNERS), 7, count + 6)):
        warp, rounds = warps[place % len(warps)], 1 + place // len(_CORNERS)
        if isinstance(warp, Shift):
            warp = Shift(round(warp.x * x * rounds, 3), round(warp.y * y * rounds, 3))
        elif isinstance(warp, Scale):
            warp = replace(warp, x=x / (1 + rounds), y=y / (1 + rounds))
        mirror, size = mirrors[(place + 1) % len(mirrors)], sizes[place % len(sizes)]
        if place == 0 and mirror != Plain():
            warp = Plain()  # a mirror alone loses nothing, so it makes the best second pass
        if size != Plain() and isinstance(warp, Scale) and warp.factor > 1:
            warp = Plain()  # which would enlarge twice
        views.append(chained(tones[(place + 1) // 2 % len(tones)], mirror, warp, size))
    return list(dict.fromkeys(views))
