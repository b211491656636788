"""A usual job for each task, on made-up inputs that nothing was tuned on.

A light model has next to no layers. It shows how our own time grows, at little cost.
"""

import json
import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
import transformers as hf
from PIL import Image, ImageDraw
from speech import SPOKEN
from table_costs import made_up
from table_models import Table, train

from gtta import Coco, SegCount, load_model
from gtta.speech.sounds import RATE, pieces

_CLASSES, _PHOTO = 10, (640, 480)


@dataclass(frozen=True)
class Inputs:
    X: Any
    y: Any
    path: Path  # the same on disk
    labels: tuple[str, Any]  # the option that names them, and its value


@dataclass(frozen=True)
class Job:
    usual: int
    model: Callable[[Path, bool], str]  # saves the usual or the light model, and gives its spec
    inputs: Callable[[Path, int, int], Inputs]  # so many, from a seed
    student: str | None  # the name to save it under
    predict: str = "predict {} -o out.csv"
    calibrates: bool = True


def _table(task: str, kind: str) -> Job:
    def rows(count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        X, y = made_up(task, 400_000, 20)
        return X[seed::4][:count].reset_index(drop=True), y[seed::4][:count]

    def model(folder: Path, light: bool) -> str:
        training = rows(300 if light else 5000, 0)
        joblib.dump(train(kind, Table("", task, *training), training, 0), folder / "model.joblib")
        return str(folder / "model.joblib")

    def inputs(path: Path, count: int, seed: int) -> Inputs:
        X, y = rows(count, seed)
        X.assign(y=y).to_csv(path.with_suffix(".csv"), index=False, float_format="%.7g")
        return Inputs(X, y, path.with_suffix(".csv"), ("--target", "y"))

    return Job(10_000, model, inputs, "student.skops")


def _scenes(folder: Path, count: int, seed: int) -> tuple[list[Path], list[Image.Image], Any]:
    """JPEG files of discs on a cloudy ground, with their instance masks and boxes."""
    folder.mkdir()
    rng, masks = np.random.default_rng(seed), []
    corners = rng.integers(0, np.subtract(_PHOTO, 30), (count, 25, 2))
    boxes = np.dstack([corners, corners + rng.integers(16, 30, (count, 25, 1))])
    for number, own in enumerate(boxes):
        clouds = rng.integers(20, 110, (24, 32, 3), np.uint8)
        image, mask = Image.fromarray(clouds).resize(_PHOTO), Image.new("L", _PHOTO)
        for name, box in enumerate(own.tolist(), 1):
            ImageDraw.Draw(image).ellipse(box, tuple(rng.integers(150, 256, 3).tolist()))
            ImageDraw.Draw(mask).ellipse(box, name)
        image.save(folder / f"{number:05}.jpg", quality=90)
        masks.append(mask)
    return sorted(folder.iterdir()), masks, boxes


def _listed(folder: Path, files: list[Path], column: str, y: Any) -> Inputs:
    table = pd.DataFrame({"file": [file.name for file in files], column: y})
    table.to_csv(folder.with_suffix(".csv"), index=False)
    return Inputs(files, y, folder, ("--labels", folder.with_suffix(".csv")))


def _photos(folder: Path, count: int, seed: int) -> Inputs:
    return _listed(folder, _scenes(folder, count, seed)[0], "label", np.arange(count) % _CLASSES)


def _masked(instances: bool) -> Callable[[Path, int, int], Inputs]:
    def inputs(folder: Path, count: int, seed: int) -> Inputs:
        files, masks, _ = _scenes(folder, count, seed)
        (home := folder.with_suffix(".masks")).mkdir()
        for file, mask in zip(files, masks, strict=True):
            (mask if instances else mask.point(lambda x: min(x, 1))).save(home / f"{file.stem}.png")
        return Inputs(files, sorted(home.iterdir()), folder, ("--masks", home))

    return inputs


def _boxed(folder: Path, count: int, seed: int) -> Inputs:
    files, _, boxes = _scenes(folder, count, seed)
    boxes[..., 2:] -= boxes[..., :2]
    size = dict(zip(("width", "height"), _PHOTO, strict=True))
    coco = {
        "images": [{"id": n, "file_name": file.name} | size for n, file in enumerate(files)],
        "categories": [{"id": 0, "name": "disc"}],
        "annotations": [
            {"id": 100 * n + k, "image_id": n, "category_id": 0, "bbox": box}
            for n, own in enumerate(boxes.tolist())
            for k, box in enumerate(own)
        ],
    }
    (path := folder.with_suffix(".json")).write_text(json.dumps(coco))
    return Inputs(*Coco(path, folder).boxes(), folder, ("--annotations", path))


def _recordings(folder: Path, count: int, seed: int) -> Inputs:
    folder.mkdir()
    said, rng = pd.read_csv(SPOKEN / "transcripts.csv"), np.random.default_rng(seed)
    said = said.iloc[np.arange(count) % len(said)]
    for number, name in enumerate(said.file):
        samples = next(pieces(SPOKEN / name)).samples
        samples = 0.8 * samples + 0.003 * rng.standard_normal(len(samples))
        with wave.open(str(folder / f"{number:05}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((samples * 32767).astype("<i2").tobytes())
    return _listed(folder, sorted(folder.iterdir()), "text", said.text.tolist())


def _saved(folder: Path, network: Any, processor: Any) -> str:
    network.save_pretrained(folder / "model")
    processor.save_pretrained(folder / "model")
    return f"hf:{folder / 'model'}"


def _classifier(folder: Path, light: bool) -> str:
    if not light:
        return "timm:resnet18.a1_in1k"
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=_CLASSES)
    processor = hf.ViTImageProcessor(size={"height": 64, "width": 64})
    return _saved(folder, hf.ResNetForImageClassification(config), processor)


def _segmenter(folder: Path, light: bool) -> str:
    """SegFormer-B0, untrained."""
    small = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = hf.SegformerConfig(**small | {"decoder_hidden_size": 8} if light else {}, num_labels=2)
    size = dict.fromkeys(("height", "width"), 64 if light else 512)
    network = hf.SegformerForSemanticSegmentation(config)
    return _saved(folder, network, hf.SegformerImageProcessor(size=size))


def _detector(folder: Path, light: bool) -> str:
    """DETR on a ResNet-18, untrained, at half its usual size."""
    widths = [8] * 4 if light else [64, 128, 256, 512]
    backbone = hf.ResNetConfig(
        embedding_size=widths[0],
        hidden_sizes=widths,
        depths=[2 - light] * 4,
        layer_type="basic",
        out_features=["stage4"],
    )
    small = dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 16)
    small |= {"encoder_layers": 1, "decoder_layers": 1}
    config = hf.DetrConfig(backbone_config=backbone, init_std=0.3, **small if light else {})
    size = {"shortest_edge": 64 if light else 400, "longest_edge": 667}
    return _saved(folder, hf.DetrForObjectDetection(config), hf.DetrImageProcessor(size=size))


def light_counter() -> torch.nn.Module:
    first, last = torch.nn.Conv2d(3, 4, 2, 2), torch.nn.Conv2d(4, 1, 1)
    return torch.nn.Sequential(first, torch.nn.BatchNorm2d(4), last)


def _counter(folder: Path, light: bool) -> str:
    known = _masked(instances=True)(folder / "annotated", 3, 9)
    counter = SegCount(light_counter() if light else None, steps=80)
    counter.fit(known.X, known.y).save(folder / "counter.safetensors")
    return str(folder / "counter.safetensors")


def _whisper(folder: Path, light: bool) -> str:
    """whisper-tiny, listening for 6 s in place of 30. That makes our share larger."""
    whole = load_model("hf:openai/whisper-tiny")
    config, weights = whole.model.config, whole.model.state_dict()
    config.max_source_positions, places = 300, "model.encoder.embed_positions.weight"
    if light:
        config.update({"d_model": 12, "encoder_ffn_dim": 12, "decoder_ffn_dim": 12})
        config.max_target_positions = 8
    network = hf.WhisperForConditionalGeneration(config)
    network.generation_config = whole.model.generation_config
    if not light:
        network.load_state_dict(weights | {places: weights[places][:300]})
    return _saved(folder, network, whole.processor)


JOBS = {
    "regression": _table("regression", "lightgbm"),
    "classification": _table("classification", "mlp"),
    "photos": Job(40, _classifier, _photos, "student"),
    "segmentation": Job(20, _segmenter, _masked(False), "student", "predict {} -o out"),
    "detection": Job(20, _detector, _boxed, None, "predict {} -o out.json", calibrates=False),
    "counting": Job(20, _counter, _masked(True), "student.safetensors", "count run {} -o out.csv"),
    "speech": Job(20, _whisper, _recordings, "student", "transcribe {} -o out.json", False),
}
