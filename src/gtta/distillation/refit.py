"""Teaches soft outputs to a model that learns only from rows with one label each."""

from collections.abc import Callable, Sequence

import numpy as np

from gtta.models.adapter import Refitter

_LEVELS = 32  # to which the probabilities of several targets are rounded
_LEAST_PROBABILITY = 0.003  # of a class, for which a row is repeated


def refit(
    refitter: Refitter,
    table: Callable[[np.ndarray], object],
    targets: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray | None,
    seed: int,
    quantiles: Sequence[float] = (),
) -> object:
    """A new model. `table` gives rows of the inputs.

    With `classes`, targets are probabilities. With `quantiles`, they are those of one number.
    """
    fit, takes_weights = refitter
    rng, rows = np.random.default_rng(seed), np.arange(len(targets))
    if classes is not None and targets.ndim == 2:
        # A soft label becomes a row for each likely class, and no class is lost.
        rows, codes = np.nonzero((targets > _LEAST_PROBABILITY) | (targets == targets.max(axis=0)))
        y, mass = classes[codes], (targets * weights)[rows, codes] + 1e-9
    elif len(quantiles) > 1:
        # A row for each quantile, with the share of the weight that makes it that quantile.
        levels = np.sort(quantiles)
        shares = np.diff([0, *(levels[1:] + levels[:-1]) / 2, 1])
        y, mass = np.sort(targets, axis=1).ravel(), np.outer(weights.mean(axis=1), shares).ravel()
        rows = rows.repeat(len(levels))
    else:
        y, mass = targets, weights.reshape(len(rows), -1).mean(axis=1)
        if classes is not None:
            rows, codes, shares = _joint_labels(targets)
            y, mass = classes[codes], mass[rows] * shares
    if not takes_weights:
        # One draw from each equal stretch of the weight, which is more even than chance.
        places = (np.arange(len(targets)) + rng.random(len(targets))) / len(targets)
        ends = np.cumsum(mass) / mass.sum()
        times = np.bincount(np.searchsorted(ends[:-1], places), minlength=len(mass))
        if classes is not None and y.ndim == 1:
            times[[np.argmax(mass * (y == label)) for label in classes]] |= 1
        rows, y = rows.repeat(times), y.repeat(times, axis=0)
    return fit(table(rows), y, mass * len(targets) / mass.sum() if takes_weights else None)


def _joint_labels(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, labels for all targets at once, and shares that sum to each one's probabilities."""
    levels, below = (np.arange(_LEVELS) + 0.5) / _LEVELS, targets.cumsum(axis=1)[:, :-1]
    codes = np.stack([(below < level).sum(axis=1, dtype=np.uint16) for level in levels], axis=1)
    is_new = np.ones(codes.shape[:2], bool)
    is_new[:, 1:] = (codes[:, 1:] != codes[:, :-1]).any(axis=2)
    shares = np.diff(np.flatnonzero(is_new), append=is_new.size) / _LEVELS
    return np.nonzero(is_new)[0], codes[is_new], shares
