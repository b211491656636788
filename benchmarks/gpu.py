"""Our time over the bare model's for each task, on a GPU if there is one. It needs no download."""

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import timm
import torch
import transformers as hf
import untrained
from common import best_times, show
from torchvision.models import detection, segmentation

from gtta import GTTA, Detection, SegCount, Speech, views
from gtta.vision.counting.network import UNet

# Its name, gtta around it, the inputs, and the network whose calls are the bare model's work.
Job = tuple[str, GTTA, Any, torch.nn.Module]


def jobs(device: str, quick: bool) -> Iterator[Job]:
    count, side = (2, 64) if quick else (64, 224)
    rng, moves = np.random.default_rng(0), views.symmetries()[: 2 if quick else 4]
    images = torch.rand(count, 3, side, side)

    rows = torch.randn(400 * count, 32)
    layers = torch.nn.Linear(32, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)
    network = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(1024, 1)).to(device)
    yield "table", GTTA(network, "regression").fit(rows[:2000]), rows, network

    network = timm.create_model("resnet10t" if quick else "resnet50").to(device).eval()
    tta = GTTA(network, "classification", views=moves).fit(images[:2])
    yield "classification", tta, images.repeat(4, 1, 1, 1), network

    build = segmentation.lraspp_mobilenet_v3_large if quick else segmentation.deeplabv3_resnet50
    network = build(weights_backbone=None, num_classes=2).to(device).eval()
    yield (
        "segmentation",
        GTTA(network, "segmentation", views=moves).fit(images[:2]),
        images,
        network,
    )

    sizes = {"min_size": side, "max_size": side} if quick else {}
    network = detection.fcos_resnet50_fpn(weights_backbone=None, score_thresh=0.0, **sizes)
    tta = GTTA(network.to(device).eval(), Detection(), views=moves).fit(images[:2])
    yield "detection", tta, images[: max(count // 4, 1)], network

    photos = list(rng.integers(0, 256, (count, 2 * side, 2 * side, 3), np.uint8))
    masks = [np.kron(np.diag(np.arange(8) % 2 * np.arange(8)), np.ones((side // 4,) * 2))] * 2
    counter = SegCount(UNet("resnet18", False, 3), steps=1, device=device).fit(photos[:2], masks)
    yield "counting", GTTA(counter, views=moves).inspect(), photos, counter.network_

    model = untrained.whisper(*(16, 1, 3, 8) if quick else (512, 6, 30, 40))
    clip = rng.normal(0, 0.1, 32_000) * np.sin(np.arange(32_000) / 900)
    model.model.to(device).generation_config.suppress_tokens = [model.end]  # so no text ends early
    tta = GTTA(model, Speech(beams=1), budget=len(moves)).inspect()
    yield "speech", tta, [clip.astype(np.float32)] * max(count // 8, 1), model.model


def overhead(tta: GTTA, X: Any, network: torch.nn.Module) -> dict[str, float]:
    """The bare model repeats the very calls that one `predict` made, on inputs that are there."""
    calls: list[Any] = []
    is_whisper = hasattr(network, "generate")
    first = network.model.encoder if is_whisper else network
    hook = first.register_forward_pre_hook(lambda _, inputs: calls.append(inputs[0]))
    tta.predict(X)
    hook.remove()

    @torch.no_grad()
    def bare() -> None:
        for inputs in calls:
            if is_whisper:  # each view is transcribed on its own
                tokens = network.config.max_target_positions - 2
                hf.GenerationMixin.generate(
                    network, inputs, min_new_tokens=tokens, max_new_tokens=tokens
                )
            else:
                network(inputs)
        if torch.cuda.is_available():
            torch.cuda.synchronize()

    ours, theirs = best_times([lambda: tta.predict(X), bare], repeats=3)
    return {"seconds": ours, "÷ the bare model's": ours / theirs}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny models, to check that it runs")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    found = {name: overhead(*job) for name, *job in jobs(device, parser.parse_args(argv).quick)}
    where = torch.cuda.get_device_name() if device == "cuda" else "the processor"
    show(f"predict on {where}", pd.DataFrame(found).T)


if __name__ == "__main__":
    main()
