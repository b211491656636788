"""What clean images look like."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from typing import Self

import numpy as np
import safetensors.numpy
from scipy.linalg import eigvalsh
from scipy.spatial.distance import pdist

from gtta.core.components import matrix_power
from gtta.core.limits import LEAST_GROUP
from gtta.vision.restoration.groups import TMixture, fit_reference_mixture
from gtta.vision.restoration.spectra import Measures, most_noise

PHOTO_SIZES = (32, 64, 128, 256)  # a smaller copy of a photo has more detail in each pixel
_APART = 7.0  # in the spread within a look: so far apart, two looks are different kinds of image
_SUMMARY = ("colour", "colour_spread", "scatter", "power")
_none = partial(np.zeros, 0)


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
    # The first four for each look, where clean images are of very different kinds.
    colours: np.ndarray = field(default_factory=_none)
    colour_spreads: np.ndarray = field(default_factory=_none)
    scatters: np.ndarray = field(default_factory=_none)
    powers: np.ndarray = field(default_factory=_none)

    @classmethod
    def of(cls, images: Measures) -> Self:
        points = images.features(_floor(images.scatter.mean(axis=0)))
        mixture, within = fit_reference_mixture(points)
        looks: Iterable[np.ndarray] = ()
        apart = pdist(mixture.centres, "mahalanobis", VI=np.linalg.inv(within))
        if apart.max(initial=0) > _APART:
            assignments = mixture.scores(points).argmax(axis=1)
            large = np.flatnonzero(np.bincount(assignments) >= LEAST_GROUP)
            each = (_summary(images.take(assignments == component)) for component in large)
            looks = map(np.array, zip(*each, strict=True))
        return cls(*_summary(images), within, *vars(mixture).values(), *looks)

    def for_group(self, images: Measures) -> Self:
        """Of the look that these images had before their damage, or of all if they are mixed.

        Set beside the mean of all, a rare kind of image would seem to have lost its colours.
        """
        colour, spread, scatter, power = _summary(images)
        noise = most_noise(power) / 16 * np.eye(len(scatter))  # which would pass for colour
        scatter = matrix_power(scatter - noise, 1)

        def unlikeness(look: Self) -> float:
            gain = np.sqrt((np.trace(look.scatter) + 1e-20) / (np.trace(scatter) + 1e-20))
            ridge = (0.01 * np.trace(look.scatter) + 1e-20) * np.eye(len(scatter))
            hues = eigvalsh(gain**2 * scatter + ridge, look.scatter + ridge)
            variety = (gain * spread.mean() + 0.02) / (look.colour_spread.mean() + 0.02)
            # A look whose colour is still there needs no change of colour to explain it.
            change = 0.3 * abs(np.log(gain)) + 2 * np.tanh(10 * np.abs(look.colour - colour).mean())
            return np.linalg.norm(np.log(hues)) + abs(np.log(variety)) + change

        each = zip(self.colours, self.colour_spreads, self.scatters, self.powers, strict=True)
        looks = [replace(self, **dict(zip(_SUMMARY, own, strict=True))) for own in each]
        return min([self, *looks], key=unlikeness) if looks else self

    @classmethod
    def of_photos(cls, side: float) -> Self:
        """Ordinary colour photos, resized to about `side` pixels."""
        nearest = min(PHOTO_SIZES, key=lambda size: abs(np.log(size / side)))
        saved = safetensors.numpy.load((files(__package__) / "photos.safetensors").read_bytes())
        prefix = f"{nearest}/"
        return cls(**{k.removeprefix(prefix): x for k, x in saved.items() if k.startswith(prefix)})

    @property
    def mixture(self) -> TMixture:
        return TMixture(self.weights, self.centres, self.covariances)

    @property
    def floor(self) -> float:
        return _floor(self.scatter)


def _summary(images: Measures) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    colours = images.colour
    return colours.mean(0), colours.std(0), images.scatter.mean(0), images.power.mean(0)


def _floor(scatter: np.ndarray) -> float:
    """The power of detail too faint to matter, about that of rounding a photo to 8 bits."""
    return float(3e-4 * np.trace(scatter) / len(scatter) + 1e-20)
