"""Regression. The soft output is (inputs,), or (inputs, targets or quantiles)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from gtta.core.arrays import like, namespace, to_numpy
from gtta.core.conformal import Calibration, Widths
from gtta.core.errors import check_choice, some
from gtta.core.metrics import GroundTruth, Metric, per_input
from gtta.core.objective import Objective
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.scaling import Scaling
from gtta.core.scoring import Calibrating, Teaching
from gtta.core.specs import OutputSpec
from gtta.core.task import OutputReader, as_labels, fullest_bin, resolved_objective
from gtta.core.types import Array, ArrayEach, Labels, OutputKind, Taught
from gtta.registry import TASKS
from gtta.tasks import mistakes, regression_metrics
from gtta.tasks.classification import Classification
from gtta.tasks.ranking_metrics import ndcg


@dataclass(frozen=True)
class Regression(Calibrating, Teaching):
    """Options for a regressor or a ranker.

    Args:
        combine: "mean" or "median" of the passes.
        spread: The usual size of each target's changes, which weighs targets against each other.
            By default, the standard deviation of the model's outputs on the inputs of `fit`.
        objective: Filled in by gtta. State one with `GTTA(objective=...)`.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> tta = gtta.GTTA(lambda rows: rows.sum(axis=1), gtta.Regression(combine="median")).fit(X)
        >>> tta.predict([[1.0, 1.0]]).value.round()
        array([2.])
    """

    name = "regression"
    shown = ("squared_loss", "rmse", "mae", "bias")

    _: KW_ONLY
    combine: Literal["mean", "median"] = "mean"
    spread: Any = None
    objective: Objective = field(default=Objective(), repr=False)

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, ("mean", "median"))

    @property
    def metrics(self) -> dict[str, Metric]:
        own = regression_metrics.metrics_for(self.objective, tuple(np.ravel(self.spread).tolist()))
        return own | {"ndcg": ndcg()}

    def named_metric(self, name: str) -> Metric:
        cut = re.fullmatch(r"ndcg@([1-9]\d*)", str(name))
        return ndcg(int(cut[1])) if cut else super().named_metric(name)

    @property
    def ranks(self) -> bool:
        return self.objective.loss == "ranking"

    @property
    def own_metric(self) -> str:
        return "ndcg" if self.ranks else regression_metrics.own_metric(self.objective)

    @property
    def assumption(self) -> str:
        return "squared loss, so that it predicts the mean"

    def reported(self) -> list[Metric]:
        """A ranker's scores are on no scale that an error could be measured on."""
        return [ndcg(), ndcg(5), ndcg(10)] if self.ranks else super().reported()

    def watched_metrics(self) -> list[Metric]:
        if self.ranks:
            return self.reported()
        names = ["rmse", "mae"] * self.objective.predicts_mean
        names += ["bias"] * bool(self.objective.predicts_mean or self.objective.quantiles)
        return [*map(self.named_metric, names), *super().watched_metrics()]

    def mistake(
        self, truth: GroundTruth, outputs: np.ndarray, usual: np.ndarray | None
    ) -> str | None:
        if self.ranks or not self.objective.is_known:
            return None
        return mistakes.of_scale(truth.targets, outputs, usual, self.objective.quantiles)

    @property
    def input_options(self) -> dict[str, Any]:
        return {"own_size": True}

    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        if any(TASKS.get(spec.task or "") is Classification for spec in specs):
            raise ValueError("task='regression', but the model is a classifier.")
        if output is not None:
            raise ValueError(f"output={output!r} is for classifiers, and the task is regression.")
        sample, objective = to_numpy(outputs[0]), resolved_objective(self, specs)
        if sample.dtype.kind not in "fiub":
            raise TypeError(
                f"The task is regression, but the model returns {some(sample.ravel(), 2)}."
            )
        weights, of_rates = objective.class_weights, objective.loss == "log_loss"
        has_two_ends = of_rates and isinstance(weights, tuple) and len(weights) == 2
        if objective.threshold or objective.positive is not None or (weights and not has_two_ends):
            raise ValueError(f"The task is regression, but the objective is {objective}.")
        if len(levels := objective.quantiles or ()) > 1 and sample.shape[1:] != (len(levels),):
            raise ValueError(
                f"The objective has {len(levels)} quantiles, but the model's outputs have shape "
                f"{sample.shape}. It must give a column for each."
            )
        columns = sample.reshape((len(sample), -1) if sample.ndim < 3 else (-1, 1))  # maps get one
        spread = np.ma.masked_invalid(columns.astype(float)).std(axis=0)
        spread = np.where(spread.filled(0) > 0, spread.filled(1), 1).tolist()
        return replace(
            self, spread=spread if self.spread is None else self.spread, objective=objective
        )

    def with_objective(self, specs: Sequence[OutputSpec]) -> Self:
        return replace(self, objective=resolved_objective(self, specs))

    @property
    def one_pass_scaling(self) -> Scaling | None:
        return Scaling() if len(self.objective.quantiles or ()) > 1 else None

    def rescaled(self, mean: Array, scaling: Scaling | None) -> Array:
        """Quantiles that cross are put in order, which cannot raise their summed loss."""
        if not self.one_pass_scaling:
            return mean
        return np.sort(mean, axis=1)[:, np.argsort(np.argsort(self.objective.quantiles))]

    def output_reader(self, output_spec: OutputSpec) -> OutputReader:
        def read(result: Array, example: Array) -> Array:
            numbers = like(result, example)
            return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers

        return read

    def targets(self, y: Labels) -> np.ndarray:
        try:
            targets = as_labels(y).astype(np.float64)
        except ValueError as error:
            raise ValueError(f"The task is regression, so y must hold numbers: {error}") from None
        if len(gaps := np.flatnonzero(~np.isfinite(per_input(targets)))):
            raise ValueError(f"y is missing or not finite at inputs {some(gaps)}.")
        if self.one_pass_scaling and targets.ndim == 1:  # every quantile is of the one target
            return targets[:, None].repeat(len(self.objective.quantiles), axis=1)
        return targets

    def scaled(self, soft: np.ndarray) -> np.ndarray:
        return super().scaled(soft) / np.asarray(self.spread)

    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        """The bins are a tenth of the targets' spread wide, and one is centred on the median."""
        deviations = (outputs - np.median(outputs, axis=0)).reshape(*outputs.shape[:2], -1)
        return fullest_bin(np.rint(10 * deviations / self.spread))

    def finish(self, outcome: Outcome) -> Prediction:
        std = outcome.std
        doubt = std if std.ndim == 1 else np.sqrt(per_input(self.scaled(std) ** 2))
        return Prediction(outcome.mean, outcome.mean, std, doubt, outcome.passes)

    def teach(self, outcome: Outcome) -> Taught:
        """A standard deviation as large as the targets' own leaves next to no trust."""
        return outcome.mean, np.maximum(1 - self.scaled(outcome.std), 0.05).reshape(
            outcome.std.shape
        )

    def distance(self, ours: np.ndarray, theirs: np.ndarray) -> float:
        return super().distance(ours / self.spread, theirs / self.spread)

    def student_loss(
        self,
        outputs: Array,
        targets: ArrayEach,
        weights: ArrayEach,
        covered: Array | None,
    ) -> Array:
        mass = like(weights, outputs) * (1 if covered is None else covered)
        errors = (outputs - like(targets, outputs)) / like(np.array(self.spread), outputs)
        losses = errors**2  # which is least at the mean, as every deviance is
        if self.objective.loss in ("quantile", "absolute", "huber"):
            levels = like(np.array(self.objective.quantiles or [0.5]), outputs)
            losses = namespace(outputs).maximum(-levels * errors, (1 - levels) * errors)
        return (mass * losses).sum() / (mass.sum() + 1e-30)

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths:
        return Widths.fit(outcome.mean, outcome.std, targets)

    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration:
        if self.ranks:
            raise ValueError("There are no intervals for a ranker, whose scores have no scale.")
        mean, std = outcome.mean, outcome.std
        # The truth lies mostly to one side of a quantile.
        signed = any(level != 0.5 for level in self.objective.quantiles or ())
        return Calibration.of_numbers(targets, mean, std, widths or Widths.fit(mean, std), signed)

    def metric_arguments(self) -> list[Callable[[np.ndarray], object]]:
        return [lambda soft: soft]

    def to_dict(self) -> dict[str, object]:
        return super().to_dict() | {"spread": np.asarray(self.spread).tolist()}
