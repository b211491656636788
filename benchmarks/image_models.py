"""The networks of the image benchmarks. Each takes floats from 0 to 1, and is trained once."""

from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from image_sets import PHOTO_SIZE, ImageSet
from safetensors.torch import load_model, save_model
from torch import nn

BACKBONES = {"cnn": "resnet18.a1_in1k", "vit": "vit_tiny_patch16_224.augreg_in21k_ft_in1k"}
SMALL_SIZE = 64  # tiny images are enlarged to this inside the network


class Classifier(nn.Module):
    def __init__(self, kind: str, classes: int, size: int, own_size: int) -> None:
        super().__init__()
        options = {"img_size": size} if kind == "vit" else {}
        self.net = timm.create_model(BACKBONES[kind], True, num_classes=classes, **options)
        self.kind, self.size, self.factor = kind, size, size / own_size
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.net.pretrained_cfg[name])[:, None, None])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = (x - self.mean) / self.std
        x = x.contiguous(memory_format=torch.channels_last)
        # A ViT takes one size. A CNN takes any, so that crops and scales reach it as they are.
        size = [self.size if self.kind == "vit" else round(n * self.factor) for n in x.shape[-2:]]
        if list(x.shape[-2:]) != size:
            x = F.interpolate(x, size, mode="bilinear")
        return self.net(x)


def _block(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()),
        *(nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()),
    )


class UNet(nn.Module):
    """It works at half resolution and below, and gives two logits for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_block(3, 16, 2), _block(16, 32, 2), _block(32, 64, 2)])
        self.up = nn.ModuleList([_block(96, 32), _block(48, 16)])
        self.head = nn.Conv2d(16, 8, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x, levels = x.contiguous(memory_format=torch.channels_last), []
        for block in self.down:
            levels.append(x := block(x))
        for block, skip in zip(self.up, levels[-2::-1], strict=True):
            x = block(torch.cat([F.interpolate(x, skip.shape[-2:]), skip], 1))
        return F.pixel_shuffle(self.head(x), 2)


def augmented(x: torch.Tensor, y: torch.Tensor, flip: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """The usual random crop, and a flip where it keeps the label."""
    if y.ndim > 1:
        size = min(96, x.shape[-1])
        top, left = torch.randint(x.shape[-1] - size + 1, (2,))
        x, y = (t[..., top : top + size, left : left + size] for t in (x, y))
    else:
        top, left = torch.randint(7, (2,))
        x = F.pad(x, (3,) * 4, "reflect")[..., top : top + x.shape[-2], left : left + x.shape[-1]]
    if flip and torch.rand(()) < 0.5:
        x, y = x.flip(-1), y.flip(-1) if y.ndim > 1 else y
    return x, y


def train(net: nn.Module, images: ImageSet, rate: float, epochs: int, batch: int) -> None:
    X, y = images.train
    optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=0.05, fused=True)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(y)).split(batch)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, len(batches), pct_start=0.15)
    for rows in batches:
        inputs, labels = augmented(X[rows].float() / 255, y[rows], images.name != "pneumonia")
        loss = F.cross_entropy(net(inputs), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def network(images: ImageSet, kind: str, folder: Path, seed: int = 0) -> nn.Module:
    """Trained now, or read from `folder` if it was trained before."""
    torch.manual_seed(seed)
    if images.train is None:
        return Classifier(kind, images.classes, PHOTO_SIZE, PHOTO_SIZE).eval()
    if images.task == "segmentation":
        net, settings = UNet(), (5e-3, 60, 10)
    elif kind == "tiny":
        pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        net, settings = nn.Sequential(_block(3, 8, 2), *pool, nn.Linear(8, 2)), (2e-2, 10, 16)
    else:
        net, settings = (
            Classifier(kind, images.classes, SMALL_SIZE, images.train[0].shape[-1]),
            (2e-3 if kind == "cnn" else 4e-4, 3, 64),
        )
    path = folder / f"{images.name}-{images.task}-{kind}{seed or ''}.safetensors"
    if path.exists():
        load_model(net, path)
    else:
        train(net, images, *settings)
        save_model(net, str(path))
    return net.eval()
