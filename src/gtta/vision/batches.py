"""Images, opened: read as they are needed, and grouped by shape into batches."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from gtta.core.arrays import (
    Constant,
    is_on_device,
    is_tensor,
    like,
    namespace,
    objects,
    present_device,
    take,
    to_numpy,
)
from gtta.core.data import Batch, Data, ModelCall, sample_rows
from gtta.core.errors import some
from gtta.core.resampling import resize
from gtta.core.schema import Call
from gtta.core.seen import content_hash
from gtta.core.specs import InputSpec
from gtta.core.types import Array
from gtta.vision.files.pictures import is_picture, read_mask, to_network_size
from gtta.vision.geometry import Route, Size, size_of
from gtta.vision.maps import at_map_size
from gtta.vision.spec import ImageSpec
from gtta.vision.tiles import by_tiles

if TYPE_CHECKING:
    import torch

    from gtta.vision.schema import ImageSchema

_CALL_NUMBERS, _CALL_IMAGES = 2**20, 64  # in one call on a CPU; any other device gets more
_CALL_SCENES = 4  # a detector enlarges its images, however small they are
_HELD_NUMBERS, _HELD_IMAGES = 2**27, 2048  # of a stream, for fit and tune
_PICKS = 1024  # pixels of a map that are compared, where no labels chose them
_EXACT = ("float64", "int32", "int64")  # they need double precision, which Apple's GPUs lack


class Images(Data):
    picks: np.ndarray | None = None  # for each input, the pixels that `condense` keeps
    is_sample = False  # for learning, where the middle of a very large image will do

    def __init__(self, schema: "ImageSchema", input_spec: InputSpec, items: Any) -> None:
        self.schema, self.place, self.items = schema, input_spec.place, items
        self.network_size = ImageSpec.of(input_spec).network_size
        self.rows = self.positions = np.arange(len(items))
        self._hashes: np.ndarray | None = None
        self.map_sizes: dict[tuple[int, ...], tuple[int, ...]] = {}  # by the image's size
        first: Any = next((item for item in items[:1] if is_tensor(item)), np.zeros(1))
        example = self._floats([first.detach()[:0]] if is_tensor(first) else [first])
        room = 16 if is_on_device(example) else 1
        if is_on_device(example):  # it waits once for each batch, so a batch fills a call by itself
            self.passes_per_call = 1
        numbers = max(schema.shape[0], schema.outputs_per_pixel / 4) * np.prod(schema.shape[1:])
        most = _CALL_SCENES if schema.finds else _CALL_IMAGES
        self.batch_size = int(np.clip(room * _CALL_NUMBERS // numbers, 1, room * most))

    @classmethod
    def from_stream(
        cls, schema: "ImageSchema", input_spec: InputSpec, pairs: Iterator[tuple[object, object]]
    ) -> Self:
        """Holds a random sample of the images, and the hashes and labels of all."""
        most = int(np.clip(_HELD_NUMBERS // np.prod(schema.shape), 32, _HELD_IMAGES))
        rng, held = np.random.default_rng(0), list(range(most))
        items: list[object] = []
        labels, hashes = [], []
        for row, (item, label) in enumerate(pairs):
            items.append(item)
            labels.append(label)
            hashes.append(content_hash(item))
            if row >= most:
                dropped = row
                if (slot := rng.integers(row + 1)) < most:
                    dropped, held[slot] = held[slot], row
                items[dropped] = None
                if schema.dense:
                    labels[dropped] = None
        images = cls(schema, input_spec, items)
        images._hashes = np.array(hashes, np.uint64)
        images.labels = labels if any(label is not None for label in labels) else None
        return images

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_condensed(self) -> bool:
        return self.picks is not None

    def take(self, rows: np.ndarray) -> Self:
        taken = copy(self)
        taken.rows, taken.positions = self.rows[rows], self.positions[rows]
        taken.picks = None if self.picks is None else self.picks[rows]
        return taken

    def sample_rows(self, most: int, seed: int) -> np.ndarray:
        if self._hashes is None:
            return super().sample_rows(most, seed)
        held = np.flatnonzero([self.items[row] is not None for row in self.rows])
        return held[sample_rows(len(held), most, seed)]

    def sample(self, most: int, seed: int) -> Self:
        sample = self.take(self.sample_rows(most, seed))
        if self.schema.tile:
            sample.is_sample, sample.picks = True, None
        return sample

    def inputs(self) -> list[object]:
        return [self.items[row] for row in self.rows]

    def details(self) -> dict[str, np.ndarray]:
        if not isinstance(self.items, list):
            return {}
        sources = [getattr(item, "source", {}) for item in self.inputs()]
        return {key: np.array([own.get(key) for own in sources]) for key in sources[0]}

    def hashes(self) -> np.ndarray:
        if self._hashes is not None:
            return self._hashes[self.rows]
        return np.array([content_hash(self.items[row]) for row in self.rows], np.uint64)

    def batches(self, size: int) -> Iterator["ImageBatch"]:
        """Each holds images of one shape, so a batch may run ahead of earlier inputs."""
        waiting: dict[tuple[int, ...], dict[int, Array]] = {}
        for place, row in enumerate(self.rows):
            image = self.schema.standard(self.items[row], self.is_sample)
            shape = tuple(image.shape)
            waiting.setdefault(shape, {})[place] = image
            loads = {key: len(group) * self._bulk(key) for key, group in waiting.items()}
            if loads[shape] + self._bulk(shape) > size:
                yield self._batch(waiting.pop(shape))
            elif sum(loads.values()) > 4 * size:
                yield self._batch(waiting.pop(max(loads, key=loads.__getitem__)))
        yield from map(self._batch, waiting.values())

    def label_map(self, place: int, label: Any) -> np.ndarray:
        """An input's mask, from a path or an array, as (channels, pixels)."""
        schema, first = self.schema, label[0] if isinstance(label, list | tuple) else label
        if is_picture(first) or isinstance(first, str):
            mask = read_mask(label, bands=schema.outputs_per_pixel if schema.own_size else 1)
        else:
            mask = to_numpy(label)
        image = schema.standard(self.items[self.rows[place]])
        size = wanted = _own_size(schema, image.shape[1:])
        if schema.own_size:
            known = self.map_sizes.get(tuple(image.shape[1:]))
            wanted = _own_size(schema, known or self._batch({place: image}).map_size)
        for each in (wanted, size):
            if mask.shape[:-1] == each and (mask.shape[1:] != each or schema.layout[-1] == "C"):
                mask = np.moveaxis(mask, -1, 0)
            if each in (mask.shape, mask.shape[1:]):
                mask = at_map_size(mask.reshape(-1, *each), wanted, schema.zoom_powers[0])
                return mask.reshape(len(mask), -1)
        name = label if is_picture(first) else f"of input {self.positions[place]}"
        also = f" The model's map has {wanted}." * (wanted != size)
        raise ValueError(f"The mask {name} has shape {mask.shape}, and its image has {size}.{also}")

    def _bulk(self, shape: tuple[int, ...]) -> float:
        return max(float(np.prod(shape) / np.prod(self.schema.shape)), 1)

    def _batch(self, images: dict[int, Array]) -> "ImageBatch":
        places, values = np.array(list(images)), self._floats(list(images.values()))
        xp = namespace(values)
        if not xp.isfinite(xp.sum(values)):
            gaps = ~np.isfinite(to_numpy(values).reshape(len(values), -1)).all(axis=1)
            raise ValueError(
                f"Input {some(self.positions[places[gaps]])} (counted from 0) has pixels that are "
                "NaN or infinite, which views would spread. Fill them first."
            )
        picks = None if self.picks is None else self.picks[places]
        batch = ImageBatch(self, values, self.positions[places], picks)
        batch.bulk = self._bulk(values.shape[1:])
        return batch

    def _floats(self, images: list[Array]) -> Array:
        values, exact = namespace(images[0]).stack(images), self.schema.dtype in _EXACT
        if self.schema.container == "array":
            values = to_numpy(values)
        elif not is_tensor(values):
            import torch

            device = "cpu" if self.place else present_device(self.schema.device)
            is_double = exact and not device.startswith("mps")
            values = torch.from_numpy(values.astype("f8" if is_double else "f4")).to(device)
        if self.place:
            return self.place(values)
        xp, exact = namespace(values), exact and not str(values.device).startswith("mps")
        return xp.astype(values, xp.float64 if exact else xp.float32, copy=False)


