"""The plain model against a plan, on labelled inputs that may arrive in parts."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gtta import progress
from gtta.comparison import Tally
from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.labels import check_shapes, one_for_each, read_groups, read_maps, read_targets
from gtta.plan import Mixture, Plan
from gtta.planning import NOTHING_TO_PERTURB
from gtta.report import Report, measured
from gtta.tasks.reducers import Outcome

_MAPS_AT_ONCE = 8


def evaluate(ensemble: Ensemble, parts: Iterable[tuple[Data, Any, Any]], metric: Any) -> Report:
    """Each part holds inputs, their labels, and their groups or None."""
    plan, task = ensemble.plan, ensemble.plan.task
    tally, seconds, start = None, np.zeros(2), 0
    hashes, groups, passes = [], [], []
    for data, y, part_groups in parts:
        data.positions, start = data.positions + start, start + len(data)
        together = data.positions
        if part_groups is not None:
            together = one_for_each("groups", part_groups, len(data))
        hashes.append(data.hashes())
        score = _scored_maps if plan.schema.dense else _scored
        for rows, targets, plain, mean, used in score(ensemble, data, y, seconds):
            check_shapes(targets, plain)
            tally = tally or Tally([task.metric(metric, targets), *task.reported()])
            tally.add(targets, {"plain": plain, **_tempered(plan, plain), "tta": mean})
            groups.append(together[rows])
            passes.append(used)
    if tally is None:
        raise ValueError("Every pixel of these masks is ignored.")
    notes = [] if plan.schema.can_vary else [NOTHING_TO_PERTURB]
    notes += [
        f"{share:.0%} of these inputs were given to {stage}, so this is not a fair test."
        for stage, seen in plan.seen.items()
        if (share := seen.reused_share(np.concatenate(hashes)))
    ]
    return measured(
        plan,
        tally,
        read_groups(np.concatenate(groups), sum(map(len, groups))),
        passes=float(np.concatenate(passes).mean()),
        seconds=tuple(seconds.tolist()),
        notes=tuple(notes),
    )


Scored = Iterator[tuple[Any, ...]]  # rows, their targets, plain and TTA outputs, and passes


def _scored(ensemble: Ensemble, data: Data, y: Any, seconds: np.ndarray) -> Scored:
    targets = read_targets(ensemble.plan.task, data, y)
    plain, tta = _both(ensemble, data, seconds)
    yield slice(None), targets, plain.mean, tta.mean, tta.passes


def _scored_maps(ensemble: Ensemble, data: Data, y: Any, seconds: np.ndarray) -> Scored:
    """One image at a time, with its labelled pixels on the last axis."""
    task, step = ensemble.plan.task, max(data.batch_size, _MAPS_AT_ONCE)
    axes = ensemble.plan.schema.dense
    with progress.bar("Evaluating", len(data)) as advance:
        for start in range(0, len(data), step):
            rows = np.arange(start, min(start + step, len(data)))
            maps = list(read_maps(task, data, y, rows))
            outcomes = _both(ensemble, data.take(rows), seconds)
            for row, labels, pixels in maps:
                means = (outcome.mean[row - start] for outcome in outcomes)
                plain, mean = (m.reshape(1, *m.shape[:-axes], -1).take(pixels, -1) for m in means)
                targets = task.targets(labels[None].take(pixels, -1))
                yield [row], targets, plain, mean, outcomes[1].passes[[row - start]]
            advance(len(rows))


def _both(ensemble: Ensemble, data: Data, seconds: np.ndarray) -> list[Outcome]:
    outcomes = []
    for place, mixture in enumerate((Mixture(), ensemble.plan.mixture)):
        start = time.perf_counter()
        outcomes.append(ensemble.run(data, mixture))
        seconds[place] += time.perf_counter() - start
    return outcomes


def _tempered(plan: Plan, plain: np.ndarray) -> dict[str, np.ndarray]:
    if plan.plain_temperature == 1:
        return {}
    return {"temperature": plan.task.temper(plain[None], np.array([plan.plain_temperature]))[0]}
