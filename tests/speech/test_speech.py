import json
import re
import shutil
from copy import deepcopy
from functools import cache
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from media import SPOKEN, WHISPER, spoken, write_sound, write_video
from scipy.signal import correlate

import gtta
from gtta import GTTA, Speech, load_model, views
from gtta.models.export import export
from gtta.speech import subtitles
from gtta.speech.sounds import RATE, pieces, spectrogram
from gtta.speech.task import by_length
from gtta.speech.transcripts import Tokens, Word

SPEC = "hf:openai/whisper-tiny"
SAID = dict(
    line.split(".ogg,") for line in (SPOKEN / "transcripts.csv").read_text().splitlines()[1:]
)


@cache
def whisper():
    return load_model(SPEC)


@cache
def brief():
    """The same weights, listening for 6 s in place of 30, which is several times as fast."""
    model = deepcopy(whisper())
    model.model.config.max_source_positions, places = 300, model.model.model.encoder.embed_positions
    places.weight, places.num_embeddings = torch.nn.Parameter(places.weight[:300], False), 300
    model.model.config.max_target_positions = 16
    return model


@cache
def plain():
    return GTTA(whisper(), Speech(beams=1), budget=1).inspect()


def words(text):
    return whisper().tokenizer.normalize(text).split()


def at(seconds, length, name="2-2"):
    """A phrase that ends at that time, in a clip of that length."""
    clip, phrase = np.zeros(round(length * RATE), np.float32), spoken(name)
    phrase = phrase[: np.flatnonzero(np.abs(phrase) > 0.01)[-1]]
    clip[round(seconds * RATE) - len(phrase) :][: len(phrase)] = phrase
    return clip


@WHISPER
def test_one_pass_is_transformers_greedy_decoding():
    model, clip = whisper(), spoken("2-1")
    features = model.processor(clip, sampling_rate=RATE, return_tensors="pt").input_features
    frames = spectrogram(clip, 80)
    ours = (np.maximum(frames, frames.max() - 8).T + 4) / 4
    assert ours == pytest.approx(features[0, :, : len(frames)].numpy(), abs=2e-3)
    heard = model([(frames, next(pieces(clip)))])[0]
    ids = model.spell(SAID["2-1"], heard, "en")
    with torch.no_grad():
        logits = model.model(features, decoder_input_ids=torch.tensor(ids[None, :-1])).logits[0, 3:]
        theirs = logits[:, : model.end + 1].log_softmax(-1)[range(len(ids) - 4), ids[4:]]
        assert model.log_probabilities(heard, ids).numpy() == pytest.approx(
            theirs.numpy(), abs=0.01
        )
    assert words(plain().predict(clip).value[0]) == words(SAID["2-1"])


@WHISPER
def test_beam_search_finds_a_likelier_text_than_greedy_decoding():
    X = noisy(4, 5, level=0.12)[0]
    greedy, beams = (
        GTTA(brief(), Speech(language="en", beams=n), budget=1).predict(X) for n in (1, 4)
    )
    gains = [
        np.log(a).mean() - np.log(b).mean() for a, b in zip(beams.mean, greedy.mean, strict=True)
    ]
    assert max(gains) > 1e-3
    assert min(gains) > -1e-3
    heard = brief()([(spectrogram(x.samples, 80), x) for x in pieces(X[0])])[0]
    found = brief().decode([heard, heard], np.full(2, 0.5), "en", 4)
    with torch.no_grad():  # each token's chance is that of its own text, and no other beam's
        again = brief().log_probabilities(heard, np.append(found.prompt, found.ids)).exp()
    assert found.probabilities[1:-1] == pytest.approx(again[1:-1].numpy(), rel=0.2)


@WHISPER
def test_the_built_in_plan_transcribes_paths_with_times_and_confidences():
    found = GTTA(whisper()).predict([SPOKEN / "1-1.ogg"])
    assert words(found.value[0]) == words(SAID["1-1"])
    assert (found.passes[0], found.details["language"]) == (4, ["en"])
    own = found.details["words"][0]
    assert "".join(word.text for word in own).strip() == found.value[0]
    assert all(a.start <= a.end <= b.start < 3 for a, b in pairwise(own))
    assert found.uncertainty[0] == pytest.approx(1 - np.mean([word.confidence for word in own]))


