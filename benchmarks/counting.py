"""SegCount on nuclei, with TTA and as a student, beside three baselines with the same training."""

import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import counting_peers as peers
import numpy as np
import pandas as pd
import torch
from common import parse, peak_memory, show, updated
from image_sets import damaged
from paper import PASSES, SIGMAS, algorithm_1
from PIL import Image

from gtta import GTTA, SegCount
from gtta.vision.counting.instances import count_instances

SIZES = (140, 30, 130)  # images to train, to choose and tune, and to test; the rest are unlabelled
BASELINES = ["components", "watershed", "detector"]
Part = tuple[list[np.ndarray], list[np.ndarray]]


def nuclei(data: Path) -> Part:
    files = pd.read_csv(data / "nuclei" / "counts.csv").file
    images = [np.array(Image.open(data / "nuclei" / "images" / f).convert("RGB")) for f in files]
    return images, [np.array(Image.open(data / "nuclei" / "masks" / f), int) for f in files]


def made_up(count: int) -> Part:
    rng, (down, across) = np.random.default_rng(0), np.indices((48, 48))
    masks = np.zeros((count, 48, 48), int)
    for mask in masks:
        for number, (y, x) in enumerate(rng.integers(6, 42, (rng.integers(1, 5), 2)), 1):
            mask[np.hypot(down - y, across - x) < 5] = number
    return [np.dstack([40 + 150 * (mask > 0)] * 3).astype(np.uint8) for mask in masks], list(masks)


def murky(images: list[np.ndarray]) -> list[np.ndarray]:
    tensors = (torch.tensor(image).permute(2, 0, 1)[None] for image in images)
    floats = (damaged(x, "murky", place)[0] for place, x in enumerate(tensors))
    return [(255 * x).round().byte().permute(1, 2, 0).numpy() for x in floats]


def split(options: Any, condition: str, seed: int) -> list[Part]:
    images, masks = made_up(64) if options.quick else nuclei(options.data)
    images = murky(images) if condition == "murky" else images
    ends = np.cumsum((20, 20, 12) if options.quick else SIZES)
    parts = np.split(np.random.default_rng(seed).permutation(len(images)), ends)
    return [([images[row] for row in rows], [masks[row] for row in rows]) for rows in parts]


def trained(
    options: Any, name: str, counter: SegCount, parts: list[Part]
) -> tuple[SegCount, float]:
    """With the processor's seconds that it took. It is read from the results, if it is there."""
    path = options.results / f"counter-{name}.safetensors"
    if not path.exists():
        start = time.process_time()
        counter.fit(*parts[0], validation=parts[1]).save(path)
        path.with_suffix(".seconds").write_text(str(time.process_time() - start))
    return SegCount.load(path), float(path.with_suffix(".seconds").read_text())


def by_algorithm_1(counter: SegCount, train: Part, validation: Part, X: Any, quick: bool) -> Any:
    """In the subspace of patches, since the images differ in size. Validation chooses σ."""

    def fitted(sigma: float, passes: int) -> GTTA:
        view = algorithm_1(sigma, n=passes, patch=4, variance=1)
        return GTTA(counter, views=view).fit(train[0])

    def error(sigma: float) -> float:
        return fitted(sigma, 2).evaluate(*validation).scores["MAE"]["tta"]

    return fitted(min(SIGMAS, key=error), 2 if quick else PASSES).predict(X).value


def score_methods(options: Any, condition: str, seed: int) -> list[dict[str, Any]]:
    parts = train, validation, (X, masks), (unlabelled, _) = split(options, condition, seed)
    true, case = np.array(list(map(count_instances, masks))), f"{condition}-{seed}"
    settings = {"seed": seed} | ({"steps": 8} if options.quick else {})
    (counter, seconds), counts = trained(options, case, SegCount(**settings), parts), {}
    if "peers" in options.only:
        whole = SegCount(erosion=0, second_erosion=0, **settings)
        whole = trained(options, f"{case}-whole", whole, parts)[0]
        counts["components"] = peers.by_components(whole, validation, X)
        counts["watershed"] = peers.by_watershed(whole, validation, X)
    if "detector" in options.only:
        counts["detector"] = peers.by_detector(train, validation, X, seconds, seed)
    if {"ours", "student"} & set(options.only):
        tta = GTTA(counter, seed=seed).tune(*validation)
        counts |= {"SegCount": counter.predict(X), "with TTA": tta.predict(X).value}
    if "paper" in options.only:
        counts["paper's TTA"] = by_algorithm_1(counter, train, validation, X, options.quick)
    if "student" in options.only:
        quick = {"epochs": 1} if options.quick else {}
        with warnings.catch_warnings(action="ignore"):  # a refused student is the original
            student = tta.distill(unlabelled, labelled=train, validation=validation, **quick)
        counts["student"] = student.predict(X)
    facts = {"condition": condition, "seed": seed, "seconds": seconds}
    return [facts | {"method": k, "MAE": np.abs(x - true).mean()} for k, x in counts.items()]


def summarise(runs: pd.DataFrame) -> None:
    errors = runs.pivot(index=["condition", "seed"], columns="method", values="MAE")
    show("Mean absolute error of the counts", errors)
    means = errors.groupby("condition").mean()
    show("Mean of the splits", means)
    best = means.reindex(columns=BASELINES).min(axis=1)
    show("Change from the best baseline (%)", 100 * (means.div(best, axis=0) - 1), 1)
    show("Seconds of one core that training took", runs.groupby("condition").seconds.mean(), 0)


def video_memory(frames: int) -> None:
    import av

    images, masks = made_up(8)
    with tempfile.TemporaryDirectory() as name:
        SegCount(steps=8).fit(images, masks).save(Path(name, "counter.safetensors"))
        found = {}
        for count in (frames, 10 * frames):
            with av.open(f"{name}/{count}.mp4", "w") as file:
                track = file.add_stream("mpeg4", 25, width=192, height=144)
                for number in range(count):
                    pixels = np.tile(images[number % 8], (3, 4, 1))
                    file.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
                file.mux(track.encode())
            options = f"count run {count}.mp4 -m counter.safetensors --budget 2 -o {count}.csv"
            found[count] = peak_memory([sys.executable, "-m", "gtta", *options.split()], Path(name))
    show("gtta count run on so many frames", pd.DataFrame(found, ["seconds", "peak MiB"]).T, 0)


def main(argv: Sequence[str] | None = None) -> None:
    parts = ["peers", "detector", "ours", "paper", "student", "cost"]
    options = parse(__doc__, parts, argv, conditions=["clean", "murky"])
    if set(options.only) - {"cost"}:
        runs = (score_methods(options, c, s) for s, c in product(options.seeds, options.conditions))
        summarise(updated(options.results / "counting.csv", runs, ["condition", "seed", "method"]))
    if "cost" in options.only:
        video_memory(2 if options.quick else 200)


if __name__ == "__main__":
    main()
