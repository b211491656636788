"""What `Subspace` takes as one vector of an image: the whole of it, or a patch."""

import numpy as np

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.resampling import padded
from gtta.core.types import Array
from gtta.core.view import FitContext, Statistics
from gtta.views.vectors import Vectors

_PERIOD = 7  # patches, after which the noise repeats; no network has this stride
_SHAPE = "image shape"


class ImageVectors(Vectors):
    @staticmethod
    def learn(context: FitContext, patch: int | None) -> None:
        if not patch:
            context.learn(_SHAPE, lambda: {"shape": np.array(context.sample(1).values.shape[1:])})

    @classmethod
    def found(cls, statistics: Statistics, patch: int | None) -> Vectors | None:
        return (
            Patches(patch) if patch else WholeImages(statistics) if _SHAPE in statistics else None
        )


class WholeImages(ImageVectors):
    most_inputs = 10_000

    def __init__(self, statistics: Statistics) -> None:
        self.shape = tuple(statistics[_SHAPE]["shape"].tolist())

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


class Patches(ImageVectors):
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
