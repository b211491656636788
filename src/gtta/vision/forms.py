"""Finds the form in which a model takes images and gives its outputs, by trying it on one."""

from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gtta.core.arrays import is_tensor, to_numpy
from gtta.core.errors import some
from gtta.core.loaders import is_loader, read_loader
from gtta.core.schema import Call, InputOptions
from gtta.core.specs import InputSpec
from gtta.core.types import Inputs
from gtta.vision.files.pictures import is_picture, open_picture
from gtta.vision.files.video import is_video
from gtta.vision.geometry import Located
from gtta.vision.layouts import find_layout, to_standard, wrong_axes
from gtta.vision.levels import find_levels, picture_levels
from gtta.vision.maps import are_points, zoom_powers
from gtta.vision.spec import Conversion, ImageSpec
from gtta.vision.streams import as_items, one_by_one, type_name

if TYPE_CHECKING:
    from gtta.vision.schema import ImageSchema

_Schema = TypeVar("_Schema", bound="ImageSchema")
_ZOOMED = 4  # images that show how a map's numbers change with a zoom


def learn_schema(
    cls: type[_Schema], X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call
) -> _Schema:
    if options.keep:
        raise ValueError("keep names a table's columns, and X holds images.")
    input_spec = ImageSpec.of(input_spec)
    if is_video(X):
        X = [next(one_by_one(X))[0]]
    items = as_items(next(read_loader(X))[0] if is_loader(X) else X, bool(input_spec.preparation))
    sample = [items[row] for row in range(0, len(items), -(-len(items) // 16))]
    failure: Exception | None = None
    tried = set()
    for schema in _forms(cls, sample, items, input_spec, options):
        tried.add(schema.shape[0])
        tile = _standard_tile(options.tile, schema.layout)
        schema = replace(schema, tile=tile, overlap=options.overlap)
        schema = replace(schema, own_size=options.own_size)
        batch = next(schema.open(sample[:1], input_spec).sample(1, 0).batches(1))
        try:
            result = call(batch)[0]
        except Exception as error:
            failure = failure or error
            if not schema.preparation or input_spec.preparation:
                raise
            continue
        schema = _for_outputs(schema, result, batch.values.shape[1:], input_spec)
        if schema.own_size:
            batches = schema.open(sample, input_spec).sample(_ZOOMED, 0).batches(1)
            powers = zoom_powers((x.values, partial(x.whole_maps, call)) for x in batches)
            schema = replace(schema, zoom_powers=powers)
        return schema
    raise ValueError(
        f"The model failed on these pictures, as floats from 0 to 1 in a batch of shape "
        f"(N, C, H, W) with C as {some(sorted(tried))}: {failure}"
    ) from failure


def _forms(
    cls: type[_Schema],
    sample: list[Any],
    items: Sized,
    input_spec: ImageSpec,
    options: InputOptions,
) -> Iterator[_Schema]:
    """The ways in which the model might take these inputs, the likeliest first."""
    first, container = sample[0], "tensor" if input_spec.place else "array"
    if input_spec.preparation or is_picture(first):
        yield from _picture_forms(cls, sample, input_spec, options, container)
        return
    shape = np.shape(first)
    if len(shape) == 2 and not options.layout and hasattr(items, "shape"):
        channels_first = len(items) in (1, 3, 4) and (is_tensor(first) or input_spec.place)
        if channels_first or shape[1] in (1, 3, 4):
            problem = wrong_axes(shape, "CHW" if channels_first else "HWC")
            raise ValueError(f"{problem} For grey images with no channel axis, pass layout='HW'.")
    layout = find_layout(shape, options.layout, is_tensor(first) or bool(input_spec.place))
    dtype = type_name(first if is_tensor(first) else np.asarray(first))
    if not dtype.startswith(("float", "bfloat", "int", "uint")):
        raise TypeError(f"X holds values of type {dtype}, and an image holds numbers.")
    images = [to_standard(to_numpy(item)[None], layout)[0] for item in sample]
    if len({len(image) for image in images}) > 1:
        raise ValueError(f"In the layout {layout}, these images differ in their channels.")
    container = "tensor" if is_tensor(first) else container
    schema = cls(container, dtype, layout, images[0].shape, *find_levels(images, dtype))
    yield replace(schema, device=str(first.device)) if is_tensor(first) else schema


def _picture_forms(
    cls: type[_Schema],
    sample: Sequence[object],
    input_spec: ImageSpec,
    options: InputOptions,
    container: str,
) -> Iterator[_Schema]:
    stated, first = input_spec.preparation or input_spec.stated_preparation, open_picture(sample[0])
    layout = "HWC" if options.layout in ("HWC", "channels_last") else input_spec.layout or "CHW"
    counts = [3, 1, 4] if first.bands in (1, 3) else [first.bands, *[3, 1] * first.rgb]
    if options.layout == "HW":
        layout, counts = "HW", [1]
    layout = "CHW" if input_spec.preparation else layout
    # Nothing is known of what a bare model can take, so it gets what the file holds.
    how = Conversion.of(stated or Conversion(0))
    bounded = how.bounded and bool(input_spec.preparation or how.dtype != "float32")
    for count in [how.channels] if how.channels else dict.fromkeys(counts):
        how = replace(how, channels=count, bounded=bounded)
        ends = [how.ends[0]] * count, [how.ends[1]] * count, True
        if not how.bounded and first.pixels.dtype.kind != "u":
            ends = picture_levels((open_picture(x).pixels for x in sample), count)
        for kind in dict.fromkeys([container, "tensor"]):
            yield cls(kind, how.dtype, layout, (count, 64, 64), *ends, how)


def _for_outputs(
    tried: _Schema, result: np.ndarray, shape: tuple[int, ...], input_spec: ImageSpec
) -> _Schema:
    schema = replace(tried, own_size=False)
    if isinstance(result[0], Located):
        if len(shape) > 3 or (tried.preparation and tried.preparation.resize):
            raise ValueError(
                "Objects are found in flat images, at their own size. Wrap the model in a "
                "function that takes any size, and gives boxes in the pixels of its input."
            )
        schema = replace(schema, finds=True)
    elif result.ndim >= len(shape) and result.size > result.shape[1]:
        if tried.own_size and are_points(result.shape[1:], shape[1:]):
            return replace(schema, shape=tuple(shape))
        maps = result if tried.tile else tried.as_maps(result, shape[1:])
        schema = replace(tried, outputs_per_pixel=maps.shape[1])
        if tried.preparation and tried.preparation.resize:
            # A mask is wanted at the picture's own size, so a fixed size becomes a tile.
            tile = None if input_spec.preparation else tried.tile or (*tried.preparation.resize,)
            how = replace(tried.preparation, resize=None, crop=None)
            schema = replace(schema, preparation=how, tile=tile)
    tile = schema.tile or ()
    return replace(schema, shape=(*shape[: len(shape) - len(tile)], *tile))


def _standard_tile(tile: tuple[int, ...] | None, layout: str) -> tuple[int, ...] | None:
    """Two lengths lie within a slice. Three follow the order of the user's axes."""
    letters = layout.replace("C", "")
    if tile and len(tile) not in (2, len(letters)):
        raise ValueError(f"tile has {len(tile)} lengths, but an image has the axes {letters}.")
    return (tile[2], *tile[:2]) if tile and len(tile) == 3 and letters == "HWD" else tile
