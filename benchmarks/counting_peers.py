"""Counting by a watershed on a plain segmenter, and by a torchvision detector."""

import time
from itertools import product
from typing import Any

import numpy as np
import timm
import torch
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import watershed
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.fcos import FCOSHead
from torchvision.ops import FeaturePyramidNetwork, masks_to_boxes

from gtta import GTTA, Counting, SegCount
from gtta.vision.counting.cores import Rule
from gtta.vision.counting.instances import count_instances

CROP, BATCH, WIDTH = 96, 8, 64


def by_components(segmenter: SegCount, validation: Any, X: list[np.ndarray]) -> np.ndarray:
    """Validation picks the threshold and the least area."""
    plain = GTTA(segmenter, Counting(maps=True), budget=1)
    known, maps = (plain.predict(images).details["map"] for images in (validation[0], X))
    true = np.array(list(map(count_instances, validation[1])))
    rules = [Rule(t, 0, area) for t in (0.3, 0.5, 0.7, 0.8, 0.9, 0.95) for area in (1, 5, 10, 20)]
    best = min(rules, key=lambda rule: np.abs(list(map(rule.count, known)) - true).mean())
    return np.array(list(map(best.count, maps)))


def by_watershed(segmenter: SegCount, validation: Any, X: list[np.ndarray]) -> np.ndarray:
    """From the peaks of the smoothed distance to the background. Validation picks the settings."""
    plain, rule = GTTA(segmenter, Counting(maps=True), budget=1), segmenter.rule_

    def depths(images: list[np.ndarray]) -> list[np.ndarray]:
        maps = plain.predict(images).details["map"]
        return [ndimage.distance_transform_edt(chances > rule.threshold) for chances in maps]

    def areas(depth: np.ndarray, smoothing: float, apart: int) -> np.ndarray:
        smooth, parts = ndimage.gaussian_filter(depth, smoothing), ndimage.label(depth > 0)[0]
        peaks, seeds = peak_local_max(smooth, apart, labels=parts, exclude_border=False), 0 * parts
        seeds[*peaks.T] = 1 + np.arange(len(peaks))
        return np.bincount(watershed(-smooth, seeds, mask=depth > 0).ravel())[1:]

    known, true = depths(validation[0]), np.array(list(map(count_instances, validation[1])))
    errors = {}
    for settings in product((0.7, 1.2, 2), (2, 4, 6)):
        found = [areas(depth, *settings) for depth in known]
        for least in (1, 5, 10, 20, 40):
            errors[*settings, least] = np.abs([(x >= least).sum() for x in found] - true).mean()
    *settings, least = min(errors, key=errors.get)
    return np.array([(areas(depth, *settings) >= least).sum() for depth in depths(X)])


class Backbone(torch.nn.Module):
    """SegCount's pretrained encoder, with a pyramid that is fine enough for nuclei."""

    out_channels = WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            SegCount().encoder, True, features_only=True, out_indices=(1, 2)
        )
        self.pyramid = FeaturePyramidNetwork(self.encoder.feature_info.channels(), WIDTH)

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        images = images.contiguous(memory_format=torch.channels_last)
        return self.pyramid(dict(zip("01", self.encoder(images), strict=True)))


def _example(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    top, left = (rng.integers(max(length - CROP, 0) + 1) for length in mask.shape)
    turns, step = rng.integers(4), rng.choice([-1, 1])
    image, mask = (
        torch.tensor(np.rot90(x[top : top + CROP, left : left + CROP], turns)[::step].copy())
        for x in (image, mask)
    )
    ids = mask[mask > 0].unique()
    boxes = masks_to_boxes(mask == ids[:, None, None]) + torch.tensor([0, 0, 1, 1])
    return image.permute(2, 0, 1) / 255, {"boxes": boxes, "labels": torch.zeros(len(ids)).long()}


def by_detector(train: Any, validation: Any, X: Any, seconds: float, seed: int) -> np.ndarray:
    """FCOS, trained for so many of the processor's seconds. Validation picks its least score."""
    torch.manual_seed(seed)
    pixels = np.vstack([image[::4, ::4].reshape(-1, 3) for image in train[0]]) / 255
    net = FCOS(
        Backbone(),
        1,
        image_mean=pixels.mean(0).tolist(),
        image_std=pixels.std(0).tolist(),
        anchor_generator=AnchorGenerator(((4,), (8,)), ((1.0,),) * 2),
        head=FCOSHead(WIDTH, 1, 1, num_convs=1),
        nms_thresh=0.3,
        detections_per_img=1000,
        topk_candidates=5000,
    )
    net.transform.resize = lambda image, target: (image, target)  # each keeps its own size
    optimiser, rng = torch.optim.AdamW(net.parameters(), fused=True), np.random.default_rng(seed)
    start = time.process_time()
    while (share := (time.process_time() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = 3e-3 * min(share / 0.1, (1 - share) / 0.9)
        rows = rng.integers(len(train[0]), size=BATCH)
        images, targets = zip(*(_example(train[0][r], train[1][r], rng) for r in rows), strict=True)
        sum(net(list(images), list(targets)).values()).backward()
        optimiser.step()
        optimiser.zero_grad()

    @torch.no_grad()
    def counts(images: Any) -> np.ndarray:
        found = (net.eval()([torch.tensor(x).permute(2, 0, 1) / 255])[0]["scores"] for x in images)
        return np.array([(x.numpy()[:, None] > np.arange(0.2, 0.8, 0.02)).sum(0) for x in found])

    true = np.array(list(map(count_instances, validation[1])))
    return counts(X)[:, np.abs(counts(validation[0]) - true[:, None]).mean(0).argmin()]
