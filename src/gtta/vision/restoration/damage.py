"""Explains a group of images as clean ones that were blurred, recoloured and given noise."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates

from gtta.core.components import matrix_power, with_eigenvalues
from gtta.vision.restoration.reference import Reference
from gtta.vision.restoration.spectra import PATCH, RADIUS, WHITE, Measures, most_noise, power_of

REACH = 10  # of the filter that undoes a blur, in pixels
_MOST_GAIN = 8.0  # the most by which a repair may raise or lower contrast
_CAST = 0.3  # of white, that glare or a wrong balance may add or take at full contrast
_MISMATCH = 2e-3  # allows for a kernel that is not quite the true one


@dataclass(frozen=True)
class Damage:
    """The way back: remove `noise`, filter, then (x − `colour`) · `gain` + `clean_colour`."""

    noise: np.ndarray  # its standard deviation
    filters: np.ndarray  # one kernel for each opponent channel
    gain: np.ndarray
    colour: np.ndarray
    clean_colour: np.ndarray

    @classmethod
    def of(cls, images: Measures, reference: Reference) -> Self:
        reference = reference.for_group(images)
        count, power = len(images.power), images.power.mean(axis=0)
        kernel, contrast, variance = _fit_spectrum(power, reference, count)
        gain = _colour_gain(images.scatter.mean(axis=0), reference, contrast, variance, count)
        colour = clean_colour = images.colour.mean(axis=0)
        shift = (reference.colour - colour) / (reference.colour_spread + 1e-9)
        if not np.array_equal(gain, np.eye(len(gain))) or np.abs(shift).max() > 1 + 3 / count**0.5:
            clean_colour = reference.colour
        if not _could_be_a_veil(colour, clean_colour, len(gain) / np.trace(gain)):
            gain, clean_colour = np.eye(len(gain)), colour
        noise = np.sqrt(variance) * (variance / contrast > 6 * reference.floor)
        left = (variance * (0.3 if noise else 1) + reference.floor / 3) / contrast
        return cls(np.array([noise]), _wiener(kernel, reference, left), gain, colour, clean_colour)

    def without_colour(self) -> Self:
        return replace(self, gain=np.eye(len(self.gain)), clean_colour=self.colour)

    @property
    def is_blurred(self) -> bool:
        return bool(np.count_nonzero(self.filters) > len(self.filters))

    @property
    def is_recoloured(self) -> bool:
        return not np.array_equal(self.colour, self.clean_colour)

    @property
    def is_murky(self) -> bool:
        """Half the contrast is gone, which is more than a change of subject explains."""
        return bool(np.trace(self.gain) > 2 * len(self.gain))

    def __str__(self) -> str:
        found = {"blur": self.is_blurred, "noise": self.noise[0], "colour": self.is_recoloured}
        return " and ".join(name for name, present in found.items() if present)


def _could_be_a_veil(colour: np.ndarray, clean_colour: np.ndarray, contrast: float) -> bool:
    """Damage that moves a colour far also costs contrast. Otherwise the subject itself differs."""
    added, (least, most) = colour - contrast * clean_colour, sorted((0, 1 - contrast))
    return bool(least - _CAST < added.min() and added.max() < most + _CAST)


@cache
def _kernels() -> tuple[np.ndarray, np.ndarray]:
    """The usual blurs, and their measured responses. The first is no blur.

    A spectrum shows how much of each frequency is left, but not that defocus, motion and
    averaging turn some frequencies upside down. Matching a whole kernel recovers that.
    """
    fine, side = 5, 13
    down, across = (np.indices((side * fine,) * 2) - (side * fine - 1) / 2) / fine
    radius, square = np.hypot(down, across), np.maximum(np.abs(down), np.abs(across))
    shapes = [square < 0.5, *(square < width / 2 for width in (1.5, 2, 2.5, 3, 4, 5, 6, 7, 9))]
    shapes += [np.exp(-((radius / sigma) ** 2) / 2) for sigma in np.geomspace(0.35, 3, 16)]
    shapes += [radius < reach for reach in (1, 1.25, 1.5, 2, 2.5, 3, 3.5, 4, 5)]
    for angle in np.arange(12) * np.pi / 12:
        along = np.abs(across * np.cos(angle) + down * np.sin(angle))
        beside = np.abs(down * np.cos(angle) - across * np.sin(angle))
        shapes += [(along < length / 2) & (beside < 0.5) for length in (3, 4, 5, 7, 9, 11)]
    kernels = np.reshape(shapes, (-1, side, fine, side, fine)).mean(axis=(2, 4))
    kernels /= kernels.sum(axis=(1, 2), keepdims=True)
    return kernels, power_of(kernels)


def _fit_spectrum(
    power: np.ndarray, reference: Reference, count: int
) -> tuple[np.ndarray | None, float, float]:
    """The blur, the factor on the power of brightness, and the variance of the noise."""
    kernels, responses = _kernels()
    seen = power[0] + reference.floor * WHITE / 10
    signal, noise = (responses * reference.power[0] / seen).reshape(len(kernels), -1), WHITE / seen
    # Low frequencies are few but hold the picture, so each octave counts about alike.
    weights = (1 / np.maximum(RADIUS, 0.1)).ravel()
    weights /= weights.sum()
    ceiling = most_noise(power) + reference.floor / 10
    variances = ceiling * np.append(np.linspace(1, 0.1, 19), 0)
    rest = variances[:, None, None] * noise.ravel()
    contrasts = ((1 - rest) * signal) @ weights / (signal**2 @ weights + 1e-300)
    contrasts = np.maximum(contrasts, _MOST_GAIN**-2)
    misfit = np.log(contrasts[..., None] * signal + rest + 1e-9) ** 2 @ weights
    # A blur must explain clearly more than the sample's own unevenness does.
    misfit[:, 1:] += 0.02 + 0.3 / count
    level, kernel = np.unravel_index(misfit.argmin(), misfit.shape)
    return kernels[kernel] if kernel else None, contrasts[level, kernel], variances[level]


def _colour_gain(
    scatter: np.ndarray, reference: Reference, contrast: float, variance: float, count: int
) -> np.ndarray:
    """The symmetric map that gives colours the reference's covariance, where that is called for."""
    identity = np.eye(len(scatter))
    ridge = 0.01 * np.trace(reference.scatter) / len(scatter) * identity
    own = matrix_power(scatter - variance / 16 * identity, 1) + contrast * ridge
    root = matrix_power(reference.scatter + ridge, 0.5)
    values, vectors = np.linalg.eigh(root @ matrix_power(root @ own @ root, -0.5) @ root)
    # Scenes differ in contrast and more so in colour, so a small difference is left as it is.
    overall, doubt = -np.log(contrast) / 2, 0.2 + 0.7 / count**0.5
    overall *= abs(overall) > doubt
    brightness = np.log(values) @ vectors.sum(axis=0) ** 2 / len(values)
    extra = np.log(values) - brightness
    extra = np.sign(extra) * np.maximum(np.abs(extra) - doubt, 0)
    if not overall and np.abs(extra).max() < doubt:
        return identity
    return with_eigenvalues(vectors, np.exp(overall + extra).clip(1 / _MOST_GAIN, _MOST_GAIN))


