"""Speech. An output is the encoder's states for one view, and a result is a `Transcript`."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from difflib import SequenceMatcher
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from gtta.core.arrays import like, objects, to_numpy
from gtta.core.errors import check_choice, check_count, require
from gtta.core.metrics import Metric
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.scoring import Teaching
from gtta.core.specs import OutputSpec
from gtta.core.types import Array, ArrayEach, Labels, OutputKind, Taught
from gtta.speech.transcripts import EncoderOutput, Tokens, Transcript, uncertainty
from gtta.tasks.objects import ObjectTask, Votes, each_label, split_votes


def _edits(targets: np.ndarray, outputs: np.ndarray, unit: str) -> np.ndarray:
    """For each input, its errors and the length of its true text."""
    compare, records = getattr(require("jiwer", "speech"), f"process_{unit}"), []
    for true, found in zip(targets, outputs, strict=True):
        edits = compare(found.normalise(true), found.normalise(found.text))
        wrong = edits.substitutions + edits.deletions
        records.append((wrong + edits.insertions, wrong + edits.hits))
    return np.array(records)


def _rate(records: np.ndarray) -> float:
    errors, length = records.sum(axis=0)
    return errors / length if length else np.nan


_PROBE = "One bird, two birds and a rising whistle."  # any fixed text will do for a fingerprint
METRICS = {
    "wer": Metric("word error rate", partial(_edits, unit="words"), total=_rate, resamples=1000),
    "cer": Metric("character error rate", partial(_edits, unit="characters"), total=_rate),
}


@dataclass(frozen=True)
class Speech(ObjectTask[EncoderOutput, Transcript], Teaching):
    """Options for a speech model.

    A prediction's `value` holds a transcript for each recording. Its `details` hold the "language",
    and the "words" with their times and confidences.

    Args:
        language: A code such as "en". By default it is detected, once for each recording.
        combine: "tokens" averages the views' next-token distributions in one decoding. "length" is
            the paper's method: each view is decoded, and those of the commonest length vote.
        beams: How many texts that decoding follows, up to 32. By default the plan decides. The
            plain model is always greedy.

    Raises:
        ValueError: If `combine` is not known, or `beams` is outside its range.

    Examples:
        >>> task = gtta.Speech(language="en", beams=2)
        >>> task
        Speech(language='en', combine='tokens', beams=2)
        >>> model = gtta.load_model("hf:openai/whisper-tiny")  # doctest: +SKIP
        >>> gtta.GTTA(model, task).predict(["talk.wav"]).value  # doctest: +SKIP
    """

    name = "speech"
    models = "a Whisper model from load_model"
    shown = watched = ("wer", "cer")

    _: KW_ONLY
    language: str | None = None
    combine: Literal["tokens", "length"] = "tokens"
    beams: int | None = None

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, ("tokens", "length"))
        if self.beams is not None:
            check_count("beams", self.beams, 32)

    @staticmethod
    def recognises(output: object) -> bool:
        return isinstance(output, EncoderOutput)

    @property
    def metrics(self) -> dict[str, Metric]:
        return METRICS

    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        super().resolve(specs, outputs, output)
        if len(outputs) > 1:
            raise ValueError("Speech takes one model, not a list.")
        outputs[0][0].decoder.check_language(self.language)
        return self

    def can_cache(self, pixels: int) -> bool:
        return False

    def with_options(self, is_plain: bool, options: Mapping[str, int]) -> Self:
        return replace(self, beams=1 if is_plain else self.beams or options.get("beams", 1))

    def fuse(self, votes: Votes[EncoderOutput]) -> Transcript:
        views, weights = split_votes(votes)
        decoder = views[0].decoder
        if self.combine == "tokens":
            tokens = decoder.decode(views, weights, self.language, self.beams or 1)
        else:
            alone = [decoder.decode([one], np.ones(1), self.language, 1) for one in views]
            tokens = by_length(alone, weights)
        return decoder.transcript(tokens, views[0].piece)

    def gather(self, count: int, batches: Iterable[tuple[np.ndarray, Outcome]]) -> Outcome:
        """The pieces of a recording arrive in their order."""
        whole = Outcome(np.empty(count, object), np.zeros(count), *np.zeros((2, count), np.int64))
        for rows, outcome in batches:
            whole.passes[rows] = outcome.passes
            np.maximum.at(whole.failed, rows, outcome.failed)
            for row, found in zip(rows, outcome.mean, strict=True):
                earlier = whole.mean[row]
                if earlier is None or not earlier.words:  # silence has no language
                    whole.mean[row] = found
                else:
                    earlier.words.extend(found.words)
                    earlier.pieces.extend(found.pieces)
        return whole

    def targets(self, y: Labels) -> np.ndarray:
        texts = each_label(y, "a transcript")
        if wrong := [place for place, text in enumerate(texts) if not isinstance(text, str)]:
            raise ValueError(
                f"The transcript of input {wrong[0]} is {texts[wrong[0]]!r}, not text."
            )
        return objects(unicodedata.normalize("NFC", str(text)) for text in texts)

    def value(self, result: Transcript | str) -> str:
        return result if isinstance(result, str) else result.text

    def sketch(self, result: Transcript) -> np.ndarray:
        return np.array([len(result.words)])

    def fingerprint(self, outputs: np.ndarray) -> np.ndarray:
        """The log-probabilities of some words, which depend on both encoder and decoder."""
        logs = (x.decoder.log_probabilities(x, x.decoder.spell(_PROBE, x, "en")) for x in outputs)
        return np.array(list(map(to_numpy, logs)), float)

    def finish(self, outcome: Outcome) -> Prediction:
        found: list[Transcript] = list(outcome.mean)
        details = {"words": [x.words for x in found], "language": [x.language for x in found]}
        return Prediction(
            [one.text for one in found],
            [one.joined("probabilities") for one in found],
            [np.sqrt(abs(x * (1 - x))) for x in (one.joined("agreement") for one in found)],
            np.array([uncertainty([word.confidence for word in one.words]) for one in found]),
            outcome.passes,
            details=details,
        )

    def distance(self, ours: Transcript, theirs: Transcript) -> float:
        """The tokens that differ, for each token of `theirs`.

        So that equal texts can be told apart, a shared token adds a little where ours is less sure
        of it. Being surer adds nothing, since that is what a student is taught.
        """
        ids, their_ids = ours.joined("ids"), theirs.joined("ids")
        own, other = ours.joined("probabilities"), theirs.joined("probabilities")
        total, matcher = 0.0, SequenceMatcher(None, ids.tolist(), their_ids.tolist(), False)
        for kind, start, stop, first, last in matcher.get_opcodes():
            if kind == "equal":
                total += np.sum((other[first:last] - own[start:stop]).clip(0) ** 2)
            else:
                total += max(stop - start, last - first)
        return float(total / len(their_ids))

    def teach(self, outcome: Outcome) -> Taught:
        pieces = [one.pieces[0] for one in outcome.mean]
        return [np.append(x.prompt, x.ids) for x in pieces], [x.agreement for x in pieces]

    def teach_truth(self, targets: np.ndarray, outputs: Array) -> Taught:
        pairs = zip(targets, outputs, strict=True)
        ids = [encoded.decoder.spell(text, encoded, self.language) for text, encoded in pairs]
        return ids, [np.ones(len(own)) for own in ids]

    def student_loss(
        self, outputs: Array, targets: ArrayEach, weights: ArrayEach, covered: Array | None
    ) -> Array:
        total: Any = 0
        for encoded, ids, trust in zip(outputs, targets, weights, strict=True):
            logs = encoded.decoder.log_probabilities(encoded, ids)
            total = total - (like(trust[: len(logs)], logs) * logs).mean()
        return total / len(outputs)


def by_length(candidates: Sequence[Tokens], weights: np.ndarray) -> Tokens:
    """At each place, the token with the most probability among those of the commonest length.

    Of lengths that are equally common, the earliest view's wins.
    """
    lengths = Counter[int]()
    for one, weight in zip(candidates, weights, strict=True):
        lengths[len(one.ids)] += round(1e6 * weight)
    kept = [i for i, x in enumerate(candidates) if len(x.ids) == lengths.most_common(1)[0][0]]
    ids = np.array([candidates[i].ids for i in kept])
    probabilities = np.array([candidates[i].probabilities for i in kept])
    alike, shares = ids[:, None] == ids, weights[kept, None]
    support = (alike * shares * probabilities).sum(axis=1)
    best = support.argmax(axis=0), np.arange(ids.shape[1])
    agreement = (alike * shares).sum(axis=1)[best]
    times = candidates[0].starts  # the first view's, since the others may have moved in time
    starts = np.interp(np.linspace(0, len(times) - 1, ids.shape[1]), range(len(times)), times)
    voted = replace(candidates[0], ids=ids[best], probabilities=support[best] / agreement)
    return replace(voted, starts=starts, agreement=agreement)
