"""Streaming principal components, powers of covariances, and the shared bank of noise."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

MOST_COMPONENTS = 1024  # which bounds the cost of each pass
_MOST_CELLS = 2**23  # of the components, which bounds the memory of `fit` and a plan's size


@dataclass(frozen=True)
class Components:
    mean: np.ndarray
    axes: np.ndarray  # one unit vector in each row, largest variance first
    variances: np.ndarray
    total_variance: float


def principal_components(batches: Iterable[np.ndarray]) -> Components:
    """PCA in one pass, in float64. It is exact while the rank is within the limits above."""
    count, total = 0, 0.0
    for batch in batches:
        rows = np.asarray(batch, dtype=np.float64)
        if count == 0:
            mean, summary = rows.mean(axis=0), rows[:0]
        own_mean = rows.mean(axis=0)
        # The scatter of two sets is the sum of their own, plus a term for the gap between means.
        gap = (own_mean - mean) * np.sqrt(count * len(rows) / (count + len(rows)))
        new = np.vstack([rows - own_mean, gap])
        total += float(np.vdot(new, new))
        count += len(rows)
        mean = mean + (own_mean - mean) * len(rows) / count
        summary = _compress(np.vstack([summary, new]))
    lengths = np.linalg.norm(summary, axis=1)
    axes = summary / lengths[:, None]
    # An eigenvector's sign is arbitrary. Fixing it keeps a plan the same on every machine.
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    degrees = max(count - 1, 1)
    return Components(mean, axes, lengths**2 / degrees, total / degrees)


def _compress(rows: np.ndarray) -> np.ndarray:
    """Few orthogonal rows with the same scatter matrix as `rows`."""
    wide = rows.shape[1] > len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    most = min(MOST_COMPONENTS, max(_MOST_CELLS // rows.shape[1], 16))
    kept = np.flatnonzero(values > values[-1] * 1e-12)[::-1][:most]
    return vectors[:, kept].T @ rows if wide else (vectors[:, kept] * np.sqrt(values[kept])).T


def noise_bank(n: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """`n` draws of standard normal noise, spread more evenly than chance would spread them.

    Draws come in ± pairs, which cancels a model's slope. The pairs are close to orthogonal, which
    cancels much of its curvature. Each dimension takes one value from each of `n` equally likely
    ranges, which cancels most of a tree's steps.
    """
    pairs = (n + 1) // 2
    sizes = ndtri(0.5 + (np.arange(pairs) + 0.5) / (2 * pairs))
    sizes /= np.sqrt(np.mean(sizes**2))
    bank = rng.standard_normal((pairs, dimensions))
    for _ in range(8):
        left, _, right = np.linalg.svd(bank, full_matrices=False)
        bank = left @ right
        bank = np.copysign(sizes[np.abs(bank).argsort(axis=0).argsort(axis=0)], bank)
    return np.stack([bank, -bank], axis=1).reshape(2 * pairs, dimensions)[:n]


def with_eigenvalues(vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (vectors * values[..., None, :]) @ vectors.mT


def matrix_power(covariances: np.ndarray, exponent: float, ridge: float = 1e-30) -> np.ndarray:
    """Negative eigenvalues count as zero, and `ridge` is added to all."""
    values, vectors = np.linalg.eigh(covariances)
    return with_eigenvalues(vectors, (np.maximum(values, 0) + ridge) ** exponent)
