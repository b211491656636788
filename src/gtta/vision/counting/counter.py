"""`SegCount`, which learns to count from instance masks."""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from gtta.core import progress
from gtta.core.arrays import has_gradient, like, objects, to_numpy
from gtta.core.errors import check_count, require
from gtta.core.pending import on_host
from gtta.core.resampling import padded, resize
from gtta.core.specs import InputSpec, OutputSpec
from gtta.core.splits import hold_out
from gtta.core.types import Array, FilePath, Inputs, Labels
from gtta.files.bundles import read_bundle, write_bundle
from gtta.models.adapter import Adapter, Save, adapt, select_output
from gtta.models.hubs import on_device
from gtta.models.torch import TorchModule
from gtta.models.training import train
from gtta.vision.counting import crops, instances
from gtta.vision.counting.cores import CROWD, CoreMap, Erosion, Rule, scaled_size
from gtta.vision.counting.exposure import fit_conversion
from gtta.vision.counting.instances import count_instances, open_pair, paired
from gtta.vision.counting.loader import COUNTER_FILE
from gtta.vision.files.pictures import prepare
from gtta.vision.files.video import is_video
from gtta.vision.geometry import PendingLocated, size_of
from gtta.vision.models.preprocessing import Preprocessed
from gtta.vision.spec import Conversion, ImageSpec, Preparation
from gtta.vision.streams import as_items, one_by_one
from gtta.vision.tiles import by_tiles

if TYPE_CHECKING:
    import torch

_FORMAT, _FORMAT_VERSION = "counter", 2
_STRIDE = 32  # inputs are padded to a multiple of this, the coarsest step of most encoders
_TILE = 2048  # pixels a side, above which an image is run in tiles
_SETTINGS = ("encoder", "erosion", "second_erosion", "steps", "seed")


