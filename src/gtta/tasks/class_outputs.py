"""Tells labels, logits and probabilities apart, and turns scores into probabilities."""

import numpy as np
from scipy import special

from gtta.core.arrays import is_on_device, is_tensor, namespace, to_numpy
from gtta.core.types import Array, OutputKind

_SLACK = 0.02  # half precision, and printed digits, can be this far from summing to 1


def width(scores: Array) -> int:
    return scores.shape[1] if scores.ndim > 1 else 1


def sums_to_one(scores: np.ndarray) -> bool:
    if scores.dtype.kind != "f" or width(scores) < 2:
        return False
    return not ((scores < 0).any() or (np.abs(scores.sum(axis=1) - 1) > _SLACK).any())


def kind_of_output(scores: np.ndarray, multilabel: bool) -> OutputKind:
    if scores.dtype.kind != "f" and (
        multilabel or width(scores) == 1 or scores.dtype.kind in "OUS"
    ):
        return "labels"
    if (scores < 0).any() or (scores > 1 + 1e-6).any():
        if width(scores) == 1 and (scores == np.rint(scores)).all() and len(np.unique(scores)) > 1:
            raise ValueError(
                "The model returns whole numbers, which could be labels or logits. Pass "
                "output='labels' or output='logits'."
            )
        return "logits"
    if multilabel or width(scores) == 1 or sums_to_one(scores.astype(float)):
        return "probabilities"
    raise ValueError(
        "The model's outputs lie between 0 and 1 but do not sum to 1. Pass output='logits', or "
        "task=gtta.Classification(multilabel=True) if each is a probability of its own."
    )


def checked_probabilities(scores: Array) -> Array:
    if is_on_device(scores):  # asking would wait for it, so a wrong one becomes NaN, which is told
        return scores.where((scores - 0.5).abs() <= 0.5 + _SLACK, np.nan)
    if (scores.min() < -_SLACK) | (scores.max() > 1 + _SLACK):
        finite = to_numpy(scores[namespace(scores).isfinite(scores)])
        if finite.min(initial=0) < -_SLACK or finite.max(initial=0) > 1 + _SLACK:
            raise ValueError(
                "The model's outputs were taken for probabilities, but some now lie outside 0 to "
                "1. If they are logits, pass output='logits'."
            )
    return scores


def softmax(logits: Array, axis: int) -> Array:
    if is_tensor(logits):
        return logits.softmax(axis)
    with np.errstate(invalid="ignore"):
        return special.softmax(logits, axis)


def yes_or_no(scores: Array, output: str | None) -> Array:
    xp = namespace(scores)
    if output == "logits":
        return softmax(
            xp.stack([xp.zeros_like(scores), xp.clip(scores, -700.0, 700.0)], axis=1), axis=1
        )
    return xp.stack([1 - scores, scores], axis=1)
