"""Training examples for a counter, and the random crops that are cut from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from gtta.core.arrays import to_numpy
from gtta.core.resampling import padded, resize
from gtta.vision.counting.cores import Erosion, target_map

if TYPE_CHECKING:
    import torch

SIZE, BATCH = 96, 8  # pixels along a crop's side, and crops in a step
_WHITE = 65535  # examples are held as uint16, at half the memory of floats
_USUAL_WIDTH = 24  # pixels: larger objects are shrunk to this, so that a crop holds them whole


def working_scale(areas: Sequence[float]) -> float:
    width = 2 * np.sqrt(np.median(areas) / np.pi)
    return 1.0 if width < 1.25 * _USUAL_WIDTH else float(_USUAL_WIDTH / width)


@dataclass(frozen=True)
class Example:
    layers: np.ndarray  # uint16: the colours, then the target and its weight

    @classmethod
    def of(cls, image: np.ndarray, instances: np.ndarray, scale: float, erosion: Erosion) -> Self:
        target, weight = target_map(instances, scale, erosion)
        colours = np.rint(_WHITE * resize(image[None], target.shape)[0].clip(0, 1))
        return cls(np.vstack([colours, target[None], weight[None]]).astype(np.uint16))

    def sample(self) -> np.ndarray:
        """Some of its colours, from 0 to 1, as (channels, pixels)."""
        return self.layers[:-2, ::4, ::4].reshape(len(self.layers) - 2, -1) / _WHITE

    def crop(self, rng: np.random.Generator) -> "torch.Tensor":
        """At a random place, size, turn and tone."""
        import torch

        side = round(SIZE * 1.35 ** rng.uniform(-1, 1))
        # Reaching past the edges shows them as often as the middle.
        top, left = (
            np.clip(rng.integers(-side // 4, max(n - 3 * side // 4, 1)), 0, max(n - side, 0))
            for n in self.layers.shape[1:]
        )
        part = self.layers[None, :, top : top + side, left : left + side]
        part = to_numpy(padded(part, [(0, side - length) for length in part.shape[2:]]))
        layers = torch.as_tensor(resize(torch.from_numpy(part.astype(np.float32)), (SIZE, SIZE)))[0]
        layers = layers.rot90(int(rng.integers(4)), (1, 2))
        layers = layers.flip(-1) if rng.random() < 0.5 else layers
        colours = layers[:-2] / _WHITE
        mean = colours.mean((1, 2), keepdim=True)
        colours = (colours - mean) * 1.4 ** rng.uniform(-1, 1) + mean * 1.15 ** rng.uniform(-1, 1)
        return torch.cat([colours.clamp(0, 1), layers[-2:]])
