"""Metrics on numbers. An interval needs each input's own loss, where scikit-learn gives a mean."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from gtta.core.metrics import Metric, Residuals, Weights, per_input
from gtta.core.objective import LINKS, Objective

_Link = Callable[[np.ndarray], np.ndarray]
_POWERS = {"poisson": 1.0, "gamma": 2.0}
_TINY = 1e-9  # stands in for an output of 0, whose deviance has no bound


class Loss(NamedTuple):
    each: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of targets and outputs
    least_squares: Callable[[np.ndarray, np.ndarray], Residuals]  # as in `Metric`

    def metric(self, label: str, power: float = 1) -> Metric:
        return Metric(
            label,
            lambda y, f: per_input(self.each(y, f)),
            power=power,
            least_squares=lambda y, f, groups: self.least_squares(y, f),
        )

    def through(self, link: _Link) -> "Loss":
        def each(y: np.ndarray, f: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):  # a label outside its domain gives NaN, which is told
                return self.each(link(y), link(f))

        def least_squares(y: np.ndarray, f: np.ndarray) -> Residuals:
            linked, step = link(f), 1e-3 * (np.abs(f) + 1e-3 * np.abs(f).mean()) + 1e-300
            slope = (link(f + step) - linked) / step
            sizes = np.abs(slope).clip(*np.quantile(np.abs(slope), [0.02, 0.98], axis=0) + 1e-150)
            slope = np.copysign(sizes, slope)
            errors, weights = self.least_squares(link(y), linked)
            return errors / slope, weights * slope**2

        return Loss(each, least_squares)


def _squared(spread: np.ndarray | float = 1.0) -> Loss:
    return Loss(lambda y, f: ((y - f) / spread) ** 2, lambda y, f: (y - f, 1 / spread**2))


def _huber(delta: float) -> Loss:
    from scipy.special import huber

    def least_squares(y: np.ndarray, f: np.ndarray) -> Residuals:
        return y - f, delta / np.maximum(np.abs(y - f), delta)

    return Loss(lambda y, f: huber(delta, y - f), least_squares)


def _pinball(levels: np.ndarray | float, factor: float = 1.0) -> Loss:
    def least_squares(y: np.ndarray, f: np.ndarray) -> Residuals:
        """The loss curves, on average, by the density of the errors at 0."""
        sizes = np.abs(y - f)
        width = np.maximum(np.quantile(sizes, 0.25, axis=0), 0.05 * sizes.mean(axis=0)) + 1e-150
        density = np.mean(sizes <= width, axis=0) / (2 * width)
        weights = 1 / (sizes + width)  # where errors are large, the density is low
        weights *= density / weights.mean(axis=0)
        return np.where(y == f, 0, levels - (y < f)) / weights, weights

    return Loss(lambda y, f: factor * (y - f) * (levels - (y < f)), least_squares)


def _deviance(power: float) -> Loss:
    def each(y: np.ndarray, f: np.ndarray) -> np.ndarray:
        if y.min() < 0 or (power == 2 and y.min() == 0):
            least = "above 0" if power == 2 else "of 0 or more"
            raise ValueError(f"This deviance needs targets {least}, and y has {y.min():g}.")
        f = np.maximum(f, _TINY)
        if power == 1:
            return 2 * (xlogy(y, y / f) - y + f)
        if power == 2:
            return 2 * (np.log(f / y) + y / f - 1)
        a, b = 1 - power, 2 - power
        return 2 * (y**b / (a * b) - y * f**a / a + f**b / b)

    def least_squares(y: np.ndarray, f: np.ndarray) -> Residuals:
        return y - f, np.maximum(f, 0.02 * np.abs(f).mean(axis=0) + _TINY) ** -power

    return Loss(each, least_squares)


def _cross_entropy(weights: tuple[float, float]) -> Loss:
    """Of rates from 0 to 1, with a weight for each end."""

    def each(y: np.ndarray, f: np.ndarray) -> np.ndarray:
        if y.min() < 0 or y.max() > 1:
            raise ValueError(
                f"Log loss needs targets from 0 to 1: y has {y.min():g} to {y.max():g}."
            )
        f = f.astype(float).clip(_TINY, 1 - _TINY)
        return -weights[0] * (1 - y) * np.log1p(-f) - weights[1] * y * np.log(f)

    def least_squares(y: np.ndarray, f: np.ndarray) -> Residuals:
        total = weights[0] * (1 - y) + weights[1] * y + _TINY
        return weights[1] * y / total - f, total

    return Loss(each, least_squares)


def _log1p(numbers: np.ndarray) -> np.ndarray:
    return np.log1p(np.maximum(numbers, 0))


def _rmsle() -> Metric:
    loss = _squared().through(_log1p)

    def each(y: np.ndarray, f: np.ndarray) -> np.ndarray:
        if y.min() < 0:
            raise ValueError(f"metric='rmsle' needs targets of 0 or more, and y has {y.min():g}.")
        return loss.each(y, f)

    return Loss(each, loss.least_squares).metric("RMSLE", 0.5)


def _r2(targets: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    from sklearn.metrics import r2_score

    true, found = (x.reshape(len(x), -1) for x in (targets, outputs))
    return r2_score(true, found, sample_weight=weights) if len(true) > 1 else np.nan


def _signed(label: str, errors: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Metric:
    return Metric(label, lambda y, f: per_input(errors(y, f)), total=np.mean, toward_zero=True)


def _own_loss(objective: Objective) -> tuple[str, str, Loss] | None:
    """Its name as a metric, its label, and the loss."""
    if objective.loss == "quantile":
        return "pinball", "pinball loss", _pinball(np.squeeze(objective.quantiles))
    if objective.loss == "log_loss":
        weights = objective.class_weights
        return (
            "log_loss",
            "weighted " * bool(weights) + "log loss",
            _cross_entropy(weights or (1, 1)),
        )
    if objective.loss == "absolute":
        return "mae", "MAE", _pinball(0.5, 2)
    if objective.loss == "huber" and objective.delta:
        return "huber", "Huber loss", _huber(objective.delta)
    if objective.loss in ("poisson", "gamma", "tweedie"):
        power = objective.power or _POWERS[objective.loss]
        return "deviance", f"{objective.loss.title()} deviance", _deviance(power)
    return ("squared_loss", "squared loss", _squared()) if objective.link else None


def own_metric(objective: Objective) -> str:
    """The name of the metric that is the objective itself."""
    name, *_ = _own_loss(objective) or ["squared_loss"]
    return f"linked_{name}" if objective.link else str(name)


@lru_cache(16)
def metrics_for(objective: Objective, spread: tuple[float, ...]) -> dict[str, Metric]:
    metrics = {
        "squared_loss": _squared().metric("squared loss"),
        "rmse": _squared().metric("RMSE", 0.5),
        "mae": _pinball(0.5, 2).metric("MAE"),
        "rmsle": _rmsle(),
        "r2": Metric.on_all("R²", _r2, higher_is_better=True),
        "bias": _signed("bias", lambda y, f: f - y),
        "pinball": _pinball(0.5).metric("pinball loss"),
        "deviance": _deviance(1).metric("Poisson deviance"),
    }
    if len(spread) > 1:  # otherwise the target with the largest numbers would decide alone
        metrics["squared_loss"] = _squared(np.array(spread)).metric("scaled squared loss")
    if own := _own_loss(objective):
        _, label, loss = own
        if link := objective.link:
            label = f"{label} of the {'transformed' if callable(link) else link} target"
            loss = loss.through(link if callable(link) else LINKS[link])
        metrics[own_metric(objective)] = loss.metric(label)
    if objective.quantiles:
        share_below = partial(_share_below, np.mean(objective.quantiles))
        metrics["bias"] = _signed("bias in the share below", share_below)
    return metrics


def _share_below(level: float, y: np.ndarray, f: np.ndarray) -> np.ndarray:
    return (y <= f) - level
