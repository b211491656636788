"""What a student practises on, beyond the inputs as they are."""

from dataclasses import replace

import numpy as np

from gtta.description import Needs
from gtta.inputs.tables import Rows
from gtta.plan import Mixture, Plan
from gtta.views import Plain, Restore, RestoreBands, Scale, View
from gtta.views.chain import chained

COPIES, MOST_ROWS, MOST_CELLS = 12, 60_000, 2**25
NEIGHBOURS, POOL = 100, 4000  # each row's, among so many
SWAP, NOISE = 0.4, 0.3  # the share of cells taken from a neighbour; of the gap between two


def more_rows(rows: Rows, seed: int) -> Rows:
    """The rows, and copies that are mixed with their neighbours. The teacher labels those too."""
    from scipy.stats import rankdata
    from sklearn.neighbors import NearestNeighbors

    most = min(MOST_ROWS, MOST_CELLS // len(rows.schema.columns))
    if not rows.schema.can_vary or len(rows) < 2 or not (copies := min(COPIES, most // len(rows))):
        return rows
    rng, values = (
        np.random.default_rng(seed),
        np.where(np.isfinite(rows.values), rows.values, np.nan),
    )
    ranks = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit") / len(rows), nan=0.5)
    pool = rows.sample_rows(POOL, seed)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(pool))).fit(ranks[pool])
    near = pool[search.kneighbors(ranks, return_distance=False)]
    candidates = np.stack([rows.values] * (1 + copies))
    for copy in candidates[1:]:
        first, second, third = (
            values[near[np.arange(len(rows)), rng.integers(near.shape[1], size=len(rows))]]
            for _ in range(3)
        )
        copy += np.nan_to_num((first - values) * (rng.random(values.shape) < SWAP))
        copy += np.nan_to_num((second - third) * NOISE * rng.standard_normal((len(rows), 1)))
    table = rows.ask(lambda table, count: table, rows.constrain(candidates, bounded=True))
    return rows.schema.open(table, Needs())


def _stripped(view: View, also_sizes: bool = False) -> View:
    def stays(part: View) -> bool:
        is_size = isinstance(part, Scale) and not part.keep_size
        return not (isinstance(part, Restore | RestoreBands) or (also_sizes and is_size))

    return chained(*filter(stays, view.parts))


def without_repairs(mixture: Mixture) -> Mixture:
    return Mixture(tuple(replace(step, view=_stripped(step.view)) for step in mixture.steps))


def practice_views(plan: Plan) -> list[View]:
    """The plan's own changes, under which an answer should hold.

    A student will meet inputs unrepaired and at their own size, so it practises on them so. A
    table's copies are perturbed already.
    """
    steps = () if plan.schema.kind == "table" else plan.mixture.steps
    return list(dict.fromkeys([Plain(), *(_stripped(step.view, True) for step in steps)]))
