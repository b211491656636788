"""New batch-norm statistics, as a student's first step on inputs unlike those of training."""

from collections.abc import Callable, Sequence

import numpy as np

from gtta.core.data import Data
from gtta.core.plan import Plan
from gtta.core.view import Plain
from gtta.distillation.teacher import TeacherOutputs, distance
from gtta.models.adapter import Adapter
from gtta.models.training import renew_batch_norm
from gtta.tuning.planner import Planner

_NORM_INPUTS = 2000  # the most that new batch-norm statistics are measured on


def renewed(
    start: Adapter,
    planner_of: Callable[[object], Planner],
    plan: Plan,
    data: Data,
    own: TeacherOutputs,
) -> Adapter | None:
    """A learner with new statistics, if those bring it nearer to the teacher."""
    learner, sample = start.learner(), data.sample(_NORM_INPUTS, plan.seed)
    engine = planner_of(learner).engine(plan)
    order = np.random.default_rng(plan.seed).permutation(len(sample))

    def feed() -> None:  # in a random order, since inputs often come sorted by class
        for rows in np.array_split(order, -(-len(order) // max(sample.batch_size, 8))):
            for batch in sample.take(np.sort(rows)).batches(len(rows)):
                engine.one_pass(batch, Plain(), 0)

    if len(data) < 2 or not renew_batch_norm(learner.model, feed):
        return None
    rows = data.sample_rows(plan.schema.most_compared, plan.seed)
    before, after = (
        distance(planner_of(model), plan, data.take(rows), own.take(rows)[0])
        for model in (start, start.export_student(learner))
    )
    return learner if after < before else None


def most_distinct(teachers: Sequence[TeacherOutputs], rows: np.ndarray) -> list[TeacherOutputs]:
    """Damage makes a classifier's outputs alike. A teacher that still suffers so is left out."""

    def spread(one: TeacherOutputs) -> float:
        flat = (x.reshape(len(x), -1) for x in one.take(rows)[0])
        return np.hstack([x[:, :: x.shape[1] // 512 | 1] for x in flat]).var(axis=1).sum()

    spreads = np.array(list(map(spread, teachers)))
    return [one for one, own in zip(teachers, spreads, strict=True) if own >= 0.9 * spreads.max()]
