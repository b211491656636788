"""Video and sound files, decoded as a stream by PyAV."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gtta.errors import BrokenFile, GTTAWarning, require

VIDEOS = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm"}
SOUNDS = {".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav"}
# A playlist under such a name could make the decoder open other files or addresses.
_FORMATS = "mov,matroska,avi,mpegts,aac,aiff,flac,mp3,ogg,wav,w64"
_SLACK = 0.5  # seconds by which a whole file may fall short of its header


@contextmanager
def open_track(path: str | os.PathLike[str], kind: str) -> Iterator[tuple[Any, Any]]:
    """The file, and its best "video" or "audio" track."""
    av = require("av", "speech" if kind == "audio" else "media")
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path} does not exist.")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        file = av.open(f"file:{os.fspath(path)}", options=options)
    except av.FFmpegError as error:
        raise BrokenFile(
            f"{path} is damaged, cut off before its index, or no {kind} file: {error.strerror}."
        ) from None
    with file:
        if (track := file.streams.best(kind)) is None or track.codec_context is None:
            raise BrokenFile(f"{path} has no {kind} track that can be decoded.")
        yield file, track


def stated_seconds(path: str | os.PathLike[str], kind: str) -> float:
    with open_track(path, kind) as (file, _):
        return (file.duration or 0) / 1e6


def decoded(path: str | os.PathLike[str], kind: str) -> Iterator[Any]:
    """Every frame that can be decoded. A warning tells where a damaged file ended."""
    failure, frames, packets, damaged, reached = require("av", "media").FFmpegError, 0, 0, 0, 0.0
    with open_track(path, kind) as (file, track):
        start = (file.start_time or 0) / 1e6
        try:
            for packet in file.demux():
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((stamp + (packet.duration or 0)) * packet.time_base) - start
                    reached = max(reached, end)
                if packet.stream is not track:
                    continue
                packets += packet.size > 0
                try:
                    found = packet.decode()
                except failure:
                    found, damaged = [], damaged + 1
                frames += len(found)
                yield from found
        except failure:
            damaged += 1
        if not frames:
            raise BrokenFile(f"{path} holds no {kind} that can be decoded.")
        is_short = _is_short(file, track, packets, reached)
    if is_short:
        count = f", after {frames:,} frames" if kind == "video" else ""
        warnings.warn(f"{path} is cut off: it ends at {reached:.2f} s{count}.", GTTAWarning, 2)
    elif damaged:
        note = f"{path} is damaged in {damaged:,} places, which were left out."
        warnings.warn(f"{note} It ends at {reached:.2f} s.", GTTAWarning, 2)


def _is_short(file: Any, track: Any, packets: int, reached: float) -> bool:
    """Whether the file holds less than its header says."""
    if file.format.name in ("mp3", "aac"):  # whose length may be a guess from the bit rate
        return False
    if track.type == "video" and track.frames:
        if file.format.name == "avi":  # which counts ticks of its clock, with a frame or without
            return float(track.frames * track.time_base) > reached + 2 / (track.guessed_rate or 1)
        return track.frames > packets
    # Some formats count their length from zero, and some from their first frame.
    return reached + max(file.start_time or 0, 0) / 1e6 < (file.duration or 0) / 1e6 - _SLACK
