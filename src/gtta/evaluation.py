"""The plain model against a plan, on labelled inputs that may arrive in parts."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.plan import Mixture
from gtta.planning import NOTHING_TO_PERTURB, check_shapes, one_for_each, read_groups, read_targets
from gtta.report import Report, measured


def evaluate(ensemble: Ensemble, parts: Iterable[tuple[Data, Any, Any]], metric: Any) -> Report:
    """Each part holds inputs, their labels, and their groups or None."""
    plan, task = ensemble.plan, ensemble.plan.task
    columns: list[tuple[np.ndarray, ...]] = []
    groups, seconds, deciding = [], np.zeros(2), None
    for data, y, part_groups in parts:
        data.positions = data.positions + sum(len(column[0]) for column in columns)
        targets = read_targets(plan, data, y)
        if not callable(metric):
            deciding = task.metric(metric, targets)
        if part_groups is not None:
            groups.append(one_for_each("groups", part_groups, len(data)))
        times = [time.perf_counter()]
        plain = ensemble.run(data, Mixture())
        check_shapes(targets, plain.mean)
        times.append(time.perf_counter())
        outcome = ensemble.run(data, plan.mixture)
        seconds += np.diff([*times, time.perf_counter()])
        columns.append((targets, plain.mean, outcome.mean, outcome.passes, data.hashes()))
    targets, plain_mean, mean, passes, hashes = map(np.concatenate, zip(*columns, strict=True))
    columns.clear()

    outputs = {"plain": plain_mean}
    if plan.plain_temperature != 1:
        outputs["temperature"] = task.temper(plain_mean[None], np.array([plan.plain_temperature]))[
            0
        ]
    notes = [] if plan.schema.can_vary else [NOTHING_TO_PERTURB]
    notes += [
        f"{share:.0%} of these inputs were given to {stage}, so this is not a fair test."
        for stage, seen in plan.seen.items()
        if (share := seen.reused_share(hashes))
    ]
    return measured(
        plan,
        deciding or task.metric(metric, targets),
        targets,
        outputs | {"tta": mean},
        read_groups(np.concatenate(groups) if groups else None, len(targets)),
        passes=float(passes.mean()),
        seconds=tuple(seconds.tolist()),
        notes=tuple(notes),
    )
