"""Tuning for images. A pass is dear, so single changes are tried first, on a part of the inputs.

Those scouts choose whether to restore, and which changes keep an image's meaning. Only
compositions of those changes are then run on all inputs.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from gtta.plan import Mixture, Step
from gtta.tuning.cache import Cache
from gtta.tuning.exits import Exits
from gtta.tuning.search import Shortlist
from gtta.tuning.strategy import Strategy
from gtta.tuning.unlabelled import cautious_weights, first_within, with_plain
from gtta.views import Contrast, Flip, Plain, Restore, Scale, Sharpen, Shift, Turn, View, symmetries
from gtta.views.chain import chained
from gtta.views.restore import CHECKED

RESTORES = (Restore(), Restore(cautious=False), Restore(groups=1, cautious=False))
_ENLARGE = Scale(1.4, keep_size=False)  # many a CNN does better on a larger image than it is given
# Each change, with the weight that it is expected to earn in a pair with the unchanged image.
CHANGES: dict[View, float] = {
    Flip(): 0.45,
    Shift(0.06, 0.06): 0.5,
    Sharpen(): 0.35,
    Contrast(): 0.35,
    Scale(1.12): 0.4,
    Scale(0.9): 0.3,
    Scale(1.3): 0.2,
    _ENLARGE: 0.35,
    Flip("vertical"): 0.15,
    Turn(): 0.15,
}
_LEAST_WEIGHT, _PRIOR_DOUBT = 0.28, 0.2
_SCOUT_SHARE, _MOST_SCOUTS, _FIRST_SCOUTS = 0.4, 128, 32
_CORNERS = ((1, 1), (-1, -1), (1, -1), (-1, 1), (0, 1), (0, -1), (1, 0), (-1, 0))
_EXITS = Exits((1, 2, 4, 8, 16), effect=0.08, labels=0.02)
_LEAST_SPREAD = 0.85  # of the best view's, that a view's outputs must keep to be used unlabelled


class ImageStrategy(Strategy):
    default_budget = 8
    most_inputs = 2000
    most_unlabelled = 128
    states_cost = True

    def learners(self) -> Sequence[View]:
        return self.named or RESTORES

    def cost(self, inputs: int, labelled: bool) -> int:
        restores = {p.groups for v in self.learners() for p in v.parts if isinstance(p, Restore)}
        checks = 3 * len(restores) * min(inputs, CHECKED)
        views = 1 + sum(view.n for view in self.named or self._shifted(Restore()))
        if not labelled:
            return checks + min(inputs, self.most_unlabelled) * views
        if self.named:
            return checks + inputs * views
        scouts = min(int(_SCOUT_SHARE * inputs), _MOST_SCOUTS)
        return checks + scouts * (len(RESTORES) + len(CHANGES)) + inputs * (2 + self.budget)

    def _shifted(self, base: View) -> list[View]:
        shifts = (chained(base, Shift(0.04 * x, 0.04 * y)) for x, y in _CORNERS[:3])
        return [base, *shifts][: self.budget]

    def cautious(self, cache: Cache) -> Mixture:
        """The views that leave the outputs about as distinct as the best of them does."""
        base = Restore() if Restore().damages(cache.plan.statistics) else Plain()
        views = (
            first_within([Plain(), *self.named], self.budget) if self.named else self._shifted(base)
        )
        cache.anchor = views[0]
        views = cache.fill([Plain(), *views])[base != Plain() and not self.named :]
        if cache.task.margin(cache.plain) is None and base == Plain():
            # A number may well depend on where things are, so it gets the stricter rule.
            return with_plain(cautious_weights(cache, views[1:]))
        spreads = np.array([cache.task.scaled(cache.mean(v)).var(axis=0).sum() for v in views])
        kept = [
            v for v, s in zip(views, spreads, strict=True) if s >= _LEAST_SPREAD * spreads.max()
        ]
        if all(view.moves for view in kept):
            kept.insert(0, views[0])
        total = sum(view.n for view in kept)
        mixture = Mixture(tuple(Step(view, view.n / total) for view in kept))
        return _EXITS.add_to(mixture, cache, np.arange(len(cache.data)))

    def built_in(self) -> Mixture:
        plain, *shifts = self._shifted(Plain())
        total = 1.5 + len(shifts)
        return Mixture((Step(plain, 1.5 / total), *(Step(view, 1 / total) for view in shifts)))

    def shortlist(self, cache: Cache, targets: np.ndarray, groups: np.ndarray) -> Shortlist:
        if self.named:
            return Shortlist(cache.fill([Plain(), *self.named]), {}, 20, _EXITS)
        scouts = _Scouts(cache, targets, groups)
        base = cache.anchor = scouts.best_base()
        changes = scouts.harmless_changes(base) if self.budget > 1 else []
        wanted = [chained(base, view) for view in _compositions(changes, self.budget)]
        views = cache.fill([Plain(), *wanted])
        prior = {view: 1 / len(wanted) for view in views if view in wanted}
        return Shortlist(views, prior, 150, _EXITS, scouts.rows.tolist())


class _Scouts:
    def __init__(self, cache: Cache, targets: np.ndarray, groups: np.ndarray) -> None:
        self.cache, self.targets = cache, targets
        rng = np.random.default_rng(cache.plan.seed)
        turn = rng.permutation(groups.max() + 1)[groups]
        most = min(int(_SCOUT_SHARE * len(groups)), _MOST_SCOUTS)
        taken = min(np.sort(turn)[most], int(_SCOUT_SHARE * (groups.max() + 1)))
        self.rows = np.flatnonzero(turn < max(taken, 1))  # whole groups
        self.tried = rng.permutation(self.rows)[:most]

    def _losses(self, view: View, temperature: float, rows: np.ndarray) -> np.ndarray:
        scaled = self.cache.task.scaled
        return ((scaled(self.cache.mean(view, temperature, rows) - self.targets[rows])) ** 2).sum(1)

    def _tempered(self, view: View) -> tuple[float, float]:
        """The view's least loss, and the temperature that gives it."""
        temperatures = self.cache.task.temperatures
        return min((self._losses(view, t, self.tried).mean(), t) for t in temperatures[::2])

    def best_base(self) -> View:
        statistics, bases = self.cache.plan.statistics, {"[]": Plain()}
        for view in RESTORES:
            found = [vars(damage) for damage in view.damages(statistics).values()]
            bases.setdefault(repr(found), view)  # type: ignore[arg-type]
        views = self.cache.fill(list(bases.values()), self.tried)
        return min(views, key=lambda view: self._tempered(view)[0])

    def harmless_changes(self, base: View) -> list[View]:
        """The most promising first. Those that plainly hurt are dropped after a few images."""
        temperature, weights = self._tempered(base)[1], dict(CHANGES)
        for rows, doubt in ((self.tried[:_FIRST_SCOUTS], 1.0), (self.tried, 0.0)):
            working = self.cache.fill([chained(base, change) for change in weights], rows)
            estimates = {
                change: self._weight(base, change, temperature, rows)
                for change in weights
                if chained(base, change) in working
            }
            weights = {
                c: w for c, (w, error) in estimates.items() if w + doubt * error > _LEAST_WEIGHT
            }
        # A model that resizes its input undoes a change of size, which then adds nothing.
        distances = {c: self._distances(base, c, temperature, self.tried).mean() for c in weights}
        least = 0.1 * np.median([*distances.values(), 0])
        return sorted((c for c in weights if distances[c] > least), key=lambda c: -weights[c])

    def _distances(
        self, base: View, change: View, temperature: float, rows: np.ndarray
    ) -> np.ndarray:
        before, after = (
            self.cache.mean(v, temperature, rows) for v in (base, chained(base, change))
        )
        return (self.cache.task.scaled(after - before) ** 2).sum(axis=1)

    def _weight(
        self, base: View, change: View, temperature: float, rows: np.ndarray
    ) -> tuple[float, float]:
        """The best weight for the changed image in a pair with the base, and its standard error."""
        distances = self._distances(base, change, temperature, rows)
        if not distances.any():
            return 0.0, 0.0
        before, after = (self._losses(v, temperature, rows) for v in (base, chained(base, change)))
        pulls = (distances + before - after) / 2
        measured = pulls.sum() / distances.sum()
        # The second term keeps one or two images from passing for proof.
        spread = ((pulls - measured * distances) ** 2).sum() + 0.1 * (distances**2).sum()
        precision, prior = distances.sum() ** 2 / spread, _PRIOR_DOUBT**-2
        weight = (precision * measured + prior * CHANGES[change]) / (precision + prior)
        return float(weight), float((precision + prior) ** -0.5)


