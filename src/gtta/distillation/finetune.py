"""Fine-tunes a torch student. It sees changed inputs, and must give the teacher's outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gtta.core import progress
from gtta.core.arrays import namespace
from gtta.core.data import Batch, Data
from gtta.core.engine import Engine
from gtta.core.labels import Answers
from gtta.core.types import Array, Taught
from gtta.core.view import View
from gtta.models.training import train

if TYPE_CHECKING:
    import torch

_TRUTH_SHARE = 0.5  # of a batch's size, and of its weight, that true labels add
_LEAST_STEPS, _EPOCHS = 150, (3, 12)  # few inputs get more epochs, to reach those steps


@dataclass(frozen=True)
class TrainingSet:
    data: Data
    answers: Answers
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # of the network, for it
    sample_weights: np.ndarray | None = None  # which average 1

    def weighted_answers(self, rows: np.ndarray, outputs: Array) -> Taught:
        targets, trust = self.answers(rows, outputs)
        if self.sample_weights is None:
            return targets, trust
        return targets, [x * w for x, w in zip(trust, self.sample_weights[rows], strict=True)]


def fine_tune(
    network: "torch.nn.Module",
    student: Engine,
    taught: TrainingSet,
    true: TrainingSet | None,
    views: Sequence[View],
    batch_size: int,
    epochs: int | None,
    rate: float,
    checkpoint: Path,
) -> None:
    """`student` runs `network` with gradients."""
    count, seed = len(taught.data), student.plan.seed
    per_epoch = -(-count // batch_size)
    steps = per_epoch * (epochs or int(np.clip(-(-_LEAST_STEPS // per_epoch), *_EPOCHS)))
    orders: dict[int, list[np.ndarray]] = {}

    def losses(step: int, rng: np.random.Generator) -> Iterator[Any]:
        epoch, place = divmod(step, per_epoch)
        if epoch not in orders:
            orders.clear()
            order = np.random.default_rng([seed, epoch]).permutation(count)
            orders[epoch] = np.array_split(order, per_epoch)
        parts = [(taught, orders[epoch][place], 1.0)]
        if true:
            size = min(max(round(_TRUTH_SHARE * batch_size), 1), len(true.data))
            parts.append((true, rng.choice(len(true.data), size, replace=False), _TRUTH_SHARE))
        for training_set, rows, weight in parts:
            data = training_set.data.take(np.sort(rows))
            for batch in data.batches(data.batch_size):
                view = views[int(rng.integers(len(views)))]
                with training_set.setting():
                    loss = _loss(student, training_set, batch, view, int(rng.integers(view.n)))
                    yield loss * (weight * len(batch) / len(rows))

    with progress.bar("Training the student", steps) as advance:
        train(network, steps, losses, rate, seed, advance, checkpoint)


def _loss(student: Engine, training_set: TrainingSet, batch: Batch, view: View, draw: int) -> Array:
    passes = student.one_pass(batch, view, draw)
    outputs, covered = batch.in_own_order(passes.outputs[0]), passes.covered
    if covered is not None:
        covered = batch.in_own_order(
            namespace(covered).broadcast_to(covered, passes.outputs.shape[1:])
        )
    rows = np.searchsorted(training_set.data.positions, batch.positions)
    return student.plan.teaching.student_loss(
        outputs, *training_set.weighted_answers(rows, outputs), covered
    )
