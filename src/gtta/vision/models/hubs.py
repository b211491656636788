"""Models of timm and transformers, and ONNX exports of them, by name or from a folder."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gtta.core.errors import require
from gtta.core.resampling import resize
from gtta.core.specs import OutputSpec
from gtta.core.types import Array
from gtta.models.adapter import Adapter, Function
from gtta.models.hubs import NO_CLASSES, class_names, on_device, pretrained
from gtta.models.loader import HubLoader
from gtta.models.onnx import Onnx, OnnxLoader, open_session
from gtta.models.torch import TorchModule
from gtta.vision.files.pictures import prepare
from gtta.vision.models.preprocessing import Preprocessed, Recipe, processed, without_crop

if TYPE_CHECKING:
    import torch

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
    output_spec = OutputSpec("classification", "logits", class_names(names))
    return Preprocessed(TorchModule(on_device(network, device)), recipe, output_spec)


class TimmLoader(HubLoader):
    prefix = "timm"
    from_hub = staticmethod(load_timm)


def load_transformers(name: str, weights: str | None, device: str | None) -> Adapter:
    library = require("transformers", "transformers")
    config = library.AutoConfig.from_pretrained(name)
    if not (head := _head(config.to_dict())):
        raise ValueError(
            f"hf:{name} is a {(config.architectures or [config.model_type])[0]}. Name an image "
            "classifier, a segmenter, a detector or Whisper."
        )
    network = pretrained(getattr(library, config.architectures[0]), name, weights)
    network = on_device(network, device)
    output_spec, adapter = _describe(config.to_dict()), TorchModule
    if head in ("ForUniversalSegmentation", "ForInstanceSegmentation"):
        adapter = _Queries
        output_spec = OutputSpec("segmentation", "probabilities", output_spec.classes)
    processor, recipe = _preprocessing(name, config.to_dict())
    kind = _Detector if output_spec.task == "detection" else Preprocessed
    return kind(adapter(network), recipe, output_spec, processor)


class TransformersLoader(HubLoader):
    prefix = "hf"
    from_hub = staticmethod(load_transformers)


def _check_classes(count: int | None) -> None:
    if count == 0:
        raise ValueError(f"it has no classifier head. {NO_CLASSES}")


def load_onnx(path: str, device: str | None) -> object:
    """An export of timm or transformers has its preprocessing in the JSON files beside it."""
    session = open_session(path, device)
    folder = Path(path).parent
    config = json.loads((folder / "config.json").read_bytes())
    if "pretrained_cfg" in config:
        _check_classes(config.get("num_classes", config["pretrained_cfg"].get("num_classes")))
        names = class_names(config.get("label_names") or [])
        output_spec = OutputSpec("classification", "logits", names)
        return Preprocessed(Onnx(session), Recipe.of_timm(config["pretrained_cfg"]), output_spec)
    has_processor = (folder / "preprocessor_config.json").is_file()
    if has_processor and _head(config) not in (None, "ForObjectDetection"):
        recipe = _preprocessing(str(folder), config)[1]
        return Preprocessed(Onnx(session), recipe, _describe(config))
    return session


class ExportLoader(OnnxLoader):
    read = staticmethod(load_onnx)

    @classmethod
    def accepts(cls, spec: str) -> bool:
        return super().accepts(spec) and Path(spec).with_name("config.json").is_file()


def _head(config: Mapping[str, object]) -> str | None:
    return next((head for head in _HEADS if head in str(config.get("architectures"))), None)


def _describe(config: Mapping[str, Any]) -> OutputSpec:
    if config.get("problem_type") == "regression":
        return OutputSpec("regression")
    labels = sorted((int(place), name) for place, name in (config.get("id2label") or {}).items())
    multilabel = config.get("problem_type") == "multi_label_classification"
    names = class_names([name for _, name in labels]) if len(labels) > 1 else None
    return OutputSpec(_HEADS[_head(config) or ""], "logits", names, multilabel)


class _Queries(TorchModule):
    """Mask2Former gives a mask and a class for each query. Their products score each pixel."""

    def __call__(self, X: "torch.Tensor") -> "torch.Tensor":
        result = super().__call__(X)
        classes = result.class_queries_logits.float().softmax(-1)[..., :-1]  # the last is "none"
        masks = cast("torch.Tensor", resize(result.masks_queries_logits.float(), X.shape[2:]))
        scores = (classes.mT @ masks.sigmoid().flatten(2)).unflatten(2, X.shape[2:]) + 1e-12
        return scores / scores.sum(1, keepdim=True)


class _Detector(Preprocessed):
    """It gets images of one size at a time, so none is padded to another's."""

    def __init__(
        self, network: Adapter, recipe: Recipe, output_spec: OutputSpec, processor: Any
    ) -> None:
        super().__init__(network, replace(recipe, network_size=None), output_spec, processor)
        self.input_spec = replace(self.input_spec, network_size=recipe.network_size)

    def __call__(self, X: Array) -> object:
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
    steps = Preprocessed(Function(None), recipe, OutputSpec())
    ours = steps.preprocess(prepare(pixels, recipe.preparation)[None])[0]
    # A mask is wanted of the whole picture, so a segmenter's is not cropped.
    theirs = processed(processor, pixels, **without_crop(processor) if segments else {})
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.03 * theirs.std():
        raise ValueError(
            f"The {type(processor).__name__} of {name} has steps that gtta does not know. Apply "
            "it yourself, and pass its tensors with the bare network."
        )
    return processor, recipe
