"""Models of timm and transformers, and ONNX exports of them, by name or from a folder."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gtta.description import Gives
from gtta.errors import require
from gtta.geometry import resize
from gtta.inputs.pictures import prepare
from gtta.models.base import Adapter
from gtta.models.onnx import Onnx, open_session
from gtta.models.preprocessing import Preprocessed, Recipe, class_names
from gtta.models.torch import TorchModule
from gtta.models.whisper import Whisper

_HEADS = {
    "ForImageClassification": "classification",
    "ForSemanticSegmentation": "segmentation",
    "ForUniversalSegmentation": "segmentation",
    "ForInstanceSegmentation": "segmentation",
    "ForObjectDetection": "detection",
}


def load_timm(name: str, weights: str | None, device: str | None) -> Adapter:
    timm, data = require("timm", "images"), require("timm.data", "images")
    if weights is None:
        network = timm.create_model(f"local-dir:{name}" if Path(name).is_dir() else name, True)
    else:
        state = require("safetensors.torch", "images").load_file(weights)
        head = np.ravel(timm.get_pretrained_cfg(name).classifier)[0]
        network = timm.create_model(name, num_classes=len(state.get(f"{head}.weight", ())))
        network.load_state_dict(state)
    names = network.pretrained_cfg.get("label_names") or []
    if not names and weights is None and (subset := data.infer_imagenet_subset(network)):
        names = data.ImageNetInfo(subset).label_descriptions()
    recipe = Recipe.of_timm(data.resolve_model_data_config(network))
    gives = Gives("classification", "logits", class_names(names))
    return Preprocessed(TorchModule(on_device(network, device)), recipe, gives)


def load_transformers(name: str, weights: str | None, device: str | None) -> Adapter:
    library = require("transformers", "transformers")
    config = library.AutoConfig.from_pretrained(name)
    if config.model_type == "whisper":
        network = _with_weights(library.WhisperForConditionalGeneration, name, weights)
        return Whisper(on_device(network, device), library.WhisperProcessor.from_pretrained(name))
    if not (head := _head(config.to_dict())):
        raise ValueError(
            f"hf:{name} is a {(config.architectures or [config.model_type])[0]}. Name an image "
            "classifier, a segmenter, a detector or Whisper."
        )
    network = on_device(
        _with_weights(getattr(library, config.architectures[0]), name, weights), device
    )
    processor = library.AutoImageProcessor.from_pretrained(name)
    gives = _describe(config.to_dict())
    adapter = TorchModule
    if head in ("ForUniversalSegmentation", "ForInstanceSegmentation"):
        adapter, gives = _Queries, Gives("segmentation", "probabilities", gives.classes)
    recipe = Recipe.of_processor(processor.to_dict(), gives.task in ("segmentation", "detection"))
    model = Preprocessed(adapter(network), recipe, gives, processor)
    _check_against(processor, model, name)
    return (
        _Detector(adapter(network), recipe, gives, processor)
        if gives.task == "detection"
        else model
    )


def _with_weights(kind: Any, name: str, weights: str | None) -> Any:
    network = kind.from_pretrained(name)
    if weights is not None:
        require("safetensors.torch", "transformers").load_model(network, weights)
    return network


def load_onnx(path: str, device: str | None) -> Any:
    """An export of timm or transformers has its preprocessing in the JSON files beside it."""
    session = open_session(path, device)
    config, processor = (
        _settings(Path(path).with_name(name))
        for name in ("config.json", "preprocessor_config.json")
    )
    if "pretrained_cfg" in config:
        gives = Gives("classification", "logits", class_names(config.get("label_names") or []))
        return Preprocessed(Onnx(session), Recipe.of_timm(config["pretrained_cfg"]), gives)
    if processor and _head(config) not in (None, "ForObjectDetection"):
        gives = _describe(config)
        recipe = Recipe.of_processor(processor, gives.task == "segmentation")
        return Preprocessed(Onnx(session), recipe, gives)
    return session


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def on_device(network: Any, device: str | None) -> Any:
    import torch

    return network.eval().to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def _head(config: Mapping[str, Any]) -> str | None:
    return next((head for head in _HEADS if head in str(config.get("architectures"))), None)


def _describe(config: Mapping[str, Any]) -> Gives:
    if config.get("problem_type") == "regression":
        return Gives("regression")
    labels = sorted((int(place), name) for place, name in (config.get("id2label") or {}).items())
    multilabel = config.get("problem_type") == "multi_label_classification"
    names = class_names([name for _, name in labels]) if len(labels) > 1 else None
    return Gives(_HEADS[_head(config) or ""], "logits", names, multilabel)


class _Queries(TorchModule):
    """Mask2Former gives a mask and a class for each query. Their products score each pixel."""

    def __call__(self, X: Any) -> Any:
        result = super().__call__(X)
        classes = result.class_queries_logits.float().softmax(-1)[..., :-1]  # the last is "none"
        masks = resize(result.masks_queries_logits.float(), X.shape[2:]).sigmoid()
        scores = (classes.mT @ masks.flatten(2)).unflatten(2, X.shape[2:]) + 1e-12
        return scores / scores.sum(1, keepdim=True)


class _Detector(Preprocessed):
    """It gets images of one size at a time, so none is padded to another's."""

    def __init__(self, network: Adapter, recipe: Recipe, gives: Gives, processor: Any) -> None:
        super().__init__(network, replace(recipe, network_size=None), gives, processor)
        self.needs = replace(self.needs, network_size=recipe.network_size)

    def __call__(self, X: Any) -> Any:
        result, sizes = super().__call__(X), [tuple(X.shape[-2:])] * len(X)
        result.logits, result.pred_boxes = result.logits.float(), result.pred_boxes.float()
        return self.processor.post_process_object_detection(result, 0.0, sizes)


def _check_against(processor: Any, model: Preprocessed, name: str) -> None:
    """A processor may do more than its settings show, which would pass unseen as lower accuracy."""
    down, across, channel = np.ogrid[:240, :320, : model.recipe.preparation.channels]
    pixels = (128 + 60 * (np.sin(down / 23 + channel) + np.cos(across / 31))).astype(np.uint8)
    ours = model.preprocess(prepare(pixels, model.recipe.preparation)[None])
    theirs = processor(images=[pixels], return_tensors="pt")["pixel_values"].numpy()
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.03 * theirs.std():
        raise ValueError(
            f"The {type(processor).__name__} of hf:{name} has steps that gtta does not know. Apply "
            "it yourself, and pass its tensors with the bare network."
        )
