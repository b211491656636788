"""The tutorial's sweeps over the number of copies and the size of the noise."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product

import pandas as pd

from gtta.core.data import Data
from gtta.core.labels import check_shapes
from gtta.core.metrics import Metric
from gtta.core.plan import Mixture, Plan, Step
from gtta.core.types import Labels
from gtta.core.view import Plain, View
from gtta.tuning.planner import NOTHING_TO_PERTURB, Planner


def sweep(
    planner: Planner,
    plan: Plan,
    data: Data,
    y: Labels,
    view: View,
    counts: Iterable[int],
    sigmas: Iterable[float],
    metrics: Mapping[str, Metric] | None = None,
) -> pd.DataFrame:
    if not plan.schema.can_vary:
        raise ValueError(NOTHING_TO_PERTURB)
    if plan.schema.kind not in (view.kinds or [plan.schema.kind]):
        raise ValueError(f"{view} is not a view for {plan.schema.kind}s. Pass view=Subspace().")
    if not hasattr(view, "sigma"):
        raise ValueError(f"{view} has no sigma to sweep.")
    targets, task = plan.labels.targets(data, y), plan.scoring
    engine = planner.engine(planner.with_statistics(plan, data, [view], training=False))
    names = dict.fromkeys([*task.shown, task.own_metric])
    metrics, rows = metrics or {name: task.named_metric(name) for name in names}, []
    for n, sigma in [(0, 0.0), *product(counts, sigmas)]:
        copies = [Step(replace(view, n=n, sigma=sigma), n / (n + 1))] if n else []  # type: ignore[type-var]
        mean = engine.run(data, Mixture((Step(Plain(), 1 / (n + 1)), *copies))).mean
        check_shapes(targets, mean)
        scores = {name: metric(targets, mean) for name, metric in metrics.items()}
        rows.append({"n": n, "sigma": sigma} | scores)
    return pd.DataFrame(rows)
