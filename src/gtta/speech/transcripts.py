"""Encoder states and decoded text, as plain data between a speech model and the task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np

from gtta.speech.sounds import Piece

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class Tokens:
    """One decoding of a piece. Its last token ends the text."""

    language: str
    prompt: list[int]
    ids: np.ndarray
    probabilities: np.ndarray  # of each token, as a mean over the views
    agreement: np.ndarray  # the share of the views whose own first choice it was
    starts: np.ndarray  # in seconds within the piece


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # with its punctuation, and the space before it
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, eq=False)
class Transcript:
    words: list[Word]
    pieces: list[Tokens]
    normalise: Callable[[str], str]

    @property
    def language(self) -> str:
        return self.pieces[0].language

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()

    def joined(self, name: Literal["ids", "probabilities", "agreement"]) -> np.ndarray:
        return np.concatenate([getattr(piece, name) for piece in self.pieces])


def uncertainty(confidences: Sequence[float]) -> float:
    return 1 - sum(confidences) / len(confidences) if confidences else 0.0


class SpeechDecoder(Protocol):
    def decode(
        self,
        views: Sequence["EncoderOutput"],
        weights: np.ndarray,
        language: str | None,
        beams: int,
    ) -> Tokens:
        """One decoding, from the weighted mean of the views' next-token distributions."""

    def transcript(self, tokens: Tokens, piece: Piece) -> Transcript: ...

    def spell(self, text: str, encoded: "EncoderOutput", language: str | None) -> np.ndarray:
        """A text's tokens, after those of the prompt."""

    def log_probabilities(self, encoded: "EncoderOutput", ids: np.ndarray) -> "torch.Tensor":
        """Of each token after the prompt, given those before it."""

    def check_language(self, language: str | None) -> None: ...


@dataclass(frozen=True, eq=False)
class EncoderOutput:
    """The encoder's output for one view of a piece."""

    states: "torch.Tensor"
    piece: Piece
    decoder: SpeechDecoder

    @property
    def finite(self) -> "torch.Tensor":
        return self.states.isfinite().all()
