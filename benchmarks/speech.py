"""Whisper on clean, noisy and telephone speech: greedy, beam search, the paper's and ours."""

import hashlib
import sys
import tempfile
import wave
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import pandas as pd
import torch
import transformers
from common import best_times, parse, peak_memory, show, updated
from scipy import signal, stats

from gtta import GTTA, Speech, load_model, views
from gtta.speech.sounds import RATE, pieces
from gtta.tuning.comparison import compare

CONDITIONS, NOISE_DB = ("clean", "noise", "telephone"), 15
PASSES, PAPER_SIGMA = 4, 0.1
METHODS = ["greedy", "built-in", "one-beam", "beam", "paper", "rover", "tuned", "student"]
WER = Speech().metrics["wer"]
SPOKEN = Path(__file__).parents[1] / "tests" / "speech" / "recordings"


def utterances(options: Any) -> pd.DataFrame:
    folder = SPOKEN if options.quick else options.data / "speech"
    table = pd.read_csv(folder / "transcripts.csv")
    files = [folder / ("" if options.quick else "audio") / name for name in table.file]
    table["samples"] = [np.concatenate([x.samples for x in pieces(file)]) for file in files]
    table["speaker"] = table.file.str.split("-").str[0]
    return table.assign(half=pd.factorize(table.speaker, sort=True)[0] % 2)


def spoiled(samples: np.ndarray, condition: str, seed: int) -> np.ndarray:
    if condition == "noise":
        noise = np.random.default_rng(seed).standard_normal(len(samples))
        samples = samples + noise * samples.std() * 10 ** (-NOISE_DB / 20)
    elif condition == "telephone":  # 300 to 3,400 Hz, at 8 kHz, in 8 bits of μ-law
        band = signal.butter(6, (300, 3400), "bandpass", fs=RATE, output="sos")
        narrow = signal.resample_poly(signal.sosfilt(band, samples), 1, 2)
        levels = np.rint(127 * np.log1p(255 * np.abs(narrow)) / np.log(256)) / 127
        samples = signal.resample_poly(np.sign(narrow) * (256**levels - 1) / 255, 2, 1)
    return samples.astype(np.float32)


def remembering(size: str) -> Any:
    """The model, whose encoder runs once on each input, since the methods share many."""
    model, seen = load_model(f"hf:openai/whisper-{size}"), {}
    forward = model.model.model.encoder.forward

    def encode(input_features: torch.Tensor, **options: Any) -> Any:
        if (key := hashlib.sha1(input_features.contiguous().numpy()).digest()) not in seen:
            seen[key] = forward(input_features)[0]
        return transformers.modeling_outputs.BaseModelOutput(seen[key])

    model.model.model.encoder.forward = encode
    return model


def greedy(model: Any) -> GTTA:
    return GTTA(model, Speech(language="en", beams=1), budget=1).inspect()


def generate(model: Any, samples: np.ndarray, beams: int) -> str:
    """By transformers itself, with the same cap on looping as ours."""
    features = model.processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
    most = min(int(10 + 30 * len(samples) / RATE), 440)
    ids = model.model.generate(features, language="en", num_beams=beams, max_new_tokens=most)
    return model.tokenizer.decode(ids[0], skip_special_tokens=True)


def rover(texts: Sequence[str]) -> str:
    """The texts are aligned to the first, which wins ties, and vote on each word and gap."""
    first = texts[0].split()
    slots = [[] for _ in range(2 * len(first) + 1)]
    for text in texts:
        own, words = [""] * len(slots), text.split()
        for chunk in jiwer.process_words(texts[0], text).alignments[0]:
            found = words[chunk.hyp_start_idx : chunk.hyp_end_idx]
            if chunk.type == "insert":
                own[2 * chunk.ref_start_idx] = " ".join(found)
            for place, word in zip(
                range(chunk.ref_start_idx, chunk.ref_end_idx), found, strict=False
            ):
                own[2 * place + 1] = word
        for slot, word in zip(slots, own, strict=True):
            slot.append(word)
    return " ".join(filter(None, (max(slot, key=slot.count) for slot in slots)))


