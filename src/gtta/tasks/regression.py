"""Regression. The soft output is (inputs,), or (inputs, targets)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from gtta.arrays import Array, like, to_numpy
from gtta.conformal import Calibration, Widths
from gtta.description import Gives
from gtta.errors import check_choice, some
from gtta.prediction import Prediction
from gtta.tasks.base import Reader, Task, as_labels, fullest_bin
from gtta.tasks.metrics import Metric, per_input
from gtta.tasks.reducers import Outcome


def _squared(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return per_input((targets - outputs) ** 2)


def _squared_log(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    if targets.min() < 0:
        raise ValueError(f"metric='rmsle' needs targets of 0 or more, and y has {targets.min():g}.")
    return _squared(np.log1p(targets), np.log1p(np.maximum(outputs, 0)))


def _r2(targets: np.ndarray, outputs: np.ndarray) -> float:
    variances = np.maximum(targets.var(axis=0), 1e-300)
    return float(1 - np.mean((targets - outputs) ** 2 / variances))


METRICS = {
    "squared_loss": Metric("squared loss", _squared, power=1),
    "rmse": Metric("RMSE", _squared, power=0.5),
    "mae": Metric("MAE", lambda targets, outputs: per_input(np.abs(targets - outputs)), power=1),
    "rmsle": Metric("RMSLE", _squared_log, power=0.5),
    "r2": Metric.on_all("R²", _r2, higher_is_better=True),
}


@dataclass(frozen=True)
class Regression(Task):
    """Options for a regressor.

    Args:
        combine: "mean" or "median" of the passes.
        spread: The usual size of each target's changes, which weighs targets against each other.
            By default, the standard deviation of the model's outputs on the inputs of `fit`.
    """

    name = "regression"
    shown = ("squared_loss", "rmse", "mae")
    dense = (False, True)

    _: KW_ONLY
    combine: str = "mean"
    spread: Any = None

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, ("mean", "median"))

    @property
    def metrics(self) -> dict[str, Metric]:
        if np.size(self.spread) == 1:
            return METRICS
        # Otherwise the target with the largest numbers would decide alone.
        return METRICS | {"squared_loss": Metric("scaled squared loss", self._scaled_loss, power=1)}

    def _scaled_loss(self, targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return _squared(self.scaled(targets), self.scaled(outputs))

    def settle(self, gives: Sequence[Gives], outputs: Sequence[Any], output: str | None) -> Self:
        if output is not None:
            raise ValueError(f"output={output!r} is for classifiers, and the task is regression.")
        sample = to_numpy(outputs[0])
        if sample.dtype.kind not in "fiub":
            raise TypeError(
                f"The task is regression, but the model returns {some(sample.ravel(), 2)}."
            )
        columns = sample.reshape((len(sample), -1) if sample.ndim < 3 else (-1, 1))  # maps get one
        spread = np.ma.masked_invalid(columns.astype(float)).std(axis=0)
        spread = np.where(spread.filled(0) > 0, spread.filled(1), 1)
        return self if self.spread is not None else replace(self, spread=spread.tolist())

    def reader(self, gives: Gives) -> Reader:
        def read(result: Any, example: Array) -> Array:
            numbers = like(result, example)
            return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers

        return read

    def targets(self, y: Any) -> np.ndarray:
        try:
            targets = as_labels(y).astype(np.float64)
        except ValueError as error:
            raise ValueError(f"The task is regression, so y must hold numbers: {error}") from None
        if len(gaps := np.flatnonzero(~np.isfinite(per_input(targets)))):
            raise ValueError(f"y is missing or not finite at inputs {some(gaps)}.")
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

    def teach(self, outcome: Outcome) -> tuple[Any, Any]:
        """A standard deviation as large as the targets' own leaves next to no trust."""
        return outcome.mean, np.maximum(1 - self.scaled(outcome.std), 0.05).reshape(
            outcome.std.shape
        )

    def distance(self, ours: np.ndarray, theirs: np.ndarray) -> float:
        return super().distance(ours / self.spread, theirs / self.spread)

    def student_loss(self, outputs: Array, targets: Any, weights: Any, covered: Array) -> Array:
        mass = like(weights, outputs) * (1 if covered is None else covered)
        errors = (outputs - like(targets, outputs)) / like(np.array(self.spread), outputs)
        return (mass * errors**2).sum() / (mass.sum() + 1e-30)

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths:
        return Widths.fit(outcome.mean, outcome.std, targets)

    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration:
        mean, std = outcome.mean, outcome.std
        return Calibration.of_numbers(targets, mean, std, widths or Widths.fit(mean, std))

    def metric_arguments(self) -> list[Callable[[np.ndarray], Any]]:
        return [lambda soft: soft]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"spread": np.asarray(self.spread).tolist()}
