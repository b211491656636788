"""Pictures with each counted object marked, as images or as a video."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np

from gtta.core.errors import require
from gtta.files.atomic import writing

_TICKS = 60_000  # of a video's clock, in a second
_MARK = (255, 40, 160)  # a pink that few pictures hold


def marked(pixels: np.ndarray, positions: Iterable[Sequence[float]], caption: str) -> np.ndarray:
    """`pixels` are RGB bytes, and `positions` rows of (x, y)."""
    image = require("PIL.Image", "images").fromarray(pixels)
    pen, radius = require("PIL.ImageDraw", "images").Draw(image), max(min(image.size) / 120, 2)
    for x, y in positions:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), _MARK, "white")
    size = max(min(image.size) // 24, 10)
    pen.text((4, 2), caption, "white", font_size=size, stroke_width=2, stroke_fill="black")
    return np.asarray(image)


def write_video(path: Path, frames: Iterable[tuple[float, np.ndarray]]) -> None:
    """Each frame comes with its time in seconds."""
    av, track, tick = require("av", "media"), None, -1
    with writing(path) as partial, av.open(f"file:{partial}", "w") as file:
        for time, pixels in frames:
            if track is None:
                track = file.add_stream("h264" if "libx264" in av.codecs_available else "mpeg4", 25)
                codec = track.codec_context
                codec.height, codec.width = (length + length % 2 for length in pixels.shape[:2])
                codec.time_base = Fraction(1, _TICKS)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            tick = max(round(time * _TICKS), tick + 1)
            frame.pts, frame.time_base = tick, Fraction(1, _TICKS)
            file.mux(track.encode(frame))
        file.mux(track.encode() if track else [])
