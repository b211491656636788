"""Recordings. A batch holds pieces of any length, so its values are an array of arrays."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gtta.core.arrays import objects, to_numpy
from gtta.core.data import Batch, ModelCall
from gtta.core.disk_cache import cached_on_disk
from gtta.core.errors import some
from gtta.core.items import ItemData
from gtta.core.resampling import resize
from gtta.core.schema import Call, InputOptions, Schema
from gtta.core.seen import content_hash
from gtta.core.specs import InputSpec
from gtta.core.types import Array, Inputs, Stored
from gtta.files.media import stated_seconds
from gtta.speech.sounds import (
    HOP,
    LONGEST,
    MOST_CHANNELS,
    RATE,
    Piece,
    audible,
    is_path,
    pieces,
    spectrogram,
)

_CALL_CLIPS = 16  # in one call of the encoder, unless batch_size says otherwise


@dataclass(frozen=True)
class SpeechSpec(InputSpec):
    mel_bands: int = 80  # of the spectrogram that the model takes


@dataclass(frozen=True)
class AudioSchema(Schema):
    kind = "recording"
    sample_size = 1
    has_pictures = True

    bands: int

    @staticmethod
    def accepts(X: Inputs, input_spec: InputSpec, options: InputOptions) -> bool:
        return isinstance(input_spec, SpeechSpec)

    @staticmethod
    def stand_ins(input_spec: InputSpec) -> Inputs | None:
        return [np.zeros(RATE, np.float32)] if isinstance(input_spec, SpeechSpec) else None

    @classmethod
    def learn(cls, X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call) -> Self:
        if options.keep or options.layout:
            raise ValueError("keep and layout are for tables and images, and X holds recordings.")
        return cls(SpeechSpec.of(input_spec).mel_bands)

    def open(self, X: Inputs, input_spec: InputSpec) -> "Recordings":
        return Recordings(self, _as_items(X))

    def on_disk(self, X: Inputs, folder: Path) -> Stored:
        each = ((piece.samples, None) for item in _as_items(X) for piece in pieces(item))
        return cached_on_disk(each, folder)

    def probe(self) -> Inputs:
        seconds = np.arange(2 * RATE) / RATE
        return [(0.3 * np.sin(900 * seconds * (1 + seconds)) * np.sin(9 * seconds)).astype("f")]

    def to_show(self, candidate: np.ndarray) -> np.ndarray:
        return audible(spectrogram(candidate, self.bands))


class Recordings(ItemData):
    batch_size = _CALL_CLIPS

    def __init__(self, schema: AudioSchema, items: list[object]) -> None:
        super().__init__(items)
        self.schema = schema

    @property
    def extent(self) -> float:
        """In seconds."""
        return sum(
            stated_seconds(x) if is_path(x) else max(getattr(x, "shape", ()), default=0) / RATE
            for x in self.items
        )

    def batches(self, size: int) -> Iterator[Batch]:
        """The pieces of a long recording all have its position."""
        waiting = []
        for position, item in zip(self.positions, self.items, strict=True):
            for piece in pieces(item):
                waiting.append((position, piece))
                if len(waiting) == size:
                    yield Clips(self.schema, *zip(*waiting, strict=True))
                    waiting = []
        yield from [Clips(self.schema, *zip(*waiting, strict=True))] if waiting else []

    def check_whole(self) -> None:
        if long := [i for i, item in enumerate(self.items) if any(x.start for x in pieces(item))]:
            raise ValueError(
                f"The labelled recordings {some(long)} are over 30 s. Cut each, with its text."
            )

    def hashes(self) -> np.ndarray:
        own = (content_hash(x) ^ (getattr(x, "track", None) or 0) for x in self.items)
        return np.fromiter(own, np.uint64)


class Clips(Batch):
    """Each value is a waveform. A view makes of it another, or a spectrogram."""

    def __init__(self, schema: AudioSchema, positions: ArrayLike, own: Collection[Piece]) -> None:
        super().__init__(objects(piece.samples for piece in own))
        self.schema, self.positions, self.pieces = schema, np.array(positions), objects(own)

    @property
    def extent(self) -> float:
        return sum(piece.seconds for piece in self.pieces)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.schema, self.positions[rows], self.pieces[rows])

    def call_model(self, model: ModelCall, candidates: Array) -> Array:
        def encoded(clip: np.ndarray, piece: Piece) -> tuple[np.ndarray, Piece]:
            frames, most = spectrogram(clip, self.schema.bands), LONGEST // HOP
            if len(frames) > most + 2:  # a view made it too long, and its end must not be lost
                frames = to_numpy(resize(frames[None, None], (most, frames.shape[1])))[0, 0]
            return frames[:most], piece

        clips = [pair for each in candidates for pair in map(encoded, each, self.pieces)]
        return model(clips, len(clips))


def _as_items(X: Any) -> list[object]:
    if is_path(X):
        if Path(X).is_dir():
            raise ValueError(f"{X} is a folder. Pass a list of its files.")
        return [X]
    if isinstance(X, dict) or not hasattr(X, "__len__"):
        raise TypeError(f"X is a {type(X).__name__}. Pass a list of paths or 16 kHz waveforms.")
    if not len(X):
        raise ValueError("X is empty: it holds no recording.")
    first = next(iter(X))
    alone = hasattr(X, "shape") and not is_path(first) and np.prod(np.shape(first)) <= MOST_CHANNELS
    return [X] if alone else list(X)