@WHISPER
def test_a_word_late_in_a_long_clip_is_kept_with_its_time():
    found = plain().predict([at(33.2, 35) + at(3, 35, "1-1")])
    assert words(found.value[0]) == words(f"{SAID['1-1']} {SAID['2-2']}")
    assert max(word.end - word.start for word in found.details["words"][0]) < 1
    assert found.details["words"][0][-1].start == pytest.approx(32.7, abs=0.5)


@WHISPER
def test_a_slower_view_loses_no_word_at_the_end():
    tta = GTTA(whisper(), Speech(language="en"), views=[views.Speed(0.9)]).inspect()
    only = tta.plan_.mixture.steps[1:]
    outcome = tta.planner.engine(tta.plan_).run(
        tta.planner.open(tta.plan_, [at(28.8, 29)]), type(tta.plan_.mixture)(only)
    )
    assert words(outcome.mean[0].text)[-1] == "banana"


@pytest.mark.parametrize("seed", range(5))
def test_long_speech_is_cut_in_pauses_and_loses_no_sample(seed):
    rng, phrases = np.random.default_rng(seed), list(map(spoken, SAID))
    clip = np.concatenate([phrases[n] for n in rng.integers(4, size=50)])
    own = list(pieces(clip))
    assert np.array_equal(np.concatenate([piece.samples for piece in own]), clip)
    assert max(piece.seconds for piece in own) <= 30
    for piece in own[1:]:
        assert np.abs(clip[round(piece.start * RATE) - 800 :][:1600]).max() < 0.01


@WHISPER
def test_silence_and_hiss_give_no_text(rng):
    clips = [np.zeros(3 * RATE), 0.05 * rng.standard_normal(2 * RATE), np.zeros(5)]
    assert plain().predict(clips).value == ["", "", ""]


@WHISPER
def test_a_transcript_does_not_depend_on_the_batch():
    tta, short = GTTA(brief(), budget=2).inspect(), spoken("1-2")
    alone = tta.predict([short])
    together = tta.predict([np.append(spoken("2-1"), spoken("2-2")), short, np.zeros(900)])
    assert alone.value[0] == together.value[1]
    assert alone.mean[0] == pytest.approx(together.mean[1], abs=1e-3)


FORMS = [
    ("a.wav", "pcm_s16le", 44_100, "stereo"),
    ("b.WAV", "pcm_s24le", 96_000, "5.1"),
    ("a.flac", "flac", 22_050, "mono"),
    ("a.mp3", "mp3", 44_100, "stereo"),
    ("a.m4a", "aac", 48_000, "stereo"),
    ("a.ogg", "libopus", 48_000, "stereo"),
    ("a.mkv", "pcm_s16le", 32_000, "stereo"),
]


@pytest.mark.parametrize(("name", "codec", "rate", "layout"), FORMS)
def test_every_format_and_rate_reads_as_the_same_sound(tmp_path, name, codec, rate, layout):
    clip = spoken("1-1")
    read = next(pieces(write_sound(tmp_path / name, clip, codec, rate, layout))).samples
    assert 0 <= len(read) - len(clip) + 2 < 0.05 * RATE
    match = correlate(read, clip).max()  # at any lag, since an encoder may add a delay
    assert match / np.linalg.norm(read) / np.linalg.norm(clip) > 0.95


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    with av.open(str(path := tmp_path / "a.wav"), "w") as file:
        file.metadata["title"] = "cafX"
        track = file.add_stream("pcm_s16le", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.full((1, RATE), 8192, np.int16), "s16", "mono")
        frame.rate = RATE
        file.mux(track.encode(frame))
    assert b"cafX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("latin-1")))
    assert next(pieces(path)).samples.tolist() == [0.25] * RATE


