"""The stage behind `calibrate`: from a plan and fresh labelled inputs to its calibration."""

from dataclasses import replace

import numpy as np

from gtta.core.data import Data
from gtta.core.engine import Engine
from gtta.core.labels import check_shapes
from gtta.core.metrics import GroundTruth
from gtta.core.plan import Plan
from gtta.core.scoring import Calibrating
from gtta.core.splits import check_some_weight, read_weights
from gtta.core.types import Labels
from gtta.tuning.cache import Cache


def calibrate(engine: Engine, data: Data, y: Labels, weights: Labels | None) -> Plan:
    plan, task, mixture = engine.plan, engine.plan.task, engine.plan.mixture
    if not isinstance(task, Calibrating):
        raise ValueError(f"There are no intervals or label sets for {task.name}.")
    hashes = data.hashes()
    for stage, seen in plan.seen.items():
        if share := seen.reused_share(hashes):
            raise ValueError(
                f"{share:.0%} of these inputs were given to {stage}, so the errors on them are too "
                "small. Calibrate on inputs that neither the model nor tuning has seen."
            )
    check_some_weight(weights := read_weights(weights, len(data)))
    most = plan.labels.most_calibrated
    rows, data, targets = plan.labels.sample(data, y, data.sample_rows(most, plan.seed))
    # Only a cache narrows each map to the pixels that were picked.
    is_whole = not data.is_condensed
    outcome = engine.run(data, mixture) if is_whole else Cache([engine], data).result(mixture)
    check_shapes(targets, outcome.mean)
    plan.check_set_up(GroundTruth(targets, np.arange(len(targets))), outcome.mean)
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