def _wiener(kernel: np.ndarray | None, reference: Reference, variance: float) -> np.ndarray:
    side, size = 2 * REACH + 1, 4 * PATCH
    filters = np.zeros((len(reference.power), side, side))
    filters[:, REACH, REACH] = 1
    if kernel is None:
        return filters
    centred = np.roll(np.pad(kernel, (0, size - len(kernel))), (-(len(kernel) // 2),) * 2, (0, 1))
    response = fft.rfft2(centred).real
    places = np.meshgrid(PATCH * fft.fftfreq(size), PATCH * fft.rfftfreq(size), indexing="ij")
    down, across = np.indices((side, side)).reshape(2, -1) - REACH
    for taps, power in zip(filters, reference.power / WHITE + reference.floor / 100, strict=True):
        whole = np.hstack([power, np.roll(power[::-1, -2:0:-1], 1, axis=0)])
        clean = np.exp(map_coordinates(np.log(whole), places, order=1, mode="grid-wrap"))
        # The normal equations of the best filter of this size.
        blurred = fft.irfft2((response**2 + _MISMATCH) * clean + variance)
        matrix = blurred[down[:, None] - down, across[:, None] - across]
        wanted = fft.irfft2(response * clean)[down, across]
        taps[:] = np.linalg.solve(matrix, wanted).reshape(side, side)
        taps += (1 - taps.sum()) / taps.size
    return filters
