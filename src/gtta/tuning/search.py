"""Chooses a mixture on labelled inputs, and measures it on inputs that did not choose it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gtta.core.arrays import Filling, spread_over
from gtta.core.data import sample_rows
from gtta.core.metrics import GroundTruth, Metric
from gtta.core.plan import Mixture, Step
from gtta.core.reducers import Outcome
from gtta.core.view import Plain, View
from gtta.tuning.biases import Biases
from gtta.tuning.cache import Cache
from gtta.tuning.comparison import compare_outputs
from gtta.tuning.exits import Exits
from gtta.tuning.weights import sparse_weights, sum_by_group

LEAST_INPUTS, LEAST_GROUPS = 20, 4  # with fewer, the plan stays as it was
FOLDS = 5  # of cross-fitting
LEAST_GAIN = 1e-4  # as a share. A smaller one is not worth a second pass
_TEMPERATURE_INPUTS = 2500  # which settle one number well enough
_REFINED_VIEWS = 6  # that stay in the running after a first step toward each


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
    rival: Trial  # the best that one plain pass gives
    spent: Sequence[int] = ()  # as in `Shortlist`
    notes: Sequence[str] = ()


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
        self, cache: Cache, truth: GroundTruth, metric: Metric, budget: int, shortlist: Shortlist
    ) -> None:
        self.cache, self.task, self.truth = cache, cache.plan.scoring, truth
        self.metric, self.budget = metric, budget
        self.views, self.shortlist = shortlist.views, shortlist
        # What temperatures and least squares follow: the metric, or else the model's objective.
        self.guide = (
            metric if metric.least_squares else self.task.named_metric(self.task.own_metric)
        )
        self.refines = not (self.guide is metric and metric.is_smooth_loss)
        self.refines |= self.task.combine == "median"
        self.biases = Biases(self.task, truth, metric, self.guide)
        self.temperatures = np.ones(1) if self.task.combine == "vote" else self.task.temperatures
        self.judged = sample_rows(len(truth), _TEMPERATURE_INPUTS, cache.plan.seed)
        self.losses = {
            view: np.array(
                list(map(self._losses, cache.means(view, self.temperatures, self.judged)))
            )
            for view in (self.views if len(self.temperatures) > 1 else ())
        }
        self._weighed: dict[tuple[int, bytes], Mixture] = {}

    def _losses(self, outputs: np.ndarray) -> np.ndarray:
        some = self.truth.take(self.judged)
        records = self.guide.measure(some.targets, outputs)
        return np.multiply(*self.guide.terms(records, some.groups, some.weights))

    def cross_fit(self, views: list[View], seed: int, biased: bool = False) -> Trial:
        choose = partial(self.choose, views, biased)
        return cross_fit(choose, self.cache.replay, self.truth.groups, seed)

    def choose(self, views: list[View], biased: bool, rows: np.ndarray) -> Mixture:
        if (key := (len(views), rows.tobytes())) not in self._weighed:
            self._weighed[key] = self._weigh(views, rows)
        mixture, scaling = self._weighed[key], self.task.one_pass_scaling
        if biased:
            scaling = self.biases.fit(self.cache.replay(mixture, rows).mean, rows)
        return self.shortlist.exits.add_to(replace(mixture, scaling=scaling), self.cache, rows)

    def _weigh(self, views: list[View], rows: np.ndarray) -> Mixture:
        steps = [Step(view, 1.0, self._temperature(view, rows)) for view in views]
        if len(steps) == 1:
            return Mixture(tuple(steps))
        means = np.array([self.cache.kept_mean(s.view, s.temperature)[rows] for s in steps], float)
        costs, truth = np.array([view.n for view in views]), self.truth.take(rows)
        anchor = means[views.index(self.cache.anchor) if self.cache.anchor in views else 0]
        # A bias needs no passes, so no view should earn weight by standing in for one.
        near = self.biases.without(anchor, rows)
        residuals = self.guide.least_squares or (lambda y, f, groups: (y - f, 1.0))
        errors, precisions = residuals(truth.targets, near, truth.groups)
        if truth.weights is not None:
            precisions = precisions * spread_over(truth.weights, errors.ndim)
        root, start = np.sqrt(precisions), self.shortlist.prior
        prior = np.array([start.get(view, 0.0) for view in views])
        firmness = np.array([self.shortlist.firmness * (v != Plain() or v in start) for v in views])
        weights = sparse_weights(
            (means * root).reshape(len(views), len(rows), -1),
            ((anchor + errors) * root).reshape(len(rows), -1),
            *(truth.groups, prior, firmness, costs, self.budget),
        )
        if self.refines:
            weights = self._refine(steps, means, weights, rows)
        return self._mixture(steps, weights)

    def _temperature(self, view: View, rows: np.ndarray) -> float:
        is_used = np.isin(self.judged, rows, kind="table")
        if view not in self.losses or not is_used.any():
            return 1.0
        losses, rows = self.losses[view][:, is_used], self.judged[is_used]
        own = losses[self.temperatures == 1][0]
        changes = (losses - own) / max(own.sum(), 1e-30)
        risks = (sum_by_group(changes, self.truth.groups[rows]) ** 2).sum(axis=1)
        # The last term keeps a model that makes no mistakes here from being sharpened without end.
        prior = np.log(self.temperatures) ** 2 / len(rows)
        return float(self.temperatures[np.argmin(changes.sum(axis=1) + risks + prior)])

    def _refine(
        self, steps: list[Step], means: np.ndarray, weights: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Move weight to one view at a time, for as long as that lowers the user's metric."""
        costs, truth = np.array([step.view.n for step in steps]), self.truth.take(rows)

        def loss(trial: np.ndarray) -> float:
            if costs[trial > 0].sum() > self.budget:
                return np.inf
            if self.task.combine == "median":
                outputs = self.cache.replay(self._mixture(steps, trial), rows).mean
                return self.metric.loss(truth, outputs)
            return self.metric.loss(truth, np.tensordot(trial, means, 1))

        plain, *others = np.eye(len(steps))
        least, weights = min(((loss(w), w) for w in (weights, plain)), key=lambda pair: pair[0])
        for share in (0.5, 0.25, 0.25, 0.125):
            trials = (1 - share) * weights + share * np.array([plain, *others])
            losses = np.array(list(map(loss, trials)))
            if losses.min() < least:
                least, weights = losses.min(), trials[losses.argmin()]
            others = [others[place] for place in losses[1:].argsort()[:_REFINED_VIEWS]]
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
    truth, metric, biases = search.truth, search.metric, search.biases
    tempered, mixed = search.cross_fit([Plain()], seed), search.cross_fit(search.views, seed)
    plain = Trial(Mixture(), search.cache.plain, tempered.passes)

    def order(trial: Trial) -> tuple[float, float]:
        """A temperature cannot change a metric of ranks or labels, so the objective breaks ties."""
        return round(metric.loss(truth, trial.outputs), 12), search.guide.loss(truth, trial.outputs)

    one_pass = rival = tempered if search.task.one_pass_scaling else min(plain, tempered, key=order)
    notes: list[str] = []
    if biases.are_allowed:
        biased = search.cross_fit([Plain()], seed, biased=True)
        rival = min(one_pass, biased, key=order)
        is_taken, notes = biases.judge(one_pass.outputs, biased.outputs)
        one_pass = biased if is_taken else one_pass
        if is_taken or search.cache.anchor != Plain():
            biased = search.cross_fit(search.views, seed, biased=True)
            keeps_up = is_taken and order(biased) < order(mixed)
            mixed = biased if keeps_up or biases.judge(mixed.outputs, biased.outputs)[0] else mixed
    # Passes must beat the plain model. Against one adjusted pass they get the benefit of a small
    # doubt, since a few hundred inputs often hide a gain of a few percent.
    over_plain, over_one = (
        compare_outputs(metric, truth, other.outputs, mixed.outputs) for other in (plain, one_pass)
    )
    wins = over_plain.gain > LEAST_GAIN and over_one.gain > -over_one.error
    winner = mixed if wins and not mixed.mixture.is_plain else one_pass
    return Choice(winner, rival, search.shortlist.spent, notes)
