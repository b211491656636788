"""Metrics on masks. Targets and outputs are (inputs, classes, [labels,] pixels).

Each input is boiled down to a few counts, so that no test set has to be held whole.
"""

from collections.abc import Callable

import numpy as np

from gtta.core.metrics import Metric
from gtta.tasks import class_metrics

DICE = "Dice for each case"
_BINS = 100  # so the best threshold is found to 0.01


def _scored(x: np.ndarray) -> np.ndarray:
    """As (inputs, regions, pixels). Of two classes only the second counts, as is the custom."""
    return x[:, 1 if x.shape[1] == 2 else 0 :].reshape(len(x), -1, x.shape[-1])


def _counts(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """As (inputs, 3, regions): the pixels that are rightly chosen, chosen, and true."""
    true, chosen = _scored(targets) > 0.5, _scored(class_metrics.decisions(outputs))
    return np.stack([x.sum(axis=-1) for x in (true & chosen, chosen, true)], axis=1)


def _counts_by_threshold(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """As `_counts`, with a last axis of thresholds. All regions are pooled."""
    bins = (_scored(outputs) * _BINS).astype(np.intp).clip(0, _BINS - 1)
    bins += _BINS * (_scored(targets) > 0.5)
    found = np.array([np.bincount(row.ravel(), minlength=2 * _BINS) for row in bins])
    above = found.reshape(-1, 2, _BINS)[..., ::-1].cumsum(axis=2)[..., ::-1]
    false, true = np.moveaxis(above, 1, 0)
    return np.stack([true, true + false, true[:, :1] + 0 * true], axis=1)[:, :, None]


Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_SCORES: dict[str, tuple[str, Score]] = {
    "iou": ("IoU", lambda right, chosen, true: right / np.maximum(chosen + true - right, 1)),
    "f1": ("F-measure", lambda right, chosen, true: 2 * right / np.maximum(chosen + true, 1)),
    "precision": ("precision", lambda right, chosen, true: right / np.maximum(chosen, 1)),
    "recall": ("recall", lambda right, chosen, true: right / np.maximum(true, 1)),
}


def _over_regions(score: Score, counts: np.ndarray) -> float:
    """The mean over the regions that are there or were chosen. With none, all is right."""
    present = counts[1] + counts[2] > 0
    return float(score(*counts)[present].mean()) if present.any() else 1.0


def _dice(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.array([_over_regions(_SCORES["f1"][1], one) for one in _counts(targets, outputs)])


def _best_threshold(records: np.ndarray) -> float:
    """The one that gives the highest F-measure."""
    return float(_SCORES["f1"][1](*records.sum(axis=0)).argmax() / _BINS)


def _pooled(label: str, score: Score) -> Metric:
    return Metric(label, _counts, True, total=lambda records: _over_regions(score, records.sum(0)))


def _at_best_threshold(label: str, score: Score) -> Metric:
    def total(records: np.ndarray) -> float:
        best = round(_best_threshold(records) * _BINS)
        return _over_regions(score, records[..., best].sum(axis=0))

    return Metric(f"{label} at the best threshold", _counts_by_threshold, True, total=total)


METRICS = {
    **{x: class_metrics.metrics_for()[x] for x in ("squared_loss", "accuracy", "log_loss")},
    "dice": Metric(DICE, _dice, higher_is_better=True, power=1),
    **{name: _pooled(*score) for name, score in _SCORES.items()},
    **{f"best_{name}": _at_best_threshold(*score) for name, score in _SCORES.items()},
}
BEST_THRESHOLD = Metric("the best threshold", _counts_by_threshold, total=_best_threshold)
