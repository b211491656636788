"""The methods that ours is set beside, each tuned on the same validation rows."""

from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import mode

from gtta import GTTA, views

PASSES = 32
SIGMAS = (0.02, 0.05, 0.1, 0.2, 0.4)


def squared_loss(outputs: np.ndarray, targets: np.ndarray) -> float:
    return float(((outputs - targets) ** 2).sum() / len(targets))


def fit_scaling(probabilities: np.ndarray, targets: np.ndarray) -> Callable[..., np.ndarray]:
    """The best temperature and bias for each class, which is the most that one pass gives."""

    def scaled(x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return softmax(np.log(np.maximum(outputs, 1e-12)) * np.exp(-x[0]) + x[1:], axis=1)

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalty keeps a rare class's bias from running away."""
        chances, logs = scaled(x, probabilities), np.log(np.maximum(probabilities, 1e-12))
        errors = chances - targets
        slopes = 2 * chances * (errors - (chances * errors).sum(axis=1, keepdims=True))
        gradient = np.append(-(slopes * logs).sum() * np.exp(-x[0]), slopes.sum(axis=0) + 2 * x[1:])
        return (errors**2).sum() + x[1:] @ x[1:], gradient

    bounds = [(-1.5, 3), *[(None, None)] * targets.shape[1]]
    return partial(scaled, minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


def tuned_paper(model: Any, X_train: Any, X: Any, targets: np.ndarray) -> GTTA:
    """Algorithm 1: first the best variance, then the best σ. A variance of 1 drops nothing."""

    @cache
    def trial(sigma: float, variance: float) -> tuple[float, GTTA]:
        view = views.Subspace(
            sigma, n=PASSES, variance=variance, keep_residual=False, noise="independent"
        )
        return _scored(GTTA(model, views=view).fit(X_train), X, targets)

    variance = min((0.9, 0.99, 1), key=lambda variance: trial(0.1, variance)[0])
    return min((trial(sigma, variance) for sigma in SIGMAS), key=itemgetter(0))[1]


def tuned_tutorial(model: Any, X_train: Any, X: Any, targets: np.ndarray) -> GTTA:
    """The row and its noisy copies, on standardised columns as the tutorial advises."""
    copies = (views.Feature(sigma, n=PASSES - 1, noise="independent") for sigma in SIGMAS)
    fitted = (GTTA(model, views=[views.Plain(), view]).fit(X_train) for view in copies)
    return min((_scored(tta, X, targets) for tta in fitted), key=itemgetter(0))[1]


def _scored(tta: GTTA, X: Any, targets: np.ndarray) -> tuple[float, GTTA]:
    return squared_loss(tta.predict(X).mean, targets), tta


def row_by_row(
    model: Any, X: np.ndarray, copies: int, sigma: float, rng: np.random.Generator
) -> list[Any]:
    """The tutorial's way: for each row, draw its copies, call the model and take the mode."""
    return [
        mode(
            model.predict([row, *(row + rng.normal(0, sigma, len(row)) for _ in range(copies))])
        ).mode
        for row in X
    ]
