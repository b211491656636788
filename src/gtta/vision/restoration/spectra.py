"""Each image's colour and power spectrum, from a grid of small patches.

The spectrum is that of the image's slopes. For photos that is nearly flat, so a small window
measures it with little leakage from low frequencies to high ones.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy import fft

from gtta.core.arrays import Constant, take, to_numpy
from gtta.core.types import Array

PATCH = 16  # pixels a side
_PATCHES_ACROSS, _SLICES = 6, 4  # the most patches along a side, and the slices of a volume
_WINDOW = np.outer(*[np.hanning(PATCH + 2)[1:-1]] * 2)
_WINDOW = _WINDOW / np.linalg.norm(_WINDOW)
RADIUS = np.hypot(fft.fftfreq(PATCH)[:, None], fft.rfftfreq(PATCH))  # in cycles for each pixel


@cache
def opponents(channels: int) -> np.ndarray:
    """An orthonormal basis whose first row is brightness. The other rows hold colour."""
    return fft.dct(np.eye(channels), norm="ortho", axis=0)


@dataclass(frozen=True)
class Measures:
    """For images whose values run from 0 to 1, with the images on axis 0."""

    colour: np.ndarray  # the mean of each channel
    scatter: np.ndarray  # the covariance of the channels, without fine detail
    power: np.ndarray  # (images, opponent channels, frequencies down, frequencies across)

    @classmethod
    def of(cls, images: Array) -> Self:
        patches = _patches(images)
        count, channels = patches.shape[:2]
        coarse = patches[..., :-1, :-1].reshape(count, channels, -1, 4, PATCH // 4, 4)
        coarse = np.einsum("icpaqb->icpq", coarse).reshape(count, channels, -1) / 16
        colour = coarse.mean(axis=2, dtype=np.float64)
        centred = coarse - colour[..., None]
        basis = opponents(channels).astype(np.float32)
        patches = (basis @ patches.reshape(count, channels, -1)).reshape(patches.shape)
        corner, window = patches[..., :-1, :-1], _WINDOW.astype(np.float32)
        power = sum(
            (np.abs(fft.rfft2((neighbour - corner) * window)) ** 2).mean(axis=2, dtype=np.float64)
            for neighbour in (patches[..., 1:, :-1], patches[..., :-1, 1:])
        )
        return cls(colour, centred @ centred.mT / centred.shape[2], np.asarray(power))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.colour[rows], self.scatter[rows], self.power[rows])

    def features(self, floor: float) -> np.ndarray:
        """A few numbers in which kinds of damage lie apart. Power below `floor` counts as none."""
        bands = [(low <= RADIUS) & (high > RADIUS) for low, high in _BANDS]
        energies = [self.power[:, 0, band].mean(axis=1) for band in bands]
        if self.power.shape[1] > 1:
            chroma = self.power[:, 1:].mean(axis=1) + 3 * floor  # file formats keep little of it
            energies += [chroma[:, band].mean(axis=1) for band in (bands[0], RADIUS >= 0.3)]
        colour = self.colour / np.sqrt(floor) / 30
        return np.column_stack([colour, np.log(np.add(energies, floor)).T])


_BANDS = ((0, 0.12), (0.12, 0.25), (0.25, 0.4), (0.4, 1))  # in cycles for each pixel


def power_of(kernels: np.ndarray) -> np.ndarray:
    """The squared response of each kernel, as the window would measure it."""
    size = 4 * PATCH
    own, window = (np.abs(fft.rfft2(x, (size, size))) ** 2 for x in (kernels, _WINDOW))
    lags = fft.irfft2(own, (size, size)) * fft.irfft2(window)
    return np.abs(fft.rfft2(lags)[..., ::4, ::4])


WHITE = power_of(np.array([[[1, -1], [0, 0]], [[1, 0], [-1, 0]]])).sum(axis=0)  # of unit noise


def most_noise(power: np.ndarray) -> float:
    """Its variance. No channel can hold less power than the noise alone has."""
    fine = RADIUS > 0.35
    return float((power[:, fine].mean(axis=1) / WHITE[fine].mean()).min())


def _patches(images: Array) -> np.ndarray:
    """As (images, channels, patches, PATCH + 1, PATCH + 1). Only these leave the device."""
    if images.ndim == 5:
        slices = np.linspace(0, images.shape[2] - 1, _SLICES + 2)[1:-1].round().astype(np.int64)
        images = take(images, Constant(slices).beside(images), 2)
    counts = []
    for axis in (-2, -1):
        room = images.shape[axis] - PATCH - 1
        counts.append(min(1 + -(-room // (PATCH // 2)), _PATCHES_ACROSS))
        starts = np.linspace(0, room, counts[-1]).round().astype(np.int64)
        places = Constant((starts[:, None] + np.arange(PATCH + 1)).ravel())
        images = take(images, places.beside(images), axis)
    grid = np.nan_to_num(to_numpy(images).astype(np.float32, copy=False))
    grid = grid.reshape(*grid.shape[:2], -1, counts[0], PATCH + 1, counts[1], PATCH + 1)
    return grid.swapaxes(-2, -3).reshape(*grid.shape[:2], -1, PATCH + 1, PATCH + 1)
