"""Metrics on one-hot targets and probabilities, both with classes on axis 1."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from gtta.core.arrays import spread_over
from gtta.core.metrics import Metric, Residuals, Weights, per_input

ClassWeights = str | tuple[float, ...] | None  # "balanced", or one for each class
_Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]  # for each input and target
_RESAMPLES = 100  # each costs two calls of scikit-learn


def _brier(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """With two classes only one is counted, as is the custom."""
    return ((targets - outputs) ** 2).sum(axis=1) / (2 if targets.shape[1] == 2 else 1)


def _log_loss(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum((targets * outputs).sum(axis=1), 1e-15))


def likeliest(soft: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """The place of the class that is chosen. `argmax` is slow for two classes and many pixels."""
    if soft.shape[1] != 2:
        return soft.argmax(axis=1)
    second = soft[:, 1] > soft[:, 0] if threshold is None else soft[:, 1] >= threshold
    return second.astype(np.intp)


def decisions(outputs: np.ndarray, threshold: float | None = None) -> np.ndarray:
    classes = spread_over(np.arange(outputs.shape[1]), outputs.ndim - 1)
    return likeliest(outputs, threshold)[:, None] == classes


def weights_of(codes: np.ndarray, class_weights: ClassWeights) -> np.ndarray:
    """Of true classes, given by their places as (inputs, [targets])."""
    if class_weights != "balanced":
        return np.ones(codes.shape) if class_weights is None else np.take(class_weights, codes)
    columns = codes.reshape(len(codes), -1).T
    weights = np.transpose([1 / np.bincount(column)[column] for column in columns])
    return (weights / weights.mean(axis=0)).reshape(codes.shape)


def _loss(label: str, loss: _Loss, class_weights: ClassWeights = None) -> Metric:
    def least_squares(
        targets: np.ndarray, outputs: np.ndarray, groups: np.ndarray | None
    ) -> Residuals:
        """Log loss is least where squared loss is, and that is far steadier on a few inputs."""
        weights = weights_of(likeliest(targets), class_weights)[:, None] if class_weights else 1
        return targets - outputs, weights

    def with_classes(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.stack([loss(targets, outputs), likeliest(targets)], axis=1)

    def pooling(records: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        weights = weights_of(records[:, 1].astype(int), class_weights) + 1e-300
        return per_input(records[:, 0] * weights) / per_input(weights), per_input(weights)

    metric = partial(Metric, power=1, least_squares=least_squares)
    if class_weights is None:
        return metric(label, lambda targets, outputs: per_input(loss(targets, outputs)))
    return metric(f"weighted {label}", with_classes, pooling=pooling)


def _by_sklearn(name: str, *arguments: np.ndarray, **options: object) -> float:
    from sklearn import config_context, metrics

    with config_context(assume_finite=True, skip_parameter_validation=True):
        return getattr(metrics, name)(*arguments, **options)


def _of_ranks(label: str, name: str, positive: int) -> Metric:
    """One class against the rest, for each that some inputs have and some lack."""

    def score(targets: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
        scored = [positive] if targets.shape[1] == 2 else slice(None)
        true, scores = (x[:, scored].reshape(len(x), -1) for x in (targets > 0.5, outputs))
        if not (mixed := true.any(axis=0) & ~true.all(axis=0)).any():
            return np.nan
        true, scores = true[:, mixed].squeeze(), scores[:, mixed].squeeze()
        return _by_sklearn(name, true, scores, sample_weight=weights)

    return replace(Metric.on_all(label, score, higher_is_better=True), resamples=_RESAMPLES)


def _of_decisions(
    label: str, name: str, measure: Callable[..., np.ndarray], all_classes: bool = False
) -> Metric:
    """The mean over the classes that occur. Of two, only the positive counts, as is the custom."""

    def total(records: np.ndarray, weights: Weights = None) -> float:
        # scikit-learn's checks cost more than its sums, so each distinct pair is passed once.
        true, chosen, scored = (records[:, part].ravel() for part in range(3))
        size = max(true.max(), chosen.max()) + 1
        seen, places = np.unique(true * size + chosen, return_inverse=True)
        each = None if weights is None else weights.repeat(len(true) // len(weights))
        if not len(labels := np.unique(true if all_classes else true[scored > 0])):
            return np.nan
        options = {"labels": labels, "average": "macro", "zero_division": 0}
        return _by_sklearn(
            name, *np.divmod(seen, size), sample_weight=np.bincount(places, each), **options
        )

    return Metric(label, measure, True, total=total, resamples=_RESAMPLES, takes_weights=True)


@lru_cache(16)
def metrics_for(
    threshold: float | None = None, class_weights: ClassWeights = None, positive: int = 1
) -> dict[str, Metric]:
    def correct(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return per_input(likeliest(targets) == likeliest(outputs, threshold))

    def decided(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The true and the chosen class, numbered through all targets, and whether it is scored."""
        count = targets.shape[1]
        true, chosen = (
            x.reshape(len(x), -1) for x in (likeliest(targets), likeliest(outputs, threshold))
        )
        starts = count * np.arange(true.shape[1])
        return np.stack([true + starts, chosen + starts, (true == positive) | (count != 2)], axis=1)

    losses = {"squared_loss": ("squared loss", _brier), "log_loss": ("log loss", _log_loss)}
    weighted = {f"weighted_{name}": _loss(*x, class_weights) for name, x in losses.items()}
    return {
        **{name: _loss(*loss) for name, loss in losses.items()},
        **(weighted if class_weights else {}),
        "accuracy": Metric("accuracy", correct, higher_is_better=True, power=1),
        "roc_auc": _of_ranks("AUC", "roc_auc_score", positive),
        "average_precision": _of_ranks("average precision", "average_precision_score", positive),
        "balanced_accuracy": _of_decisions("balanced accuracy", "recall_score", decided, True),
        "f1": _of_decisions("F1", "f1_score", decided),
        "recall": _of_decisions("recall", "recall_score", decided),
        "precision": _of_decisions("precision", "precision_score", decided),
    }
