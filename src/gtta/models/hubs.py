"""Models of timm and transformers, and ONNX exports of them, by name or from a folder."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gtta.description import Gives
from gtta.errors import require, some
from gtta.geometry import resize
from gtta.inputs.pictures import prepare
from gtta.models.base import Adapter
from gtta.models.function import Function
from gtta.models.onnx import Onnx, open_session
from gtta.models.preprocessing import Preprocessed, Recipe, class_names, processed, without_crop
from gtta.models.torch import TorchModule
from gtta.models.whisper import Whisper

_NO_CLASSES = "It gives features, and no classes. Name a checkpoint that was trained for a task."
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
    _check_classes(network.num_classes)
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
    gives, adapter = _describe(config.to_dict()), TorchModule
    if head in ("ForUniversalSegmentation", "ForInstanceSegmentation"):
        adapter, gives = _Queries, Gives("segmentation", "probabilities", gives.classes)
    processor, recipe = _preprocessing(name, config.to_dict())
    kind = _Detector if gives.task == "detection" else Preprocessed
    return kind(adapter(network), recipe, gives, processor)


def _with_weights(kind: Any, name: str, weights: str | None) -> Any:
    network, found = kind.from_pretrained(name, output_loading_info=True)
    if weights is not None:
        require("safetensors.torch", "transformers").load_model(network, weights)
        return network
    # transformers fills in a missing head at random, and only logs that.
    head = {x for x, _ in network.named_parameters() if not x.startswith(network.base_model_prefix)}
    if lacking := sorted(head & set(found["missing_keys"])):
        raise ValueError(f"it has no weights for its head ({some(lacking, 2)}). {_NO_CLASSES}")
    return network


def _check_classes(count: int | None) -> None:
    if count == 0:
        raise ValueError(f"it has no classifier head. {_NO_CLASSES}")


def load_onnx(path: str, device: str | None) -> Any:
    """An export of timm or transformers has its preprocessing in the JSON files beside it."""
    session = open_session(path, device)
    folder = Path(path).parent
    file = folder / "config.json"
    config = json.loads(file.read_bytes()) if file.is_file() else {}
    if "pretrained_cfg" in config:
        _check_classes(config.get("num_classes", config["pretrained_cfg"].get("num_classes")))
        gives = Gives("classification", "logits", class_names(config.get("label_names") or []))
        return Preprocessed(Onnx(session), Recipe.of_timm(config["pretrained_cfg"]), gives)
    has_processor = (folder / "preprocessor_config.json").is_file()
    if has_processor and _head(config) not in (None, "ForObjectDetection"):
        recipe = _preprocessing(str(folder), config)[1]
        return Preprocessed(Onnx(session), recipe, _describe(config))
    return session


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


def _preprocessing(name: str, config: Mapping[str, Any]) -> tuple[Any, Recipe]:
    """A model's image processor, and the same steps in a form that views can come between."""
    processor = require("transformers", "onnx").AutoImageProcessor.from_pretrained(name)
    channels, segments = config.get("num_channels") or 3, _head(config) != "ForImageClassification"
    recipe = Recipe.of_processor(processor, channels, segments)
    # A step that was not measured would pass unseen, as lower accuracy.
    down, across, channel = np.ogrid[:240, :320, :channels]
    pixels = (128 + 60 * (np.sin(down / 23 + channel) + np.cos(across / 31))).astype(np.uint8)
    steps = Preprocessed(Function(None), recipe, Gives())
    ours = steps.preprocess(prepare(pixels, recipe.preparation)[None])[0]
    # A mask is wanted of the whole picture, so a segmenter's is not cropped.
    theirs = processed(processor, pixels, **without_crop(processor) if segments else {})
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.03 * theirs.std():
        raise ValueError(
            f"The {type(processor).__name__} of {name} has steps that gtta does not know. Apply "
            "it yourself, and pass its tensors with the bare network."
        )
    return processor, recipe
