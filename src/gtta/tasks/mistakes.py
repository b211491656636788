"""Tells a mistake in the set-up from a model that is merely poor.

Each needs a score no better than a constant's, and also a sign that shifted data does not give.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gtta.core.errors import some

_OTHER_SCALE = 5  # times larger or smaller, which drift hardly ever makes a target
_CORRELATED = 0.5  # in ranks, from which the outputs clearly follow the labels
_SURE = 4  # standard errors


def of_scale(
    targets: np.ndarray,
    outputs: np.ndarray,
    usual: np.ndarray | None,
    quantiles: Sequence[float] | None,
) -> str | None:
    """Labels in other units than the outputs, such as prices for a model of log prices."""
    count = targets.shape[1] if targets.ndim == 2 and not quantiles else 1
    for place in range(count):
        true, found = (x.reshape(-1, count)[:, place] for x in (targets, outputs))
        if np.mean((true - found) ** 2) < true.var() or not np.ptp(true):
            continue
        if quantiles and _is_near_quantiles(true, found, quantiles):
            continue
        # Inputs that have moved take the outputs along, so the usual outputs must not fit either.
        ordinary = found if usual is None else usual.reshape(-1, count)[:, place]
        correlated = np.ptp(found) > 0 and _rank_correlation(true, found) > _CORRELATED
        if all(_misfit(true, x[np.isfinite(x)], correlated) for x in (found, ordinary)):
            which = f" of target {place}" * (count > 1)
            return (
                f"The labels{which} are on another scale than the model's outputs: most labels lie "
                f"from {_span(true)}, and most outputs from {_span(found)}. Give the labels as the "
                "model was trained on them, such as logarithms or standard scores, and check that "
                "they are the right column."
            )
    return None


def _is_near_quantiles(true: np.ndarray, found: np.ndarray, levels: Sequence[float]) -> bool:
    """A far quantile lies far from most labels, and rightly so."""
    own, each = np.quantile(true, levels), np.tile(levels, len(true) // len(levels))
    constant = np.tile(own, len(true) // len(levels))
    ours, best = (np.mean((true - x) * (each - (true < x))) for x in (found, constant))
    return bool(ours <= best) or not _apart(np.abs(own).mean(), np.abs(found).mean())


def _apart(a: float, b: float) -> bool:
    return max(a, b) > _OTHER_SCALE * min(a, b)


def _rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(pd.Series(a).rank(), pd.Series(b).rank())[0, 1])


def _misfit(true: np.ndarray, found: np.ndarray, correlated: bool) -> bool:
    if not len(found):
        return True
    (low, high), (own_low, own_high) = (np.quantile(x, [0.05, 0.95]) for x in (true, found))
    sizes = np.abs(true).mean(), np.abs(found).mean()
    is_disjoint, spreads_differ = high < own_low or own_high < low, _apart(true.std(), found.std())
    if is_disjoint:
        return _apart(*sizes) or (correlated and spreads_differ)
    # An underfitted model has a small spread too, but around the labels' own mean.
    is_centred = abs(true.mean() - found.mean()) < true.std() / 4 and found.std() < true.std()
    return _apart(*sizes) and spreads_differ and correlated and not is_centred


def _span(numbers: np.ndarray) -> str:
    return " to ".join(
        f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.3g}" for x in np.quantile(numbers, [0.05, 0.95])
    )


def of_names(true: np.ndarray, chosen: np.ndarray, classes: np.ndarray) -> str | None:
    """Classes in another order than the labels'. Both are given by their places."""
    recall = pd.Series(true == chosen).groupby(true).mean()
    if len(recall) < 2 or recall.mean() > 1 / len(recall):
        return None
    # Half of the inputs say which label each output stands for, and the others check that.
    pairs = pd.DataFrame({"true": true, "chosen": chosen})
    hits = np.zeros(len(pairs), bool)
    for half in (0, 1):
        meant = _commonest(pairs[half::2])
        hits[1 - half :: 2] = pairs.chosen[1 - half :: 2].map(meant) == true[1 - half :: 2]
    renamed = pd.Series(hits).groupby(true).agg(["mean", "size"])
    chance, error = 1 / len(recall), np.sqrt((0.25 / renamed["size"]).sum()) / len(recall)
    if renamed["mean"].mean() < chance + max(_SURE * error, (1 - chance) / 4):
        return None
    moved = {a: b for a, b in _commonest(pairs).items() if a != b}
    swaps = [f"{classes[a]} for {classes[b]}" for a, b in moved.items()]
    return (
        f"The model is right on {np.mean(true == chosen):.0%} of the inputs, no better than "
        f"chance, but would be on {hits.mean():.0%} if its classes had other names: it answers "
        f"{some(swaps, 4)}. Check how the labels are coded, or give each output's label in order: "
        "task=gtta.Classification(classes=[...]), or --class."
    )


def _commonest(pairs: pd.DataFrame) -> dict[int, int]:
    """For each chosen class, the true one that goes with it most."""
    return dict(pairs[["chosen", "true"]].value_counts(ascending=True).index)
