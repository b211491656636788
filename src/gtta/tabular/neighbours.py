"""Makes more rows like a table's own, by mixing each with its neighbours."""

import numpy as np

from gtta.core.data import sample_rows

COPIES, MOST_ROWS, MOST_CELLS = 12, 60_000, 2**25  # of each row at most; caps on all copies
NEIGHBOURS, POOL = 100, 4000  # each row's nearest, sought in a sample of so many rows
SWAP, NOISE = 0.4, 0.3  # the share of cells taken from a neighbour; of the gap between two


def with_copies(own: np.ndarray, columns: int, seed: int) -> np.ndarray:
    """The rows and their copies, as (1 + copies, rows, numbers). The table has so many columns."""
    from scipy.stats import rankdata
    from sklearn.neighbors import NearestNeighbors

    most = min(MOST_ROWS, MOST_CELLS // columns)
    if not own.size or len(own) < 2 or not (copies := min(COPIES, most // len(own))):
        return own[None].copy()
    rng, values = np.random.default_rng(seed), np.where(np.isfinite(own), own, np.nan)
    ranks = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit") / len(own), nan=0.5)
    pool = sample_rows(len(own), POOL, seed)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(pool))).fit(ranks[pool])
    near = pool[search.kneighbors(ranks, return_distance=False)]
    candidates = np.stack([own] * (1 + copies))
    for copy in candidates[1:]:
        first, second, third = (
            values[near[np.arange(len(own)), rng.integers(near.shape[1], size=len(own))]]
            for _ in range(3)
        )
        copy += np.nan_to_num((first - values) * (rng.random(values.shape) < SWAP))
        copy += np.nan_to_num((second - third) * NOISE * rng.standard_normal((len(own), 1)))
    return candidates
