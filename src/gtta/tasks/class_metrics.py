"""Metrics on one-hot targets and probabilities, both with classes on axis 1."""

import numpy as np

from gtta.arrays import spread_over
from gtta.tasks.metrics import Metric, per_input


def _brier(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """With two classes only one is counted, as is the custom."""
    return per_input(((targets - outputs) ** 2).sum(axis=1)) / (2 if targets.shape[1] == 2 else 1)


def _log_loss(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return per_input(-np.log(np.maximum((targets * outputs).sum(axis=1), 1e-15)))


def _correct(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return per_input(targets.argmax(axis=1) == outputs.argmax(axis=1))


def _one_against_rest(targets: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column for each class that some inputs have and some lack; of two, the second alone."""
    first = 1 if targets.shape[1] == 2 else 0
    true = targets[:, first:].reshape(len(targets), -1) > 0.5
    mixed = true.any(axis=0) & ~true.all(axis=0)
    return true[:, mixed], outputs[:, first:].reshape(len(outputs), -1)[:, mixed]


def likeliest(soft: np.ndarray) -> np.ndarray:
    """`argmax` over the classes, which is slow where they are few and the pixels many."""
    return (soft[:, 1] > soft[:, 0]).astype(np.intp) if soft.shape[1] == 2 else soft.argmax(axis=1)


def decisions(outputs: np.ndarray) -> np.ndarray:
    return likeliest(outputs)[:, None] == spread_over(np.arange(outputs.shape[1]), outputs.ndim - 1)


def _roc_auc(targets: np.ndarray, outputs: np.ndarray) -> float:
    from scipy.stats import rankdata

    true, scores = _one_against_rest(targets, outputs)
    if not true.size:
        return np.nan
    positives = true.sum(axis=0)
    wins = (rankdata(scores, axis=0) * true).sum(axis=0) - positives * (positives + 1) / 2
    return float(np.mean(wins / (positives * (len(true) - positives))))


def _average_precision(targets: np.ndarray, outputs: np.ndarray) -> float:
    from sklearn.metrics import average_precision_score

    true, scores = _one_against_rest(targets, outputs)
    return average_precision_score(true.squeeze(), scores.squeeze()) if true.size else np.nan


def _f1(targets: np.ndarray, outputs: np.ndarray) -> float:
    true, chosen = _one_against_rest(targets, decisions(outputs))
    if not true.size:
        return np.nan
    return float(np.mean(2 * (true & chosen).sum(axis=0) / (true.sum(axis=0) + chosen.sum(axis=0))))


def _balanced_accuracy(targets: np.ndarray, outputs: np.ndarray) -> float:
    counts = targets.sum(axis=0)
    return float(
        np.mean((targets * decisions(outputs)).sum(axis=0)[counts > 0] / counts[counts > 0])
    )


METRICS = {
    "squared_loss": Metric("squared loss", _brier, power=1),
    "accuracy": Metric("accuracy", _correct, higher_is_better=True, power=1),
    "roc_auc": Metric.on_all("AUC", _roc_auc, higher_is_better=True),
    "log_loss": Metric("log loss", _log_loss, power=1),
    "average_precision": Metric.on_all(
        "average precision", _average_precision, higher_is_better=True
    ),
    "balanced_accuracy": Metric.on_all(
        "balanced accuracy", _balanced_accuracy, higher_is_better=True
    ),
    "f1": Metric.on_all("F1", _f1, higher_is_better=True),
}
