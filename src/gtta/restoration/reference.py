"""What clean images look like."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np
import safetensors.numpy

from gtta.restoration.groups import Clouds, reference_clouds
from gtta.restoration.spectra import Measures

PHOTO_SIZES = (32, 64, 128, 256)  # a smaller copy of a photo has more detail in each pixel


@dataclass(frozen=True)
class Reference:
    colour: np.ndarray
    colour_spread: np.ndarray  # from one image to the next
    scatter: np.ndarray
    power: np.ndarray
    within: np.ndarray
    weights: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, images: Measures) -> Self:
        scatter = images.scatter.mean(axis=0)
        clouds, within = reference_clouds(images.features(_floor(scatter)))
        colours = images.colour.mean(axis=0), images.colour.std(axis=0)
        return cls(*colours, scatter, images.power.mean(axis=0), within, **vars(clouds))

    @classmethod
    def of_photos(cls, side: float) -> Self:
        """Ordinary colour photos, resized to about `side` pixels."""
        nearest = min(PHOTO_SIZES, key=lambda size: abs(np.log(size / side)))
        saved = safetensors.numpy.load((files(__package__) / "photos.safetensors").read_bytes())
        prefix = f"{nearest}/"
        return cls(**{k.removeprefix(prefix): x for k, x in saved.items() if k.startswith(prefix)})

    @property
    def clouds(self) -> Clouds:
        return Clouds(self.weights, self.centres, self.covariances)

    @property
    def floor(self) -> float:
        return _floor(self.scatter)


def _floor(scatter: np.ndarray) -> float:
    """The power of detail too faint to matter, about that of rounding a photo to 8 bits."""
    return float(3e-4 * np.trace(scatter) / len(scatter) + 1e-20)
