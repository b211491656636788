"""Sorts images into those that look like the reference, and groups that share another look."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import gammaln, logsumexp, softmax

from gtta.core.components import with_eigenvalues
from gtta.core.limits import LEAST_GROUP

_TAILS = 10  # degrees of freedom: odd images turn up more often than a normal law has it
_PRIOR_IMAGES = 6  # the prior covariance weighs as much as so many images
_LEAST_EVIDENCE = 1.5  # in nats for each member: a group's images must stand out one by one
# Between groups, in the spread of clean images. Closer ones differ only in what they show.
_LEAST_DISTANCE = 3.6
_SEED_QUANTILES = np.array([0.01, 0.04, 0.1, 0.25, 0.5])  # of the fit, where a new group may start


@dataclass(frozen=True)
class TMixture:
    """A mixture of Student's t distributions over the images' features."""

    weights: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray

    def scores(self, points: np.ndarray) -> np.ndarray:
        """The log of weight times density, as (points, components)."""
        roots, size = np.linalg.cholesky(self.covariances), points.shape[1]
        distances = ((np.linalg.inv(roots) @ (points - self.centres[:, None]).mT) ** 2).sum(axis=1)
        volume = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        constant = gammaln((_TAILS + size) / 2) - gammaln(_TAILS / 2) - volume
        falloff = (_TAILS + size) / 2 * np.log1p(distances.T / _TAILS)
        return np.log(self.weights) + constant - falloff

    def density(self, points: np.ndarray) -> np.ndarray:
        return logsumexp(self.scores(points), axis=1)

    @classmethod
    def around(cls, points: np.ndarray, shares: np.ndarray, prior: np.ndarray) -> Self:
        """From each point's share in each component. Small ones lean on the `prior` covariance."""
        sizes = shares.sum(axis=0) + 1e-9
        centres = shares.T @ points / sizes[:, None]
        centred = points - centres[:, None]
        scatter = (centred * shares.T[..., None]).mT @ centred + _PRIOR_IMAGES * prior
        return cls(sizes / len(points), centres, scatter / (sizes[:, None, None] + _PRIOR_IMAGES))


def fit_reference_mixture(points: np.ndarray) -> tuple[TMixture, np.ndarray]:
    """The looks that clean images have, and their covariance within a look."""
    from sklearn.cluster import KMeans

    ridge = 0.02 * np.eye(points.shape[1])
    overall = TMixture.around(points, np.ones((len(points), 1)), 10 * ridge)
    prior, trials = overall.covariances[0] / 2 + ridge, [overall]
    for count in range(2, min(len(np.unique(points, axis=0)) // (3 * LEAST_GROUP), 4) + 1):
        shares = np.eye(count)[KMeans(count, n_init=1, random_state=0).fit_predict(points)]
        for _ in range(15):
            mixture = TMixture.around(points, shares, prior)
            shares = softmax(mixture.scores(points), axis=1)
        if shares.sum(axis=0).min() >= LEAST_GROUP:
            trials.append(mixture)
    best = max(trials, key=lambda c: c.density(points).sum() - len(c.weights) * _penalty(points))
    best = TMixture(best.weights, best.centres, best.covariances + ridge)
    return best, np.tensordot(best.weights, best.covariances, 1)


def find_groups(
    points: np.ndarray, reference: TMixture, within: np.ndarray, most: int
) -> TMixture | None:
    """Adds one group at a time, for as long as it explains far more than sampling error would."""
    clean, prior = reference.density(points), within / 2 + 0.02 * np.eye(len(within))
    middle = reference.weights @ reference.centres
    apart = reference.centres - middle
    whiten = np.linalg.inv(np.linalg.cholesky(within + (apart.T * reference.weights) @ apart)).T
    whitened = points @ whiten
    found, shares, fit = None, np.zeros((len(points), 0)), clean
    for _ in range(most if len(points) >= LEAST_GROUP else 0):
        trials = []
        for seed in np.argsort(fit)[(_SEED_QUANTILES * len(fit)).astype(int)]:
            near = np.zeros(len(points))
            near[np.argsort(((whitened - whitened[seed]) ** 2).sum(axis=1))[:LEAST_GROUP]] = 1
            trial = np.column_stack([shares * (1 - near[:, None]), near])
            for _ in range(20):
                groups = _narrowed(TMixture.around(points, trial, prior), whiten)
                scores = _scores(points, clean, groups)
                trial = softmax(scores, axis=1)[:, 1:]
            sizes = np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])[1:]
            new_fit = logsumexp(scores, axis=1)
            gain = new_fit.sum() - fit.sum()
            evident = gain > max(_penalty(points), _LEAST_EVIDENCE * sizes.min())
            nearest = pdist(np.vstack([middle, groups.centres]) @ whiten).min()
            if evident and sizes.min() >= LEAST_GROUP and nearest > _LEAST_DISTANCE:
                trials.append((gain, groups, trial, new_fit))
        if not trials:
            break
        _, found, shares, fit = max(trials, key=lambda trial: trial[0])
    return found


def _narrowed(groups: TMixture, whiten: np.ndarray) -> TMixture:
    """One kind of damage does not spread images out, so a wider group would be holding several."""
    values, vectors = np.linalg.eigh(whiten.T @ groups.covariances @ whiten)
    back = np.linalg.inv(whiten).T @ vectors
    return replace(groups, covariances=with_eigenvalues(back, np.minimum(values, 1)))


def assign(points: np.ndarray, reference: TMixture, groups: TMixture) -> np.ndarray:
    """Each image's group from 0, or -1 if it looks like the reference."""
    return _scores(points, reference.density(points), groups).argmax(axis=1) - 1


def _scores(points: np.ndarray, clean: np.ndarray, groups: TMixture) -> np.ndarray:
    # A clean image may always turn up later, even if tuning saw none.
    clean_share = max(1 - groups.weights.sum(), 0.02)
    return np.column_stack([clean + np.log(clean_share), groups.scores(points)])


def _penalty(points: np.ndarray) -> float:
    """The penalty for one more component, in nats."""
    return float(points.shape[1] * np.log(len(points)))
