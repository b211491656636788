"""Videos and recordings are what a player gives, and each file of a folder is accounted for."""

import json
import os
import shutil
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from media import SPOKEN, WHISPER, spoken, write_sound
from PIL import Image
from test_speech import SAID, brief, words

from gtta import GTTA, Recording, Video
from gtta.core.errors import BrokenFile
from gtta.jobs.sources import Sources
from gtta.speech.reader import SpeechReader
from gtta.speech.sounds import RATE, pieces
from gtta.vision.reader import ImageReader
from gtta.vision.streams import one_by_one

BRIGHTNESS, BRIEF = ("-m", "test_video:brightness"), ("-m", "test_speech:BRIEF")
LATIN_1 = os.fsdecode(b"caf\xe9")
GREY = np.full((32, 48, 3), 100, np.uint8)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="a name must be UTF-8 here")


def write(path, pixels=GREY, codec="h264", form=None, turn=None, tracks=1, **settings):
    """Five equal frames on each track."""
    with av.open(str(path), "w", form) as file:
        size = {"height": pixels.shape[0], "width": pixels.shape[1]}
        streams = [file.add_stream(codec, 25, **size) for _ in range(tracks)]
        for track in streams:
            for name, value in settings.items():
                setattr(track.codec_context, name, value)
            if turn:
                track.set_display_rotation(turn[0], hflip=turn[1])
        for track in streams:
            for _ in range(5):
                layout = "rgb24" if pixels.dtype == np.uint8 else "rgb48le"
                file.mux(track.encode(av.VideoFrame.from_ndarray(pixels, layout)))
            file.mux(track.encode())
    return path


