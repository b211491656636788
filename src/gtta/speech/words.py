"""From a decoder's tokens to words with their times."""

from collections.abc import Callable

import numpy as np

from gtta.speech.sounds import HOP, RATE, Piece, loudness
from gtta.speech.transcripts import Tokens, Word

_STATES_A_SECOND = 50  # of Whisper's encoder
_PAUSE = 0.3  # seconds, which no word has within it
_WITHOUT_SPACES = {"zh", "yue", "ja", "th", "lo", "my"}


def align(attention: np.ndarray, seconds: float) -> np.ndarray:
    """When each token starts: the steady path through time that gathers the most attention."""
    scores = attention[:, : max(round(seconds * _STATES_A_SECOND), 1)].astype(float)
    scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-3)
    totals = np.pad(scores, ((0, 0), (1, 0))).cumsum(axis=1)
    best, entries = np.zeros(totals.shape[1]), []
    for own in totals:
        entries.append(best - own)
        best = own + np.maximum.accumulate(entries[-1])
    starts = [totals.shape[1] - 1]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return np.array(starts[:0:-1]) / _STATES_A_SECOND


def words_of(tokens: Tokens, spell: Callable[[list[int]], str], piece: Piece) -> list[Word]:
    """A word is as sure as its least sure token. Punctuation does not count."""
    ids, trust = tokens.ids[:-1].tolist(), tokens.probabilities * tokens.agreement
    found: list[tuple[str, int, list[float]]] = []
    first = 0
    for last in range(1, len(ids) + 1):
        text = spell(ids[first:last])
        if text.endswith("\ufffd") and last < min(len(ids), first + 4):
            continue  # a character that spans several tokens
        is_spoken = any(map(str.isalnum, text))
        own = trust[first:last].tolist() * is_spoken
        if not found or text[:1] == " " or (is_spoken and tokens.language in _WITHOUT_SPACES):
            found.append((text, first, own))
        else:
            found[-1] = found[-1][0] + text, found[-1][1], found[-1][2] + own
        first = last
    times = piece.start + tokens.starts[[*(place for _, place, _ in found), len(ids)]]
    words, power = [], np.append(loudness(piece.samples), 0)
    floor = max(3 * np.quantile(power, 0.1), 1e-4 * power.max())
    sounding = piece.start + np.flatnonzero(power > floor) * HOP / RATE
    for place, (text, _, own) in enumerate(found):
        start, end = times[place : place + 2].tolist()
        if not place and tokens.language not in _WITHOUT_SPACES:
            text = f" {text.lstrip()}"
        # The path gives a pause to one of the words beside it.
        if len(own_sound := sounding[(start <= sounding) & (sounding < end)]):
            pauses = 1 + np.flatnonzero(np.diff(own_sound) > _PAUSE)
            own_sound = max(np.split(own_sound, pauses), key=len)
            start, end = float(own_sound[0]), min(float(own_sound[-1]) + 0.02, end)
        words.append(Word(text, round(start, 2), round(end, 2), min(own, default=1.0)))
    return words
