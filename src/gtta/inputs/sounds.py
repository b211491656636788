"""Sound as 16 kHz mono, in pieces that end in a pause, and its mel spectrogram."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gtta.arrays import to_numpy
from gtta.errors import BrokenFile, require
from gtta.inputs.media import decoded

RATE, HOP, WINDOW = 16_000, 160, 400  # samples: in a second, between frames, and in one frame
LONGEST = 30 * RATE
_CUT_BETWEEN = (14 * RATE, 26 * RATE)  # which leaves a slower view room
_PAUSE = 30  # frames


@dataclass(frozen=True, eq=False)
class Piece:
    samples: np.ndarray
    start: float = 0.0  # in seconds
    shared: dict[str, Any] = field(default_factory=dict)  # by all pieces of one recording

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def pieces(item: Any) -> Iterator[Piece]:
    """Of a path or a waveform. Only one piece is in memory at a time."""
    if isinstance(item, Piece):
        yield item
        return
    waiting, held, done, shared = [], 0, 0, dict[str, Any]()
    for block in _read(item) if is_path(item) else [waveform(item)]:
        waiting.append(block)
        held += len(block)
        while held > LONGEST:
            samples = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
            cut = _quietest(samples)
            yield Piece(samples[:cut], done / RATE, shared)
            waiting, held, done = [samples[cut:]], held - cut, done + cut
    yield Piece(np.concatenate(waiting), done / RATE, shared)


def waveform(item: Any) -> np.ndarray:
    samples = to_numpy(item)
    if samples.ndim == 2 and min(samples.shape) <= 8 < max(samples.shape):
        channels = np.moveaxis(samples, int(np.argmin(samples.shape)), 0)
        return np.mean([waveform(channel) for channel in channels], axis=0)
    if samples.dtype == np.int16:
        samples = samples / np.float32(2**15)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.abs(samples).max(initial=0) < 16:
        raise ValueError(
            f"A waveform of shape {samples.shape} and type {samples.dtype} cannot be used. Pass "
            "paths, or 16 kHz samples as int16 or as finite floats from -1 to 1."
        )
    return samples.astype(np.float32, copy=False)


def _read(path: Any) -> Iterator[np.ndarray]:
    av, resampler, form = require("av", "media"), None, None
    for frame in chain(decoded(path, "audio"), [None]):
        found: list[Any] = []
        if (own := frame and (frame.format.name, frame.layout.name, frame.rate)) != form:
            found = resampler.resample(None) if resampler else []
            resampler, form = av.AudioResampler("flt", rate=RATE), own
        for block in found + (resampler.resample(frame) if frame and resampler else []):
            samples = block.to_ndarray().reshape(block.samples, -1).mean(axis=1)
            if not np.isfinite(samples).all():
                raise BrokenFile(f"{path} holds samples that are NaN or infinite.")
            yield samples


def loudness(samples: np.ndarray) -> np.ndarray:
    """The power in each hundredth of a second."""
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)


def _quietest(samples: np.ndarray) -> int:
    first, last = _CUT_BETWEEN
    power = np.convolve(loudness(samples[first:last]), np.hanning(_PAUSE), "valid")
    return first + HOP * (len(power) - 1 - int(power[::-1].argmin()) + _PAUSE // 2)


def spectrogram(clip: np.ndarray, bands: int) -> np.ndarray:
    """A waveform's log10 power as (frames, mel bands), as Whisper's. A spectrogram stays one."""
    if clip.ndim == 2:
        return clip
    from scipy.fft import rfft

    edged = np.pad(np.pad(clip, (0, WINDOW)), (WINDOW // 2, 0), "reflect")
    window = np.hanning(WINDOW + 1)[:-1].astype(np.float32)
    waves = rfft(sliding_window_view(edged, WINDOW)[::HOP] * window)
    return np.log10(np.maximum((waves.real**2 + waves.imag**2) @ _filters(bands), 1e-10))


@cache
def _filters(bands: int) -> Any:
    from scipy.sparse import csr_array  # since BLAS's threads would compete with the model's

    bank = require("transformers.audio_utils", "speech").mel_filter_bank
    return csr_array(bank(WINDOW // 2 + 1, bands, 0, RATE / 2, RATE, "slaney", "slaney"), dtype="f")
