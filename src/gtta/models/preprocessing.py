"""Image models that bring their own preprocessing, as timm and transformers describe it.

Resizing comes before the views, as a `Preparation`. The crop and the normalisation come after.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gtta.arrays import Array, Constant
from gtta.description import Gives, Preparation
from gtta.geometry import resize
from gtta.models.base import Adapter, Save
from gtta.models.torch import save_weights

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}


@dataclass(frozen=True)
class Recipe:
    preparation: Preparation
    mean: Sequence[float]  # of pixels from 0 to 1
    std: Sequence[float]
    reverses_colours: bool = False
    # For a segmenter, whose views work at the picture's own size: the size that the network takes.
    network_size: Callable[[Sequence[int]], Sequence[int]] | None = None

    @classmethod
    def of_timm(cls, config: Mapping[str, Any]) -> Self:
        channels, *size = config["input_size"]
        if (mode := config.get("crop_mode") or "center") not in ("center", "squash"):
            raise ValueError(f"timm's crop mode {mode!r} is not supported. Pass the bare network.")
        whole = [int(length / (config.get("crop_pct") or 0.875)) for length in size]
        filter = _FILTERS[config["interpolation"]]
        how = Preparation(channels, whole, mode == "center", filter, size, rounds=True)
        return cls(how, config["mean"], config["std"])

    @classmethod
    def of_processor(cls, config: Mapping[str, Any], segments: bool) -> Self:
        """From the settings of a transformers image processor."""
        size, crop = _size(config.get("size")), _size(config.get("crop_size"))
        shortest = size.get("shortest_edge")
        whole = [shortest] * 2 if shortest else [size["height"], size["width"]]
        centre = [crop["height"], crop["width"]] if config.get("do_center_crop") else None
        if shortest and config.get("crop_pct") and not centre:  # ConvNeXt's rule
            if shortest < 384:
                whole, centre = [int(shortest / config["crop_pct"])] * 2, whole
            else:
                shortest = None
        white = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", 1) else 1)
        normalises = config.get("do_normalize", "image_mean" in config)
        mean, std = (
            (config["image_mean"], config["image_std"]) if normalises else ([0] * 3, [1] * 3)
        )
        mean, std = (np.atleast_1d(np.divide(x, white)).tolist() for x in (mean, std))
        reverses = bool(config.get("do_flip_channel_order"))
        if not segments:
            how = Preparation(
                len(mean), whole, bool(shortest), int(config.get("resample", 2)), centre
            )
            return cls(how, mean, std, reverses)

        def network_size(own: Sequence[int]) -> Sequence[int]:
            wanted = np.array(whole if config.get("do_resize", True) else own)
            if shortest and config.get("do_resize", True):
                factor = min(shortest / min(own), (size.get("longest_edge") or np.inf) / max(own))
                wanted = (np.array(own) * factor + 1e-6).astype(int)
            step = config.get("size_divisor") or 1
            return (-(-wanted // step) * step).tolist()

        return cls(Preparation(len(mean)), mean, std, reverses, network_size)


def _size(size: Any) -> dict[str, int]:
    if isinstance(size, int):
        return {"height": size, "width": size}
    return {key: value for key, value in dict(size or {}).items() if value}


def class_names(names: Sequence[str]) -> np.ndarray | None:
    """None for placeholders. A name that two classes share gets the number of each."""
    if all(name == f"LABEL_{place}" for place, name in enumerate(names)):
        return None
    counts = Counter(names)
    return np.array([n if counts[n] == 1 else f"{n} ({place})" for place, n in enumerate(names)])


class Preprocessed(Adapter):
    """A network with its preprocessing. `model` is the bare network."""

    def __init__(
        self, network: Adapter, recipe: Recipe, gives: Gives, processor: Any = None
    ) -> None:
        super().__init__(network.model)
        self.network, self.recipe, self.gives = network, recipe, gives
        self.processor = processor  # of transformers, which is saved with a student
        self.needs = replace(network.needs, preparation=recipe.preparation)
        mean, std = (np.array(x, float)[:, None, None] for x in (recipe.mean, recipe.std))
        self._mean, self._gain = Constant(mean), Constant(1 / std)

    def __call__(self, X: Any) -> Any:
        return self.network(self.preprocess(X))

    @staticmethod
    def formats(model: Any) -> dict[str, Save]:
        if model.processor:
            return {"": save_pretrained}
        weights = {".safetensors": lambda model, path: save_weights(model.model, path)}
        return {"": _save_timm} | weights if model.learns else {}

    @property
    def learns(self) -> bool:
        return self.network.learns

    def learner(self) -> Any:
        return type(self)(self.network.learner(), self.recipe, self.gives, self.processor)

    def graduate(self, learner: Any) -> Any:
        inner = type(self.network)(self.network.graduate(learner.network))
        return type(self)(inner, self.recipe, self.gives, self.processor)

    def preprocess(self, images: Array) -> Array:
        how = self.recipe.preparation
        if how.crop and how.kept:
            top, left = ((kept - crop) // 2 for kept, crop in zip(how.kept, how.crop, strict=True))
            images = images[..., top : images.shape[-2] - top, left : images.shape[-1] - left]
        if self.recipe.network_size:
            images = resize(images, self.recipe.network_size(images.shape[-2:]))
        images = images - self._mean.beside(images)
        images *= self._gain.beside(images)
        return images[:, [2, 1, 0]] if self.recipe.reverses_colours else images


def _save_timm(model: Any, path: str) -> None:
    from timm.models._hub import save_for_hf

    names = model.gives.classes
    settings = None if names is None else {"label_names": names.tolist()}
    save_for_hf(model.model, path, settings, safe_serialization=True)


def save_pretrained(model: Any, path: str) -> None:
    model.model.save_pretrained(path)
    model.processor.save_pretrained(path)
