"""The stage behind `calibrate`: from a plan and fresh labelled inputs to its calibration."""

from dataclasses import replace
from typing import Any

import numpy as np

from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.labels import check_set_up, check_shapes, labelled
from gtta.plan import Plan
from gtta.tasks.metrics import GroundTruth
from gtta.tuning.cache import Cache

_MOST_INPUTS, _MOST_MAPS = 100_000, 1000


def calibrate(ensemble: Ensemble, data: Data, y: Any) -> Plan:
    plan, task, mixture = ensemble.plan, ensemble.plan.task, ensemble.plan.mixture
    if not task.calibrates:
        raise ValueError(f"There are no intervals or label sets for {task.name}.")
    hashes = data.hashes()
    for stage, seen in plan.seen.items():
        if share := seen.reused_share(hashes):
            raise ValueError(
                f"{share:.0%} of these inputs were given to {stage}, so the errors on them are too "
                "small. Calibrate on inputs that neither the model nor tuning has seen."
            )
    rows = data.sample_rows(_MOST_MAPS if plan.schema.dense else _MOST_INPUTS, plan.seed)
    _, data, targets = labelled(plan, data, y, rows)
    # Only a cache narrows each map to the pixels that were picked.
    is_whole = data.picks is None
    outcome = ensemble.run(data, mixture) if is_whole else Cache([ensemble], data).result(mixture)
    check_shapes(targets, outcome.mean)
    check_set_up(plan, GroundTruth(targets, np.arange(len(targets))), outcome.mean)
    calibration = task.calibration(outcome, targets, mixture.widths)
    return replace(plan, mixture=replace(mixture, calibration=calibration))
