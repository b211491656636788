"""Images and volumes: what is known of their form, and each one as an array of floats."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from gtta.core import limits
from gtta.core.arrays import Constant, is_tensor, namespace, spread_over
from gtta.core.errors import check_choice
from gtta.core.labels import LabelReader
from gtta.core.loaders import is_loader, read_loader
from gtta.core.schema import Aligner, Call, InputOptions, Schema
from gtta.core.scoring import Scoring
from gtta.core.specs import InputSpec
from gtta.core.task import Task
from gtta.core.types import Array, Inputs, Part, Stored
from gtta.core.view import View
from gtta.tasks.classification import Classification
from gtta.tasks.regression import Regression
from gtta.views.custom import Custom
from gtta.vision.alignment import aligner, check_unmoved
from gtta.vision.batches import Images
from gtta.vision.files.pictures import Picture, is_picture, open_picture, prepare
from gtta.vision.files.video import is_video
from gtta.vision.forms import learn_schema
from gtta.vision.geometry import Powers
from gtta.vision.labels import MapLabels
from gtta.vision.layouts import LAYOUTS, from_standard, to_standard, wrong_axes
from gtta.vision.segmentation.task import Segmentation
from gtta.vision.spec import Conversion, ImageSpec
from gtta.vision.streams import as_items, in_parts, is_stream, one_by_one, stream_on_disk, type_name
from gtta.vision.tiles import block_size

if TYPE_CHECKING:
    import torch

_PROBES = 3  # made-up images, whose outputs tell whether a plan still has its model


@dataclass(frozen=True)
class ImageSchema(Schema):
    kind = "image"
    has_pictures = True

    container: str  # "array" or "tensor"
    dtype: str
    layout: str
    shape: tuple[int, ...]  # of the first image, or of a tile, in the standard order
    black: list[float]
    white: list[float]
    levels_known: bool
    preparation: Conversion | None = None  # if it takes pictures, whatever their form
    outputs_per_pixel: int = 0
    tile: tuple[int, ...] | None = None
    overlap: float = 0.0
    finds: bool = False  # whether the model finds objects, and says where
    own_size: bool = False  # whether maps stay at the model's size, as those of numbers do
    zoom_powers: Powers = (0, 0)  # how their numbers go with a zoom, and with a change of size
    device: str = "cpu"  # where tensors lay, for a model that does not say where it runs

    @staticmethod
    def accepts(X: Inputs, input_spec: InputSpec, options: InputOptions) -> bool:
        if ImageSpec.of(input_spec).preparation or options.layout or is_video(X):
            return True
        if is_loader(X):
            X = next(read_loader(X))[0]
        if isinstance(X, list | tuple) and len(X):
            return np.ndim(X[0]) > 1 or (is_picture(X[0]) and not input_spec.width)
        return is_picture(X) or len(getattr(X, "shape", ())) > 2

    @staticmethod
    def check_options(options: InputOptions) -> None:
        check_choice("layout", options.layout, (None, *LAYOUTS))

    @staticmethod
    def stand_ins(input_spec: InputSpec) -> Inputs | None:
        how = ImageSpec.of(input_spec).preparation
        return [np.full((64, 64, how.channels), 128, np.uint8)] if how else None

    @classmethod
    def learn(cls, X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call) -> Self:
        return learn_schema(cls, X, input_spec, options, call)

    @property
    def dense(self) -> int:
        """If the model gives an output for each pixel, the number of axes that they lie along."""
        return len(self.shape) - 1 if self.outputs_per_pixel else 0

    @property
    def located(self) -> bool:
        """Whether outputs have places in the image, and so must be moved back after a view."""
        return self.finds or bool(self.dense)

    @property
    def sample_size(self) -> int:
        return 1 if self.finds else 16

    @property
    def most_compared(self) -> int:
        return 32 if self.located else 256

    @property
    def classifying_task(self) -> str:
        return Segmentation.name if self.dense else Classification.name

    def output_in_words(self, sample: np.ndarray) -> str:
        own = f"{sample.shape[1]} numbers for each pixel" if self.dense else None
        return own or super().output_in_words(sample)

    def check_task(self, task: Task) -> None:
        if self.dense and not isinstance(task, Segmentation | Regression):
            raise ValueError(
                f"The task is {task.name}, but the model gives an output for each pixel. Pass "
                "task='segmentation'."
            )

    def check_view(self, view: View, example: Array) -> None:
        super().check_view(view, example)
        if self.located and isinstance(view, Custom):
            check_unmoved(view, example)

    def aligner(self, seed: int) -> Aligner | None:
        return aligner(seed, self.finds) if self.located else None

    def label_reader(self, task: Scoring, seed: int) -> LabelReader:
        return (MapLabels if self.dense else LabelReader)(task, seed)

    def as_maps(self, result: Array, size: tuple[int, ...]) -> Array:
        """An output for each pixel, in the standard order. Its channels may lie at either end."""
        letters = self.layout.replace("C", "")
        if result.ndim == len(letters) + 1:
            return to_standard(result, letters)
        orders = [f"C{letters}", f"{letters}C"][:: -1 if self.layout.endswith("C") else 1]
        readings = [to_standard(result, order) for order in orders]

        def misfit(maps: Array) -> tuple[bool, float]:
            shrinking = np.log(np.divide(maps.shape[2:], size))
            return bool(shrinking.any()), round(float(np.ptp(shrinking)))

        return min(readings, key=misfit)

    @cached_property
    def levels(self) -> tuple[Constant, Constant]:
        """Black and white, to broadcast against an image."""
        black, white = (spread_over(np.array(x), len(self.shape)) for x in (self.black, self.white))
        return Constant(black), Constant(white)

    @property
    def pixels(self) -> int:
        return int(np.prod(self.shape[1:]))

    def open(self, X: Inputs, input_spec: InputSpec) -> Images:
        if is_stream(X):
            return Images.from_stream(self, input_spec, one_by_one(X))
        return Images(self, input_spec, as_items(X, self.preparation is not None))

    def parts(self, X: Inputs) -> Iterator[Part] | None:
        if not is_stream(X):
            return None
        parts = in_parts(one_by_one(X), lambda x: int(np.prod(np.shape(cast(ArrayLike, x[0])))))
        return (([item for item, _ in part], [label for _, label in part]) for part in parts)

    def on_disk(self, X: Inputs, folder: Path) -> Stored | None:
        return stream_on_disk(X, folder) if is_stream(X) else None

    def standard(self, item: object, middle: bool = False) -> Array:
        """One input in the standard order of axes, in its own library and number type.

        With `middle`, only that part of one that is too large to hold as floats.
        """
        if self.preparation or is_picture(item):
            picture = open_picture(item)
            if middle and (box := self._middle(picture.shape[:2])):
                item = picture = replace(picture, pixels=picture.pixels[box])
            return self._prepared(picture if is_picture(item) else item)
        item = _bare(item) if is_tensor(item) else np.asarray(item)
        if item.ndim != len(self.layout):
            raise ValueError(wrong_axes(item.shape, self.layout))
        given = type_name(item)
        if given != self.dtype and not ("float" in given and "float" in self.dtype):
            raise TypeError(f"An image holds {given}, but the plan was made for {self.dtype}.")
        image = to_standard(item[None], self.layout)[0]
        if len(image) != self.shape[0] or 0 in image.shape:
            raise ValueError(
                f"An image has shape {tuple(item.shape)}, but the plan is for the layout "
                f"{self.layout} with C = {self.shape[0]}."
            )
        if np.prod(image.shape[1:]) > limits.PIXELS:
            raise ValueError(f"An image has more than the limit of {limits.PIXELS:,} pixels.")
        box = self._middle(image.shape[-2:]) if middle else ()
        return image[..., box[0], box[1]] if box else image

    def block(self, size: Sequence[int]) -> list[int]:
        """How much of an image of this height and width to hold as floats at once."""
        depth = self.shape[0] + max(self.outputs_per_pixel, 1)
        return block_size(size, depth, self.tile[-2:], self.overlap) if self.tile else list(size)

    def _middle(self, size: Sequence[int]) -> tuple[slice, ...]:
        # Before the first pass, there is no telling how many outputs a pixel has.
        if not self.tile or (self.outputs_per_pixel and self.block(size) == list(size)):
            return ()
        pairs = zip(size, self.tile[-2:], strict=True)
        return tuple(slice(max(n // 2 - tile, 0), n // 2 + tile) for n, tile in pairs)

    def _prepared(self, item: Any) -> np.ndarray:
        if how := self.preparation:
            (low, high), unit = how.ends, prepare(item, how)
            return unit if high == 1 else low + unit * (high - low)
        kind, is_flat = item.pixels.dtype.kind, len(self.shape) == 3
        is_alike = item.pixels.dtype.name == self.dtype or (kind == "f" and "float" in self.dtype)
        if is_flat and is_alike and not self.levels_known and item.shape[2] == self.shape[0]:
            return item.pixels.transpose(2, 0, 1)  # the very array that the plan was fitted on
        if not (self.levels_known and is_flat):
            raise ValueError(
                "This plan was fitted on arrays whose scale does not tell how a picture becomes "
                "one. Pass arrays like those."
            )
        unit = prepare(item, Conversion(self.shape[0]))
        black, white = (level.beside(unit) for level in self.levels)
        return black + unit * (white - black)

    def as_input(self, images: Array) -> Array:
        """Floats in the standard order, as the model takes them."""
        xp, images = namespace(images), from_standard(images, self.layout)
        # Doubles are already in the best precision that the model and its device have.
        dtype = images.dtype if self.dtype == "float64" else getattr(xp, self.dtype)
        if "int" in self.dtype:
            images = xp.clip(xp.round(images), xp.iinfo(dtype).min, xp.iinfo(dtype).max)
        images = xp.astype(images, dtype, copy=False)
        return images.contiguous() if is_tensor(images) else np.ascontiguousarray(images)

    def probe(self) -> Inputs:
        # Waves of several lengths, fixed for all time.
        shape = (min(_PROBES, self.sample_size), *self.shape)
        grid = np.ogrid[tuple(map(slice, shape))]
        which, channel, down, across = *grid[:2], *grid[-2:]
        waves: Any = 0
        for k in (1, 3, 9):  # the sine of a sum, so that none is taken for each pixel
            a, b = down * np.cos(which + k) / k + channel * k, across * np.sin(which + k) / k
            a, b = a.astype(np.float32), b.astype(np.float32)
            waves = waves + np.sin(a) * np.cos(b) + np.cos(a) * np.sin(b)
        unit = np.broadcast_to(0.5 + waves / 6, shape).astype(np.float32)
        if self.preparation:
            unit = unit.transpose(0, 2, 3, 1)
            pixels = np.rint(255 * unit).astype(np.uint8) if self.preparation.window else unit
            return list(map(Picture, pixels))
        black, white = (level.array for level in self.levels)
        images = from_standard(black + unit * (white - black), self.layout)
        return list(images if "float" in self.dtype else np.rint(images).astype(self.dtype))

    def to_show(self, candidate: np.ndarray) -> np.ndarray:
        black, white = (level.array for level in self.levels)
        unit = ((candidate - black) / (white - black)).clip(0, 1)
        unit = unit[:, unit.shape[1] // 2] if unit.ndim == 4 else unit  # a volume's middle slice
        return np.moveaxis(unit[:3] if len(unit) > 2 else unit[[0, 0, 0]], 0, -1)

    def describe(self) -> dict[str, object]:
        return {"layout": self.layout}

    def to_dict(self) -> dict[str, object]:
        saved = _without_defaults(self, "own_size", "zoom_powers", "device")
        how = self.preparation and _without_defaults(self.preparation, "dtype", "bounded", "window")
        return saved | {"preparation": how}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        how = saved["preparation"] and Conversion(**saved["preparation"])
        tile = saved["tile"] and tuple(saved["tile"])
        schema = replace(cls(**saved), shape=tuple(saved["shape"]), preparation=how, tile=tile)
        return replace(schema, zoom_powers=(schema.zoom_powers[0], schema.zoom_powers[1]))


def _without_defaults(settings: ImageSchema | Conversion, *optional: str) -> dict[str, object]:
    """A job knows its plan by a digest of these, which a setting that is unused must not change."""
    pairs = asdict(settings).items()
    return {k: v for k, v in pairs if k not in optional or v != getattr(type(settings), k)}


def _bare(tensor: "torch.Tensor") -> "torch.Tensor":
    """Without a gradient, or the bookkeeping of a subclass such as MONAI's."""
    import torch

    return tensor.detach().as_subclass(torch.Tensor)
