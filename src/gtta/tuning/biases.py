"""A bias for each class: how it is fitted, and when a plan may take it."""

from dataclasses import dataclass, replace

import numpy as np

from gtta.core.data import sample_rows
from gtta.core.metrics import GroundTruth, Metric
from gtta.core.scaling import Scaling
from gtta.core.scoring import Scoring
from gtta.tuning.comparison import compare_outputs, worsening

_MOST_INPUTS = 5000  # that the biases are fitted on, which bounds the time
# Steps in logits toward the rare classes, the smallest first, so that a tie changes least.
_TILTS = sorted(np.linspace(-2, 2, 17).tolist(), key=abs)


@dataclass(frozen=True)
class Biases:
    task: Scoring
    truth: GroundTruth
    metric: Metric
    guide: Metric  # a smooth loss

    @property
    def are_allowed(self) -> bool:
        """A bias would move a threshold, and would silence a class that these inputs lack."""
        is_free = self.task.takes_bias and self.task.objective.threshold is None
        return is_free and bool(self.truth.targets.any(axis=0).all())

    def without(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The outputs of these rows, with the error that a bias explains taken out."""
        return (
            np.asarray(self._smooth_fit(outputs, rows)(outputs))
            if self.task.takes_bias
            else outputs
        )

    def _smooth_fit(self, outputs: np.ndarray, rows: np.ndarray) -> Scaling:
        some = sample_rows(len(rows), _MOST_INPUTS, 0)
        truth, outputs = self.truth.take(rows[some]), outputs[some]
        assert self.guide.least_squares
        by_class = self.guide.least_squares(truth.targets, outputs, truth.groups)[1]
        by_input = np.ones(len(some)) if truth.weights is None else truth.weights
        weights = by_class * by_input.reshape(-1, *[1] * (outputs.ndim - 1))
        return Scaling.fit(outputs, truth.targets, weights, "squared" in self.guide.label)

    def fit(self, outputs: np.ndarray, rows: np.ndarray) -> Scaling:
        """For a metric of decisions, such as F1, the balance of the classes is then set by it."""
        scaling = self._smooth_fit(outputs, rows)
        if self.metric is self.guide:
            return scaling
        truth = self.truth.take(rows)
        rarity = -np.log(truth.targets.sum(axis=0) + 1)
        if len(rarity) == 2:
            rarity = np.array([np.zeros_like(rarity[0]), np.ones_like(rarity[1])])
        toward = (rarity - rarity.min()).ravel() / (np.ptp(rarity) or 1)
        trials = (
            replace(scaling, bias=tuple((scaling.bias + x * toward).tolist())) for x in _TILTS
        )
        return min(
            trials, key=lambda trial: round(self.metric.loss(truth, np.asarray(trial(outputs))), 12)
        )

    def judge(self, before: np.ndarray, after: np.ndarray) -> tuple[bool, list[str]]:
        """Whether to take a bias that changes held-out outputs so, and any note on why not.

        A model may have learned its balance of classes from weights or resampling that it does
        not show. So a bias must not trade accuracy against balanced accuracy, unless the user's
        own metric asks for that.
        """
        truth, task = self.truth, self.task
        change = compare_outputs(self.metric, truth, before, after)
        if not change.gain > change.error:
            return False, []
        if self.metric != task.named_metric(task.own_metric):
            return True, []
        for metric in map(task.named_metric, ("balanced_accuracy", "accuracy")):
            old, new = (metric.measure(truth.targets, x) for x in (before, after))
            cost = worsening(metric, old, new, truth.groups, truth.weights)
            if cost and -cost.gain > cost.error:
                return False, [
                    f"A bias for each class would change the {self.metric.label} by "
                    f"{change.parts[0]}, but trade recall against precision ({metric.label} "
                    f"{cost.parts[0]}). So the plan keeps the model's own balance of classes."
                ]
        return True, []
