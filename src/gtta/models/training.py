"""The one training loop, for every torch task. A step depends on its number and the seed alone."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gtta.files.atomic import writing

if TYPE_CHECKING:
    from torch import Tensor, nn, optim

Losses = Callable[[int, np.random.Generator], Iterable["Tensor"]]  # the parts of one step's loss
_LEAST_SIZE = 0.03  # of weights, so that those near zero can move too
_WARM_UP = 0.1  # the share of the steps in which the rate rises, before it falls to zero
SAVE_EVERY = 60.0  # seconds between checkpoints


def train(
    network: "nn.Module",
    steps: int,
    losses: Losses,
    rate: float,
    seed: int,
    advance: Callable[[float], None],
    checkpoint: Path | None = None,
) -> None:
    """Adam, whose `rate` is a share of each layer's own weights, so that one suits any network."""
    import torch

    by_size = defaultdict(list)
    for weights in (x for x in network.parameters() if x.requires_grad):
        size = max(float(weights.detach().square().mean().sqrt()), _LEAST_SIZE)
        by_size[round(np.log2(min(size, 0.25)))].append(weights)
    groups = [{"params": own, "peak": rate * 2.0**size} for size, own in by_size.items()]
    optimiser = torch.optim.Adam(groups, fused=True)
    start = _resume(checkpoint, network, optimiser) if checkpoint and checkpoint.exists() else 0
    advance(start)
    saved, devices = time.monotonic(), {x.device.index for x in network.parameters() if x.is_cuda}
    with torch.random.fork_rng(devices), torch.enable_grad():
        for step in range(start, steps):
            rng, share = np.random.default_rng([seed, step]), (step + 0.5) / steps
            own_seed = int(rng.integers(2**62))
            torch.default_generator.manual_seed(own_seed)
            for device in devices:
                torch.cuda.default_generators[device].manual_seed(own_seed)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min(share / _WARM_UP, (1 - share) / (1 - _WARM_UP))
            for loss in losses(step, rng):
                loss.backward()  # type: ignore[no-untyped-call]
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0).isfinite():
                raise ValueError(f"Training gave NaN or infinity in step {step}.")
            optimiser.step()
            optimiser.zero_grad()
            advance(1)
            if checkpoint and time.monotonic() - saved >= SAVE_EVERY:
                _save(checkpoint, step + 1, network, optimiser)
                saved = time.monotonic()


def _save(path: Path, done: int, network: "nn.Module", optimiser: "optim.Optimizer") -> None:
    from safetensors.torch import save_file

    tensors = {f"network/{name}": x for name, x in network.state_dict().items()}
    for place, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{place}/{name}": x for name, x in state.items()}
    with writing(path) as partial:
        copies = {name: x.detach().cpu().contiguous().clone() for name, x in tensors.items()}
        save_file(copies, partial, {"steps": str(done)})


def _resume(path: Path, network: "nn.Module", optimiser: "optim.Optimizer") -> int:
    from safetensors import safe_open

    states: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, framework="pt") as file:
        for key in file.keys():  # noqa: SIM118
            whose, _, name = key.partition("/")
            states[whose][name] = file.get_tensor(key)
        done = int(file.metadata()["steps"])
    network.load_state_dict(states.pop("network"))
    state = {int(place): own for place, own in states.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    for weights, own in optimiser.state.items():  # the fused step needs the weights' own layout
        own |= {k: weights.detach().clone().copy_(x) for k, x in own.items() if k != "step"}
    return done


def renew_batch_norm(network: "nn.Module", run: Callable[[], object]) -> bool:
    """Measure the statistics anew, on the inputs that `run` feeds. False if there are none."""
    import torch

    kind = torch.nn.modules.batchnorm._BatchNorm
    layers = {
        x: x.momentum for x in network.modules() if isinstance(x, kind) and x.track_running_stats
    }
    for layer in layers:
        layer.train().reset_running_stats()
        layer.momentum = None  # the plain mean over all batches
    if layers:
        with torch.no_grad():
            run()
    for layer, momentum in layers.items():
        layer.eval().momentum = momentum
    return bool(layers)


@contextmanager
def with_buffers_of(network: "nn.Module", other: "nn.Module") -> Iterator[None]:
    """For a while, the network has the other's batch-norm statistics."""
    import torch

    pairs = list(zip(network.buffers(), other.buffers(), strict=True))
    own = [x.clone() for x, _ in pairs]
    with torch.no_grad():
        for x, theirs in pairs:
            x.copy_(theirs)
    yield
    with torch.no_grad():
        for (x, _), before in zip(pairs, own, strict=True):
            x.copy_(before)
