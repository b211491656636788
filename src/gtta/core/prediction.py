"""What `predict` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gtta.core.arrays import joined
from gtta.core.conformal import Calibration
from gtta.core.errors import some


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

    def interval(self, level: float = 0.9) -> tuple[Any, Any]:
        """The low and high ends, which hold the true number for that share of inputs."""
        calibration = self._calibration()
        ends = self._each(partial(calibration.interval, level=level), self.mean, self.std)
        return self._each(lambda x: x[:, 0], ends), self._each(lambda x: x[:, 1], ends)

    def label_set(self, level: float = 0.9) -> Any:
        """Booleans in the shape of `mean`, which mark the true class for that share of inputs."""
        calibration = self._calibration()
        return self._each(lambda mean: calibration.label_set(mean, level), self.mean)

    def least_sure(self, count: int) -> np.ndarray:
        """The places of the inputs that are most worth a person's review, the least sure first."""
        return np.argsort(-self.uncertainty, kind="stable")[:count]

    def _calibration(self) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                "This plan is not calibrated. Call calibrate(X, y) before predict, and again after "
                "any fit or tune."
            )
        return self.calibration

    def _each(self, function: Callable[..., np.ndarray], *columns: Any) -> Any:
        if not isinstance(self.mean, list):
            return function(*columns)
        return [function(*(x[None] for x in row))[0] for row in zip(*columns, strict=True)]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = ("value", "mean", "std", "uncertainty", "passes")
        columns = {name: joined([getattr(part, name) for part in parts]) for name in names}
        details = {key: joined([part.details[key] for part in parts]) for key in parts[0].details}
        return replace(parts[0], **columns, details=details)
