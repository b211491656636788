"""Image models that bring their own preprocessing, as timm and transformers describe it.

Resizing comes before the views, as a `Preparation`. The crop and the normalisation come after.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np

from gtta.core.arrays import Constant, namespace, to_numpy
from gtta.core.specs import OutputSpec
from gtta.core.types import Array
from gtta.models.adapter import Adapter, Save
from gtta.models.hubs import save_pretrained
from gtta.models.torch import save_weights
from gtta.vision.files.pictures import to_network_size
from gtta.vision.spec import Conversion, ImageSpec, Preparation

_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}  # Pillow's numbers


class Processor(Protocol):
    """An image processor of transformers. Its settings differ from class to class."""

    def __call__(self, **arguments: object) -> Mapping[str, Sequence[Array]]: ...


@dataclass(frozen=True)
class Recipe:
    preparation: Preparation
    mean: Sequence[float]  # of pixels from 0 to 1
    std: Sequence[float]
    reverses_colours: bool = False  # before the mean is taken off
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
    def of_processor(cls, processor: Any, channels: int, segments: bool) -> Self:
        """Measured on a transformers image processor, whose settings each class reads its way."""
        black, white, red = (
            _uncropped(processor, np.full((64, 64, channels), colour, np.uint8)).mean(axis=(1, 2))
            for colour in (0, 255, 255 * (np.arange(channels) == 0))
        )
        mean, std = (-black / (white - black)).tolist(), (1 / (white - black)).tolist()
        reverses, size_for = bool(np.abs(red - black).argmax()), _SizeOf(processor, channels)
        if segments:
            how = Preparation(channels, filter=int(processor.resample))
            return cls(how, mean, std, reverses, size_for)
        whole, crop = size_for((64, 64)), None
        keeps_aspect = size_for((64, 96)) != whole
        if getattr(processor, "do_center_crop", False):
            crop = [processor.crop_size["height"], processor.crop_size["width"]]
        elif getattr(processor, "crop_pct", None) and not keeps_aspect and whole[0] < 384:
            # ConvNeXt crops as a part of resizing, where nothing switches it off.
            crop, whole, keeps_aspect = whole, [int(whole[0] / processor.crop_pct)] * 2, True
        if not processor.do_resize and not crop:
            return cls(Preparation(channels), mean, std, reverses)
        how = Preparation(channels, whole, keeps_aspect, int(processor.resample), crop)
        return cls(how, mean, std, reverses)


def processed(processor: Processor, pixels: np.ndarray, **settings: bool) -> np.ndarray:
    """What a transformers image processor makes of one picture."""
    found = processor(images=[pixels], input_data_format="channels_last", **settings)
    return to_numpy(found["pixel_values"][0]).astype(np.float64)


def _uncropped(processor: Processor, pixels: np.ndarray) -> np.ndarray:
    return processed(processor, pixels, **without_crop(processor))


def without_crop(processor: Processor) -> dict[str, bool]:
    return {"do_center_crop": False} if getattr(processor, "do_center_crop", False) else {}


class _SizeOf:
    """The size to which a processor brings a picture of a given size."""

    def __init__(self, processor: Processor, channels: int) -> None:
        self.processor, self.channels = processor, channels
        self.known: dict[tuple[int, ...], list[int]] = {}

    def __call__(self, size: Sequence[int]) -> list[int]:
        if (size := tuple(size)) not in self.known:
            blank = np.zeros((*size, self.channels), np.uint8)
            self.known[size] = list(_uncropped(self.processor, blank).shape[1:])
        return self.known[size]


class Preprocessed(Adapter):
    """A network with its preprocessing. `model` is the bare network."""

    def __init__(
        self, network: Adapter, recipe: Recipe, output_spec: OutputSpec, processor: Any = None
    ) -> None:
        super().__init__(network.model)
        self.network, self.recipe, self.output_spec = network, recipe, output_spec
        self.processor = processor  # of transformers, which is saved with a student
        own = ImageSpec.of(network.input_spec)
        how, stated = recipe.preparation, own.stated_preparation
        if stated and (dtype := Conversion.of(stated).dtype) != "float32":
            # A graph that takes whole pixels normalises them itself.
            how = replace(Conversion.of(how), dtype=dtype)
            recipe = replace(recipe, mean=[0], std=[1])
        self.input_spec: ImageSpec = replace(own, preparation=how)
        mean, std = (np.array(x, float)[:, None, None] for x in (recipe.mean, recipe.std))
        self._mean, self._gain = Constant(mean), Constant(1 / std)

    def __call__(self, X: Array) -> Any:
        images, is_last = self.preprocess(X), self.input_spec.layout == "HWC"
        return self.network(namespace(images).moveaxis(images, 1, -1) if is_last else images)

    @staticmethod
    def formats(model: "Preprocessed") -> dict[str, Save]:
        if model.processor:
            return {"": save_pretrained}
        if not model.learns:
            return {}
        return {"": _save_timm, ".safetensors": lambda own, path: save_weights(own.model, path)}

    @property
    def learns(self) -> bool:
        return self.network.learns

    def learner(self) -> Self:
        return type(self)(self.network.learner(), self.recipe, self.output_spec, self.processor)

    def export_student(self, learner: Self) -> Self:
        inner = type(self.network)(self.network.export_student(learner.network))
        return type(self)(inner, self.recipe, self.output_spec, self.processor)

    def preprocess(self, images: Array) -> Array:
        how = self.recipe.preparation
        if how.crop and how.kept:
            top, left = (np.subtract(how.kept, how.crop).clip(0) // 2).tolist()
            images = images[..., top : images.shape[-2] - top, left : images.shape[-1] - left]
        images = images if "float" in str(images.dtype) else images * cast(float, np.float32(1))
        if self.recipe.network_size:
            images = to_network_size(images, self.recipe.network_size(images.shape[-2:]), how)
        images = images[:, [2, 1, 0]] if self.recipe.reverses_colours else images
        images = images - self._mean.beside(images)
        images *= self._gain.beside(images)
        return images


def _save_timm(model: Preprocessed, path: str) -> None:
    from timm.models._hub import save_for_hf

    names = model.output_spec.classes
    settings = None if names is None else {"label_names": np.asarray(names).tolist()}
    save_for_hf(model.model, path, settings, safe_serialization=True)
