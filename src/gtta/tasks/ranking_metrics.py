"""NDCG within groups. It equals scikit-learn's, which takes only groups of one size."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd

from gtta.core.metrics import Metric, Residuals, pairs


@lru_cache(16)
def ndcg(most: int | None = None) -> Metric:
    """Over the first `most` places of each group, or all of them."""
    label, pooling = f"NDCG@{most}" if most else "NDCG", partial(_by_group, most or np.inf)
    return Metric(label, pairs, True, power=1, pooling=pooling, least_squares=_least_squares)


def _by_group(
    most: float, records: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each input has its group's score, and the inputs of a group count as one."""
    relevance, scores = records.reshape(len(records), 2).T
    if relevance.min() < 0:
        raise ValueError(f"NDCG needs labels of 0 or more, and y has {relevance.min():g}.")
    codes = pd.factorize(groups)[0] if groups is not None else np.arange(len(records))
    sizes = np.bincount(codes)
    if sizes.max() < 2:
        raise ValueError("NDCG ranks inputs within groups. Pass groups=, or --groups: the queries.")

    def discounted(by: np.ndarray) -> np.ndarray:
        order = np.lexsort((-by, codes))
        own, places = codes[order], np.arange(len(by)) - (sizes.cumsum() - sizes)[codes[order]]
        # Equal scores share their places' discounts.
        ties = np.append(0, (np.diff(own) != 0) | (np.diff(by[order]) != 0)).cumsum()
        discounts = np.bincount(ties, (places < most) / np.log2(places + 2)) / np.bincount(ties)
        return np.bincount(own, relevance[order] * discounts[ties])

    return (discounted(scores) / np.maximum(discounted(relevance), 1e-300))[codes], 1 / sizes[codes]


def _least_squares(y: np.ndarray, f: np.ndarray, groups: np.ndarray) -> Residuals:
    """What the scores miss of the labels within each group, whatever their own scale is."""
    y, f = (x - (np.bincount(groups, x) / np.bincount(groups).clip(1))[groups] for x in (y, f))
    slope = max(y @ f, 0.1 * np.linalg.norm(y) * np.linalg.norm(f)) / max(f @ f, 1e-300)
    return y / (slope or 1) - f, 1.0
