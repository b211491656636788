"""The types that many signatures share."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import torch

    Array: TypeAlias = np.ndarray | torch.Tensor
else:  # torch is optional, and slow to import
    Array = np.ndarray


class HasArrayInterface(Protocol):
    """Such as one of Pillow's images."""

    @property
    def __array_interface__(self) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
# The user's X: a table, an array, a list of items, a DataLoader or a video, or one image or file.
Inputs: TypeAlias = Iterable[object] | os.PathLike[str] | HasArrayInterface
Labels: TypeAlias = Collection[object]  # an item for each input: its label, group, fold or weight
MetricLike: TypeAlias = str | Callable[..., float]  # a name, or a function of (y_true, y_predicted)
OutputKind: TypeAlias = Literal["probabilities", "logits", "labels"]


Part: TypeAlias = tuple[list[object], list[object]]  # of a stream: inputs, and labels or Nones
Stored: TypeAlias = tuple[list[object], list[object] | None]  # a stream's inputs, and any labels
ArrayEach: TypeAlias = np.ndarray | Sequence[np.ndarray]  # one for each input, of any shapes
Taught: TypeAlias = tuple[ArrayEach, ArrayEach]  # a student's targets, and the trust in each part


# Inputs, with their labels, groups and weights.
LabelledPart: TypeAlias = tuple[Inputs, Labels | None, Labels | None, Labels | None]
