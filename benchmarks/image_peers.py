"""ttach, MONAI and batch-norm re-estimation, each set up on the same validation images as ours."""

import copy
import warnings
from collections.abc import Callable

import numpy as np
import torch
import ttach
from monai import transforms
from monai.data import MetaTensor, TestTimeAugmentation
from table_peers import fit_scaling
from torch import nn

Predict = Callable[[torch.Tensor], torch.Tensor]  # images to probabilities
MONAI_PASSES = 8


def in_batches(predict: Predict) -> Predict:
    @torch.no_grad()
    def run(X: torch.Tensor) -> torch.Tensor:
        return torch.cat([predict(batch) for batch in X.split(min(64, 2**20 // X[0].numel()))])

    return run


def plain(net: nn.Module) -> Predict:
    return in_batches(lambda X: net(X).softmax(1))


def squared_loss(soft: torch.Tensor, y: torch.Tensor) -> float:
    return float((soft.square().sum(1) - 2 * soft.gather(1, y[:, None])[:, 0]).mean() + 1)


def with_scaling(net: nn.Module, X: torch.Tensor, y: torch.Tensor) -> Predict:
    """One pass, with the best temperature and bias for each class."""
    soft = plain(net)(X).double().numpy()
    scaled = fit_scaling(soft, np.eye(soft.shape[1])[y.numpy()])
    return lambda X: torch.from_numpy(scaled(plain(net)(X).double().numpy()))


def best_ttach(net: nn.Module, X: torch.Tensor, y: torch.Tensor) -> tuple[str, Predict]:
    flip, side = ttach.HorizontalFlip(), X.shape[-1]
    scales = ttach.Scale([1, 1.25, 1.5], "bilinear", align_corners=False)
    sets = {
        "hflip": [flip],
        "flips": [flip, ttach.VerticalFlip()],
        "d4": [flip, ttach.Rotate90([0, 90, 180, 270])],
        "scales": [scales],
        "hflip, scales": [flip, scales],
    }
    if y.ndim == 1:
        crops = ttach.FiveCrops(side * 7 // 8, side * 7 // 8)
        sets |= {"five crops": [crops], "ten crops": [flip, crops]}
    wrapper = ttach.ClassificationTTAWrapper if y.ndim == 1 else ttach.SegmentationTTAWrapper
    seen: dict[int, torch.Tensor] = {}

    def remembering(batch: torch.Tensor) -> torch.Tensor:  # the sets share most of their views
        if (key := hash(batch.contiguous().numpy().tobytes())) not in seen:
            seen[key] = net(batch).softmax(1)
        return seen[key].clone()

    def around(model: Predict, name: str) -> Predict:
        return in_batches(wrapper(model, ttach.Compose(sets[name])))

    best = min(sets, key=lambda name: squared_loss(around(remembering, name)(X), y))
    return best, around(lambda batch: net(batch).softmax(1), best)


def best_monai(net: nn.Module, X: torch.Tensor, y: torch.Tensor, seed: int) -> tuple[str, Predict]:
    """Its flips and turns, its random affine changes, or both."""
    side, dense = X.shape[-1], y.ndim > 1
    affine = transforms.RandAffined(
        "image",
        prob=1,
        rotate_range=0.05,
        translate_range=(side / 20,) * 2,
        scale_range=(0.08, 0.08),
        padding_mode="reflection",
    )
    flips = [transforms.RandFlipd("image", 0.5, spatial_axis=1)]
    flips += [transforms.RandRotate90d("image", 0.75)] * dense
    sets = {"flips": flips, "flips, affine": [*flips, affine]}
    if not dense:  # where a flip may change the label
        sets["affine"] = [affine]

    def infer(batch: MetaTensor) -> torch.Tensor:
        soft = net(batch.as_tensor()).softmax(1)  # its bookkeeping would slow every layer down
        return MetaTensor(soft).copy_meta_from(batch) if dense else soft

    def around(name: str) -> Predict:
        tta = TestTimeAugmentation(
            transforms.Compose(sets[name]).set_random_state(seed),
            batch_size=MONAI_PASSES,
            inferrer_fn=infer,
            nearest_interp=False,
            orig_key="image",
            return_full_data=True,
            apply_inverse_to_pred=dense,
            progress=False,
        )

        @torch.no_grad()
        def predict(X: torch.Tensor) -> torch.Tensor:
            # Made first, since small results kept between its large arrays fragment the heap.
            soft = torch.empty(len(X), *net(X[:1]).shape[1:])
            with warnings.catch_warnings(action="ignore"):  # of draws that changed nothing
                for row, image in enumerate(X):
                    soft[row] = tta({"image": image}, MONAI_PASSES).mean(0)
            return soft

        return predict

    best = min(sets, key=lambda name: squared_loss(around(name)(X), y))
    return best, around(best)


def with_new_batch_norm(net: nn.Module, X: torch.Tensor) -> Predict | None:
    net = copy.deepcopy(net)
    layers = [layer for layer in net.modules() if isinstance(layer, nn.BatchNorm2d)]
    for layer in layers:
        layer.train().reset_running_stats()
        layer.momentum = None  # the plain mean over all batches
    if layers:
        with torch.no_grad():
            for batch in X.tensor_split(-(-len(X) // 100)):
                net(batch)
    return plain(net.eval()) if layers else None
