"""torchvision's random transforms, which the paper uses as its baselines."""

import threading
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from gtta.core.arrays import Constant, is_tensor, like, namespace, take, to_numpy
from gtta.core.data import Values
from gtta.core.errors import check_choice, check_range, require
from gtta.core.resampling import resize
from gtta.core.types import Array
from gtta.core.view import FitContext, Sampler, Statistics, View
from gtta.vision.geometry import Move, Size, size_of
from gtta.vision.views.unit import Unit

if TYPE_CHECKING:
    import torch

_WARPS = ("crop", "perspective", "elastic", "rotation")
_lock = threading.Lock()  # torchvision draws from torch's global generator


@dataclass(frozen=True)
class Torchvision(View):
    """A random transform of torchvision. All inputs share its `n` draws.

    "augmix" is not for masks or boxes, and the four warps are not for boxes.

    Args:
        name: A warp, which is "crop", "perspective", "elastic" or "rotation", or else "augmix" or
            "colour_jitter".
        strength: From 0 to 4, where 1 is a mild change.
        n: The number of passes.

    Raises:
        ValueError: If `name` is not known, or `strength` or `n` is outside its range.

    Examples:
        >>> X = np.random.default_rng(0).random((2, 3, 16, 16))
        >>> view = gtta.views.Torchvision("colour_jitter", n=4)
        >>> tta = gtta.GTTA(lambda images: images.mean(axis=(1, 2, 3)), "regression", views=view)
        >>> tta.fit(X).predict(X).passes.tolist()
        [4, 4]
    """

    kinds = ("image",)

    name: Literal["crop", "perspective", "elastic", "rotation", "augmix", "colour_jitter"]
    _: KW_ONLY
    strength: float = 1.0
    n: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("name", self.name, (*_WARPS, "augmix", "colour_jitter"))
        check_range("strength", self.strength, high=4)
        object.__setattr__(self, "moves", self.name in _WARPS)

    def learn(self, context: FitContext) -> None:
        Unit.learn(context)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        unit = Unit(statistics)

        def sample(batch: Values, draws: range) -> Array:
            images = unit.of(batch.values)
            changed = [unit.back(self.transform(images, draw, seed)) for draw in draws]
            return namespace(images).stack(changed)

        return sample

    def route(self, size: Size, draw: int, seed: int) -> list[Move]:
        if self.name == "augmix":
            raise ValueError(
                "AugMix blends several warps of an image, so a mask has no way back from it."
            )
        return [_kept_warp(self, size, draw, seed)] if self.moves else []

    def transform(self, images: Array, draw: int, seed: int) -> Array:
        import torch

        tensor = images if is_tensor(images) else torch.from_numpy(np.ascontiguousarray(images))
        slices = tensor.movedim(1, -3) if self.moves else tensor.movedim(1, -3).clamp(0, 1)
        transform, changed = self._build(size_of(images)), []
        own = int(self.rng(seed).integers(2**62)) + draw
        with _lock, torch.random.fork_rng(devices=[]):
            # AugMix's draws depend on the size of its batch.
            for part in torch.split(slices, 1 if self.name == "augmix" else len(slices)):
                torch.default_generator.manual_seed(own)
                changed.append(transform(part))
        return like(torch.cat(changed).movedim(-3, 1), images)

    def _build(self, size: Size) -> "torch.nn.Module":
        v2, k = require("torchvision.transforms.v2", "images"), self.strength
        linear, aspect = v2.InterpolationMode.BILINEAR, size[1] / size[0]
        builders = {
            "crop": lambda: v2.RandomResizedCrop(size, (1 - 0.2 * k, 1), (aspect, aspect)),
            "perspective": lambda: v2.RandomPerspective(0.15 * k, p=1),
            "elastic": lambda: v2.ElasticTransform(k * min(size) / 9, max(min(size) / 45, 0.3)),
            "rotation": lambda: v2.RandomRotation(10 * k, linear),
            "augmix": lambda: v2.AugMix(int(np.clip(2 * k, 1, 10)), all_ops=False),
            "colour_jitter": lambda: v2.ColorJitter(0.2 * k, 0.2 * k, 0.2 * k, 0.03 * k),
        }
        return builders[self.name]()


class _Warp(Move):
    """Its way back is found by warping a map of each pixel's coordinates."""

    def __init__(self, view: Torchvision, size: Size, draw: int, seed: int) -> None:
        self.view, self.size, self.draw, self.seed = view, size, draw, seed
        # Next to the warp's black border, a pixel is mixed with it.
        whole = self.undo(self.apply(np.ones((1, 1, *size), np.float32)))[0, 0] > 0.999
        self.inside = whole & np.isfinite(self._places).all(axis=1).reshape(size)

    def apply(self, images: Array) -> Array:
        return self.view.transform(images, self.draw, self.seed)

    def undo(self, maps: Array) -> Array:
        flat = maps.reshape((*maps.shape[:-2], -1))
        parts = (take(flat, at.beside(flat), -1) * weight.beside(flat) for at, weight in self._taps)
        return sum(parts, 0 * flat).reshape(maps.shape)

    def origins(self, points: np.ndarray) -> np.ndarray:
        raise ValueError(f"{self.view} bends boxes. Use Flip, Turn, Shift or Scale.")

    def for_map(self, size: Size) -> Move:
        own, ratio = np.indices(self.size), np.divide(size, self.size)[:, None, None]
        steps = np.nan_to_num(self._places.T.reshape(own.shape) - own)
        places = np.indices(size) + resize(steps[None], size)[0] * ratio
        assert self.inside is not None
        other = copy(self)
        vars(other).pop("_taps")
        other.size, other._places = size, places.reshape(2, -1).T
        other.inside = to_numpy(resize(self.inside[None, None] * 1.0, size))[0, 0] > 0.999
        if min(size) > 1:
            (a, b), (c, d) = map(np.gradient, places)
            other.zoom = Constant(np.sqrt(np.abs(a * d - b * c)).clip(0.25, 4))
        return other

    @cached_property
    def _places(self) -> np.ndarray:
        """Where each of the original's pixels went, or NaN."""
        from scipy.interpolate import griddata

        grid = np.indices(self.size, np.float32)
        *sources, shown = self.apply(np.concatenate([grid, np.ones_like(grid[:1])])[None])[0]
        knots = np.zeros(self.size, bool)
        knots[np.ix_(*(np.linspace(0, n - 1, 96).round().astype(int) for n in self.size))] = True
        knots &= shown > 0.999
        if min(knots.any(axis=0).sum(), knots.any(axis=1).sum()) < 2:
            return np.full((knots.size, 2), np.nan)
        return griddata(np.array(sources)[:, knots].T, grid[:, knots].T, grid.reshape(2, -1).T)

    @cached_property
    def _taps(self) -> list[tuple[Constant, Constant]]:
        own = np.indices(self.size).reshape(2, -1).T
        places = np.where(np.isfinite(self._places), self._places, own)
        corners = [np.floor(places).astype(np.int64) + step for step in np.ndindex(2, 2)]
        indices = (np.ravel_multi_index(tuple(x.T), self.size, mode="clip") for x in corners)
        weights = ((1 - np.abs(places - corner)).prod(axis=1) for corner in corners)
        return list(zip(map(Constant, indices), map(Constant, weights), strict=True))


_kept_warp = lru_cache(32)(_Warp)
