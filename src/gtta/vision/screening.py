"""A part of the labelled images chooses whether to restore, and which changes are harmless."""

import numpy as np

from gtta.core.metrics import GroundTruth
from gtta.core.view import Plain, View
from gtta.tuning.cache import Cache
from gtta.views.chain import chained
from gtta.vision.views.restore import Restore
from gtta.vision.views.spatial import Flip, Scale, Shift, Turn
from gtta.vision.views.tone import Contrast, Sharpen

RESTORES = (Restore(), Restore(cautious=False), Restore(groups=1, cautious=False))
ENLARGE = Scale(1.4, keep_size=False)  # many a CNN does better on a larger image than it is given
_SHIFT = Shift(0.06, 0.06)
# Each change, with the weight that it is expected to earn in a pair with the unchanged image.
CHANGES: dict[View, float] = {
    Flip(): 0.45,
    _SHIFT: 0.5,
    Sharpen(): 0.35,
    Contrast(): 0.35,
    Scale(1.12): 0.4,
    Scale(0.9): 0.3,
    Scale(1.3): 0.2,
    ENLARGE: 0.35,
    Flip("vertical"): 0.15,
    Turn(): 0.15,
}
_LEAST_WEIGHT = 0.28  # to be kept: just above a quarter, below which a pair is worse than the base
_PRIOR_DOUBT = 0.2  # the standard deviation of those expected weights
_SCREENED_SHARE, _MOST_SCREENED = 0.4, 128  # of the labelled images
_FIRST_ROUND = 32  # images, after which the changes that plainly hurt are dropped


def count_screened(inputs: int) -> int:
    return min(int(_SCREENED_SHARE * inputs), _MOST_SCREENED)


class ViewScreening:
    def __init__(self, cache: Cache, truth: GroundTruth, may_move: bool) -> None:
        self.cache, self.targets, self.may_move = cache, truth.targets, may_move
        groups, rng = truth.groups, np.random.default_rng(cache.plan.seed)
        turn = rng.permutation(groups.max() + 1)[groups]
        most = count_screened(len(groups))
        taken = min(np.sort(turn)[most], int(_SCREENED_SHARE * (groups.max() + 1)))
        self.rows = np.flatnonzero(turn < max(taken, 1))  # whole groups
        self.tried = rng.permutation(self.rows)[:most]

    def _losses(self, view: View, temperature: float, rows: np.ndarray) -> np.ndarray:
        scaled = self.cache.plan.scoring.scaled
        return ((scaled(self.cache.mean(view, temperature, rows) - self.targets[rows])) ** 2).sum(1)

    def _tempered(self, view: View) -> tuple[float, float]:
        """The view's least loss, and the temperature that gives it."""
        temperatures = self.cache.plan.scoring.temperatures
        return min((self._losses(view, t, self.tried).mean(), t) for t in temperatures[::2])

    def best_base(self) -> View:
        bases: dict[tuple[bytes, ...], View] = {(): Plain()}
        for view in RESTORES:  # those that would undo the same damage are tried once
            found = view.damages(self.cache.plan.statistics).values()
            bases.setdefault(tuple(d.colour.tobytes() + d.gain.tobytes() for d in found), view)
        views = self.cache.fill(list(bases.values()), self.tried)
        return min(views, key=lambda view: self._tempered(view)[0])

    def harmless_changes(self, base: View) -> list[View]:
        """The most promising first. Those that plainly hurt are dropped after a few images."""
        temperature, weights = self._tempered(base)[1], dict(CHANGES)
        for rows, doubt in ((self.tried[:_FIRST_ROUND], 1.0), (self.tried, 0.0)):
            working = self.cache.fill([chained(base, change) for change in weights], rows)
            tried = (change for change in weights if chained(base, change) in working)
            estimates = {c: self._weight(base, c, temperature, rows) for c in tried}
            weights = {c: w for c, (w, se) in estimates.items() if w + doubt * se > _LEAST_WEIGHT}
        # A model that resizes its input undoes a change of size, which then adds nothing.
        distances = {c: self._distances(base, c, temperature, self.tried).mean() for c in weights}
        least = 0.1 * np.median([*distances.values(), 0])
        return sorted((c for c in weights if distances[c] > least), key=lambda c: -weights[c])

    def _distances(
        self, base: View, change: View, temperature: float, rows: np.ndarray
    ) -> np.ndarray:
        pair = base, chained(base, change)
        before, after = (self.cache.mean(view, temperature, rows) for view in pair)
        return (self.cache.plan.scoring.scaled(after - before) ** 2).sum(axis=1)

    def _shift_distance(self, base: View, temperature: float, rows: np.ndarray) -> float:
        works = self.cache.fill([chained(base, _SHIFT)], rows)
        return float(self._distances(base, _SHIFT, temperature, rows).sum()) if works else 0.0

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
        precision = distances.sum() ** 2 / spread
        prior, expected = _PRIOR_DOUBT**-2, CHANGES[change]
        if change.moves and not self.may_move:
            # Below a quarter, the pair is worse than the base. The labels alone must rule that out.
            reach = 2 * precision**-0.5
            return float(measured - reach + _LEAST_WEIGHT - 0.25), float(reach)
        # A mirror that moves the outputs about as little as a small shift has kept the meaning.
        is_mirror = isinstance(change, Flip | Turn)
        if is_mirror and distances.sum() < 1.5 * self._shift_distance(base, temperature, rows):
            prior, expected = 4 * prior, 0.5
        weight = (precision * measured + prior * expected) / (precision + prior)
        return float(weight), float((precision + prior) ** -0.5)
