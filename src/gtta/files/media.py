"""Video and sound files, decoded as a stream by PyAV."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gtta.core.errors import BrokenFile, GTTAWarning, require
from gtta.core.types import FilePath

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.stream import Stream

# The usual names. FFmpeg itself goes by what a file holds.
VIDEOS = {
    *(".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".h264", ".h265"),
    *(".hevc", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"),
    *(".mts", ".mxf", ".nut", ".ogv", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
}
SOUNDS = {
    *(".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".caf", ".dss", ".dts"),
    *(".eac3", ".flac", ".g722", ".gsm", ".m4a", ".m4b", ".mka", ".mp2", ".mp3", ".oga", ".ogg"),
    *(".opus", ".sph", ".spx", ".tta", ".w64", ".wav", ".weba", ".wma", ".wv"),
}
_DOCUMENTS = {".csv", ".gz", ".json", ".parquet", ".tsv", ".txt", ".xlsx", ".xml"}
# Formats that name other files or addresses, and may wait for them, and one that draws text.
_REFUSED = {"concat", "dash", "hls", "image2", "imf", "rtp", "rtsp", "sap", "sdp", "vobsub", "tty"}
_UNSURE, _BY_NAME = 25, 50  # FFmpeg's scores for a wild guess, and for one from the suffix alone
_SLACK = 0.5  # seconds by which a whole file may fall short of its header


def check_readable(path: FilePath) -> None:
    """For what a folder may list, although it cannot be opened."""
    if (file := Path(path)).is_symlink() and not file.exists():
        raise BrokenFile(f"{file} is a link to {file.readlink()}, which does not exist.")
    if not file.exists():
        raise FileNotFoundError(f"{file} does not exist.")
    if not file.is_file():
        raise BrokenFile(f"{file} is no regular file.")
    if not os.access(file, os.R_OK):
        raise BrokenFile(f"{file} cannot be read: permission denied.")


class _Source(io.FileIO):
    def seek(self, offset: int, whence: int = 0, /) -> int:
        """FFmpeg looks for tags before the start of a short file, and expects a code for that."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


@cache
def _options() -> dict[str, str]:
    """FFmpeg is handed the open file and no protocol, so it can open nothing else."""
    formats = set(",".join(require("av", "media").formats_available).split(",")) - _REFUSED
    return {"format_whitelist": ",".join(sorted(formats)), "protocol_whitelist": "none"}


@contextmanager
def _opened(path: Path, kind: str) -> "Iterator[InputContainer]":
    av = require("av", "speech" if kind == "audio" else "media")
    check_readable(path)
    with _Source(os.fspath(path)) as source, ExitStack() as stack:
        try:
            file = stack.enter_context(av.open(source, "r", options=_options()))
        except av.FFmpegError as error:
            source.seek(0)
            if not (start := source.read(256)):
                cause = "is empty"
            elif min(start) >= ord("\t"):
                cause = f"is a playlist or other text, and no {kind} file"
            else:
                cause = f"is cut off, or no {kind} file that FFmpeg reads: {error.strerror}"
            raise BrokenFile(f"{path} {cause}.") from None
        yield file


def tracks_of(file: "InputContainer", kind: str) -> "list[Stream]":
    """Its "video" or "audio" tracks. An album's cover is none."""
    tracks = getattr(file.streams, kind)
    return [x for x in tracks if x.disposition.attached_pic not in x.disposition]


def holds(path: Path, kind: str) -> bool:
    """Whether FFmpeg finds "video" or "audio" in a file whose name does not tell."""
    if path.suffix.lower() in _DOCUMENTS:
        return False
    try:
        with _opened(path, kind) as file:
            is_still = file.format.name.endswith(("_pipe", "image2pipe"))
            is_sure = _UNSURE < file.probe_score != _BY_NAME or len(file.programs) > 0
            return is_sure and not is_still and bool(tracks_of(file, kind))
    except (BrokenFile, FileNotFoundError, ImportError):
        return False


@contextmanager
def open_track(path: FilePath, kind: str, number: int | None = None) -> Iterator[tuple[Any, Any]]:
    """The file, and its track of that number, from 1. Else the video that a player would show, or
    the only audio."""
    with _opened(path := Path(path), kind) as file:
        if not (tracks := tracks_of(file, kind)):
            raise BrokenFile(f"{path} has no {kind} track.")
        if number and number > len(tracks):
            raise BrokenFile(f"{path} has no {kind} track {number}, only {_named(tracks)}.")
        usable = [x for x in ([tracks[number - 1]] if number else tracks) if x.codec_context]
        if not usable:
            raise BrokenFile(f"{path} has {kind} in a codec for which FFmpeg has no decoder.")
        if kind == "audio" and len(usable) > 1:
            raise BrokenFile(
                f"{path} has {len(tracks)} audio tracks: {_named(tracks)}. Choose one with "
                "--track N, or gtta.Recording(path, track=N)."
            )
        best = file.streams.best("video" if kind == "video" else "audio")
        yield file, best if best in usable else usable[0]


def _named(tracks: "list[Stream]") -> str:
    def facts(track: "Stream") -> str:
        known = track.metadata.get("title") or track.metadata.get("name"), track.language
        own = [fact for fact in known if fact and fact != "und"]
        return ", ".join([*own, track.codec_context.name if track.codec_context else "no decoder"])

    return ", ".join(f"{number} ({facts(track)})" for number, track in enumerate(tracks, 1))


def other_tracks(path: FilePath, kind: str) -> int:
    """How many the file has beside the one that is read."""
    with _opened(Path(path), kind) as file:
        return len(tracks_of(file, kind)) - 1


def stated_seconds(path: FilePath) -> float:
    with _opened(Path(path), "audio") as file:
        return (file.duration or 0) / 1e6


def decoded(path: FilePath, kind: str, number: int | None = None) -> Iterator[Any]:
    """Every frame that can be decoded. A warning tells where a damaged file ended."""
    failure, frames, packets, damaged, reached = require("av", "media").FFmpegError, 0, 0, 0, 0.0
    with open_track(path := Path(path), kind, number) as (file, track):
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
            cause = "cannot be decoded" if packets or damaged else "is empty"
            raise BrokenFile(f"The {kind} track of {path} {cause}.")
        is_short = _is_short(file, track, packets, reached)
    if is_short:
        count = f", after {frames:,} frames" if kind == "video" else ""
        warnings.warn(f"{path} is cut off: it ends at {reached:.2f} s{count}.", GTTAWarning, 2)
    elif damaged:
        note = f"{path} is damaged in {damaged:,} places, which were left out."
        warnings.warn(f"{note} It ends at {reached:.2f} s.", GTTAWarning, 2)


def _is_short(file: Any, track: Any, packets: int, reached: float) -> bool:
    """Whether the file holds less than its header says."""
    if file.duration_estimation_method != "stream":  # the length is FFmpeg's guess
        return False
    if track.type == "video" and track.frames:
        if file.format.name == "avi":  # which counts ticks of its clock, with a frame or without
            return float(track.frames * track.time_base) > reached + 2 / (track.guessed_rate or 1)
        return track.frames > packets
    # Some formats count their length from zero, and some from their first frame.
    return reached + max(file.start_time or 0, 0) / 1e6 < (file.duration or 0) / 1e6 - _SLACK
