"""A report's charts, each a Matplotlib figure that belongs to no window."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtta.core.plan import Mixture
from gtta.report.plot import Plot
from gtta.tasks.class_metrics import decisions
from gtta.tuning.strategy import strategy_for

if TYPE_CHECKING:
    from gtta.report.evidence import Evidence

BLUE, RED, GREY = "#1f66c2", "#d1342b", "#79808a"
_BINS = 8  # the most points on a binned curve
_Curve = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # recall, precision


def chart(x_label: str, y_label: str, width: float = 4.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.1), layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def _both(evidence: "Evidence") -> list[tuple[str, str, np.ndarray]]:
    mixtures = ("plain", GREY, Mixture()), ("TTA", BLUE, evidence.plan.mixture)
    return [(name, colour, evidence.outcome(mixture).mean) for name, colour, mixture in mixtures]


def gain_by_passes(evidence: "Evidence") -> Figure:
    assert evidence.metric
    scores = evidence.by_passes
    figure, axes = chart("passes", evidence.metric.label)
    axes.axhline(scores[0], color=GREY, linestyle="--", label="plain")
    axes.plot(scores.iloc[1:], "o-", color=BLUE, label="TTA")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def bias_and_variance(evidence: "Evidence") -> Figure:
    table = evidence.by_sigma
    figure, axes = chart("σ of the noise", "squared error ÷ the plain model's")
    axes.plot(table.bias + table.variance, "o-", color=GREY, label="one noisy pass")
    axes.plot(table.bias, "o-", color=BLUE, label="bias², which their mean keeps")
    axes.plot(table.variance, "o:", color=RED, label="variance, which it removes")
    axes.legend(frameon=False, fontsize="small")
    return figure


def _binned(x: np.ndarray, y: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """The means of bins that are neither very full nor very wide. Equal values share a bin."""
    pairs = pd.DataFrame({"x": np.ravel(x), "y": np.ravel(y)}).astype(float)
    width = (pairs.x - pairs.x.min()) / (np.ptp(pairs.x) or 1)
    places = pairs.x.rank(pct=True) if len(pairs) < 5000 else (pairs.x.rank(pct=True) + width) / 2
    bins = np.ceil(places * min(_BINS, max(len(pairs) // 6, 2)))
    means = pairs.groupby(bins).mean()
    return means.x, means.y


def error_by_spread(evidence: "Evidence") -> Figure:
    task, found = evidence.plan.task, evidence.outcome(evidence.plan.mixture)
    if evidence.has_numbers:
        spread, error, labels = (
            found.std,
            np.abs(found.mean - evidence.targets),
            "spread over the views",
        )
        if found.mean.ndim > 1 and task.choices is not None:
            spread, error = spread.max(axis=1), error.max(axis=1)
        figure, axes = chart(labels, "mean absolute error")
    else:
        assert evidence.metric
        records = evidence.metric.measure(evidence.targets, found.mean)
        error = np.array([evidence.metric.of(records[[row]]) for row in range(len(records))])
        spread = evidence.tta.uncertainty
        figure, axes = chart("uncertainty", evidence.metric.label)
    axes.plot(*_binned(spread, error), "o-", color=BLUE)
    axes.set_ylim(bottom=0)
    return figure


def calibration(evidence: "Evidence") -> Figure:
    is_classes = evidence.plan.task.choices is not None
    figure, axes = chart(
        *(("confidence", "share right") if is_classes else ("prediction", "truth"))
    )
    for name, colour, mean in _both(evidence):
        pairs = mean, evidence.targets
        if is_classes:
            pairs = mean.max(axis=1), (decisions(mean) * evidence.targets).sum(axis=1)
        x, y = _binned(*pairs)
        axes.plot(x, y, "o-", color=colour, label=name)
    axes.axline((x.mean(), x.mean()), slope=1, color="black", linewidth=0.6)
    axes.legend(frameon=False)
    return figure


def precision_and_recall(evidence: "Evidence", curve: _Curve) -> Figure:
    figure, axes = chart("recall", "precision")
    for name, colour, mean in _both(evidence):
        axes.plot(*curve(evidence.targets, mean), color=colour, label=name)
    axes.legend(frameon=False)
    return figure


def _class_curve(targets: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.metrics import precision_recall_curve

    true, scores = (x[:, int(mean.shape[1] == 2) :].ravel() for x in (targets, mean))
    precision, recall, _ = precision_recall_curve(true > 0.5, scores.round(4))
    return recall, precision


def errors_side_by_side(evidence: "Evidence") -> Figure:
    before, after = (mean for *_, mean in _both(evidence))
    errors = [np.abs(x - evidence.targets).reshape(len(x), -1).max(axis=1) for x in (before, after)]
    figure, axes = chart("the plain model's error", "TTA's error")
    for name, colour, own in (
        ("nearer", BLUE, errors[1] < errors[0]),
        ("further", RED, errors[1] > errors[0]),
    ):
        axes.scatter(
            errors[0][own],
            errors[1][own],
            7,
            colour,
            alpha=0.6,
            lw=0,
            label=f"{name}: {own.sum():,}",
        )
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    axes.legend(frameon=False, markerscale=2)
    return figure


PASSES = Plot(
    "passes",
    "Gain against passes",
    "The plan's views are added one after another, with no early exit.",
    lambda x: x.y is not None and len(x.plan.mixture.steps) > 1,
    gain_by_passes,
    place=0,
)
SPREAD = Plot(
    "spread",
    "Error against spread",
    "If the line rises, the inputs that the plan is unsure of are those that it gets wrong.",
    lambda x: x.y is not None and x.plan.mixture.passes > 1 and x.plan.scoring.scores_each_input,
    error_by_spread,
    place=1,
)
CALIBRATION = Plot(
    "calibration",
    "Calibration",
    "Each point is the mean of a bin. On the diagonal, predictions mean what they say.",
    lambda x: x.has_numbers,
    calibration,
    place=2,
)
PRECISION_RECALL = Plot(
    "precision_recall",
    "Precision and recall",
    "Over all thresholds. Higher is better.",
    lambda x: x.y is not None and x.plan.task.choices is not None,
    partial(precision_and_recall, curve=_class_curve),
    place=3,
)
SIGMA = Plot(
    "sigma",
    "Error against noise",
    "With noise along the principal components. It helps where the blue line lies below 1.",
    lambda x: x.has_numbers and x.plan.schema.can_vary and bool(strategy_for(x.plan).plotted_noise),
    bias_and_variance,
    place=4,
)
CHANGES = Plot(
    "changes",
    "What TTA fixed and broke",
    "Blue is better than the plain model, and red is worse.",
    lambda x: x.has_numbers and x.plan.mixture != Mixture() and not x.is_condensed,
    errors_side_by_side,
    place=6,
)
