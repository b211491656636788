"""Fine-tunes a torch student. It sees changed inputs, and must give the teacher's outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gtta import progress
from gtta.arrays import namespace
from gtta.ensemble import Ensemble
from gtta.inputs import Batch, Data
from gtta.labels import read_targets, whole_map
from gtta.models.training import train
from gtta.plan import Plan
from gtta.views import View

Answers = Callable[[np.ndarray, Any], tuple[Any, Any]]  # rows and outputs to targets and weights
_TRUTH_SHARE = 0.5  # of a batch's size, and of its weight, that true labels add
_LEAST_STEPS, _EPOCHS = 150, (3, 12)


@dataclass(frozen=True)
class Course:
    data: Data
    answers: Answers
    setting: Callable[[], AbstractContextManager[Any]] = nullcontext  # of the network, for it
    sample_weights: np.ndarray | None = None  # which average 1

    def weighted_answers(self, rows: np.ndarray, outputs: Any) -> tuple[Any, Any]:
        targets, trust = self.answers(rows, outputs)
        if self.sample_weights is None:
            return targets, trust
        return targets, [x * w for x, w in zip(trust, self.sample_weights[rows], strict=True)]


def from_truth(plan: Plan, data: Data, y: Any) -> Course:
    task = plan.task
    if not plan.schema.dense:
        targets = read_targets(task, data, y)
        data.check_whole()
        if not task.objective.class_weights:
            return Course(data, lambda rows, outputs: task.teach_truth(targets[rows], outputs))
        weights = task.truth_weights(targets)
        return Course(data, lambda rows, outputs: (targets[rows], weights[rows]))

    def maps(rows: np.ndarray, outputs: Any) -> tuple[Any, Any]:
        shape = outputs.shape[1:]
        found = [whole_map(task, data, y, row) or np.zeros((2, *shape)) for row in rows]
        return [x[0].reshape(shape) for x in found], [x[1].reshape(shape) for x in found]

    whole_map(task, data, y, 0)  # so that labels of the wrong kind fail now
    return Course(data, maps)


def fine_tune(
    network: Any,
    pupil: Ensemble,
    taught: Course,
    true: Course | None,
    views: Sequence[View],
    batch_size: int,
    epochs: int | None,
    rate: float,
    checkpoint: Path,
) -> None:
    """`pupil` runs `network` with gradients."""
    count, seed = len(taught.data), pupil.plan.seed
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
        for course, rows, weight in parts:
            data = course.data.take(np.sort(rows))
            for batch in data.batches(data.batch_size):
                view = views[int(rng.integers(len(views)))]
                with course.setting():
                    loss = _loss(pupil, course, batch, view, int(rng.integers(view.n)))
                    yield loss * (weight * len(batch) / len(rows))

    with progress.bar("Training the student", steps) as advance:
        train(network, steps, losses, rate, seed, advance, checkpoint)


def _loss(pupil: Ensemble, course: Course, batch: Batch, view: View, draw: int) -> Any:
    passes = pupil.one_pass(batch, view, draw)
    outputs, covered = batch.in_own_order(passes.outputs[0]), passes.covered
    if covered is not None:
        covered = batch.in_own_order(
            namespace(covered).broadcast_to(covered, passes.outputs.shape[1:])
        )
    rows = np.searchsorted(course.data.positions, batch.positions)
    return pupil.plan.task.student_loss(outputs, *course.weighted_answers(rows, outputs), covered)
