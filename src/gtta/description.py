"""What a model says about itself: plain data, shared by layers that know nothing of each other."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtta.objective import Objective


@dataclass(frozen=True)
class Preparation:
    """How a picture becomes floats from 0 to 1, before any view. Sizes are (height, width)."""

    channels: int = 3
    resize: Sequence[int] | None = None
    keeps_aspect: bool = False  # resize to cover that size, instead of stretching to it
    filter: int = 2  # Pillow's number for it
    crop: Sequence[int] | None = None  # the centre, which is all that the network sees
    rounds: bool = False  # a crop that falls between two pixels goes to the even one, not the first

    @property
    def kept(self) -> tuple[int, ...] | None:
        """The size that views work on: the crop, with an equal margin on each side."""
        if not self.resize:
            return None
        pairs = zip(self.resize, self.crop or self.resize, strict=True)
        return tuple(whole - (whole - crop) % 2 for whole, crop in pairs)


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
    # The same, where it knows the levels of each such column in turn, but not the columns.
    unplaced_levels: Sequence[list[Any]] = ()
    monotone: frozenset[Hashable] = frozenset()
    missing: Mapping[Hashable, float] = field(default_factory=dict)  # markers; None for any column
    preparation: Preparation | None = None  # of a model that brings its own
    # Of a bare model that states its input's shape. They are used if it is given pictures.
    stated_preparation: Preparation | None = None
    layout: str | None = None
    # Of a detector: the size at which it wants an image of the given size.
    network_size: Callable[[Sequence[int]], Sequence[int]] | None = None
    mel_bands: int | None = None  # of a speech model's spectrogram
    place: Callable[[Any], Any] | None = None  # moves a tensor to the model's device, as floats


@dataclass(frozen=True)
class Gives:
    """What a model has said about its output. None stands for "it has not said"."""

    task: str | None = None
    output: str | None = None  # "probabilities", "logits" or "labels"
    classes: np.ndarray | list[np.ndarray] | None = None  # a list has one array for each target
    multilabel: bool = False
    votes: bool = False  # its probabilities are already a mean over many models
    objective: Objective = field(default_factory=Objective)
