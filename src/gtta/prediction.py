"""What `predict` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Prediction:
    """The result for each input, in the order of the inputs.

    Attributes:
        value: The label or number.
        mean: The soft output over the views, with `classes` on axis 1.
        std: Its standard deviation over the views.
        uncertainty: One number an input. Higher is less sure.
        passes: How many passes of the model each input got.
        classes: The model's own labels, in its order. None for regression.
        details: A task's extras.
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