def shown(path):
    return next(iter(Video(path))).picture.pixels


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_every_display_matrix_with_wide_pixels(tmp_path, degrees, mirrored):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:8, :16] = 255
    path = write(tmp_path / "a.mp4", stored, turn=(degrees, mirrored), sample_aspect_ratio=2)
    expected = np.rot90(stored.repeat(2, axis=1), degrees // 90)
    assert np.array_equal(shown(path) > 127, (expected[:, ::-1] if mirrored else expected) > 0)


@pytest.mark.parametrize(("aspect", "width"), [(2, 96), (Fraction(2, 3), 32)])
def test_pixels_that_are_not_square(tmp_path, aspect, width):
    assert shown(write(tmp_path / "a.mkv", sample_aspect_ratio=aspect)).shape == (32, width, 3)


@pytest.mark.parametrize("layout", ["yuv420p10le", "gbrp12le", "gray16le"])
def test_deep_video_keeps_its_levels(tmp_path, layout):
    ramp = np.broadcast_to(np.linspace(0, 65535, 1024)[:, None], (16, 1024, 3)).astype(np.uint16)
    pixels = shown(write(tmp_path / "a.mkv", ramp.copy(), "ffv1", pix_fmt=layout))
    assert pixels.dtype == np.uint16
    assert len(np.unique(pixels[0, :, 0])) > 800
    assert pixels / 65535 == pytest.approx(ramp / 65535, abs=0.005)


def test_any_format_in_a_folder_is_read_and_the_rest_is_counted(cli):
    Path("in").mkdir()
    forms = {
        "a.mp4": ("h264", None),
        "b.mpg": ("mpeg2video", None),
        "c.MTS": ("h264", "mpegts"),
        "d.wmv": ("wmv2", None),
        "e.unheard": ("h264", "matroska"),
        "f": ("mpeg2video", "vob"),
    }
    for name, (codec, form) in forms.items():
        write(Path("in", name), GREY, codec, form, tracks=1 + (name == "a.mp4"))
    Path("in/notes.txt").write_text("Some words.\n" * 100)
    cli("tune", "in/e.unheard", *BRIGHTNESS, "--task", "regression", "--budget", 1)
    cli("predict", "in", *BRIGHTNESS, "--plan", "plan.gtta", "-o", "out.csv")
    table = pd.read_csv("out.csv")
    assert table.file.tolist() == np.repeat(list(forms), 5).tolist()
    assert table.prediction.to_numpy() == pytest.approx(100, abs=3)
    source = ImageReader(Path("in"), Sources())
    source.unlabelled(None)
    assert source.left_out == [
        "1 file was passed over as no image or video: 'notes.txt'.",
        f"1 further video track was left out of {Path('in/a.mp4')}.",
    ]


def test_a_further_video_track_is_told_in_python(tmp_path, capsys):
    assert len(list(one_by_one(write(tmp_path / "a.mkv", tracks=3)))) == 5
    assert "2 further video tracks were left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile a.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n"),
        ("live.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n"),
        ("%d.png", "not this, but 1.png"),
    ],
)
def test_no_other_file_is_opened(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write("a.ts"), Image.fromarray(GREY).save("1.png"), Path(name).write_text(text)
    with pytest.raises(BrokenFile, match=r"is a playlist or other text|cannot be decoded"):
        shown(name)


def write_wav(path, count):
    with Path(path).open("wb") as raw, wave.open(raw, "wb") as file:
        file.setparams((1, 2, 44_100, 0, "NONE", ""))
        file.writeframes(b"\1\1" * count)


def test_a_recording_is_refused_for_its_true_reason(tmp_path):
    write_wav(tmp_path / "none.wav", 0), write_wav(odd := tmp_path / "codec.wav", 900)
    odd.write_bytes(odd.read_bytes()[:20] + b"\x77\x77" + odd.read_bytes()[22:])
    write_wav(fast := tmp_path / "rate.wav", 900)
    fast.write_bytes(fast.read_bytes()[:27] + b"\x7f" + fast.read_bytes()[28:])
    (tmp_path / "void.mp3").touch(), write(tmp_path / "mute.mp4")
    (tmp_path / "link.wav").symlink_to("gone.wav")
    for name, cause in {
        "none.wav": "track of .* is empty",
        "codec.wav": "no decoder",
        "rate.wav": "Hz, which FFmpeg cannot resample",
        "void.mp3": "is empty",
        "mute.mp4": "no audio track",
        "link.wav": "link to gone.wav, which does not exist",
    }.items():
        with pytest.raises(BrokenFile, match=cause):
            next(pieces(tmp_path / name))


@pytest.mark.parametrize(("name", "codec"), [("a.au", "pcm_s16be"), ("a.caf", "pcm_s24le")])
def test_rarer_sound_formats(tmp_path, name, codec):
    read = next(pieces(write_sound(tmp_path / name, spoken("1-1"), codec))).samples
    assert read == pytest.approx(spoken("1-1"), abs=1e-3)


@WHISPER
def test_a_speaker_on_each_of_two_tracks(cli):
    with av.open("call.mkv", "w") as file:
        tracks = {name: file.add_stream("flac", RATE, layout="mono") for name in ("1-1", "2-1")}
        for name, track in tracks.items():
            track.metadata["title"] = f"speaker {name[0]}"
        for name, track in tracks.items():
            frame = av.AudioFrame.from_ndarray(spoken(name)[None], "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            file.mux([*track.encode(frame), *track.encode()])
    named = "1 (speaker 1, flac), 2 (speaker 2, flac)"
    assert f"{named}. Choose one with --track" in cli("transcribe", "call.mkv", *BRIEF, code=1)
    assert f"no audio track 3, only {named}" in cli(
        "transcribe", "call.mkv", *BRIEF, "--track", 3, code=1
    )
    assert "coffee" in cli("transcribe", "call.mkv", *BRIEF, "--budget", 1, "--track", 2)
    source = SpeechReader(Path("call.mkv"), Sources(track=2))
    assert source.left_out == ["1 further audio track was left out."]
    tta = GTTA(brief(), budget=1)
    found = tta.predict([Recording("call.mkv", track) for track in (1, 2)]).value
    assert [("weather" in x, "coffee" in x) for x in found] == [(True, False), (False, True)]
    with pytest.raises(ValueError, match="2 audio tracks"):
        tta.predict("call.mkv")


def with_strays(suffix, make):
    """A folder with a good file, one with a Latin-1 name, and three that cannot be opened."""
    Path("in").mkdir()
    make(f"in/good{suffix}"), shutil.copy(f"in/good{suffix}", f"in/{LATIN_1}{suffix}")
    Path(f"in/link{suffix}").symlink_to("gone")
    Path(f"in/loop{suffix}").symlink_to(f"loop{suffix}")
    os.mkfifo(f"in/pipe{suffix}")
    Path("labels.csv").write_text("file,label\ngood,1\ncafé,2\nlink,3\n", "utf-8")


def names_the_strays(errors):
    return [errors.count(f"Skipped: in/{name}") for name in ("link", "loop", "pipe")] == [1] * 3


@on_linux
@pytest.mark.parametrize("suffix", [".png", ".mp4"])
def test_stray_files_among_images_and_videos(cli, suffix):
    with_strays(suffix, write if suffix == ".mp4" else Image.fromarray(GREY).save)
    Path(f"in/bad{suffix}").write_bytes(b"\0?")
    tune = "tune", "in", *BRIGHTNESS, "--task", "regression", "--budget", 1, "--report", "a.html"
    assert names_the_strays(cli(*tune, code=3))
    planned = "in", *BRIGHTNESS, "--plan", "plan.gtta"
    assert names_the_strays(cli("predict", *planned, "-o", "out.csv", code=3))
    assert set(pd.read_csv("out.csv").file) == {f"café{suffix}", f"good{suffix}"}
    if suffix == ".png":
        assert names_the_strays(cli("evaluate", *planned, "--labels", "labels.csv", code=3))
        source = ImageReader(Path("in"), Sources(labels=Path("labels.csv")))
        assert source.with_any_labels()[1] == ["1", "2"]
        assert source.left_out == [
            "1 image was left out as not in labels.csv.",
            "1 label was left out, as an image was skipped.",
        ]


@on_linux
@WHISPER
def test_stray_files_among_recordings(cli):
    with_strays(".ogg", lambda path: shutil.copy(SPOKEN / "1-1.ogg", path))
    write_wav("in/short.wav", 10), write_wav("in/none.wav", 0), Path("in/notes.pdf").touch()
    errors = cli("transcribe", "in", *BRIEF, "--budget", 1, "-o", "out.json", code=3)
    assert names_the_strays(errors)
    assert (
        "1 file was passed over"
        in cli("transcribe", "in", *BRIEF, "--budget", 1, code=3).splitlines()[-2]
    )
    found = {x["file"]: words(x["text"]) for x in json.loads(Path("out.json").read_bytes())}
    assert found == {
        "café.ogg": words(SAID["1-1"]),
        "good.ogg": words(SAID["1-1"]),
        "short.wav": [],
    }
    assert names_the_strays(cli("tune", "in", *BRIEF, "--budget", 1, code=3))
    labelled = "in", *BRIEF, "--plan", "plan.gtta", "--labels", "labels.csv"
    assert names_the_strays(cli("evaluate", *labelled, "--report", "a.html", code=3))
    source = SpeechReader(Path("in"), Sources(labels=Path("labels.csv")))
    assert source.labelled(None)[1] == ["1", "2"]
    assert source.left_out == [
        "1 file was passed over as no recording: 'notes.pdf'.",
        "1 recording was left out as not in labels.csv.",
        "1 transcript was left out, as a recording was skipped.",
    ]