def test_a_gap_in_the_track_keeps_later_times_right(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        track = file.add_stream("pcm_s16le", RATE, layout="mono")
        for second in (0, 3):
            frame = av.AudioFrame.from_ndarray(np.full((1, RATE), 9000, np.int16), "s16", "mono")
            frame.rate, frame.pts = RATE, second * RATE
            file.mux(track.encode(frame))
    samples = next(pieces(tmp_path / "a.mkv")).samples
    assert (samples[RATE // 2 :: RATE] > 0).tolist() == [True, False, False, True]


def test_channels_that_would_cancel_are_not_mixed():
    clip = spoken("1-1")
    assert np.array_equal(next(pieces(np.stack([clip, -clip]))).samples, clip)


@WHISPER
def test_stereo_at_44_khz_gives_the_same_transcript(tmp_path):
    clip = spoken("1-1")
    path = write_sound(tmp_path / "a.wav", clip, "pcm_s16le", 44_100, "stereo")
    assert (
        len(set(plain().predict([path, clip, np.int16(32767 * np.stack([clip, clip], 1))]).value))
        == 1
    )


def tokens(ids, chance):
    return Tokens(
        "en", [], np.array(ids), np.full(len(ids), chance), np.ones(len(ids)), np.zeros(len(ids))
    )


def test_the_papers_vote():
    same = [tokens([1, 2], 0.9), tokens([7, 7, 7], 1.0), tokens([1, 3], 0.5), tokens([4, 3], 0.5)]
    found = by_length(same, np.full(4, 0.25))
    assert (found.ids.tolist(), found.agreement.tolist()) == ([1, 3], [0.5, 0.5])
    differing = [tokens([5] * length, 0.5) for length in (2, 3, 1)]
    assert by_length(differing, np.full(3, 1 / 3)).ids.tolist() == [5, 5]


def louder(batch, rng):
    return batch + 0.001 * rng.standard_normal(batch.shape)


@WHISPER
@pytest.mark.parametrize(
    "view",
    [
        views.Subspace(0.1, n=2, keep_residual=False, noise="independent"),
        views.Chain(views.Gain(), views.Delay(), views.Restore(), views.Mask()),
        views.Custom(louder, n=2),
    ],
    ids=lambda view: type(view).__name__,
)
def test_views_change_what_is_heard_and_are_saved(view, tmp_path):
    X = [spoken("1-1"), spoken("2-1")]
    tta = GTTA(brief(), Speech(combine="length"), views=view).fit(X)
    tta.save(tmp_path / "plan")
    found, again = (
        x.predict(X[:1]) for x in (tta, GTTA.load(tmp_path / "plan", brief(), views=[louder]))
    )
    assert "weather" in found.value[0]
    assert found.mean[0] == pytest.approx(again.mean[0])
    assert found.mean[0][0] != GTTA(brief(), budget=1).predict(X[:1]).mean[0][0]


def noisy(count, seed, level=0.04):
    rng, names = np.random.default_rng(seed), np.resize(list(SAID), count)
    clips = [spoken(name) + level * rng.standard_normal(len(spoken(name))) for name in names]
    return clips, [SAID[name].upper() for name in names]


@WHISPER
def test_tuning_measures_the_word_error_rate_with_an_interval():
    tta = GTTA(brief(), Speech(language="en"), views=[views.Speed(0.9)]).tune(*noisy(20, 0))
    report = tta.report_
    assert report.metric == "word error rate"
    assert 0 < report.change.before < 1.5
    assert report.change.after <= report.change.before
    assert np.isfinite(report.change.interval).all()
    page = GTTA(brief(), budget=2).evaluate(*noisy(4, 1, level=0.2)).to_html()
    assert page.count("<mark>") > 1


@WHISPER
def test_a_student_learns_the_transcripts_and_loads_without_gtta(tmp_path):
    from transformers import WhisperForConditionalGeneration

    X, y = noisy(4, 2, level=0.1)
    tta = GTTA(brief(), Speech(language="en"), budget=2).inspect()
    student = tta.distill(
        X[:2], labelled=(X, list(SAID.values())), validation=(X, y), epochs=8, rate=0.002
    )
    scores = tta.distill_report_.scores["word error rate"]
    assert scores["student"] < scores["plain"]
    student.model.config.max_target_positions = 448
    export(student, tmp_path / "student")
    loaded = WhisperForConditionalGeneration.from_pretrained(tmp_path / "student")
    assert torch.equal(loaded.proj_out.weight, student.model.proj_out.weight)
    assert not torch.equal(loaded.proj_out.weight, brief().model.proj_out.weight)


@WHISPER
@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: plain().predict([np.full(900, 3000.0)]), "floats from -1 to 1"),
        (lambda: plain().predict([np.full(900, np.nan)]), "finite"),
        (lambda: plain().predict([SPOKEN / "transcripts.csv"]), "no audio file"),
        (lambda: plain().predict([]), "empty"),
        (lambda: plain().evaluate([spoken("1-1")], [None]), "not text"),
        (lambda: GTTA(brief(), Speech(language="english")).inspect(), "no language 'english'"),
        (lambda: GTTA(brief(), views=views.Flip()).inspect(), "not a view for recordings"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_subtitles_keep_text_as_text():
    said = [
        (" <b>a-->b", 3599.9996, 3600.4, 0.2),
        (" {\\an8}&c.", 3600.4, 3601, 1),
        (" d", 3601, 3601, 1),
    ]
    own = [dict(zip(("text", "start", "end", "confidence"), word, strict=True)) for word in said]
    assert "".join(subtitles.as_vtt(own, 0.4)) == (
        "WEBVTT\n\n01:00:00.000 --> 01:00:01.000\n[&lt;b&gt;a--&gt;b?] {\\an8}&amp;c.\n\n"
        "01:00:01.000 --> 01:00:01.200\nd\n\n"
    )
    number, times, text = "".join(subtitles.as_srt(own)).splitlines()[:3]
    assert (number, times) == ("1", "01:00:00,000 --> 01:00:01,000")
    assert not set(text) & set("<>{}")


def test_cues_end_with_sentences_and_leave_no_word_alone():
    text = (
        "Margaret, said Mr. Hale. He returned from showing his guest downstairs and could not help "
        "watching it."
    )
    said = [Word(f" {x}", n / 4, (n + 1) / 4, 1) for n, x in enumerate(text.split())]
    cues = [cue.split("\n", 2)[2] for cue in gtta.subtitles(said).strip().split("\n\n")]
    assert cues[0] == "Margaret, said Mr. Hale."
    assert [len(cue.split()) for cue in cues[1:]] == [6, 7]
    assert " ".join(cues).split() == text.split()


@WHISPER
def test_the_command(cli):
    Path("talks").mkdir()
    shutil.copy(SPOKEN / "1-1.ogg", "talks/first talk.ogg")
    write_sound("talks/long.mp3", at(33.2, 35) + at(3, 35, "2-1"), "mp3", 44_100, "stereo")
    write_video("talks/mute.mp4", [np.zeros((16, 16, 3), np.uint8)])
    options = "-m", SPEC, "--budget", 1
    assert "mute.mp4 has no audio track" in cli(
        "transcribe", "talks", *options, "--format", "srt", "-o", "out", code=3
    )
    assert sorted(path.name for path in Path("out").iterdir()) == ["first talk.srt", "long.srt"]
    assert re.search(r"2\n[\d:,]+ --> 00:00:3[34],\d+\n.*banana", Path("out/long.srt").read_text())
    found = json.loads(cli("transcribe", "talks/first talk.ogg", *options, "--json"))
    assert words(found["text"]) == words(SAID["1-1"])
    assert set(found["words"][0]) == {"text", "start", "end", "confidence"}
    Path("said.csv").write_text("File;Transcript\nfirst talk;THE WEATHER IS BAD TODAY\n")
    Path("talks/mute.mp4").unlink()
    report = json.loads(
        cli("evaluate", "talks", "-m", "test_speech:BRIEF", "--labels", "said.csv", "--json")
    )
    assert 0.2 <= report["scores"]["word error rate"]["plain"] < 2
    assert "Name a folder" in cli("transcribe", "talks", *options, "-o", "both.vtt", code=1)


def __getattr__(name):
    """For `--model test_speech:BRIEF`, without loading it for every run of the tests."""
    if name == "BRIEF":
        return brief()
    raise AttributeError(name)


@WHISPER
def test_a_saved_model_can_be_scored_with_or_without_its_spellings(tmp_path):
    export(whisper(), tmp_path / "saved")
    assert load_model(f"hf:{tmp_path}/saved").tokenizer.normalize("Colour.").strip() == "color"
    (tmp_path / "saved" / "normalizer.json").unlink()
    assert load_model(f"hf:{tmp_path}/saved").tokenizer.normalize("Colour.").strip() == "colour"
