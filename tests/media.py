"""Writes real video and sound files, and makes up scenes of discs to count."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest

from gtta import SegCount
from gtta.speech.sounds import RATE, pieces

WHISPER = pytest.mark.downloads("openai/whisper-tiny")
RESNET = pytest.mark.downloads("timm/resnet18.a1_in1k")
SPOKEN = Path(__file__).parent / "speech" / "recordings"


def spoken(name):
    return next(pieces(SPOKEN / f"{name}.ogg")).samples


def write_sound(path, samples, codec, rate=RATE, layout="mono"):
    with av.open(str(path), "w") as file:
        # With its bit reservoir, the MP3 encoder can overrun its buffer at the end of a file.
        options = {"reservoir": "0"} if codec == "mp3" else {}
        track = file.add_stream(codec, rate, options, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.rate, frame.pts = RATE, 0
        file.mux(track.encode(frame))
        file.mux(track.encode())
    return path


def write_video(path, frames, milliseconds=None, rotation=0, codec="h264", **options):
    with av.open(str(path), "w", options=options) as file:
        track = file.add_stream(codec, 10, height=frames[0].shape[0], width=frames[0].shape[1])
        track.codec_context.bit_rate = 2_000_000
        if milliseconds:
            track.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            track.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if milliseconds:
                frame.pts, frame.time_base = milliseconds[number], Fraction(1, 1000)
            file.mux(track.encode(frame))
        file.mux(track.encode())
    return path


def discs(count, seed, size=(64, 64), radius=6):
    """Bright discs with dark rims, some of which touch, and their instance masks."""
    rng, grid = np.random.default_rng(seed), np.indices(size)
    images, masks = [], []
    for _ in range(count):
        centres = []
        for centre in rng.uniform(radius, np.subtract(size, radius), (rng.integers(1, 9), 2)):
            if all(np.hypot(*(centre - other)) > 1.8 * radius for other in centres):
                centres.append(centre)
        away = np.hypot(*(grid[:, None] - np.transpose(centres)[..., None, None])) / radius
        masks.append(np.where(away.min(0) < 1, away.argmin(0) + 1, 0))
        grey = 40 + (masks[-1] > 0) * (190 - 90 * away.min(0)) + rng.normal(0, 8, size)
        images.append(np.dstack([grey] * 3).clip(0, 255).astype(np.uint8))
    return images, masks


def small_network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    first = nn.Conv2d(3, 6, 5, 2, 2), nn.BatchNorm2d(6), nn.ReLU()
    return nn.Sequential(*first, nn.Conv2d(6, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 1))


@cache
def counter():
    return SegCount(small_network(), steps=150).fit(*discs(30, 0))
