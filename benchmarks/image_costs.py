"""Time and memory on images, as ratios within one run."""

import sys
from pathlib import Path

import image_peers as peers
import pandas as pd
import torch
from common import best_times, peak_memory, show
from image_sets import ImageSet, damaged

from gtta import GTTA

_BY_PASSES = """
import sys, torch, gtta
net = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.Conv2d(16, 4, 1))
passes, count = map(int, sys.argv[1:])
X = torch.rand(count, 3, 256, 256)
views = [gtta.views.Shift(1 + i % 8, i // 8) for i in range(passes - 1)]
gtta.GTTA(net, "segmentation", views=views).fit(X).predict(X)
"""


def overhead(images: ImageSet, kind: str, net: torch.nn.Module) -> None:
    """The bare model gets the very candidates that `predict` made, in batches that suit it."""
    (validation, test), results = images.split(0), {}
    for damage in ("clean", "mixed"):
        X_val, X = (
            damaged(images.held_out[0][rows], damage, 0) for rows in (validation, test[:100])
        )
        tta = GTTA(net, images.task)
        if images.train:
            tta.fit(images.train[0][:: 1 + len(images.train[0]) // 1000] / 255)
        tta.tune(X_val, images.held_out[1][validation])
        by_shape: dict[torch.Size, list[torch.Tensor]] = {}
        hook = net.register_forward_pre_hook(
            lambda net, inputs: by_shape.setdefault(inputs[0].shape[1:], []).append(inputs[0])
        )
        passes = tta.predict(X).passes.mean()
        hook.remove()
        candidates, bare = [torch.cat(parts) for parts in by_shape.values()], peers.in_batches(net)
        ours, theirs = best_times([lambda: tta.predict(X), lambda: list(map(bare, candidates))], 2)
        results[damage] = {"passes": passes, "÷ bare on as many": ours / theirs}
    show(f"predict, {images.name}, {kind}", pd.DataFrame(results).T)


def memory_by_passes(count: int, passes: tuple[int, ...]) -> None:
    peaks = {
        f"{n} passes": peak_memory([sys.executable, "-c", _BY_PASSES, str(n), str(count)], Path())[
            1
        ]
        for n in passes
    }
    show(f"Peak MiB of a process that segments {count} images", pd.Series(peaks), 0)


def run(quick: bool) -> None:
    memory_by_passes(*((2, (4,)) if quick else (40, (8, 64))))
