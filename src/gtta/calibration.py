"""The stage behind `calibrate`: from a plan and fresh labelled inputs to its calibration."""

from dataclasses import replace
from typing import Any

from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.labels import check_shapes, read_targets, sampled_maps
from gtta.plan import Plan
from gtta.tuning.cache import Cache

_MOST_INPUTS, _MOST_MAPS = 100_000, 1000


def calibrate(ensemble: Ensemble, data: Data, y: Any) -> Plan:
    plan, hashes = ensemble.plan, data.hashes()
    task, mixture = plan.task, plan.mixture
    for stage, seen in plan.seen.items():
        if share := seen.reused_share(hashes):
            raise ValueError(
                f"{share:.0%} of these inputs were given to {stage}, so the errors on them are too "
                "small. Calibrate on inputs that neither the model nor tuning has seen."
            )
    rows = data.sample_rows(_MOST_MAPS if plan.schema.dense else _MOST_INPUTS, plan.seed)
    if plan.schema.dense:
        rows, data, targets = sampled_maps(task, data, y, rows, plan.seed)
        outcome = Cache([ensemble], data).result(mixture)
    else:
        targets = read_targets(task, data, y)[rows]
        outcome = ensemble.run(data.take(rows), mixture)
    check_shapes(targets, outcome.mean)
    calibration = task.calibration(outcome, targets, mixture.widths)
    return replace(plan, mixture=replace(mixture, calibration=calibration))
