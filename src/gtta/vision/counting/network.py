"""The default network of `SegCount`: a light U-Net on the first stages of a pretrained encoder."""

from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import nn

_WIDTHS = (48, 24)  # channels of the decoder's two stages, the coarser first
_GAIN = 2  # so that a short training reaches sure logits


class UNet(nn.Module):
    """Takes floats from 0 to 1, and gives a logit for each pixel."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, encoder: str, pretrained: bool, channels: int) -> None:
        super().__init__()
        network: Any = timm.create_model(
            encoder, pretrained, in_chans=channels, features_only=True, out_indices=(0, 1, 2)
        )
        self.encoder = network
        *skips, deepest = network.feature_info.channels()
        self.narrow = nn.ModuleList(map(_layer, (deepest, _WIDTHS[0]), _WIDTHS, (1, 1)))
        self.skip = nn.ModuleList(map(_layer, skips[::-1], _WIDTHS, (1, 1)))
        self.mix = nn.ModuleList(map(_layer, _WIDTHS, _WIDTHS, (3, 3)))
        self.factor = network.feature_info.reduction()[0]
        self.head = nn.Conv2d(_WIDTHS[-1], self.factor**2, 3, padding=1)
        # Starting from "background", the features learn to mark cores. The other way round, a core
        # would be where they are all zero, and its logit could never pass this bias.
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -2.5 / _GAIN)
        nn.init.zeros_(self.head.weight)  # or the pixels of each block would start apart, as specks
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("std", torch.ones(channels, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        *skips, x = self.encoder(images)
        for narrow, skip, mix, found in zip(
            self.narrow, self.skip, self.mix, skips[::-1], strict=True
        ):
            x = mix(F.interpolate(narrow(x), found.shape[-2:], mode="bilinear") + skip(found))
        return F.pixel_shuffle(_GAIN * self.head(x), self.factor)


def _layer(before: int, after: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, padding="same", bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))
