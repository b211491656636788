"""What counts as one vector for principal components: a row, a whole image, a patch or a frame."""

import sys
from abc import ABC, abstractmethod

import numpy as np

from gtta.arrays import Array, namespace
from gtta.geometry import padded
from gtta.inputs import Values
from gtta.views.base import Lesson, Statistics
from gtta.views.sound import Bands
from gtta.views.spaces import Standard

_PERIOD = 7  # patches, after which the noise repeats; no network has this stride


class Vectors(ABC):
    most_inputs = sys.maxsize  # that the components are learned from
    draws = 1  # how many vectors of noise one input gets
    scale: np.ndarray | float = 1.0  # of a vector's numbers, in the input's units

    @abstractmethod
    def of(self, batch: Values) -> Array:
        """The vectors, along the last axis."""

    @abstractmethod
    def back(self, vectors: Array, batch: Values) -> Array: ...

    def examples(self, batch: Values) -> Array:
        """Vectors to learn from, one in each row."""
        return self.of(batch)

    def laid_over(self, steps: Array, batch: Values) -> Array:
        """Steps of shape (passes, inputs or 1, draws, numbers), to add to the batch."""
        return steps.reshape((*steps.shape[:2], *batch.values.shape[1:]))


class Rows(Vectors):
    learn = staticmethod(Standard.learn)

    def __init__(self, statistics: Statistics) -> None:
        self.space = Standard(statistics)
        self.scale = self.space.scale

    def of(self, batch: Values) -> Array:
        return self.space.coordinates(batch)

    def back(self, vectors: Array, batch: Values) -> Array:
        return self.space.mean + vectors * self.scale


class WholeImages(Vectors):
    name = "image shape"
    most_inputs = 10_000

    @classmethod
    def learn(cls, lesson: Lesson) -> None:
        lesson.learn(cls.name, lambda: {"shape": np.array(lesson.sample(1).values.shape[1:])})

    def __init__(self, statistics: Statistics) -> None:
        self.shape = tuple(statistics[self.name]["shape"].tolist())

    def of(self, batch: Values) -> Array:
        return self._checked(batch).values.reshape((len(batch), -1))

    def back(self, vectors: Array, batch: Values) -> Array:
        return vectors.reshape(batch.values.shape)

    def laid_over(self, steps: Array, batch: Values) -> Array:
        return super().laid_over(steps, self._checked(batch))

    def _checked(self, batch: Values) -> Values:
        if (shape := tuple(batch.values.shape[1:])) != self.shape:
            raise ValueError(
                f"The components of whole images need one size, and there are {self.shape} and "
                f"{shape}. Use Subspace(..., patch=8) for images of any size."
            )
        return batch


class MelFrames(Vectors):
    most_inputs = 200
    draws = 251  # frames, after which the noise repeats

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics

    def of(self, batch: Values) -> Array:
        return batch.values

    def back(self, vectors: Array, batch: Values) -> Array:
        return vectors

    def examples(self, batch: Values) -> Array:
        return np.vstack([Bands.of(clip, self.statistics) for clip in batch.values])

    def laid_over(self, steps: Array, batch: Values) -> Array:
        return steps[:, :, np.arange(batch.values.shape[1]) % self.draws]


class Patches(Vectors):
    most_inputs = 1000
    draws = _PERIOD**2

    def __init__(self, side: int) -> None:
        self.side = side

    def of(self, batch: Values) -> Array:
        """As (inputs, [depth,] patches down, patches across, numbers)."""
        xp, side = namespace(batch.values), self.side
        x = padded(batch.values, [(0, -length % side) for length in batch.values.shape[-2:]])
        x = x.reshape((*x.shape[:-2], -1, side, x.shape[-1] // side, side))
        x = xp.moveaxis(x, (1, -3, -1), (-3, -2, -1))
        return x.reshape((*x.shape[:-3], -1))

    def back(self, vectors: Array, batch: Values) -> Array:
        height, width = batch.values.shape[-2:]
        return self._joined(vectors, 1)[..., :height, :width]

    def examples(self, batch: Values) -> Array:
        vectors = self.of(batch)
        vectors = vectors.reshape((len(batch), -1, vectors.shape[-1]))
        return vectors[:, :: vectors.shape[1] // 256 | 1].reshape((-1, vectors.shape[-1]))

    def laid_over(self, steps: Array, batch: Values) -> Array:
        block = self._joined(steps.reshape((*steps.shape[:2], _PERIOD, _PERIOD, -1)), 2)
        height, width = batch.values.shape[-2:]
        repeats = (1, 1, 1, -(-height // block.shape[-2]), -(-width // block.shape[-1]))
        tiled = namespace(block).tile(block, repeats)[..., :height, :width]
        return tiled[:, :, :, None] if batch.values.ndim == 5 else tiled

    def _joined(self, vectors: Array, channel_axis: int) -> Array:
        x = vectors.reshape((*vectors.shape[:-1], -1, self.side, self.side))
        x = namespace(x).moveaxis(x, (-3, -2, -1), (channel_axis, -3, -1))
        return x.reshape((*x.shape[:-4], x.shape[-4] * self.side, -1))
