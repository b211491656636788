"""Made-up images with the spectrum of photos, and small networks that are trained on them."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def scenes(count, size=24, seed=0):
    """Floats from 0 to 1, as from 8-bit files."""
    random = torch.Generator().manual_seed(seed)
    radius = torch.hypot(torch.fft.fftfreq(size)[:, None], torch.fft.rfftfreq(size)) + 0.02
    noise = torch.randn(count, 4, size, size, generator=random)
    waves = torch.fft.irfft2(torch.fft.rfft2(noise) / radius**1.3, (size, size))
    waves /= waves.std()
    contrast = 0.1 + 0.06 * torch.rand(count, 1, 1, 1, generator=random)
    return as_saved(0.5 + contrast * (waves[:, :1] + 0.25 * waves[:, 1:]))


def as_saved(images):
    return (images.clamp(0, 1) * 255).round() / 255


def with_marks(count, seed, sided=False):
    """A faint bar on each scene. Its class is whether it stands upright, or its side."""
    images, rng = scenes(count, seed=seed), np.random.default_rng(seed)
    labels = rng.integers(2, size=count)
    for image, label in zip(images, labels, strict=True):
        top, left = rng.integers(4, 14, 2)
        if sided:
            left = rng.integers(3, 7) + 13 * label
        height, width = (7, 1) if label or sided else (1, 7)
        image[:, top : top + height, left : left + width] += 0.3 if sided else 0.19
    return as_saved(images), torch.tensor(labels)


def _trained(net, X, y, steps):
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(steps):
        rows = torch.randint(len(y), (32,))
        optimiser.zero_grad()
        F.cross_entropy(net(X[rows]), y[rows]).backward()
        optimiser.step()
    return net.eval()


@cache
def classifier(sided=False):
    torch.manual_seed(0)
    first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()
    second = nn.Conv2d(8, 12, 5, 2, 2), nn.BatchNorm2d(12), nn.ReLU()
    cells = 2 if sided else 1
    last = nn.AdaptiveMaxPool2d((1, cells)), nn.Flatten(), nn.Linear(12 * cells, 2)
    return _trained(nn.Sequential(*first, *second, *last), *with_marks(300, 0, sided), 150)


def with_masks(count, seed, size=24):
    """The bright parts of a scene, seen through noise."""
    images = scenes(count, size, seed)
    masks = (F.avg_pool2d(images[:, 0], 3, 1, 1, count_include_pad=False) > 0.55).long()
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(seed + 1))
    return as_saved(images + 0.03 * noise), masks


@cache
def segmenter():
    """It takes any size, and its stride makes it depend on where things lie."""
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1)
    return _trained(nn.Sequential(*layers, nn.Upsample(scale_factor=2)), *with_masks(60, 0), 60)


def lively(network):
    """Untrained weights are too small to tell one input from another."""
    torch.manual_seed(0)
    for weight in network.parameters():
        if weight.ndim > 1 and len(weight):
            torch.nn.init.normal_(weight, std=1.3 * weight[0].numel() ** -0.5)
    return network.eval()


def as_bytes(image):
    """One image as uint8, with channels last."""
    return (image * 255).round().byte().permute(1, 2, 0).numpy()
