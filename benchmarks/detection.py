"""DETR on COCO images, clean and damaged, beside a flip fused by ensemble-boxes."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import best_times, parse, show, updated
from ensemble_boxes import nms, non_maximum_weighted, weighted_boxes_fusion
from image_sets import damaged
from PIL import Image
from scipy import ndimage

from gtta import GTTA, Coco, Detection, load_model
from gtta.core.arrays import objects
from gtta.vision.detection.boxes import Boxes, fuse

DAMAGES = ("blur", "noise", "murky")  # a third of the damaged images has each
DAMAGED_SHRINK = 0.6  # 480 px in place of 800, the least that DETR was trained on, to save time
TUNING_IMAGES = 60
PEERS = [
    (fusion, overlap)
    for fusion in (weighted_boxes_fusion, non_maximum_weighted, nms)
    for overlap in (0.55, 0.65, 0.75)
]


def detr(shrink: float, folder: Path) -> Any:
    """Its outputs are kept on disk, since methods and splits share most of their passes."""
    model = load_model("hf:facebook/detr-resnet-50")
    size, forward = model.input_spec.network_size, model.model.forward
    model.input_spec = replace(
        model.input_spec, network_size=lambda own: np.multiply(size(own), shrink)
    )
    folder.mkdir(exist_ok=True)

    def one(image: torch.Tensor) -> np.ndarray:
        path = folder / f"{hashlib.sha1(image.contiguous().numpy()).hexdigest()}.npy"
        if not path.exists():
            found = forward(image[None])
            np.save(path, torch.cat([found.logits, found.pred_boxes], 2)[0].numpy())
        return np.load(path)

    def remembering(images: torch.Tensor) -> Any:
        from transformers.models.detr.modeling_detr import DetrObjectDetectionOutput

        found = torch.tensor(np.array([one(image) for image in images]))
        return DetrObjectDetectionOutput(logits=found[..., :-4], pred_boxes=found[..., -4:])

    model.model.forward = remembering
    return model


def made_up() -> tuple[Any, list[np.ndarray], list[dict[str, Any]]]:
    """Bright squares, and a function that boxes whatever is bright."""

    def model(images: np.ndarray) -> list[dict[str, Any]]:
        found = (ndimage.find_objects(ndimage.label(x.mean(0) > 0.4)[0]) for x in images)
        boxes = [[(x.start, y.start, x.stop, y.stop) for y, x in own] for own in found]
        return [{"boxes": b, "scores": [0.9] * len(b), "labels": [1] * len(b)} for b in boxes]

    images, labels = np.full((TUNING_IMAGES + 20, 32, 32, 3), 30, np.uint8), []
    for image, (x, y) in zip(
        images, np.random.default_rng(0).integers(2, 18, (80, 2)), strict=True
    ):
        image[y : y + 12, x : x + 12] = 220
        labels.append({"boxes": [[x, y, x + 12, y + 12]], "labels": [1]})
    return model, list(map(Image.fromarray, images)), labels


def spoiled(images: list[Any]) -> list[Any]:
    tensors = (torch.tensor(np.array(image)).permute(2, 0, 1)[None] for image in images)
    floats = (damaged(x, DAMAGES[place % 3], place)[0] for place, x in enumerate(tensors))
    return [Image.fromarray((255 * x).round().byte().permute(1, 2, 0).numpy()) for x in floats]


def with_flip(plain: GTTA, images: list[Any]) -> dict[str, np.ndarray]:
    """Each of the peer's ways to fuse an image's boxes with those of its mirror image."""
    mirrored = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in images]
    pairs = list(zip(*(plain.predict(x).value for x in (images, mirrored)), strict=True))

    def fused(fusion: Any, overlap: float, image: Any, pair: Any) -> Boxes:
        first, second = ((own["boxes"] / (image.size * 2)).clip(0, 1) for own in pair)
        boxes = [first, second[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]]
        if not len(first) or not len(second):
            return Boxes.of(pair[0])
        with warnings.catch_warnings(action="ignore"):
            rest = ([own[key] for own in pair] for key in ("scores", "labels"))
            boxes, scores, labels = fusion(boxes, *rest, iou_thr=overlap)
        return Boxes(boxes * (image.size * 2), scores, labels.astype(int))

    return {
        f"{fusion.__name__}, {overlap}": objects(
            fused(fusion, overlap, *each) for each in zip(images, pairs, strict=True)
        )
        for fusion, overlap in PEERS
    }


def score_methods(options: Any, condition: str) -> list[dict[str, Any]]:
    if options.quick:
        model, images, labels = made_up()
    else:
        folder = options.data / "coco"
        files, labels = Coco(folder / "instances.json", folder / "images").boxes()
        images = [Image.open(file).convert("RGB") for file in files]
        model = detr(1 if condition == "clean" else DAMAGED_SHRINK, options.results / "detr")
    images = objects(images if condition == "clean" else spoiled(images))
    labels, metric = objects(labels), Detection().metrics["map"]
    targets, plain = Detection().targets(labels), GTTA(model, budget=1).inspect(list(images[:1]))
    peers, rows = with_flip(plain, list(images)), []
    # Each split of damaged images restores them anew, so only one is affordable.
    for seed in options.seeds[: None if condition == "clean" else 1]:
        tuning, test = np.split(
            np.random.default_rng(seed).permutation(len(images)), [TUNING_IMAGES]
        )

        def add(method: str, found: np.ndarray, passes: float, choice: str = "") -> None:
            case = {"condition": condition, "seed": seed, "method": method, "choice": choice}
            rows.append(case | {"mAP": 100 * metric(targets[test], found), "passes": passes})

        def add_ours(method: str, tta: GTTA) -> None:
            prediction = tta.predict(list(images[test]))
            choice = "; ".join(str(step.view) for step in tta.plan_.mixture.steps)
            add(method, objects(map(Boxes.of, prediction.value)), prediction.passes.mean(), choice)

        add_ours("plain", plain)
        best = max(peers, key=lambda name: metric(targets[tuning], peers[name][tuning]))
        add("flip + ensemble-boxes", peers[best][test], 2, best)
        for budget in (2, 4):
            tta = GTTA(model, budget=budget).tune(list(images[tuning]), labels[tuning])
            add_ours(f"ours, budget={budget}", tta)
    return rows


def fusion_time(repeats: int) -> None:
    rng, ratios = np.random.default_rng(0), {}
    for classes in (1, 20):
        corners = (
            np.sort(rng.random((100, 2, 2)), axis=1).reshape(100, 4) * [0.3]
            + rng.random((100, 1)) * 0.6
        )
        corners[:, 2:] += 0.05
        labels = rng.integers(classes, size=100)
        views = [
            Boxes(corners + rng.uniform(0, 0.01, (100, 4)), rng.random(100), labels)
            for _ in range(8)
        ]
        lists = [[getattr(view, key) for view in views] for key in ("boxes", "scores", "labels")]
        ours, theirs = best_times(
            [
                lambda: fuse(views, np.full(8, 1 / 8), 0.65),
                lambda: weighted_boxes_fusion(*lists, iou_thr=0.65),
            ],
            repeats,
        )
        ratios[f"{classes} classes"] = theirs / ours
    show("Fusing 8 views of 100 boxes: ensemble-boxes' time ÷ ours", pd.Series(ratios), 1)


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(__doc__, ["clean", "damaged", "cost"], argv)
    if conditions := [part for part in options.only if part != "cost"]:
        runs = (score_methods(options, condition) for condition in conditions)
        table = updated(options.results / "detection.csv", runs, ["condition", "seed", "method"])
        show("Each split", table)
        show("Mean of the splits", table.groupby(["condition", "method"])[["mAP", "passes"]].mean())
    if "cost" in options.only:
        fusion_time(2 if options.quick else 20)


if __name__ == "__main__":
    main()
