"""Views of speech. Some change the waveform, and some its mel spectrogram."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from gtta.arrays import Array, objects
from gtta.errors import check_range
from gtta.inputs import Values
from gtta.inputs.audio import AudioSchema
from gtta.inputs.sounds import RATE, audible, spectrogram
from gtta.views.base import Lesson, Sampler, Statistics, View

_MEASURED = 200  # recordings


class Bands:
    """The number of mel bands that the model takes."""

    @staticmethod
    def learn(lesson: Lesson) -> None:
        assert isinstance(lesson.schema, AudioSchema)
        count = np.array([lesson.schema.bands])
        lesson.learn("bands", lambda: {"count": count})

    @staticmethod
    def of(clip: np.ndarray, statistics: Statistics) -> np.ndarray:
        return audible(spectrogram(clip, int(statistics["bands"]["count"][0])))


class SoundView(View):
    kinds: ClassVar[tuple[str, ...]] = ("recording",)

    @abstractmethod
    def change(
        self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator
    ) -> Array: ...

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            def one(clip: np.ndarray, draw: int) -> Array:
                return self.change(clip, statistics, self.rng(seed).spawn(draw + 1)[-1])

            return np.stack([objects(one(clip, draw) for clip in batch.values) for draw in draws])

        return sample

    def _samples(self, clip: np.ndarray) -> np.ndarray:
        if clip.ndim != 1:
            raise ValueError(f"In a Chain, {self} must come before the views of the spectrogram.")
        return clip


@dataclass(frozen=True)
class Speed(SoundView):
    """Plays the sound faster and higher by a `factor` above 1, or slower and lower."""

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
    """Puts so many seconds of silence first."""

    moves = True

    seconds: float = 0.25

    def __post_init__(self) -> None:
        check_range("seconds", self.seconds, high=3)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        return np.pad(self._samples(clip), (round(self.seconds * RATE), 0))


@dataclass(frozen=True)
class Gain(SoundView):
    """Louder by so many decibels, or quieter."""

    decibels: float = 6.0

    def __post_init__(self) -> None:
        check_range("decibels", self.decibels, -60, 60)

    def change(self, clip: np.ndarray, statistics: Statistics, rng: np.random.Generator) -> Array:
        return self._samples(clip) * 10 ** (self.decibels / 20)


@dataclass(frozen=True)
class Mask(SoundView):
    """Flattens random stretches of the mel bands and of time, so much of each."""

    bands: float = 0.08
    time: float = 0.02
    _: KW_ONLY
    n: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("bands", self.bands, high=0.5)
        check_range("time", self.time, high=0.5)

    def learn(self, lesson: Lesson) -> None:
        Bands.learn(lesson)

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

    After `fit` on clean speech, `tune` also gives the bands the levels that those had.

    Args:
        denoise: How hard noise is removed, where 1 suits its measured size.
    """

    repairs = True

    denoise: float = 1.0

    def __post_init__(self) -> None:
        check_range("denoise", self.denoise, high=4)

    def learn(self, lesson: Lesson) -> None:
        Bands.learn(lesson)
        if lesson.is_training:
            lesson.learn("levels/fit", lambda: _levels(lesson))

    def adapt(self, lesson: Lesson) -> None:
        if "levels/fit" in lesson.statistics:
            lesson.statistics["levels/tune"] = lesson.memo("levels", lambda: _levels(lesson))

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


def _levels(lesson: Lesson) -> dict[str, np.ndarray]:
    """Each band's level where it is loud."""
    batches = lesson.data.sample(_MEASURED, lesson.seed).batches(1)
    levels = [np.quantile(Bands.of(b.values[0], lesson.statistics), 0.9, axis=0) for b in batches]
    return {"mean": np.median(levels, axis=0)}
