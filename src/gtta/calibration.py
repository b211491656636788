"""The stage behind `calibrate`: from a plan and fresh labelled inputs to its calibration."""

from dataclasses import replace
from typing import Any

import numpy as np

from gtta.ensemble import Ensemble
from gtta.inputs import Data
from gtta.labels import check_set_up, check_shapes, labelled
from gtta.plan import Plan
from gtta.splits import check_some_weight, read_weights
from gtta.tasks.metrics import GroundTruth
from gtta.tuning.cache import Cache

_MOST_INPUTS, _MOST_MAPS = 100_000, 1000


def calibrate(ensemble: Ensemble, data: Data, y: Any, weights: Any) -> Plan:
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
    check_some_weight(weights := read_weights(weights, len(data)))
    most = _MOST_MAPS if plan.schema.dense else _MOST_INPUTS
    rows, data, targets = labelled(plan, data, y, data.sample_rows(most, plan.seed))
    # Only a cache narrows each map to the pixels that were picked.
    is_whole = data.picks is None
    outcome = ensemble.run(data, mixture) if is_whole else Cache([ensemble], data).result(mixture)
    check_shapes(targets, outcome.mean)
    check_set_up(plan, GroundTruth(targets, np.arange(len(targets))), outcome.mean)
    if weights is None:
        calibration = task.calibration(outcome, targets, mixture.widths)
    else:
        # Each input's score is repeated by its weight, and they count as fewer inputs.
        own = weights[rows] / weights[rows].sum()
        count = min(20 * len(rows), most)
        drawn = np.searchsorted(own.cumsum()[:-1], (np.arange(count) + 0.5) / count)
        calibration = task.calibration(outcome.take(drawn), targets[drawn], mixture.widths)
        calibration = replace(calibration, inputs=round(1 / (own @ own)))
    return replace(plan, mixture=replace(mixture, calibration=calibration))
