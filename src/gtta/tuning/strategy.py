"""What tuning tries for one kind of input, and how."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gtta.core.metrics import GroundTruth, Metric
from gtta.core.plan import Mixture, Plan
from gtta.core.view import Plain, Statistics, View
from gtta.registry import STRATEGIES
from gtta.tuning.cache import Cache
from gtta.tuning.exits import Exits
from gtta.tuning.search import Choice, Search, Shortlist, tune_with_labels
from gtta.tuning.unlabelled import as_sure_as_plain, cautious_weights, first_within, with_plain
from gtta.views.subspace import Subspace


@dataclass(frozen=True)
class Strategy(ABC):
    named: Sequence[View] | None  # the user's views, which take the place of the strategy's own
    budget: int
    model_votes: bool = False
    # Whether moving pixels is known to keep the answer. A number may be a position, and a
    # density loses what is moved out of sight.
    may_move: bool = True

    registers_as: ClassVar[str] = "strategy"
    kind: ClassVar[str]  # the name of a task, or else a kind of input
    default_budget: ClassVar[int] = 8
    most_inputs: ClassVar[int] = 2000  # that tuning runs the model on, with labels
    most_unlabelled: ClassVar[int] = 128
    most_plotted: ClassVar[int] = 24  # that a report's plots rest on
    plotted_noise: ClassVar[tuple[Subspace, ...]] = ()  # for its plot of bias and variance
    training_batch: ClassVar[int] = 32  # for a student
    training_rate: ClassVar[float] = 0.002
    trains_on_views: ClassVar[bool] = True
    states_cost: ClassVar[bool] = False

    @abstractmethod
    def learners(self) -> Sequence[View]:
        """The views whose statistics any candidate may need."""

    @abstractmethod
    def cost(self, inputs: int, labelled: bool) -> int:
        """The most passes that tuning on so many inputs takes."""

    @abstractmethod
    def cautious(self, cache: Cache) -> Mixture:
        """A plan that needs no labels."""

    def cautions(self, statistics: Statistics) -> list[str]:
        """What that plan leaves undone, for want of labels."""
        return []

    def built_in(self) -> Mixture:
        """For a model that nothing is known of yet."""
        return Mixture()

    @abstractmethod
    def choose(self, cache: Cache, truth: GroundTruth, metric: Metric) -> Choice: ...


class WeightSearch(Strategy):
    """Where outputs are averaged, least squares finds each view's weight.

    A plug-in's subclass needs only `kind` and `candidates`.
    """

    def candidates(self) -> Sequence[View]:
        """The views that are tried with labels."""
        return ()

    def cautious_candidates(self) -> Sequence[View]:
        """Those for a plan without labels. As many of the first are used as the budget allows."""
        return self.candidates()

    def learners(self) -> Sequence[View]:
        return self.named or [view for view in self.candidates() if view.n <= self.budget]

    def cost(self, inputs: int, labelled: bool) -> int:
        return inputs * (1 + sum(v.n for v in (self.learners() if labelled else self._gentle())))

    def _gentle(self) -> list[View]:
        views = [view for view in self.named or self.cautious_candidates() if view != Plain()]
        return first_within(views, self.budget - 1)

    def cautious(self, cache: Cache) -> Mixture:
        views = cache.fill([Plain(), *self._gentle()])[1:]
        mixture = with_plain(cautious_weights(cache, views))
        # A forest is too unsure already, and more averaging would make that worse.
        return as_sure_as_plain(mixture, cache) if self.model_votes else mixture

    def shortlist(self, cache: Cache, truth: GroundTruth) -> Shortlist:
        """The views to be weighed, with their outputs in the cache."""
        views = cache.fill([Plain(), *self.learners()])
        return Shortlist(views, {}, firmness=20, exits=Exits((1,), effect=0.05))

    def choose(self, cache: Cache, truth: GroundTruth, metric: Metric) -> Choice:
        search = Search(cache, truth, metric, self.budget, self.shortlist(cache, truth))
        return tune_with_labels(search, cache.plan.seed)


def strategy_for(plan: Plan) -> type[Strategy]:
    return STRATEGIES.get(plan.task.name) or STRATEGIES.get(plan.schema.kind, WeightSearch)
