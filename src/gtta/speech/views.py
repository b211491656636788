"""Views of speech. Some change the waveform, and some its mel spectrogram."""

from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from gtta.core.arrays import to_numpy
from gtta.core.data import Values
from gtta.core.errors import check_range
from gtta.core.types import Array
from gtta.core.view import FitContext, Statistics
from gtta.speech.schema import AudioSchema
from gtta.speech.sounds import RATE, audible, spectrogram
from gtta.views.items import ItemView
from gtta.views.vectors import Vectors

_MEASURED = 200  # recordings, at most, whose bands' levels are measured


class Bands:
    """The number of mel bands that the model takes."""

    @staticmethod
    def learn(context: FitContext) -> None:
        assert isinstance(context.schema, AudioSchema)
        count = np.array([context.schema.bands])
        context.learn("bands", lambda: {"count": count})

    @staticmethod
    def of(clip: np.ndarray, statistics: Statistics) -> np.ndarray:
        return audible(spectrogram(clip, int(statistics["bands"]["count"][0])))


class SoundView(ItemView):
    kinds: ClassVar[tuple[str, ...]] = ("recording",)

    def _samples(self, clip: np.ndarray) -> np.ndarray:
        if clip.ndim != 1:
            raise ValueError(f"In a Chain, {self} must come before the views of the spectrogram.")
        return clip


@dataclass(frozen=True)
class Speed(SoundView):
    """Plays the sound faster and higher, or slower and lower.

    Args:
        factor: From 0.5 to 2. Above 1 it is faster.

    Raises:
        ValueError: If `factor` is outside its range.

    Examples:
        >>> clip = np.zeros(16_000, np.float32)  # one second
        >>> changed = gtta.views.Speed(1.25).change(clip, {}, np.random.default_rng(0))
        >>> len(changed) / 16_000
        0.8
    """

    moves = True

    factor: float = 1.1

    def __post_init__(self) -> None:
        check_range("factor", self.factor, 0.5, 2)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        from scipy.signal import resample_poly

        ratio = Fraction(self.factor).limit_denominator(100)
        return resample_poly(self._samples(clip), ratio.denominator, ratio.numerator)


@dataclass(frozen=True)
class Delay(SoundView):
    """Puts silence before the sound.

    Args:
        seconds: How much, up to 3.

    Raises:
        ValueError: If `seconds` is outside its range.

    Examples:
        >>> clip = np.zeros(16_000, np.float32)  # one second
        >>> changed = gtta.views.Delay(0.5).change(clip, {}, np.random.default_rng(0))
        >>> len(changed) / 16_000
        1.5
    """

    moves = True

    seconds: float = 0.25

    def __post_init__(self) -> None:
        check_range("seconds", self.seconds, high=3)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        return np.pad(self._samples(clip), (round(self.seconds * RATE), 0))


@dataclass(frozen=True)
class Gain(SoundView):
    """Makes the sound louder or quieter.

    Args:
        decibels: From -60 to 60. Above 0 it is louder.

    Raises:
        ValueError: If `decibels` is outside its range.

    Examples:
        >>> clip = np.array([0.5, -1.0])
        >>> changed = gtta.views.Gain(-20).change(clip, {}, np.random.default_rng(0))
        >>> changed.round(2).tolist()
        [0.05, -0.1]
    """

    decibels: float = 6.0

    def __post_init__(self) -> None:
        check_range("decibels", self.decibels, -60, 60)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        return self._samples(clip) * 10 ** (self.decibels / 20)


