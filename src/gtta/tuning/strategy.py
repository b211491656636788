"""What tuning tries for one kind of input, and how."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from gtta.plan import Mixture
from gtta.tasks.metrics import GroundTruth, Metric
from gtta.tuning.cache import Cache
from gtta.tuning.search import Choice, Search, Shortlist, tune_with_labels
from gtta.views import Subspace, View
from gtta.views.base import Statistics


@dataclass(frozen=True)
class Strategy(ABC):
    named: Sequence[View] | None  # the user's views, which take the place of the strategy's own
    budget: int
    model_votes: bool = False
    # Whether moving pixels is known to keep the answer. A number may be a position, and a
    # density loses what is moved out of sight.
    may_move: bool = True

    default_budget: ClassVar[int]
    most_inputs: ClassVar[int]  # that tuning runs the model on, with labels
    most_unlabelled: ClassVar[int]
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


class Weighing(Strategy):
    """Where outputs are averaged, least squares finds each view's weight."""

    @abstractmethod
    def shortlist(self, cache: Cache, truth: GroundTruth) -> Shortlist:
        """The views to be weighed, with their outputs in the cache."""

    def choose(self, cache: Cache, truth: GroundTruth, metric: Metric) -> Choice:
        search = Search(cache, truth, metric, self.budget, self.shortlist(cache, truth))
        return tune_with_labels(search, cache.plan.seed)
