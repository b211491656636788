"""Non-negative weights that sum to 1 and lower the squared loss, within a budget of passes."""

import numpy as np
from scipy.optimize import nnls

# In units of the plain model's loss. Like the prior's pull, it fades as 1 / (number of inputs).
RISK = 80.0  # on the variance of the estimated gain: distrusts a gain that rests on a few inputs
WORTH = 0.001  # the share of the whole gain that a pass must add to be kept


def sum_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sums of centred values over the last axis, whose squares add up to the total's variance."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return np.array([np.bincount(groups, row) for row in np.atleast_2d(centred)])


def sparse_weights(
    means: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    prior: np.ndarray,
    firmness: np.ndarray,
    costs: np.ndarray,
    budget: int,
) -> np.ndarray:
    """Weights for means of shape (views, inputs, numbers), the plain input first.

    They leave `prior` only as far as the inputs give reason to. `firmness` weighs each one's
    squared distance from it, which also spreads the weight.
    """
    errors = means[0] - targets
    plain_loss, plain = float(np.vdot(errors, errors)), np.eye(len(means))[0]
    if plain_loss <= 1e-24 * np.vdot(targets, targets):  # nothing but rounding
        return plain
    changes = means - means[0]
    slopes = np.einsum("vid,id->vi", changes, errors) / plain_loss
    flat, by_group = changes.reshape(len(means), -1), sum_by_group(slopes, groups)
    # The change in loss is w·curvature·w + 2·slope·w.
    curvature, slope = flat @ flat.T / plain_loss, slopes.sum(axis=1)
    variance, ridge = by_group @ by_group.T, np.diag(firmness / len(targets))

    def solve(chosen: np.ndarray, risk: float) -> tuple[float, np.ndarray]:
        penalty, found = ridge + risk * variance, np.zeros(len(means))
        quadratic, linear = curvature + penalty, slope - penalty @ prior
        found[chosen] = _on_simplex(quadratic[np.ix_(chosen, chosen)], linear[chosen])
        cost, of_plain = (w @ quadratic @ w + 2 * linear @ w for w in (found, plain))
        return float(cost - of_plain), found

    affordable, risk = np.flatnonzero(costs <= budget), RISK
    for _ in range(3):
        # The penalty stops at about one standard error, or it would hold back large, real gains.
        step = solve(affordable, risk)[1] - prior
        risk = min(RISK, 1.2 / np.sqrt(max(step @ variance @ step, 1e-12)))
    change, weights = solve(affordable, risk)
    price = -change * WORTH
    while len(chosen := np.flatnonzero(weights)) > 1:
        without = [solve(np.delete(chosen, place), risk) for place in range(len(chosen))]
        losses = (np.array([result[0] for result in without]) - change) / costs[chosen]
        if costs[chosen].sum() <= budget and losses.min() > price:
            break
        change, weights = without[losses.argmin()]
    return weights if change < 0 else plain


def _on_simplex(quadratic: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Non-negative least squares, with a stiff term that holds the sum at 1."""
    # A view that wrecks the outputs has huge entries; scaling keeps the others' digits.
    stiffness, scale = 100.0, 1 / np.sqrt(1 + np.diag(quadratic))
    scaled = (quadratic + stiffness) * np.outer(scale, scale) + 1e-9 * np.eye(len(linear))
    root = np.linalg.cholesky(scaled)
    weights = scale * nnls(root.T, np.linalg.solve(root, (stiffness - linear) * scale))[0]
    return weights / weights.sum()