class SegCount(Adapter):
    """Segments eroded objects, and counts the connected parts: the paper's Algorithm 2.

    Pass a trained counter to `GTTA` for test-time augmentation, positions and intervals.

    Args:
        network: Your own segmenter, as a torch module or from `load_model`. A copy is trained. It
            gets RGB floats from 0 to 1 (every band, if images have 2 or over 4), and gives
            one or two logits for each pixel.
        encoder: For the default network, a pretrained CNN of timm. `fit` downloads its weights.
        erosion: Of each object in the masks, in pixels. By default, 45% of its inner radius.
        second_erosion: Of the predicted map, in pixels. By default the validation images choose it.
        steps: Of training, each on 8 crops.
        seed: Sets the validation split, the crops and the default network's first weights.
        device: By default, a GPU if there is one.

    Attributes:
        network_: The trained network.
        scale_: By how much images are shrunk for it, where objects are large.
        rule_: The threshold, second erosion and least area.
        conversion_: How many bands it takes, and the black and white of deep images.

    Raises:
        ValueError: If an erosion, `steps` or `seed` is not a whole number within its range.

    Examples:
        >>> import torch
        >>> mask = np.zeros((32, 32), int)
        >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
        >>> image = np.uint8(255) * (mask > 0)
        >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
        >>> network.weight.data[:], network.bias.data[:] = 4, -6
        >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
        >>> gtta.GTTA(counter, views=gtta.views.symmetries()).predict([image]).value.tolist()
        [2]
    """

    output_spec = OutputSpec("counting")
    scale_: float
    rule_: Rule
    conversion_: Conversion
    _adapter: Adapter

    def __init__(
        self,
        network: "torch.nn.Module | Adapter | None" = None,
        *,
        encoder: str = "resnet18.a1_in1k",
        erosion: Erosion = "auto",
        second_erosion: Erosion = "auto",
        steps: int = 1000,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        for name, pixels in (("erosion", erosion), ("second_erosion", second_erosion)):
            if pixels != "auto":
                check_count(name, pixels, 100, least=0)
        check_count("steps", steps, 10**7)
        check_count("seed", seed, 2**63, least=0)
        self.network, self.encoder, self.steps, self.seed = network, encoder, steps, seed
        self.erosion, self.second_erosion, self.device = erosion, second_erosion, device

    @property
    def network_(self) -> "torch.nn.Module":
        return self._fitted().model

    model = network_

    @property
    def input_spec(self) -> InputSpec:  # type: ignore[override]
        return ImageSpec(place=self._fitted().input_spec.place, preparation=self.conversion_)

    def fit(
        self,
        images: Inputs,
        masks: Labels,
        *,
        validation: tuple[Inputs, Labels] | None = None,
        groups: Labels | None = None,
    ) -> Self:
        """Train the network, and choose the rule that turns its map into a count.

        Args:
            images: Arrays or paths, of any size and depth.
            masks: An array or a path for each image, with 0 for the background and an id for each
                object. -1 marks a crowd, which is left out.
            validation: Other images and their masks, which choose the rule. By default a fifth of
                `images` is held out for that.
            groups: For each image, its video. Frames of one video stay on one side of that split.

        Returns:
            This counter.

        Raises:
            ValueError: If the masks do not match the images, hold no object, or mark all objects
                with one value.
            TypeError: If `network` is not a torch module or a segmenter from `load_model`.

        Examples:
            >>> import torch
            >>> mask = np.zeros((32, 32), int)
            >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
            >>> image = np.uint8(255) * (mask > 0)
            >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
            >>> network.weight.data[:], network.bias.data[:] = 4, -6
            >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
            >>> counter.scale_  # these objects are small, so images keep their size
            1.0
        """
        pairs = paired(images, masks)
        if validation is None:
            rest, held = hold_out(len(pairs), groups, [0.2], self.seed)
            pairs, checks = [pairs[row] for row in rest], [pairs[row] for row in held] or pairs
        else:
            checks = paired(*validation)
        areas, counts, several_parts = [], [], []
        for _, ids in map(open_pair, pairs):
            areas += np.unique(ids[ids > 0], return_counts=True)[1].tolist()
            counts.append(count_instances(ids))
            several_parts.append(instances.is_black_and_white(ids))
        if not areas:
            raise ValueError("The masks of the training images hold no object.")
        instances.check_ids(counts, several_parts)
        fresh = copy(self)  # so that a failure leaves an earlier fit whole
        fresh.scale_, fresh.rule_ = crops.working_scale(areas), Rule()
        how = fresh.conversion_ = fit_conversion(map(open_pair, pairs), self.network is not None)
        counts = [count_instances(ids) for _, ids in map(open_pair, checks)]
        opened = ((prepare(picture, how), ids) for picture, ids in map(open_pair, pairs))
        fresh._train([crops.Example.of(x, ids, fresh.scale_, self.erosion) for x, ids in opened])
        fresh.rule_ = Rule.fit(map(fresh._outside_crowds, checks), counts, self.second_erosion)
        vars(self).update(vars(fresh))
        return self

    def predict(self, images: Inputs) -> np.ndarray:
        """Count in one pass, with no test-time augmentation.

        Args:
            images: Arrays or paths, one image alone, or a video.

        Returns:
            The count for each image, or for each frame.

        Raises:
            ValueError: If the counter is not trained, or an image cannot be read.

        Examples:
            >>> import torch
            >>> mask = np.zeros((32, 32), int)
            >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
            >>> image = np.uint8(255) * (mask > 0)
            >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
            >>> network.weight.data[:], network.bias.data[:] = 4, -6
            >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
            >>> counter.predict([image, image[:16]]).tolist()
            [2, 1]
        """
        items = (x for x, _ in one_by_one(images)) if is_video(images) else as_items(images, True)
        return np.array([self.rule_.count(self._probabilities(item)) for item in items])

    def __call__(self, X: Array) -> np.ndarray:
        size = size_of(X)
        maps = self._logits(resize(X, scaled_size(size, self.scale_))).sigmoid()
        build = partial(
            CoreMap, size=size, rule=self.rule_, scale=self.scale_, erosion=self.erosion
        )
        return objects(build(x) if has_gradient(x) else PendingLocated([x], build) for x in maps)

    @staticmethod
    def formats(model: object) -> dict[str, Save]:
        return {".safetensors": SegCount.save}

    @property
    def learns(self) -> bool:
        return True

    def learner(self) -> Self:
        other = copy(self)
        other._adapter = self._fitted().learner()
        return other

    def export_student(self, learner: Self) -> Self:
        student = copy(self)
        student._adapter = adapt(self._fitted().export_student(learner._adapter))
        return student

    def save(self, path: FilePath) -> None:
        """Write one safetensors file. It holds the weights and settings, and no code.

        Args:
            path: The file to write.

        Raises:
            ValueError: If the counter is not trained.

        Examples:
            >>> import torch
            >>> mask = np.zeros((32, 32), int)
            >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
            >>> image = np.uint8(255) * (mask > 0)
            >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
            >>> network.weight.data[:], network.bias.data[:] = 4, -6
            >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
            >>> counter.save("counter.safetensors")
        """
        arrays = {name: to_numpy(x) for name, x in self.network_.state_dict().items()}
        described = {name: getattr(self, name) for name in _SETTINGS}
        described |= {"own": self.network is not None, "scale": self.scale_}
        described |= {"rule": asdict(self.rule_), "conversion": asdict(self.conversion_)}
        write_bundle(path, _FORMAT, _FORMAT_VERSION, described, arrays)

    @classmethod
    def load(
        cls,
        path: FilePath,
        network: "torch.nn.Module | Adapter | None" = None,
        *,
        device: str | None = None,
    ) -> Self:
        """Read a counter that was saved.

        Args:
            path: Its file, or the folder that `gtta count train` wrote.
            network: Your own network again, if it was trained with one. A copy gets the weights.
            device: By default, a GPU if there is one.

        Returns:
            The trained counter.

        Raises:
            FileNotFoundError: If there is no such file.
            ValueError: If the file holds no counter, or `network` is missing or does not fit it.

        Examples:
            >>> import torch
            >>> mask = np.zeros((32, 32), int)
            >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
            >>> image = np.uint8(255) * (mask > 0)
            >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
            >>> network.weight.data[:], network.bias.data[:] = 4, -6
            >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
            >>> counter.save("counter.safetensors")
            >>> gtta.SegCount.load("counter.safetensors", network).predict([image]).tolist()
            [2]
        """
        path = Path(path, COUNTER_FILE) if Path(path).is_dir() else path
        saved, arrays = read_bundle(path, _FORMAT, _FORMAT_VERSION)
        if saved["own"] and network is None:
            raise ValueError(
                f"{path} holds the weights of your own network, and no code. Pass the network "
                "again: SegCount.load(path, network), or --network."
            )
        counter = cls(network, device=device, **{name: saved[name] for name in _SETTINGS})
        counter.scale_ = saved["scale"]
        counter.rule_ = Rule(**saved["rule"])
        counter.conversion_ = Conversion(**saved.get("conversion", {}))
        counter._adapter, torch = counter._build(pretrained=False), require("torch", "images")
        try:
            counter.network_.load_state_dict({k: torch.tensor(x) for k, x in arrays.items()})
        except RuntimeError as error:
            raise ValueError(f"{path} does not fit this network: {error!s:.300}") from None
        return counter

    def _fitted(self) -> Adapter:
        if not hasattr(self, "_adapter"):
            raise ValueError("This counter is not trained yet. Call fit(images, masks) first.")
        return self._adapter

    def _build(self, pretrained: bool) -> Adapter:
        if self.network is None:
            require("timm", "images")
            import timm
            import torch

            from gtta.vision.counting.network import UNet

            if not timm.is_model(self.encoder):  # which also keeps a file from naming a download
                raise ValueError(f"encoder={self.encoder!r} is no model of timm.")
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.seed)
                network = UNet(self.encoder, pretrained, self.conversion_.channels)
                return TorchModule(on_device(network, self.device))
        own = adapt(self.network)
        if not TorchModule.accepts(own.model):
            raise TypeError("network must be a torch module, or a segmenter from load_model.")
        module = on_device(deepcopy(own.model).float(), self.device)
        if not isinstance(own, Preprocessed):
            return TorchModule(module)
        # Crops and whole images must reach the network at one scale.
        recipe = replace(own.recipe, preparation=Preparation(), network_size=None)
        return Preprocessed(TorchModule(module), recipe, OutputSpec())

    def _train(self, examples: Sequence[crops.Example]) -> None:
        import torch

        start = self._build(pretrained=True)
        if self.network is None:
            pixels = np.hstack([example.sample() for example in examples[:500]])
            start.model.mean[:, 0, 0] = like(pixels.mean(axis=1), start.model.mean)
            start.model.std[:] = max(float(pixels.std(axis=1).mean()), 0.01)
        student = copy(self)
        student._adapter = start.learner()
        place = student._adapter.input_spec.place
        sizes = np.sqrt([x.layers[0].size for x in examples])
        assert place

        def losses(step: int, rng: np.random.Generator) -> Iterator["torch.Tensor"]:
            rows = rng.choice(len(examples), crops.BATCH, p=sizes / sizes.sum())
            batch = torch.as_tensor(place(torch.stack([examples[row].crop(rng) for row in rows])))
            logits, target, weight = student._logits(batch[:, :-2]), batch[:, -2], batch[:, -1]
            yield torch.nn.functional.binary_cross_entropy_with_logits(logits, target, weight)

        with progress.shown(), progress.bar("Training", self.steps) as advance:
            train(student.network_.train(), self.steps, losses, 0.04, self.seed, advance)
        self._adapter = adapt(start.export_student(student._adapter))

    def _logits(self, images: Array) -> "torch.Tensor":
        def run(part: Array) -> Array:
            height, width = part.shape[-2:]
            whole = padded(part, [(0, -height % _STRIDE), (0, -width % _STRIDE)])
            logits = select_output(self._fitted()(whole), None, len(whole))
            logits = logits[:, None] if logits.ndim == 3 else logits
            if logits.ndim != 4 or logits.shape[1] > 2:
                raise ValueError(
                    f"The network gives shape {tuple(logits.shape)}, and counting needs one or two "
                    "logits for each pixel. For a transformers model, build it with num_labels=1."
                )
            logits = logits[:, 1:] - logits[:, :1] if logits.shape[1] == 2 else logits
            return resize(logits.float(), whole.shape[-2:])[..., :height, :width]

        tile = [min(length, _TILE) for length in images.shape[-2:]]
        is_whole = tile == list(images.shape[-2:])
        logits = run(images) if is_whole else by_tiles(run, images, tile, 0.1)
        return cast("torch.Tensor", logits)[:, 0]

    def _probabilities(self, item: object) -> np.ndarray:
        assert self.input_spec.place
        images = require("torch", "images").from_numpy(prepare(item, self.conversion_)[None])
        return on_host([self(self.input_spec.place(images))])[0][0].probabilities

    def _outside_crowds(self, pair: tuple[object, object]) -> np.ndarray:
        image, ids = open_pair(pair)
        probabilities = self._probabilities(image)
        outside = resize((ids != CROWD)[None, None] * 1.0, probabilities.shape)[0, 0] > 0.5
        return probabilities * outside
