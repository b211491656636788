"""The image sets of the benchmarks, and the damage that is done to them."""

import io
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision.transforms.v2.functional import gaussian_blur

DAMAGES = ("clean", "blur", "noise", "jpeg", "murky")
PHOTO_SIZE = 128  # which the pretrained models take, and two cores can afford
NUCLEI_SIZE = 256  # larger images give their top left corner


@dataclass(frozen=True)
class ImageSet:
    """Images are uint8 tensors of shape (N, 3, H, W). Those held out serve to tune and to test."""

    name: str
    task: str
    classes: int
    train: tuple[Any, Any] | None
    held_out: tuple[Any, Any]
    sizes: tuple[int, int]  # of the validation and test parts of a split
    reserved: int = 0  # the last held-out images served to develop the method, so no split has them

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.random.default_rng(seed).permutation(len(self.held_out[1]) - self.reserved)
        return order[: self.sizes[0]], order[self.sizes[0] : sum(self.sizes)]


def _tensors(images: Any, labels: Any) -> tuple[torch.Tensor, torch.Tensor]:
    images = torch.from_numpy(np.stack(images))
    images = (
        images[:, None].expand(-1, 3, -1, -1) if images.ndim == 3 else images.permute(0, 3, 1, 2)
    )
    return images.contiguous(), torch.from_numpy(np.stack(labels)).long().squeeze(-1)


@lru_cache(1)
def image_set(data: Path | None, name: str) -> ImageSet:
    return read_set(data, name) if data else made_up_set(name)


def read_set(data: Path, name: str) -> ImageSet:
    folder = data / name
    if name == "cifar100":
        train, test = (np.load(folder / f"{part}.npz") for part in ("train", "test"))
        parts = (_tensors(part["images"], part["labels"]) for part in (train, test))
        return ImageSet(name, "classification", 100, *parts, (300, 1000), 1500)
    if name == "pneumonia":
        file = np.load(folder / "pneumoniamnist.npz")
        held = (np.concatenate([file[f"val_{x}"], file[f"test_{x}"]]) for x in ("images", "labels"))
        train = _tensors(file["train_images"], file["train_labels"])
        return ImageSet(name, "classification", 2, train, _tensors(*held), (200, 538))
    if name == "photos":
        table = pd.read_csv(folder / "labels.csv")
        photos = [Image.open(folder / "images" / file).convert("RGB") for file in table.file]
        small = [np.array(photo.resize((PHOTO_SIZE,) * 2, Image.BICUBIC)) for photo in photos]
        return ImageSet(
            name,
            "classification",
            1000,
            None,
            _tensors(small, table.label.to_numpy()),
            (80, 200),
            200,
        )
    corner = (0, 0, NUCLEI_SIZE, NUCLEI_SIZE)
    files = np.random.default_rng(0).permutation(pd.read_csv(folder / "counts.csv").file)
    images = [
        np.array(Image.open(folder / "images" / f).convert("RGB").crop(corner)) for f in files
    ]
    masks = [np.array(Image.open(folder / "masks" / file).crop(corner)) > 0 for file in files]
    train, held = _tensors(images[:140], masks[:140]), _tensors(images[140:], masks[140:])
    return ImageSet(name, "segmentation", 2, train, held, (24, 40), 60)


def made_up_set(task: str) -> ImageSet:
    """Smooth blobs, labelled by their brightness."""
    noise = torch.rand(100, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    images = F.interpolate(noise, 24, mode="bilinear").expand(-1, 3, -1, -1)
    labels = images[:, 0] > 0.5 if task == "segmentation" else images.mean((1, 2, 3)) > 0.5
    images, labels = (images * 255).byte(), labels.long()
    return ImageSet(
        "made up", task, 2, (images[:50], labels[:50]), (images[50:], labels[50:]), (30, 20)
    )


def damaged(images: torch.Tensor, damage: str, seed: int) -> torch.Tensor:
    """Floats from 0 to 1, as they would be read from a damaged 8-bit file."""
    x, random = images.float() / 255, torch.Generator().manual_seed(seed)
    if damage == "mixed":  # half clean, and an eighth with each kind of damage
        kinds = torch.randint(8, (len(x),), generator=random)
        for kind, name in enumerate(DAMAGES[1:]):
            if (kinds == kind).any():
                x[kinds == kind] = damaged(images[kinds == kind], name, seed)
    elif damage == "blur":
        small = x.shape[-1] < 100
        x = F.avg_pool2d(F.pad(x, (1,) * 4, "reflect"), 3, 1) if small else gaussian_blur(x, 9, 1.3)
    elif damage == "noise":
        x = x + 0.06 * torch.randn(x.shape, generator=random)
    elif damage == "jpeg":
        x = torch.stack([_through_jpeg(image) for image in images]) / 255
    elif damage == "murky":  # little contrast under a green-blue veil, and a trace of sensor noise
        veil = torch.tensor([0.15, 0.45, 0.4])[:, None, None]
        x = 0.3 * x + 0.7 * veil + 0.004 * torch.randn(x.shape, generator=random)
    return (x.clamp(0, 1) * 255).round() / 255


def _through_jpeg(image: torch.Tensor) -> torch.Tensor:
    file = io.BytesIO()
    Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "JPEG", quality=30)
    return torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)