def score_methods(options: Any, size: str, condition: str) -> list[dict[str, Any]]:
    table, model, rows = utterances(options), remembering(size), []
    table["samples"] = [spoiled(x, condition, seed) for seed, x in enumerate(table.samples)]
    english, normalise = Speech(language="en"), model.tokenizer.normalize

    def add(method: str, part: pd.DataFrame, found: Any, choice: str = "") -> None:
        texts = getattr(found, "value", found)
        for place, (file, true, text) in enumerate(zip(part.file, part.text, texts, strict=True)):
            edits = jiwer.process_words(normalise(true), normalise(text))
            wrong = edits.substitutions + edits.deletions
            row = {"model": size, "condition": condition, "method": method, "file": file}
            row |= {
                "errors": wrong + edits.insertions,
                "words": wrong + edits.hits,
                "choice": choice,
            }
            if texts is not found:
                row |= {"doubt": found.uncertainty[place], "logs": np.log(found.mean[place]).mean()}
            rows.append(row)

    X, built_in = list(table.samples), GTTA(model, english).inspect()
    if "greedy" in options.only:
        add("greedy", table, greedy(model).predict(X))
    if "built-in" in options.only:
        add("built-in", table, built_in.predict(X))
    if "one-beam" in options.only:
        add("views, one beam", table, GTTA(model, Speech(language="en", beams=1)).predict(X))
    if "beam" in options.only:
        add("beam", table, [generate(model, samples, PASSES) for samples in X])
    if "rover" in options.only:
        own = [step.view for step in built_in.plan_.mixture.steps]
        changed = ([v.change(x, {}, None) if v.moves else x for x in X] for v in own)
        each = (map(normalise, greedy(model).predict(x).value) for x in changed)
        add("rover", table, list(map(rover, zip(*each, strict=True))))
    for half in (0, 1):
        tuning, test = table[table.half == half], table[table.half != half]
        if "paper" in options.only:
            view = views.Subspace(PAPER_SIGMA, n=PASSES, keep_residual=False, noise="independent")
            paper = GTTA(model, Speech(language="en", combine="length"), views=view)
            add("paper", test, paper.fit(list(tuning.samples)).predict(list(test.samples)))
        if {"tuned", "student"} & set(options.only):
            tta = GTTA(model, english).tune(
                list(tuning.samples), tuning.text, groups=tuning.speaker
            )
            choice = "; ".join(str(step.view) for step in tta.plan_.mixture.steps)
            add("tuned", test, tta.predict(list(test.samples)), choice)
        if "student" in options.only:
            teacher = GTTA(load_model(f"hf:openai/whisper-{size}"), english)
            teacher.plan_ = tta.plan_
            student = teacher.distill(list(tuning.samples), epochs=1 if options.quick else None)
            add("student", test, greedy(student).predict(list(test.samples)))
    return rows


def summarise(runs: pd.DataFrame) -> None:
    def changes(part: pd.DataFrame) -> pd.DataFrame:
        found, by_method = {}, part.set_index(["method", "model", "condition", "file"])
        for method in part.method.unique():
            own = by_method.loc[method]
            base, files = (
                by_method.loc["greedy"].loc[own.index],
                own.index.get_level_values("file"),
            )
            change = compare(
                WER,
                *(x[["errors", "words"]].to_numpy() for x in (base, own)),
                pd.factorize(files)[0],
            )
            found[method] = 100 * np.array([change.after, change.estimate, *change.interval])
        return pd.DataFrame(found, ["WER", "change", "low", "high"]).T

    title = "Word error rate (%), and its change from greedy (%) with a 95% interval"
    show(title, runs.groupby(["model", "condition"])[list(runs)].apply(changes), 1)
    kind = runs.condition.where(runs.condition == "clean", "damaged").rename("speech")
    show("The same, pooled", runs.groupby(kind)[list(runs)].apply(changes), 1)
    ranks = {}
    for case, part in runs.groupby(["model", "condition"]):
        ours, base = (part[part.method == method] for method in ("built-in", "greedy"))
        if ours.empty:
            continue
        ranks[case] = {
            "uncertainty": stats.spearmanr(ours.doubt, ours.errors / ours.words)[0],
            "its log-probability": stats.spearmanr(-ours.logs, ours.errors / ours.words)[0],
            "greedy's, with its errors": stats.spearmanr(-base.logs, base.errors / base.words)[0],
        }
    show("Spearman's correlation with an utterance's error rate", pd.DataFrame(ranks).T)


def costs(options: Any) -> None:
    table, model = utterances(options), load_model("hf:openai/whisper-tiny")
    X = list(table.samples[:: 3 if options.quick else 13])
    ours, plain = GTTA(model, Speech(language="en")).inspect(), greedy(model)
    one_beam = GTTA(model, Speech(language="en", beams=1)).inspect()
    actions = [
        lambda: ours.predict(X),
        lambda: one_beam.predict(X),
        lambda: [generate(model, x, 1) for x in X],
        lambda: [plain.predict(x) for x in X],
    ]
    times = np.array(best_times(actions, 1 if options.quick else 2))
    names = ["4 beams", "1 beam"], ["by transformers", "by gtta"]
    ratios = pd.DataFrame(times[:2, None] / PASSES / times[2:], *names)
    show("Time for 4 views ÷ 4 plain transcriptions, one after another", ratios)


def memory(options: Any) -> None:
    table = utterances(options)
    found, speech = {}, np.concatenate(list(table.samples))
    with tempfile.TemporaryDirectory() as name:
        for seconds in (2,) if options.quick else (120, 1200):
            with wave.open(f"{name}/{seconds}.wav", "wb") as file:
                file.setparams((1, 2, RATE, 0, "NONE", ""))
                file.writeframes(
                    (np.resize(speech, seconds * RATE) * 32767).astype("<i2").tobytes()
                )
            command = f"-m gtta transcribe {seconds}.wav -m hf:openai/whisper-tiny"
            found[seconds] = peak_memory([sys.executable, *command.split()], Path(name))
    show("gtta transcribe on so many seconds", pd.DataFrame(found, ["seconds", "peak MiB"]).T, 0)


def main(argv: Sequence[str] | None = None) -> None:
    parts = [*METHODS, "cost", "memory"]
    options = parse(__doc__, parts, argv, models=["tiny", "base"], conditions=CONDITIONS)
    transformers.logging.set_verbosity_error()
    if set(options.only) & set(METHODS):
        runs = (score_methods(options, *x) for x in product(options.models, options.conditions))
        summarise(
            updated(options.results / "speech.csv", runs, ["model", "condition", "method", "file"])
        )
    if "cost" in options.only:
        costs(options)
    if "memory" in options.only:
        memory(options)


if __name__ == "__main__":
    main()
