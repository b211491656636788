"""Temperature scaling with a bias for each class, fitted to labelled probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gtta.core.arrays import like, namespace, spread_over
from gtta.core.types import Array

_PRIOR = 0.7  # the standard deviation of a bias, and of a temperature's logarithm


@dataclass(frozen=True)
class Scaling:
    """What is done to the passes' mean. For quantiles it only says that they are put in order."""

    temperature: float = 1.0
    bias: tuple[float, ...] = ()  # in logits, for each class and then each target

    def __call__(self, soft: Array) -> Array:
        xp, bias = namespace(soft), np.reshape(self.bias, soft.shape[1:])
        logits = xp.log(xp.abs(soft) + 1e-12) / self.temperature + like(bias, soft)
        powers = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
        return powers / xp.sum(powers, axis=1, keepdims=True)

    @classmethod
    def fit(cls, soft: np.ndarray, targets: np.ndarray, weights: np.ndarray, squared: bool) -> Self:
        """By log loss or squared loss. `weights` broadcast against the targets."""
        from scipy.optimize import minimize

        logs = np.log(np.abs(soft) + 1e-12, dtype=float)
        weights = spread_over(weights, soft.ndim) / weights.mean()

        def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = logs * np.exp(-x[0])
            logits = scaled + x[1:].reshape(soft.shape[1:])
            logits -= logits.max(axis=1, keepdims=True)
            probabilities = np.exp(logits)
            probabilities /= (total := probabilities.sum(axis=1, keepdims=True))
            errors = probabilities - targets
            if squared:  # which near one half, for two classes, curves as log loss does
                loss = (weights * errors**2).sum()
                errors = (
                    2
                    * probabilities
                    * (errors - (probabilities * errors).sum(axis=1, keepdims=True))
                )
            else:
                loss = (weights * targets * (np.log(total) - logits)).sum()
            errors *= weights
            slopes = np.append(-(errors * scaled).sum(), errors.sum(axis=0))
            return loss + x @ x / (2 * _PRIOR**2), slopes + x / _PRIOR**2

        start = np.zeros(1 + soft[0].size)
        x = minimize(cost, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
        return cls(float(np.exp(x[0])), tuple(x[1:].tolist()))