def _compositions(changes: list[View], count: int) -> list[View]:
    """Views that differ in as many ways as the changes allow. The first is plain."""
    mirrors = [Plain(), *(flip for flip in (Flip(), Flip("vertical")) if flip in changes)]
    if len(mirrors) == 3:
        mirrors = symmetries()[: 8 if Turn() in changes else 4]
    elif Turn() in changes:
        mirrors.append(Turn())
    warps: list[View] = [c for c in changes if isinstance(c, Shift | Scale) and c != _ENLARGE]
    warps = [warps[place % len(warps)] for place in (0, 1, 0, 2)] if warps else [Plain()]
    tones = [Plain(), *(change for change in changes if isinstance(change, Sharpen | Contrast))]
    sizes: list[View] = [Plain()]
    if _ENLARGE in changes:  # on three views of four if it is among the best changes, else on one
        sizes = [_ENLARGE, *[_ENLARGE if _ENLARGE in changes[:2] else Plain()] * 2, Plain()]
    views: list[View] = [Plain()]
    for place, (x, y) in enumerate(islice(cycle(_CORNERS), count - 1)):
        warp, rounds = warps[place % len(warps)], 1 + place // len(_CORNERS)
        if isinstance(warp, Shift):
            warp = Shift(round(warp.x * x * rounds, 3), round(warp.y * y * rounds, 3))
        elif isinstance(warp, Scale) and place >= 2:
            warp = replace(warp, x=x / (1 + rounds), y=y / (1 + rounds))
        # Two mirrors would otherwise keep in step with the warps.
        mirror = mirrors[(place + 1 + (place // 2 if len(mirrors) == 2 else 0)) % len(mirrors)]
        size = sizes[place % len(sizes)]
        if size != Plain() and isinstance(warp, Scale) and warp.factor > 1:
            warp = Plain()  # which would enlarge twice
        views.append(chained(tones[place % len(tones)], mirror, warp, size))
    return list(dict.fromkeys(views))
