"""What `predict` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gtta.arrays import joined


@dataclass(frozen=True)
class Prediction:
    """The result for each input, in the order of the inputs. Lists hold what differs in size.

    Attributes:
        value: The label, number or mask.
        mean: The soft output over the views, with `classes` on axis 1.
        std: Its standard deviation over the views.
        uncertainty: One number an input. Higher is less sure.
        passes: How many passes of the model each input got.
        classes: The model's own labels, in its order. None for regression.
        details: A task's extras: for segmentation, `uncertainty_map`.
    """

    value: Any
    mean: Any
    std: Any
    uncertainty: np.ndarray
    passes: np.ndarray
    classes: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.passes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = ("value", "mean", "std", "uncertainty", "passes")
        columns = {name: joined([getattr(part, name) for part in parts]) for name in names}
        details = {key: joined([part.details[key] for part in parts]) for key in parts[0].details}
        return cls(**columns, classes=parts[0].classes, details=details)
