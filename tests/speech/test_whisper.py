"""The plain pass of a Whisper, as people ship it, is transformers' own greedy decoding."""

from copy import deepcopy

import numpy as np
import pytest
from media import WHISPER, spoken
from scipy import signal
from test_speech import SAID, brief, words
from transformers import GenerationConfig

from gtta import GTTA, Speech
from gtta.speech.sounds import RATE, is_steady, pieces
from gtta.speech.transcripts import Tokens, Transcript

GERMAN, TRANSLATE, TRANSCRIBE, NO_TIMES = 50261, 50358, 50359, 50363


@pytest.fixture
def model(monkeypatch):
    network = brief().model
    monkeypatch.setattr(network, "generation_config", deepcopy(network.generation_config))
    monkeypatch.setattr(network.config, "max_target_positions", 24)
    return brief()


def ours(model, clip, language=None):
    tta = GTTA(model, Speech(language=language, beams=1), budget=1).inspect()
    data = tta.planner.open(tta.plan_, [clip])
    return tta.planner.engine(tta.plan_).run(data, tta.plan_.mixture).mean[0]


def tokens_of(found):
    """As many as `theirs` gives at most."""
    return [*found.prompt, *found.ids[:19]]


def theirs(model, clip, **options):
    """With the prompt."""
    features = model.processor(clip, sampling_rate=RATE, return_tensors="pt").input_features
    found = model.model.generate(
        features[..., :600], max_new_tokens=19, return_dict_in_generate=True, **options
    )
    return found["sequences"][0].tolist()


@WHISPER
@pytest.mark.parametrize(
    ("settings", "language", "prompt"),
    [
        ({}, None, [50259, TRANSCRIBE]),
        ({"language": "german"}, None, [GERMAN, TRANSCRIBE]),
        ({"language": "<|de|>", "task": "translate"}, None, [GERMAN, TRANSLATE]),
        ({"language": "fr", "task": "translate"}, "de", [GERMAN, TRANSLATE]),
        ({"task": "translate"}, None, [50259, TRANSLATE]),
        (
            {"forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE], [3, NO_TIMES]]},
            None,
            [GERMAN, TRANSLATE],
        ),
        ({"repetition_penalty": 5.0, "no_repeat_ngram_size": 1}, None, [50259, TRANSCRIBE]),
    ],
    ids=str,
)
def test_the_generation_config_is_obeyed(model, settings, language, prompt):
    for name, value in settings.items():
        setattr(model.model.generation_config, name, value)
    clip = np.tile(spoken("1-1"), 2 if "repetition_penalty" in settings else 1)
    (found,) = ours(model, clip, language).pieces
    assert found.prompt[1:3] == prompt
    assert tokens_of(found) == theirs(model, clip, language=language)


@WHISPER
def test_a_config_that_names_nothing_leaves_the_task_out(model, monkeypatch):
    model.model.generation_config.forced_decoder_ids = None
    monkeypatch.setattr(model.model.config, "forced_decoder_ids", None)
    (found,) = ours(model, spoken("1-1")).pieces
    assert tokens_of(found) == theirs(model, spoken("1-1"))


@WHISPER
def test_a_model_of_english_alone_gets_no_language_or_task(model):
    model.model.generation_config.is_multilingual = False
    assert ours(model, spoken("1-1")).pieces[0].prompt == [50258, NO_TIMES]
    with pytest.raises(ValueError, match="no language 'de'"):
        ours(model, spoken("1-1"), "de")


@WHISPER
def test_a_translation_has_english_words(model):
    model.model.generation_config.task = "translate"
    ids = np.array([*model.tokenizer.encode(" Colourful kangaroos", add_special_tokens=False), 0])
    tokens = Tokens("zh", model.prompts.tokens("zh", "zh"), ids, *np.ones((3, len(ids))))
    found = model.transcript(tokens, next(pieces(spoken("1-1"))))
    assert [word.text for word in found.words] == [" Colourful", " kangaroos"]
    assert (found.language, found.normalise("colour")) == ("zh", "color")


@WHISPER
@pytest.mark.parametrize("heads", [None, [[9, 0], [11, 3]], [[3, 0], [3, 19]]], ids=str)
def test_a_bare_config_or_heads_that_the_model_lacks(model, monkeypatch, heads):
    if heads:
        model.model.generation_config.alignment_heads = heads
    else:
        model.model.generation_config = GenerationConfig()
        monkeypatch.setattr(model.model.config, "forced_decoder_ids", None)
    found = ours(model, spoken("1-1"))
    assert (words(found.text), found.language) == (words(SAID["1-1"]), "en")
    assert 0 <= found.words[0].start < found.words[-1].end < 3


def noise(kind, length):
    """Of power 1."""
    seconds, white = np.arange(length) / RATE, np.random.default_rng(0).standard_normal(length)
    waves = {
        "hum": np.sin(2 * np.pi * 60 * seconds),
        "overtones": sum(np.sin(2 * np.pi * 50.1 * k * seconds + k) / k for k in range(1, 8)),
        "whistle": np.sin(2 * np.pi * 1000 * seconds),
        "rumble": signal.sosfilt(signal.butter(4, 120, fs=RATE, output="sos"), white),
        "hiss": signal.sosfilt(signal.butter(6, 5000, "high", fs=RATE, output="sos"), white),
    }
    return np.float32(waves[kind] / waves[kind].std())


@WHISPER
@pytest.mark.parametrize("kind", ["hum", "overtones", "whistle", "rumble", "hiss"])
def test_speech_under_steady_noise_that_is_18_decibels_louder(model, kind):
    clip = 0.2 * spoken("1-1")
    loud = noise(kind, len(clip)) * clip.std() * 10 ** (18 / 20)
    (found,) = ours(model, clip + loud).pieces
    assert tokens_of(found) == theirs(model, clip + loud)
    assert "weather" in model.tokenizer.decode(found.ids)
    assert is_steady(loud)
    assert is_steady(0.2 * noise(kind, 30 * RATE))


@WHISPER
def test_hum_alone_gives_no_words(model):
    assert ours(model, 0.3 * noise("hum", 3 * RATE)).words == []


def test_the_distance_between_transcripts():
    def said(ids, chance=0.8):
        ones = np.ones(len(ids))
        return Transcript([], [Tokens("en", [], np.array(ids), chance * ones, ones, ones)], str)

    teacher = said([1, 2, 3, 4])
    others = (
        teacher,
        said([1, 2, 3, 4], 0.9),
        said([1, 2, 3, 4], 0.6),
        said([1, 3, 4]),
        said([9] * 8),
    )
    assert [Speech().distance(x, teacher) for x in others] == pytest.approx([0, 0, 0.04, 0.25, 2])
