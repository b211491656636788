"""Undoes a known damage, on NumPy or on torch's device."""

from functools import lru_cache

import numpy as np
from scipy import fft

from gtta.core.arrays import Constant, namespace, spread_over
from gtta.core.resampling import padded
from gtta.core.types import Array
from gtta.vision.restoration.damage import REACH, Damage
from gtta.vision.restoration.spectra import opponents

_SCALES = (1, 2, 4)  # in pixels: the steps of the Haar wavelet's levels


class Repair:
    """For images from 0 to 1. `denoise` multiplies the measured size of the noise."""

    def __init__(self, damage: Damage, denoise: float) -> None:
        basis = opponents(len(damage.gain))
        self.damage, self.noise = damage, float(damage.noise[0]) * denoise
        self._there, self._back = Constant(basis), Constant(damage.gain @ basis.T)
        self._offset = Constant(damage.clean_colour - damage.gain @ damage.colour)
        self._response = lru_cache(8)(self._response_at)

    def __call__(self, images: Array) -> Array:
        xp, (height, width) = namespace(images), images.shape[-2:]
        x = _mixed(self._there, images)
        if self.noise:
            margin = _SCALES[-1]
            x = _denoised(padded(x, [(margin, margin)] * 2), self.noise)
            x = x[..., margin:-margin, margin:-margin]
        if self.damage.is_blurred:
            size = tuple(fft.next_fast_len(n + 2 * REACH, real=True) for n in (height, width))
            x = padded(x, [(REACH, size[0] - height - REACH), (REACH, size[1] - width - REACH)])
            response = self._response(size, images.ndim).beside(x)
            x = xp.fft.irfftn(xp.fft.rfftn(x, axes=(-2, -1)) * response, s=size, axes=(-2, -1))
            x = x[..., REACH : REACH + height, REACH : REACH + width]
        return _mixed(self._back, x) + spread_over(self._offset.beside(x), images.ndim - 1)

    def _response_at(self, size: tuple[int, int], axes: int) -> Constant:
        taps = np.zeros((len(self.damage.filters), *size))
        taps[:, : 2 * REACH + 1, : 2 * REACH + 1] = self.damage.filters
        response = fft.rfft2(np.roll(taps, (-REACH, -REACH), (1, 2))).real
        return Constant(response[:, None] if axes == 5 else response)


def _mixed(matrix: Constant, images: Array) -> Array:
    return (matrix.beside(images) @ images.reshape((*images.shape[:2], -1))).reshape(images.shape)


def _denoised(x: Array, noise: float, scales: tuple[int, ...] = _SCALES) -> Array:
    """Fades each Haar detail where its neighbourhood holds little more than noise. Edges stay."""
    if not scales:
        return x
    xp, step, noise = namespace(x), scales[0], noise / 2

    def split(part: Array, axis: int) -> tuple[Array, Array]:
        smooth = (part + xp.roll(part, step, axis=axis)) / 2
        return smooth, part - smooth

    def join(smooth: Array, detail: Array, axis: int) -> Array:
        return (smooth + detail + xp.roll(smooth - detail, -step, axis=axis)) / 2

    def faded(detail: Array) -> Array:
        energy = detail * detail
        for axis in (-2, -1):
            energy = energy + xp.roll(energy, step, axis=axis) + xp.roll(energy, -step, axis=axis)
        energy *= energy
        return detail * energy / (energy + (3.4 * 9 * noise**2) ** 2)

    (smooth, across), (down, diagonal) = (split(part, -1) for part in split(x, -2))
    smooth = _denoised(smooth, noise, scales[1:])
    return join(join(smooth, faded(across), -1), join(faded(down), faded(diagonal), -1), -2)
