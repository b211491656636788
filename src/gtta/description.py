"""What a model says about itself: plain data, shared by layers that know nothing of each other."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Needs:
    """What a model has said about its input. Columns are given by name or by position."""

    columns: tuple[str, ...] | None = None
    width: int | None = None
    container: str | None = None  # "array" or "frame", if it takes only one of them
    categorical: frozenset[Hashable] = frozenset()
    text: Mapping[Hashable, list[str]] = field(default_factory=dict)  # the strings that it knows
    # Columns that must have the dtype "category", with their levels where the model knows them.
    levels: Mapping[Hashable, list[Any] | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Gives:
    """What a model has said about its output. None stands for "it has not said"."""

    task: str | None = None
    output: str | None = None  # "probabilities", "logits" or "labels"
    classes: np.ndarray | list[np.ndarray] | None = None  # a list has one array for each target
    multilabel: bool = False
