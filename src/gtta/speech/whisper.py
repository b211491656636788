"""Whisper. A pass runs its encoder, and one decoding then serves all views of a piece."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gtta.core.arrays import objects, to_numpy
from gtta.core.specs import OutputSpec
from gtta.models.adapter import Save
from gtta.models.hubs import on_device, pretrained, save_pretrained
from gtta.models.loader import HubLoader
from gtta.models.torch import TorchModule
from gtta.speech.prompt import Prompts
from gtta.speech.schema import SpeechSpec
from gtta.speech.sounds import Piece, audible, is_steady
from gtta.speech.transcripts import EncoderOutput, Tokens, Transcript
from gtta.speech.words import align, words_of

if TYPE_CHECKING:
    import torch

_TOKENS_A_SECOND = 30  # no speech in any script has more, so a decoder that does is looping
_NO_SPEECH, _LEAST_LOG_PROBABILITY = 0.6, -1.0  # Whisper's own rule for silence


class Whisper(TorchModule):
    """`model` is the bare network of transformers."""

    output_spec = OutputSpec("speech")

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model)
        self.processor, self.tokenizer = processor, processor.tokenizer
        # Many fine-tuned folders lack the table of British spellings, without which scoring fails.
        if not self.tokenizer.english_spelling_normalizer:
            self.tokenizer.english_spelling_normalizer = {}
        self.input_spec = SpeechSpec(mel_bands=model.config.num_mel_bins)
        self.end: int = self.tokenizer.eos_token_id  # every token after it is a special one
        self.prompts = Prompts(model, self.tokenizer)

    def __call__(self, clips: Sequence[tuple[np.ndarray, Piece]]) -> np.ndarray:
        """Takes each clip's spectrogram. Padding is added here, after the views."""
        length = 2 * self.model.config.max_source_positions
        found = []
        # On a CPU, a batch this large only crowds the cache.
        step = 1 if self._weight().device.type == "cpu" else len(clips)
        for start in range(0, len(clips), step):
            padded = []
            for frames, _ in clips[start : start + step]:
                whole = np.pad(frames, ((0, length - len(frames)), (0, 0)), constant_values=-10)
                padded.append((audible(whole).T + 4) / 4)
            with self.running():
                found += self.model.model.encoder(self.to_tensor(np.stack(padded)))[0].unbind()
        pairs = zip(found, clips, strict=True)
        return objects(EncoderOutput(x, piece, self) for x, (_, piece) in pairs)

    @staticmethod
    def formats(model: object) -> dict[str, Save]:
        return {"": _save}

    def export_student(self, learner: Self) -> Self:
        return type(self)(super().export_student(learner), self.processor)

    def check_language(self, language: str | None) -> None:
        self.prompts.check_language(language)

    def decode(
        self, views: Sequence[EncoderOutput], weights: np.ndarray, language: str | None, beams: int
    ) -> Tokens:
        import torch

        from gtta.speech.decoder import Decoder
        from gtta.speech.search import search

        piece, decoder = views[0].piece, Decoder(self.model, torch.stack([x.states for x in views]))
        shares = torch.tensor(weights, dtype=torch.float32, device=decoder.states.device)
        with torch.no_grad():
            start = torch.tensor([[self.prompts.start]] * len(views), device=shares.device)
            opening = to_numpy(shares @ decoder.logits(decoder(start)[0][:, 0]).softmax(-1))
            quiet = opening[self.prompts.no_timestamps - 1] > _NO_SPEECH
            steady = is_steady(piece.samples)
            spoken = language or self._language(piece, opening, fix=not (quiet or steady))
            prompt = self.prompts.tokens(spoken, language)
            room = self.model.config.max_target_positions - len(prompt)
            most = 1 if steady else min(int(10 + _TOKENS_A_SECOND * piece.seconds), room)
            text = search(decoder, prompt, self.end, shares, beams, most)
        steps = text.steps[-1:] if quiet and text.mean < _LEAST_LOG_PROBABILITY else text.steps
        ids, probabilities, agreement, attention = map(np.array, zip(*steps, strict=True))
        starts = align(attention, piece.seconds)
        return Tokens(spoken, prompt, ids, probabilities, agreement, starts)

    def _language(self, piece: Piece, probabilities: np.ndarray, fix: bool) -> str:
        """The model's own, or that of the recording's first piece with speech in it."""
        known = self.prompts.languages
        likeliest = self.prompts.language() or max(known, key=lambda x: probabilities[known[x]])
        return (piece.shared.setdefault if fix else piece.shared.get)("language", likeliest)

    def transcript(self, tokens: Tokens, piece: Piece) -> Transcript:
        translates = self.prompts.translates(tokens.prompt)
        written = replace(tokens, language="en") if translates else tokens
        english = written.language == "en"
        normalise = self.tokenizer.normalize if english else self.tokenizer.basic_normalize
        spell = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        return Transcript(words_of(written, spell, piece), [tokens], normalise)

    def spell(self, text: str, encoded: EncoderOutput, language: str | None) -> np.ndarray:
        if language:
            prompt = self.prompts.tokens(language, language)
        else:
            prompt = self.decode([encoded], np.ones(1), None, 1).prompt
        ids = self.tokenizer.encode(f" {text.strip()}".rstrip(), add_special_tokens=False)
        return np.array([*prompt, *ids, self.end])

    def log_probabilities(self, encoded: EncoderOutput, ids: np.ndarray) -> "torch.Tensor":
        import torch

        from gtta.speech.decoder import Decoder

        prompt = int(np.argmax(ids <= self.end))
        tokens = torch.tensor(ids[None, : self.model.config.max_target_positions], dtype=torch.long)
        tokens = tokens.to(encoded.states.device)
        with self.running():
            decoder = Decoder(self.model, encoded.states[None])
            logits = decoder.logits(decoder(tokens[:, :-1])[0][0, prompt - 1 :])[:, : self.end + 1]
        return logits.log_softmax(-1).gather(1, tokens[0, prompt:, None])[:, 0]


def _save(model: Whisper, path: str) -> None:
    save_pretrained(model, path)
    spellings = json.dumps(model.tokenizer.english_spelling_normalizer)  # which that leaves out
    Path(path, "normalizer.json").write_text(spellings, "utf-8")


class WhisperLoader(HubLoader):
    prefix = "hf"

    @classmethod
    def accepts(cls, spec: str) -> bool:
        return super().accepts(spec) and cls.config(spec).model_type == "whisper"

    @staticmethod
    def from_hub(name: str, weights: str | None, device: str | None) -> Whisper:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        network = on_device(pretrained(WhisperForConditionalGeneration, name, weights), device)
        return Whisper(network, WhisperProcessor.from_pretrained(name))
