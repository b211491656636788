"""Saves a model in its framework's own safe format, which loads without gtta."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from gtta.errors import require, some
from gtta.files.atomic import check_new_folder, writing, writing_folder
from gtta.models.base import comes_from
from gtta.models.torch import TorchModule

Save = Callable[[Any, str], Any]


def _formats(model: Any) -> dict[str, Save]:
    """By the name's suffix. An empty one stands for a folder."""
    if hasattr(model, "rule_"):
        return {".safetensors": type(model).save}
    if getattr(model, "processor", None):
        return {"": _transformers}
    if TorchModule.accepts(getattr(model, "model", None)) and hasattr(model, "recipe"):
        return {"": _timm, ".safetensors": _weights}
    if TorchModule.accepts(model):
        return {".safetensors": _weights}
    if comes_from(model, "catboost"):
        return {".cbm": _own}
    formats: dict[str, Save] = {".skops": _skops} if hasattr(model, "get_params") else {}
    if comes_from(model, "lightgbm"):
        formats[".txt"] = _own
    if comes_from(model, "xgboost"):
        formats |= dict.fromkeys((".json", ".ubj"), _own)
    return formats


def check_exportable(model: Any, path: Path) -> None:
    """Fail now, before any work."""
    formats = _formats(model)
    if not formats:
        raise TypeError(
            f"A {type(getattr(model, 'model', model)).__name__} cannot be trained. Pass --student."
        )
    if path.suffix.lower() not in formats and not ("" in formats and not path.is_file()):
        names = [f"FILE{suffix}" if suffix else "FOLDER" for suffix in formats]
        raise ValueError(f"This model is saved as {some(names)}. Name one with --out, not {path}.")
    if path.suffix.lower() == ".skops":
        require("skops.io", "skops")
    if "" in formats and path.suffix.lower() not in formats.keys() - {""}:
        if path.suffix.lower() == ".safetensors":
            raise ValueError(f"This model is saved as a folder, and {path} names a file.")
        check_new_folder(path)


def export(model: Any, path: Path) -> None:
    formats = _formats(model)
    suffix = path.suffix.lower() if path.suffix.lower() in formats else ""
    with (writing if suffix else writing_folder)(path) as partial:
        formats[suffix](model, str(partial))


def _own(model: Any, path: str) -> None:
    getattr(model, "booster_", model).save_model(path)


def _weights(model: Any, path: str) -> None:
    import torch
    from safetensors.torch import save_model

    module = model if TorchModule.accepts(model) else model.model
    save_model(deepcopy(module).to(memory_format=torch.contiguous_format), path)


def _timm(model: Any, path: str) -> None:
    from timm.models._hub import save_for_hf

    names = model.gives.classes
    settings = None if names is None else {"label_names": names.tolist()}
    save_for_hf(model.model, path, settings, safe_serialization=True)


def _transformers(model: Any, path: str) -> None:
    model.model.save_pretrained(path)
    model.processor.save_pretrained(path)


def _skops(model: Any, path: str) -> None:
    require("skops.io", "skops").dump(model, path)
