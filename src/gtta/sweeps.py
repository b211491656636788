"""The tutorial's sweeps over the number of copies and the size of the noise."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from gtta.inputs import Data
from gtta.labels import check_shapes, read_targets
from gtta.plan import Mixture, Plan, Step
from gtta.planning import NOTHING_TO_PERTURB, Planner
from gtta.tasks.metrics import Metric
from gtta.views import Plain, View


def sweep(
    planner: Planner,
    plan: Plan,
    data: Data,
    y: Any,
    view: View,
    counts: Iterable[int],
    sigmas: Iterable[float],
    metrics: Mapping[str, Metric] | None = None,
) -> pd.DataFrame:
    if not plan.schema.can_vary:
        raise ValueError(NOTHING_TO_PERTURB)
    if plan.schema.dense or plan.schema.kind not in (view.kinds or [plan.schema.kind]):
        raise ValueError("sweep needs one label for each input, and for images view=Subspace().")
    if not hasattr(view, "sigma"):
        raise ValueError(f"{view} has no sigma to sweep.")
    targets, task = read_targets(plan.task, data, y), plan.task
    ensemble = planner.ensemble(planner.with_statistics(plan, data, [view], training=False))
    names = dict.fromkeys([*task.shown, task.own_metric])
    metrics, rows = metrics or {name: task.named_metric(name) for name in names}, []
    for n, sigma in [(0, 0.0), *product(counts, sigmas)]:
        copies = [Step(replace(view, n=n, sigma=sigma), n / (n + 1))] if n else []  # type: ignore[type-var]
        mean = ensemble.run(data, Mixture((Step(Plain(), 1 / (n + 1)), *copies))).mean
        check_shapes(targets, mean)
        scores = {name: metric(targets, mean) for name, metric in metrics.items()}
        rows.append({"n": n, "sigma": sigma} | scores)
    return pd.DataFrame(rows)
