"""Clusters of training rows, with the shape of the data and of the model's response in each."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gtta.core.components import matrix_power, noise_bank, principal_components
from gtta.core.data import Values, sample_rows
from gtta.core.limits import LEAST_GROUP
from gtta.core.view import FitContext, Sampler, Statistics, View
from gtta.tabular.views.spaces import SPACES, sample_of

_MOST_DIRECTIONS = 64  # a wider table is handled in its leading principal directions
_ROWS_PER_REGION = 40  # on average at least, which limits the number of clusters
_CENTRE_ROWS = 3000  # place the clusters; all rows then join one
_SLOPE_ROWS, _SLOPE_STEP = 300, 1.0  # rows at which the model's slopes are probed; the step


@dataclass(frozen=True)
class Regions:
    """All arrays are in the coordinates of `basis`, with regions on axis 0."""

    basis: np.ndarray  # (directions, columns), orthonormal
    lens: np.ndarray  # a linear map, after which a row joins the region with the nearest centre
    centres: np.ndarray
    covariances: np.ndarray
    sensitivities: np.ndarray | None = None  # the mean outer product of the model's slopes

    def assign(self, points: np.ndarray) -> np.ndarray:
        slopes, offsets = self._nearness
        return (_product(points, slopes) - offsets).argmax(axis=1)

    @cached_property
    def _nearness(self) -> tuple[np.ndarray, np.ndarray]:
        seen = self.centres @ self.lens
        return self.lens @ seen.T, (seen**2).sum(axis=1) / 2


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In blocks too small to wake BLAS's threads, which would go on spinning beside the model's."""
    block = max(2**17 // matrix.size, 1)
    if len(rows) <= block:
        return rows @ matrix
    whole = len(rows) - len(rows) % block
    result = np.empty((len(rows), matrix.shape[1]))
    np.matmul(
        rows[:whole].reshape(-1, block, len(matrix)),
        matrix,
        out=result[:whole].reshape(-1, block, matrix.shape[1]),
    )
    result[whole:] = rows[whole:] @ matrix
    return result


def learn_regions(context: FitContext, space: str, count: int, by_model: bool) -> None:
    """Cluster the rows. With `by_model`, only what the model responds to sets rows apart."""
    SPACES[space].learn(context)

    def compute() -> dict[str, np.ndarray]:
        located = SPACES[space](context.statistics).coordinates(sample_of(context))
        basis = context.learn(f"basis/{space}", lambda: {"axes": _basis(located)})["axes"]
        points = located @ basis.T
        overall = _covariance(points)
        lens = np.eye(len(basis))
        if by_model:
            probed, slopes = context.memo(space, lambda: _slopes(context, space, basis))
            sensitivity = _outer(slopes) / len(slopes)
            root, vectors, shares = reliance(overall, sensitivity)
            lens = np.linalg.solve(root, vectors * shares / (1 + shares))
        members = _clusters(points @ lens, count)
        # A small cluster cannot fix all its covariances, so they shrink toward the overall ones.
        prior = len(basis) / 4
        centres = np.array([points[rows].mean(axis=0) for rows in members])
        covariances = [
            (len(r) * _covariance(points[r]) + prior * overall) / (len(r) + 2 * prior)
            for r in members
        ]
        regions = Regions(basis, lens, centres, np.array(covariances))
        found = {"lens": lens, "centres": regions.centres, "covariances": regions.covariances}
        if by_model:
            assignments = regions.assign(probed)
            own = [_outer(slopes[assignments == region]) for region in range(len(members))]
            found["sensitivities"] = np.array(own) + 3 * sensitivity
        return found

    context.learn(_name(space, count, by_model), compute)


def stored_regions(statistics: Statistics, space: str, count: int, by_model: bool) -> Regions:
    basis = statistics[f"basis/{space}"]["axes"]
    return Regions(basis, **statistics[_name(space, count, by_model)])


def _name(space: str, count: int, by_model: bool) -> str:
    return f"{'focus' if by_model else 'local'}/{space}/{count}"


def _basis(points: np.ndarray) -> np.ndarray:
    if points.shape[1] <= _MOST_DIRECTIONS:
        return np.eye(points.shape[1])
    return principal_components([points]).axes[:_MOST_DIRECTIONS]


def _covariance(points: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(points, rowvar=False, bias=True))


def _outer(slopes: np.ndarray) -> np.ndarray:
    return np.tensordot(slopes, slopes, axes=([0, 2], [0, 2]))


def _clusters(points: np.ndarray, most: int) -> list[np.ndarray]:
    """The rows of each cluster that is large enough to be stored."""
    from sklearn.cluster import KMeans

    count = min(most, len(points) // _ROWS_PER_REGION)
    if count < 2:
        return [np.arange(len(points))]
    with warnings.catch_warnings(action="ignore"):  # about fewer distinct rows than clusters
        means = KMeans(count, n_init=1, max_iter=20, random_state=0)
        labels = means.fit(points[sample_rows(len(points), _CENTRE_ROWS, 0)]).predict(points)
    members = [np.flatnonzero(labels == label) for label in range(count)]
    return [rows for rows in members if len(rows) >= LEAST_GROUP]


def _slopes(context: FitContext, space: str, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and at each the change of the output over a wide step in each direction."""
    moves = SPACES[space](context.statistics)
    batch = context.sample(_SLOPE_ROWS)
    at_once = max(context.data.batch_size // len(batch), 1)
    slopes = []
    for start in range(0, len(basis), at_once):
        steps = _SLOPE_STEP * basis[start : start + at_once, None]
        up, down = (context.respond(batch, moves.move(batch, side * steps)) for side in (1, -1))
        slopes.append(np.nan_to_num(up - down, posinf=0, neginf=0))
    return moves.coordinates(batch) @ basis.T, np.concatenate(slopes).swapaxes(0, 1)


def reliance(
    covariances: np.ndarray, sensitivities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The root that whitens the data, directions there, and how much the model relies on each.

    A direction of average importance has a share of 1.
    """
    root = matrix_power(covariances, 0.5, ridge=0.02)
    values, vectors = np.linalg.eigh(root @ sensitivities @ root)
    values = np.maximum(values, 0) + 1e-300
    return root, vectors, values / values.mean(axis=-1, keepdims=True)


def regional_sampler(
    view: View,
    seed: int,
    space_name: str,
    statistics: Statistics,
    regions: Regions,
    drift: np.ndarray | None,
    noise: np.ndarray | None,
) -> Sampler:
    """A row in region r steps by (row − centre) @ drift[r] + standard noise @ noise[r]."""
    space = SPACES[space_name](statistics)
    if noise is not None:
        bank = noise_bank(view.n, len(regions.basis), view.rng(seed))
        offsets = np.ascontiguousarray((bank @ noise @ regions.basis).swapaxes(0, 1))
    if drift is not None:
        drift = drift @ regions.basis

    def locate(batch: Values) -> tuple[np.ndarray, np.ndarray]:
        points = _product(space.coordinates(batch), regions.basis.T)
        assignments = regions.assign(points)
        return assignments, points - regions.centres[assignments]

    def drifted(assignments: np.ndarray, centred: np.ndarray) -> np.ndarray:
        if drift is None:
            return np.zeros((len(assignments), regions.basis.shape[1]))
        if len(drift) == 1 or len(assignments) == 1:
            return _product(centred, drift[assignments[0]])
        steps = np.empty((len(assignments), regions.basis.shape[1]))
        for region in np.flatnonzero(np.bincount(assignments)):
            rows = np.flatnonzero(assignments == region)
            steps[rows] = _product(centred.take(rows, axis=0), drift[region])
        return steps

    def sample(batch: Values, draws: range) -> np.ndarray:
        assignments, centred = batch.memo(id(regions.centres), lambda: locate(batch))
        if noise is None:
            return space.move(batch, drifted(assignments, centred)[None])
        steps = offsets[draws.start : draws.stop].take(assignments, axis=1)
        if drift is not None:
            steps += drifted(assignments, centred)
        return space.move(batch, steps)

    return sample