class ImageBatch(Batch):
    """Images of one shape, as floats of shape (inputs, channels, [depth,] height, width)."""

    def __init__(
        self, images: Images, values: Array, positions: np.ndarray, picks: np.ndarray | None
    ) -> None:
        super().__init__(values)
        self.images, self.schema = images, images.schema
        self.positions, self.picks = positions, picks

    def take(self, rows: np.ndarray) -> Self:
        picks = None if self.picks is None else self.picks[rows]
        taken = type(self)(self.images, self.values[rows], self.positions[rows], picks)
        taken.bulk, taken._each = self.bulk, {key: x[rows] for key, x in self._each.items()}
        return taken

    @property
    def map_size(self) -> tuple[int, ...]:
        """Of the model's own map of these images. Only a pass can tell how a network rounds."""
        if (size := tuple(self.values.shape[2:])) not in self.images.map_sizes:
            self.images.model(self, self.values[None, :1] + 0)
        return self.images.map_sizes[size]

    def whole_maps(self, call: Call, images: Array) -> np.ndarray:
        """The model's maps of other images, with a pick for every cell."""
        other = type(self)(self.images, images, self.positions, None)
        if tuple(images.shape[2:]) not in self.images.map_sizes:
            call(other)
        other.picks = np.arange(np.prod(size := _own_size(self.schema, other.map_size)))[None]
        maps = call(other)[0]
        maps = maps.reshape(*maps.shape[:2], *size)
        return np.moveaxis(maps, -1, -3) if "WD" in self.schema.layout else maps

    def way_back(self, route: Route, outputs: Array) -> Route:
        """The route that these outputs must undo, where the images took the given one."""
        if not self.schema.own_size:
            return route
        size: Size = self.map_size[-2], self.map_size[-1]
        return route.for_map(size, size_of(outputs), self.schema.zoom_powers)

    def constrain(self, candidates: Array, bounded: bool) -> Array:
        """Within black and white, or the image's own extremes where it goes beyond those."""
        if not bounded:
            return candidates
        xp, space = namespace(candidates), tuple(range(2, self.values.ndim))

        def limit(own: Callable[..., Array], wider: Callable[..., Array], level: Constant) -> Array:
            return wider(own(self.values, axis=space, keepdims=True), level.beside(candidates))

        black, white = self.schema.levels
        low = self.each("low", lambda: limit(xp.min, xp.minimum, black))
        high = self.each("high", lambda: limit(xp.max, xp.maximum, white))
        if isinstance(candidates, np.ndarray):
            return candidates.clip(low, high)
        return candidates.clamp_(cast("torch.Tensor", low), cast("torch.Tensor", high))

    def call_model(self, model: ModelCall, candidates: Array) -> Array:
        schema = self.schema

        def run(images: Array) -> Array:
            result, size = model(schema.as_input(images), len(images)), tuple(images.shape[2:])
            if not (schema.dense or schema.tile):
                is_pooled = set(np.shape(result)[2:]) == {1}  # as a classifier's (N, classes, 1, 1)
                return result.reshape(result.shape[:2]) if is_pooled else result
            if np.ndim(result) <= len(size):
                raise ValueError(
                    f"The model gives an output of shape {tuple(np.shape(result))}, and not one "
                    "for each pixel."
                )
            maps = schema.as_maps(result if is_tensor(result) else np.asarray(result), size)
            if schema.own_size or tuple(maps.shape[2:]) == size:
                return maps
            if "float" not in str(maps.dtype):
                raise ValueError("The model gives labels at another size than its input's.")
            return resize(like(maps, images), size)

        images = candidates.reshape((-1, *candidates.shape[2:]))
        if network_size := self.images.network_size:
            # The unchanged image sets the factor, so a view's change of size reaches the network.
            own, size = self.values.shape[-2:], np.array(images.shape[-2:])
            turned = (own[0] - own[1]) * (size[0] - size[1]) < 0
            factors = np.divide(network_size(own), own)[:: -1 if turned else 1]
            fed = np.rint(size * factors).astype(int)
            images = to_network_size(images, fed.tolist(), schema.preparation)
            return objects(found.scaled(size / fed) for found in run(images))
        result = by_tiles(run, images, schema.tile, schema.overlap) if schema.tile else run(images)
        if schema.own_size and schema.dense:
            self.images.map_sizes[tuple(images.shape[2:])] = tuple(result.shape[2:])
        return result

    def in_own_order(self, outputs: Array) -> Array:
        return _in_own_order(self.schema, outputs) if self.schema.dense else outputs

    def condense(self, outputs: Array) -> Array:
        if not self.schema.dense:
            return outputs
        xp, axes = namespace(outputs), len(self.schema.shape) - 1
        pixels = self.in_own_order(outputs).reshape((*outputs.shape[:-axes], -1))
        picks = self.picks
        if picks is None:
            picks = np.random.default_rng(0).integers(pixels.shape[-1], size=(1, _PICKS))
        every = Constant(np.broadcast_to(picks, (len(self), picks.shape[1])))
        indices = self.memo((pixels.shape[-1], picks.shape), lambda: every).beside(pixels)
        return xp.stack([take(pixels[:, row], own, -1) for row, own in enumerate(indices)], axis=1)


def _own_size(schema: "ImageSchema", size: Sequence[int]) -> tuple[int, ...]:
    return (*size[1:], size[0]) if "WD" in schema.layout else tuple(size)


def _in_own_order(schema: "ImageSchema", x: Array) -> Array:
    return namespace(x).moveaxis(x, -3, -1) if "WD" in schema.layout else x
