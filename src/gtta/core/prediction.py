"""What `predict` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gtta.core.arrays import joined
from gtta.core.conformal import Calibration
from gtta.core.errors import some
from gtta.core.types import ArrayEach


@dataclass(frozen=True, repr=False)
class Prediction:
    """The result for each input, in the order of the inputs. Lists hold what differs in size.

    Attributes:
        value: The label, number, mask, count or text, or a dict of boxes, scores and labels.
        mean: The soft output over the views, with `classes` on axis 1.
        std: Its standard deviation over the views.
        uncertainty: One number an input. Higher is less sure.
        passes: How many passes of the model each input got.
        classes: The model's own labels, in its order. None for regression.
        details: A task's extras, such as `uncertainty_map`, `positions` or `words`.
        calibration: What `interval` and `label_set` rest on. None until `GTTA.calibrate`.

    Examples:
        The examples of the methods go on from this one.

        >>> from sklearn.linear_model import LinearRegression, LogisticRegression
        >>> X = np.random.default_rng(0).normal(size=(600, 3))
        >>> y = X.sum(axis=1) + np.random.default_rng(1).normal(size=600)
        >>> tta = gtta.GTTA(LinearRegression().fit(X[:200], y[:200])).fit(X[:200])
        >>> prediction = tta.calibrate(X[200:400], y[200:400]).predict(X[400:])
        >>> prediction
        Prediction(200 inputs, value=[...])
    """

    value: Any
    mean: Any
    std: Any
    uncertainty: np.ndarray
    passes: np.ndarray
    classes: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration | None = None

    def __len__(self) -> int:
        return len(self.passes)

    def __repr__(self) -> str:
        extras = f", details={list(self.details)}" if self.details else ""
        return f"Prediction({len(self):,} inputs, value=[{some(self.value, 3):.200}]{extras})"

    def interval(self, level: float = 0.9) -> tuple[ArrayEach, ArrayEach]:
        """The prediction interval of each number or count.

        Args:
            level: The share of inputs for which it holds the truth.

        Returns:
            The low ends and the high ends, each in the shape of `mean`.

        Raises:
            ValueError: If the plan is a classifier's, or is not calibrated on enough inputs.

        Examples:
            >>> low, high = prediction.interval(0.8)
            >>> print((low < high).all())
            True
        """
        calibration = self._calibration()
        ends = self._each(partial(calibration.interval, level=level), self.mean, self.std)
        return self._each(lambda x: x[:, 0], ends), self._each(lambda x: x[:, 1], ends)

    def label_set(self, level: float = 0.9) -> ArrayEach:
        """The set of classes that each input may have.

        Args:
            level: The share of inputs for which it holds the truth.

        Returns:
            Booleans in the shape of `mean`, which mark those classes.

        Raises:
            ValueError: If the plan is a regressor's, or is not calibrated on enough inputs.

        Examples:
            >>> tta = gtta.GTTA(LogisticRegression().fit(X[:200], y[:200] > 0)).fit(X[:200])
            >>> tta.calibrate(X[200:400], y[200:400] > 0).predict(X[400:]).label_set().shape
            (200, 2)
        """
        calibration = self._calibration()
        return self._each(lambda mean: calibration.label_set(mean, level), self.mean)

    def least_sure(self, count: int) -> np.ndarray:
        """The inputs that are most worth a person's review.

        Args:
            count: How many.

        Returns:
            Their places, with the least sure first.

        Examples:
            >>> print(prediction.least_sure(5)[0] == prediction.uncertainty.argmax())
            True
        """
        return np.argsort(-self.uncertainty, kind="stable")[:count]

    def _calibration(self) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                "This plan is not calibrated. Call calibrate(X, y) before predict, and again after "
                "any fit or tune."
            )
        return self.calibration

    def _each(self, function: Callable[..., np.ndarray], *columns: ArrayEach) -> ArrayEach:
        if not isinstance(self.mean, list):
            return function(*columns)
        return [function(*(x[None] for x in row))[0] for row in zip(*columns, strict=True)]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put together what `GTTA.predict_parts` gave.

        Args:
            parts: Predictions of one plan.

        Returns:
            One with all of their inputs, in order.

        Examples:
            >>> len(gtta.Prediction.join([prediction, prediction]))
            400
        """
        names = ("value", "mean", "std", "uncertainty", "passes")
        columns: dict[str, Any] = {
            name: joined([getattr(part, name) for part in parts]) for name in names
        }
        details = {key: joined([part.details[key] for part in parts]) for key in parts[0].details}
        return replace(parts[0], **columns, details=details)
