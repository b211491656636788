"""A recording's words as text, JSON, SRT or VTT, a few at a time."""

import html
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Literal, TypedDict

from gtta.core.errors import check_choice
from gtta.speech.transcripts import Word, uncertainty

_LINE = 42  # characters, the usual limit for a line of subtitles
_CUE_SECONDS, _SHORTEST = 7.0, 0.2  # the longest and the shortest time that a cue is shown
_PAUSE = 0.8  # seconds of silence that end a cue
_LONGEST_RUN = 100  # words that are held back while no sentence ends
_TITLE_OR_INITIAL = re.compile(r"(Mrs?|Ms|Dr|Prof|St|[A-HJ-Z])\.")


class WordRow(TypedDict):
    """A `Word` as a job's table holds it."""

    text: str
    start: float
    end: float
    confidence: float


def as_text(words: Iterable[WordRow], mark_below: float = 0) -> Iterator[str]:
    """A word that is less sure than `mark_below` stands in [brackets?]."""
    for place, word in enumerate(words):
        text = word["text"] if place else word["text"].lstrip()
        if word["confidence"] < mark_below:
            text = text.replace(text.strip(), f"[{text.strip()}?]", 1)
        yield text
    yield "\n"


def as_json(words: Iterable[WordRow], facts: dict[str, str]) -> Iterator[str]:
    listed = list(words)
    doubt = uncertainty([word["confidence"] for word in listed])
    found = {"text": "".join(as_text(listed)).strip(), "uncertainty": doubt}
    spoken = [word | {"text": word["text"].strip()} for word in listed]
    yield json.dumps(facts | found | {"words": spoken}, ensure_ascii=False) + "\n"


def as_srt(words: Iterable[WordRow], mark_below: float = 0) -> Iterator[str]:
    # SRT has no way to escape a tag or a brace, so each gets a character that looks like it.
    safe = str.maketrans("<>{}", "\u2039\u203a()")
    for number, cue in enumerate(_cues(words, mark_below, ",", lambda x: x.translate(safe)), 1):
        yield f"{number}\n{cue}"


def as_vtt(words: Iterable[WordRow], mark_below: float = 0) -> Iterator[str]:
    yield "WEBVTT\n\n"
    yield from _cues(words, mark_below, ".", lambda text: html.escape(text, quote=False))


def _cues(
    words: Iterable[WordRow], mark_below: float, comma: str, escape: Callable[[str], str]
) -> Iterator[str]:
    def clock(seconds: float) -> str:
        minutes, thousandths = divmod(round(1000 * seconds), 60_000)
        rest = f"{thousandths / 1000:06.3f}".replace(".", comma)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest}"

    shown_until = 0.0
    for cue in _grouped(words):
        start = max(cue[0]["start"], shown_until)
        shown_until = max(cue[-1]["end"], start + _SHORTEST)
        text = textwrap.fill("".join(as_text(cue, mark_below)), _LINE)
        yield f"{clock(start)} --> {clock(shown_until)}\n{escape(text)}\n\n"


def _grouped(words: Iterable[WordRow]) -> Iterator[list[WordRow]]:
    """A cue ends with its sentence, or at a pause."""
    run: list[WordRow] = []
    for word in words:
        if run and (
            _ends_sentence(run[-1]["text"].strip())
            or word["start"] - run[-1]["end"] > _PAUSE
            or len(run) >= _LONGEST_RUN
        ):
            yield from _halved(run)
            run = []
        run.append(word)
    yield from _halved(run) if run else []


def _ends_sentence(word: str) -> bool:
    return word.endswith((".", "?", "!", "\u3002")) and not _TITLE_OR_INITIAL.fullmatch(word)


def _halved(run: list[WordRow]) -> Iterator[list[WordRow]]:
    """Until each part fits. A cut is near the middle, so that no word is left on its own."""
    ends = list(accumulate(len(word["text"]) for word in run))
    is_short = ends[-1] <= 2 * _LINE - 8 and run[-1]["end"] - run[0]["start"] <= _CUE_SECONDS
    if is_short or len(run) == 1:
        yield run
        return

    def badness(cut: int) -> float:
        return abs(ends[cut - 1] / ends[-1] - 0.5) - 0.2 * run[cut - 1]["text"].endswith((",", ";"))

    cut = min(range(1, len(run)), key=badness)
    yield from _halved(run[:cut])
    yield from _halved(run[cut:])


def subtitles(
    words: Iterable[Word], format: Literal["srt", "vtt", "txt"] = "srt", mark_below: float = 0
) -> str:
    """One recording's words as subtitles or as plain text.

    Args:
        words: One item of a prediction's `details["words"]`.
        format: "srt", "vtt" or "txt".
        mark_below: A word whose confidence is lower than this stands in [brackets?].

    Returns:
        The text of the file.

    Raises:
        ValueError: If `format` is none of those.

    Examples:
        >>> from gtta.speech.transcripts import Word
        >>> words = [Word(" Hello", 0.0, 0.4, 0.98), Word(" world.", 0.5, 1.1, 0.42)]
        >>> print(gtta.subtitles(words, mark_below=0.5))
        1
        00:00:00,000 --> 00:00:01,100
        Hello [world.?]
    """
    check_choice("format", format, RENDERERS)
    rows = (WordRow(text=x.text, start=x.start, end=x.end, confidence=x.confidence) for x in words)
    return "".join(RENDERERS[format](rows, mark_below))


RENDERERS = {"txt": as_text, "srt": as_srt, "vtt": as_vtt}
