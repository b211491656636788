"""A video as a stream of upright pictures."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gtta.core import limits
from gtta.core.errors import BrokenFile, check_count, require, were
from gtta.core.types import FilePath
from gtta.files.media import VIDEOS, decoded, open_track, other_tracks
from gtta.vision.files.pictures import Picture
from gtta.vision.files.turns import Turn

if TYPE_CHECKING:
    import av


@dataclass(frozen=True)
class Frame:
    number: int  # among all of the video's frames, from 0
    time: float  # in seconds from the first
    raw: "av.VideoFrame"
    aspect: float = 1.0  # of a stored pixel: its width over its height

    @property
    def picture(self) -> Picture:
        """As a player shows it. More than 8 bits come as 16."""
        raw = self.raw
        is_deep = any(component.bits > 8 for component in raw.format.components)
        width = max(round(raw.width * self.aspect), 1)
        pixels = raw.to_ndarray(format="rgb48le" if is_deep else "rgb24", width=width)
        matrix = raw.side_data.get("DISPLAYMATRIX")
        turn = Turn() if matrix is None else Turn.of_display_matrix(bytes(matrix))
        source = {"frame": self.number, "time": self.time}
        return Picture(np.ascontiguousarray(turn.pixels(pixels)), source)


@dataclass(frozen=True)
class Video:
    """The frames of a file that FFmpeg reads. It goes wherever images do.

    Frames are decoded as they are needed. A prediction's `details` give each one's "frame" number
    and its "time" in seconds.

    Args:
        path: The file.
        every: Take every so many frames, starting with the first.

    Raises:
        ValueError: If `every` is not a whole number from 1 up.

    Examples:
        >>> import PIL.Image
        >>> first, *rest = (PIL.Image.new("L", (16, 16), 40 * n) for n in range(6))
        >>> first.save("clip.gif", save_all=True, append_images=rest, duration=100)
        >>> video = gtta.Video("clip.gif", every=2)
        >>> tta = gtta.GTTA(lambda images: images.mean(axis=(1, 2, 3)), "regression").inspect(video)
        >>> tta.predict(video).details["frame"].tolist()
        [0, 2, 4]
    """

    path: FilePath
    every: int = 1

    def __post_init__(self) -> None:
        check_count("every", self.every, 2**31)

    def __iter__(self) -> Iterator[Frame]:
        with open_track(self.path, "video") as (file, track):
            codec, aspect = track.codec_context, float(track.sample_aspect_ratio or 1)
            if codec.width * codec.height * max(aspect, 1) > limits.PIXELS:
                raise BrokenFile(
                    f"{self.path} has more than the limit of {limits.PIXELS:,} pixels."
                )
            rate, stamped = float(track.guessed_rate or 25), file.format.name != "avi"
            # AVI stores when each frame is due, but in the order of decoding.
            ticks = [] if stamped else list(_due_times(file, track))
        first, time = None, -1 / rate
        for number, raw in enumerate(decoded(self.path, "video")):
            stamp = ticks[number] if number < len(ticks) else raw.time
            first = stamp if first is None else first
            time = time + 1 / rate if stamp is None or first is None else stamp - first
            if number % self.every == 0:
                yield Frame(number, round(time, 6), raw, aspect)

    def count(self) -> int:
        """Count the frames without decoding them.

        Returns:
            The most frames that it gives, after `every`.

        Raises:
            ValueError: If the file cannot be read as a video.

        Examples:
            >>> import PIL.Image
            >>> first, *rest = (PIL.Image.new("L", (16, 16), 40 * n) for n in range(6))
            >>> first.save("clip.gif", save_all=True, append_images=rest, duration=100)
            >>> gtta.Video("clip.gif", every=2).count()
            3
        """
        with open_track(self.path, "video") as (file, track):
            return -(-sum(1 for _ in _due_times(file, track)) // self.every)

    def left_out(self) -> list[str]:
        others = other_tracks(self.path, "video")
        return were(others, "further video track", f"left out of {self.path}")


def _due_times(
    file: "av.container.InputContainer", track: "av.VideoStream"
) -> Iterator[float | None]:
    """For each packet, up to any damage, which decoding will report."""
    with suppress(require("av", "media").FFmpegError):
        for packet in filter(lambda packet: packet.size, file.demux(track)):
            yield None if packet.dts is None else float(packet.dts * packet.time_base)


def is_video(X: object) -> bool:
    """One video, or a list of them."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and all(map(is_video, X))
    is_path = isinstance(X, str | os.PathLike) and Path(X).suffix.lower() in VIDEOS
    return is_path or isinstance(X, Video)


def as_videos(X: Any, most_frames: int | None = None) -> list[Video]:
    """Thinned evenly, if they have more frames than that."""
    listed = X if isinstance(X, list | tuple) else [X]
    videos = [x if isinstance(x, Video) else Video(x) for x in listed]
    step = -(-sum(video.count() for video in videos) // most_frames) if most_frames else 1
    return [replace(video, every=video.every * max(step, 1)) for video in videos]
