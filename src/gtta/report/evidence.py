"""What the plots of a report show. It takes more passes, so it is found only when asked for."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gtta.core.arrays import by_row, to_numpy
from gtta.core.data import Data
from gtta.core.metrics import Metric
from gtta.core.plan import Mixture, Plan, alone
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.scoring import Scoring
from gtta.core.types import Labels
from gtta.core.view import Plain, View
from gtta.tasks.objects import ObjectTask
from gtta.tuning.cache import Cache
from gtta.tuning.planner import Planner
from gtta.tuning.strategy import strategy_for

_TIMED, _TIMING_SECONDS = 20, 10  # the most inputs, and seconds, spent on measuring latency


@dataclass(eq=False)
class Evidence:
    """A sample of the inputs that a report is about, with their labels if there are any."""

    planner: Planner
    plan: Plan
    data: Data
    y: Any
    metric: Metric | None

    @classmethod
    def of(
        cls, planner: Planner, plan: Plan, data: Data, y: Labels | None, metric: Metric | None
    ) -> "Evidence | None":
        """None where the metric is one of whole groups, which a sample would break up."""
        if metric and metric.pooling and metric.higher_is_better:
            return None
        most = strategy_for(plan).most_plotted
        most = min(most, plan.labels.most_plotted) if isinstance(plan.task, Scoring) else most
        rows = data.sample_rows(most, plan.seed)
        if y is not None:
            y = by_row(y)
            y = y[rows] if hasattr(y, "shape") else [y[row] for row in rows]
        return cls(planner, plan, data.take(rows), y, metric)

    @cached_property
    def _labelled(self) -> tuple[Cache, np.ndarray]:
        _, data, targets = self.plan.labels.sample(self.data, self.y, np.arange(len(self.data)))
        return Cache([self.planner.engine(self.plan)], data), targets

    @property
    def targets(self) -> np.ndarray:
        return self._labelled[1]

    @property
    def has_numbers(self) -> bool:
        """Whether there are labels, and outputs are arrays that can be set beside them."""
        return self.y is not None and not isinstance(self.plan.task, ObjectTask)

    @property
    def is_condensed(self) -> bool:
        return self._labelled[0].data.is_condensed

    def outcome(self, mixture: Mixture) -> Outcome:
        """On the labelled inputs, or a sample of their pixels."""
        return self._labelled[0].result(mixture)

    @cached_property
    def _whole(self) -> Callable[[Mixture], Prediction]:
        found: dict[Mixture, Prediction] = {}

        def predict(mixture: Mixture) -> Prediction:
            if mixture not in found:
                if self.y is None or self.is_condensed:
                    outcome = self.planner.engine(self.plan).run(self.data, mixture)
                else:
                    outcome = self.outcome(mixture)
                found[mixture] = self.plan.task.predicted(outcome)
            return found[mixture]

        return predict

    @property
    def plain(self) -> Prediction:
        return self._whole(Mixture())

    @property
    def tta(self) -> Prediction:
        return self._whole(self.plan.mixture)

    @cached_property
    def names(self) -> list[str]:
        return self.data.names()

    @cached_property
    def latency(self) -> pd.DataFrame:
        """Seconds for one input alone."""
        engine, times = self.planner.engine(self.plan), list[list[float]]()
        rows, end = self.data.sample_rows(_TIMED, 0), time.perf_counter() + _TIMING_SECONDS
        for row in (rows[0], *rows):  # the first only warms up
            one, marks = self.data.take(np.array([row])), [time.perf_counter()]
            for mixture in (Mixture(), self.plan.mixture):
                engine.run(one, mixture)
                marks.append(time.perf_counter())
            times.append(np.diff(marks).tolist())
            if len(times) > 3 and marks[-1] > end:
                break
        return pd.DataFrame(times[1:], columns=["plain", "tta"])

    @cached_property
    def by_passes(self) -> pd.Series:
        """The metric as the plan's steps are added, one after another. At 0, the plain model's."""
        assert self.metric
        steps = self.plan.mixture.steps
        counts = range(1, len(steps) + 1)
        if not self.plan.task.can_cache(0):  # so each count costs its passes anew
            counts = sorted({1, min(2, len(steps)), len(steps)})  # type: ignore[assignment]
        mixtures = [
            Mixture(),
            *(replace(self.plan.mixture, steps=steps[:count], exits=()) for count in counts),
        ]
        scores = [self.metric(self.targets, self.outcome(one).mean) for one in mixtures]
        return pd.Series(scores, [0, *(one.passes for one in mixtures[1:])])

    def _learned(self, view: View) -> Cache:
        plan = self.planner.with_statistics(self.plan, self.data, [view], training=False)
        return Cache([self.planner.engine(plan)], self._labelled[0].data)

    @cached_property
    def by_sigma(self) -> pd.DataFrame:
        """One noisy pass's squared error, as bias and variance (the paper's Fig. 4)."""
        task, views = self.plan.task, strategy_for(self.plan).plotted_noise
        cache, rows = self._learned(views[0]), {}
        for sigma, view in ((0.0, Plain()), *((view.sigma, view) for view in views)):
            found = cache.result(alone(view))
            parts = {"bias": found.mean - self.targets, "variance": found.std}
            rows[sigma] = {name: np.mean(task.scaled(x) ** 2) for name, x in parts.items()}
        table = pd.DataFrame(rows).T
        return table / (table.bias[0.0] or 1)

    def shown(self, row: int, view: View) -> np.ndarray:
        """An input as a view shows it: a picture from 0 to 1, a spectrogram or a row of numbers."""
        batch = next(self.data.take(np.array([row])).batches(1))
        candidates = self.planner.engine(self.plan).candidates(batch, view, range(1))
        return self.plan.schema.to_show(to_numpy(candidates)[0, 0])
