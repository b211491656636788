"""Sound as 16 kHz mono, in pieces that end in a pause, and its mel spectrogram."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gtta.core.arrays import to_numpy
from gtta.core.errors import BrokenFile, check_count, require
from gtta.core.types import FilePath
from gtta.files.media import decoded, open_track

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RATE, HOP, WINDOW = 16_000, 160, 400  # samples: in a second, between frames, and in one frame
LONGEST = 30 * RATE  # Whisper's window
MOST_CHANNELS = 8  # a longer axis of a waveform is taken for time
_CUT_BETWEEN = (14 * RATE, 26 * RATE)  # which leaves a slower view room
_PAUSE = 30  # frames, over which loudness is averaged to find a place to cut
_LEAST_GAP = 0.2  # seconds: a longer gap between a track's frames is filled with silence
_SWING = 2.5  # of a band's power. In steady noise it stays below 2


@dataclass(frozen=True)
class Recording:
    """One audio track of a file that has several. It goes wherever a path does.

    Args:
        path: An audio or video file.
        track: Which of its audio tracks, counted from 1. With None it acts as its path does.

    Raises:
        ValueError: If `track` is not a whole number from 1 up.

    Examples:
        >>> import os
        >>> dubbed = gtta.Recording("film.mkv", track=2)  # for tta.predict([dubbed])
        >>> os.fspath(dubbed), dubbed.track
        ('film.mkv', 2)
    """

    path: FilePath
    track: int | None = None

    def __post_init__(self) -> None:
        if self.track is not None:
            check_count("track", self.track, 2**63)

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@dataclass(frozen=True, eq=False)
class Piece:
    samples: np.ndarray
    start: float = 0.0  # in seconds
    shared: dict[str, str] = field(default_factory=dict)  # by all pieces of one recording

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples.shape

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


def is_path(item: object) -> TypeGuard[FilePath]:
    return isinstance(item, str | os.PathLike)


def pieces(item: object) -> Iterator[Piece]:
    """Of a path or a waveform. Only one piece is in memory at a time."""
    if isinstance(item, Piece):
        yield item
        return
    waiting, held, done, shared = [np.zeros(0, np.float32)], 0, 0, dict[str, str]()
    for block in _read(item) if is_path(item) else [waveform(item)]:
        waiting.append(block)
        held += len(block)
        while held > LONGEST:
            samples = np.concatenate(waiting) if len(waiting) > 1 else waiting[0]
            cut = _quietest(samples)
            yield Piece(samples[:cut], done / RATE, shared)
            waiting, held, done = [samples[cut:]], held - cut, done + cut
    yield Piece(np.concatenate(waiting), done / RATE, shared)


def waveform(item: object) -> np.ndarray:
    if isinstance(item, tuple | dict):
        raise ValueError("Pass a waveform alone, at 16 kHz, and not together with its rate.")
    samples = to_numpy(item)
    if samples.ndim == 2 and min(samples.shape) <= MOST_CHANNELS < max(samples.shape):
        channels = np.moveaxis(samples, int(np.argmin(samples.shape)), 0)
        return _mixed(np.array([waveform(channel) for channel in channels]))
    if samples.dtype == np.int16:
        samples = samples / np.float32(2**15)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.abs(samples).max(initial=0) < 16:
        raise ValueError(
            f"A waveform of shape {samples.shape} and type {samples.dtype} cannot be used. Pass "
            "paths, or 16 kHz samples as int16 or as finite floats from -1 to 1."
        )
    return samples.astype(np.float32, copy=False)


def _mixed(channels: np.ndarray) -> np.ndarray:
    """Their mean, or the first where one is wired the wrong way round and they would cancel."""
    mean = channels.mean(axis=0)
    return channels[0] if (mean**2).sum() < 0.01 * (channels[0] ** 2).sum() else mean


def _read(path: FilePath) -> Iterator[np.ndarray]:
    av, resampler, form = require("av", "speech"), None, None
    track = getattr(path, "track", None)
    with open_track(path, "audio", track) as (file, _):
        due, length = (file.start_time or 0) / 1e6, (file.duration or 0) / 1e6
    for frame in chain(decoded(path, "audio", track), [None]):
        found: list[Any] = []
        if (own := frame and (frame.format.name, frame.layout.name, frame.rate)) != form:
            found = resampler.resample(None) if resampler else []
            resampler, form = av.AudioResampler("flt", rate=RATE), own
        if frame and resampler:
            # A track that starts late or has a gap gets silence, so times keep to the file's clock.
            if frame.time is not None and _LEAST_GAP < frame.time - due < length:
                yield np.zeros(round((frame.time - due) * RATE), np.float32)
                due = frame.time
            due += frame.samples / frame.rate
            try:
                found += resampler.resample(frame)
            except av.FFmpegError:
                raise BrokenFile(
                    f"{os.fspath(path)} states {frame.layout.name} at {frame.rate:,} Hz, which "
                    "FFmpeg cannot resample."
                ) from None
        for block in found:
            samples = block.to_ndarray().reshape(block.samples, -1).T
            yield _mixed(np.nan_to_num(samples, posinf=0, neginf=0))


def loudness(samples: np.ndarray) -> np.ndarray:
    """The power in each hundredth of a second."""
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1)


def is_steady(samples: np.ndarray) -> bool:
    """Silence, hiss or hum: in no band does a moment stand out, as a syllable would.

    Each frequency is set against its own usual power, so loud noise hides only what it covers.
    """
    from scipy.fft import rfft
    from scipy.ndimage import median_filter

    if len(samples) < RATE // 10:
        return True
    frames = sliding_window_view(samples, 1024)[::256]  # long enough to part a hum's overtones
    waves = rfft((frames - frames.mean(axis=1, keepdims=True)) * np.hanning(1024).astype("f"))
    power = np.abs(waves[:, :-1]) ** 2
    usual = np.median(power, axis=0)
    floor = max(1e-6 * usual.sum(), 1e-7)  # below which lie the errors of a codec
    bands = ((power + floor) / (usual + floor)).reshape(len(power), 16, -1).mean(axis=2)
    bands = median_filter(bands, (9, 1), mode="constant", cval=1)  # a click is no syllable
    return bool((bands < _SWING * np.quantile(bands, 0.25, axis=0)).all())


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


def audible(frames: np.ndarray) -> np.ndarray:
    """A spectrogram without the depths that Whisper never sees."""
    return np.maximum(frames, frames.max() - 8)


@cache
def _filters(bands: int) -> "csr_array":
    from scipy.sparse import csr_array  # since BLAS's threads would compete with the model's

    bank = require("transformers.audio_utils", "speech").mel_filter_bank
    return csr_array(bank(WINDOW // 2 + 1, bands, 0, RATE / 2, RATE, "slaney", "slaney"), dtype="f")