@dataclass(frozen=True)
class Mask(SoundView):
    """Flattens random stretches of the mel spectrogram, as SpecAugment does.

    In a `Chain`, it must come after the views of the waveform.

    Args:
        bands: The share of the mel bands to flatten, on average, up to 0.5.
        time: The same, of the frames.
        n: The number of passes, each with stretches of its own.

    Raises:
        ValueError: If an option is outside its range.

    Examples:
        >>> view = gtta.views.Chain(gtta.views.Speed(1.1), gtta.views.Mask(0.1, n=4))
        >>> view.n  # passes, in GTTA(whisper, views=view)
        4
    """

    bands: float = 0.08
    time: float = 0.02
    _: KW_ONLY
    n: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("bands", self.bands, high=0.5)
        check_range("time", self.time, high=0.5)

    def learn(self, context: FitContext) -> None:
        Bands.learn(context)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        frames = Bands.of(clip, statistics)
        bands, times = (
            (rng.random(length) < share).repeat(3)[:length]
            for share, length in zip((self.bands, self.time), frames.shape[::-1], strict=True)
        )
        return np.where(times[:, None] | bands, frames.mean(axis=0), frames)


@dataclass(frozen=True)
class RestoreBands(SoundView):
    """What `Restore` is for speech. It takes each mel band's steady noise out.

    After `fit` on clean speech, `tune` also gives the bands the levels that those had. In a
    `Chain`, it must come after the views of the waveform.

    Args:
        denoise: How hard noise is removed, from 0 to 4, where 1 suits its measured size.

    Raises:
        ValueError: If `denoise` is outside its range.

    Examples:
        >>> views = [gtta.views.Plain(), gtta.views.RestoreBands(denoise=2)]
        >>> views[1].denoise  # for GTTA(whisper, views=views)
        2
    """

    repairs = True

    denoise: float = 1.0

    def __post_init__(self) -> None:
        check_range("denoise", self.denoise, high=4)

    def learn(self, context: FitContext) -> None:
        Bands.learn(context)
        if context.is_training:
            context.learn("levels/fit", lambda: _levels(context))

    def adapt(self, context: FitContext) -> None:
        if "levels/fit" in context.statistics:
            context.statistics["levels/tune"] = context.memo("levels", lambda: _levels(context))

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        from scipy.ndimage import uniform_filter

        frames = Bands.of(clip, statistics)
        power = uniform_filter(10**frames, (5, 3))
        noise = 1.5 * self.denoise * np.quantile(power, 0.1, axis=0)
        frames = frames + np.log10(np.maximum(1 - noise / power, 0.15))
        if "levels/tune" in statistics:
            lost = statistics["levels/fit"]["mean"] - statistics["levels/tune"]["mean"]
            # A band that lost more than this holds nothing to raise.
            frames += np.where(lost < 2, lost.clip(-1, 1), 0)
        return frames.astype(np.float32)


def _levels(context: FitContext) -> dict[str, np.ndarray]:
    """Each band's level where it is loud."""
    clips = (to_numpy(x.values)[0] for x in context.data.sample(_MEASURED, context.seed).batches(1))
    levels = [np.quantile(Bands.of(clip, context.statistics), 0.9, axis=0) for clip in clips]
    return {"mean": np.median(levels, axis=0)}


class MelFrames(Vectors):
    most_inputs = 200
    draws = 251  # frames, after which the noise repeats

    @staticmethod
    def learn(context: FitContext, patch: int | None) -> None:
        Bands.learn(context)

    @classmethod
    def found(cls, statistics: Statistics, patch: int | None) -> Vectors | None:
        return cls(statistics) if "bands" in statistics else None

    def __init__(self, statistics: Statistics) -> None:
        self.statistics = statistics

    def as_array(self, item: np.ndarray) -> np.ndarray:
        return Bands.of(item, self.statistics)

    def of(self, batch: Values) -> Array:
        return batch.values

    def back(self, vectors: Array, batch: Values) -> Array:
        return vectors

    def examples(self, batch: Values) -> Array:
        return np.vstack([Bands.of(clip, self.statistics) for clip in batch.values])

    def laid_over(self, steps: Array, batch: Values) -> Array:
        return steps[:, :, np.arange(batch.values.shape[1]) % self.draws]
