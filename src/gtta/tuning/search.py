"""Chooses a mixture on labelled inputs, and measures it on inputs that did not choose it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gtta.arrays import Filling
from gtta.comparison import compare
from gtta.inputs.base import sample_rows
from gtta.plan import Mixture, Step
from gtta.tasks.metrics import Metric
from gtta.tasks.reducers import Outcome
from gtta.tuning.cache import Cache
from gtta.tuning.exits import Exits
from gtta.tuning.weights import sparse_weights, sum_by_group
from gtta.views import Plain, View

LEAST_INPUTS, LEAST_GROUPS = 20, 4
FOLDS = 5
LEAST_GAIN = 1e-4
DOUBT = 0.5  # of the 95% interval's reach, so about one standard error
_TEMPERATURE_INPUTS = 2500  # which settle one number well enough


@dataclass(frozen=True)
class Shortlist:
    views: list[View]  # the plain input comes first
    prior: dict[View, float]  # the weights to start from; the plain input is free if it has none
    firmness: float  # about as many inputs as the prior is worth
    exits: Exits
    spent: Sequence[int] = ()  # the rows whose labels chose the views, which no report may use


@dataclass(frozen=True)
class Trial:
    """A way of choosing: its choice on all inputs, and its outputs on each input when held out."""

    mixture: Mixture
    outputs: np.ndarray
    passes: np.ndarray


@dataclass(frozen=True)
class Choice:
    winner: Trial
    free: Trial  # the best that one plain pass gives
    spent: Sequence[int] = ()  # as in `Shortlist`


def cross_fit(
    choose: Callable[[np.ndarray], Mixture],
    replay: Callable[[Mixture, np.ndarray], Outcome],
    groups: np.ndarray,
    seed: int,
) -> Trial:
    everything = np.arange(len(groups))
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
    outputs, passes = Filling(len(groups)), np.empty(len(groups), np.int64)
    for fold in np.unique(folds):
        held = everything[folds == fold]
        outcome = replay(choose(everything[folds != fold]), held)
        outputs.put(held, outcome.mean)
        passes[held] = outcome.passes
    return Trial(choose(everything), outputs.whole, passes)


class Search:
    def __init__(
        self,
        cache: Cache,
        targets: np.ndarray,
        groups: np.ndarray,
        metric: Metric,
        budget: int,
        shortlist: Shortlist,
    ) -> None:
        self.cache, self.task, self.targets = cache, cache.task, targets
        self.groups, self.metric, self.budget = groups, metric, budget
        self.views, self.shortlist = shortlist.views, shortlist
        squared = self.task.metrics["squared_loss"]
        # Least squares finds the best weights for a mean under squared loss; else it is a start.
        self.exact = metric.measure == squared.measure and self.task.combine != "median"
        smooth = metric.power is not None and not metric.higher_is_better
        self.temperatures = np.ones(1) if self.task.combine == "vote" else self.task.temperatures
        measure = (metric if smooth else squared).measure
        self.judged = some = sample_rows(len(targets), _TEMPERATURE_INPUTS, cache.plan.seed)
        self.losses = {
            view: np.array(
                [measure(targets[some], x) for x in cache.means(view, self.temperatures, some)]
            )
            for view in (self.views if len(self.temperatures) > 1 else ())
        }

    def cross_fit(self, views: list[View], seed: int) -> Trial:
        return cross_fit(partial(self.choose, views), self.cache.replay, self.groups, seed)

    def choose(self, views: list[View], rows: np.ndarray) -> Mixture:
        steps = [Step(view, 1.0, self._temperature(view, rows)) for view in views]
        if len(steps) == 1:
            return Mixture(tuple(steps))
        means = [self.task.scaled(self.cache.kept_mean(s.view, s.temperature)[rows]) for s in steps]
        costs = np.array([view.n for view in views])
        targets = self.task.scaled(self.targets[rows])
        start = self.shortlist.prior
        prior = np.array([start.get(view, 0.0) for view in views])
        firmness = np.array([self.shortlist.firmness * (v != Plain() or v in start) for v in views])
        weights = sparse_weights(
            np.array(means, float), targets, self.groups[rows], prior, firmness, costs, self.budget
        )
        if not self.exact:
            weights = self._refine(steps, weights, costs, rows)
        return self.shortlist.exits.add_to(self._mixture(steps, weights), self.cache, rows)

    def _temperature(self, view: View, rows: np.ndarray) -> float:
        is_used = np.isin(self.judged, rows, kind="table")
        if view not in self.losses or not is_used.any():
            return 1.0
        losses, rows = self.losses[view][:, is_used], self.judged[is_used]
        own = losses[self.temperatures == 1][0]
        changes = (losses - own) / max(own.sum(), 1e-30)
        risks = (sum_by_group(changes, self.groups[rows]) ** 2).sum(axis=1)
        # The last term keeps a model that makes no mistakes here from being sharpened without end.
        prior = np.log(self.temperatures) ** 2 / len(rows)
        return float(self.temperatures[np.argmin(changes.sum(axis=1) + risks + prior)])

    def _refine(
        self, steps: list[Step], weights: np.ndarray, costs: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Move weight to one view at a time, for as long as that lowers the user's metric."""
        means = np.array([self.cache.kept_mean(s.view, s.temperature)[rows] for s in steps])
        targets = self.targets[rows]

        def loss(trial: np.ndarray) -> float:
            if costs[trial > 0].sum() > self.budget:
                return np.inf
            if self.task.combine == "median":
                return self.metric.loss(
                    targets, self.cache.replay(self._mixture(steps, trial), rows).mean
                )
            return self.metric.loss(targets, np.tensordot(trial, means, 1))

        corners = np.eye(len(steps))
        for share in (0.5, 0.25, 0.25, 0.125):
            trials = [weights, corners[0], *((1 - share) * weights + share * corners)]
            weights = min(trials, key=loss)
        return weights

    def _mixture(self, steps: list[Step], weights: np.ndarray) -> Mixture:
        """The steps that have weight: first the cheapest, which early exit runs alone."""
        used = [replace(s, weight=float(w)) for s, w in zip(steps, weights, strict=True) if w > 0]
        cache, first = self.cache, self.cache.anchor
        used.sort(key=lambda s: (s.view in cache.covered, s.view.n, s.view != first, -s.weight))
        if used[0].view in cache.covered:  # every pixel needs some pass that covers it
            used[-1] = replace(used[-1], view=first)
            used.insert(0, used.pop())
        return Mixture(tuple(used))


def tune_with_labels(search: Search, seed: int) -> Choice:
    tempered, mixed = search.cross_fit([Plain()], seed), search.cross_fit(search.views, seed)
    plain = Trial(Mixture(), search.cache.plain, tempered.passes)
    targets, groups = search.targets, search.groups
    # A temperature cannot change a metric of ranks or labels, so squared loss breaks such ties.
    squared = search.task.metrics["squared_loss"]
    free = min(
        plain,
        tempered,
        key=lambda t: (
            round(search.metric.loss(targets, t.outputs), 12),
            squared(targets, t.outputs),
        ),
    )
    # Passes must beat the plain model. Against a temperature they get the benefit of a small
    # doubt, since a few hundred inputs often hide a gain of a few percent.
    measure = search.metric.measure
    over_plain, over_free = (
        compare(
            search.metric, measure(targets, other.outputs), measure(targets, mixed.outputs), groups
        )
        for other in (plain, free)
    )
    wins = over_plain.gain > LEAST_GAIN and over_free.gain > -DOUBT * over_free.reach
    winner = mixed if wins and not mixed.mixture.is_plain else free
    return Choice(winner, free, search.shortlist.spent)
