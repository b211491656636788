"""A report's charts, each a Matplotlib figure that belongs to no window."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtta.plan import Mixture
from gtta.tasks.class_metrics import decisions

if TYPE_CHECKING:
    from gtta.evidence import Evidence

BLUE, RED, GREY = "#1f66c2", "#d1342b", "#79808a"
_BINS = 8


def chart(x_label: str, y_label: str, width: float = 4.6) -> tuple[Figure, Any]:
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


def sweeps(evidence: "Evidence") -> Figure:
    assert evidence.metric
    figure, axes = chart("noisy copies", evidence.metric.label)
    axes.axhline(evidence.by_passes[0], color=GREY, linestyle="--", label="plain")
    for place, (sigma, scores) in enumerate(evidence.sweeps.items()):
        axes.plot(
            scores, "os^D"[place] + "-", color=BLUE, alpha=0.3 + 0.23 * place, label=f"σ = {sigma}"
        )
    axes.set_xscale("log", base=2)
    axes.set_xticks(evidence.sweeps.index, evidence.sweeps.index)
    figure.legend(frameon=False, fontsize="small", loc="outside right center")
    return figure


def _binned(x: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    """The means of bins that are neither very full nor very wide. Equal values share a bin."""
    pairs = pd.DataFrame({"x": np.ravel(x), "y": np.ravel(y)}).astype(float)
    width = (pairs.x - pairs.x.min()) / (np.ptp(pairs.x) or 1)
    places = pairs.x.rank(pct=True) if len(pairs) < 5000 else (pairs.x.rank(pct=True) + width) / 2
    bins = np.ceil(places * min(_BINS, max(len(pairs) // 6, 2)))
    means = pairs.groupby(bins).mean()
    return means.x, means.y


def error_by_spread(evidence: "Evidence") -> Figure:
    task, found = evidence.plan.task, evidence.outcome(evidence.plan.mixture)
    if task.compares:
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


def precision_recall(evidence: "Evidence") -> Figure:
    from sklearn.metrics import precision_recall_curve

    figure, axes = chart("recall", "precision")
    for name, colour, mean in _both(evidence):
        if mean.dtype == object:
            from gtta.tasks.box_metrics import precision_curve

            precision = precision_curve(evidence.targets, mean)
            recall = np.linspace(0, 1, len(precision))
        else:
            first = int(mean.shape[1] == 2)
            true, scores = (x[:, first:].ravel() for x in (evidence.targets, mean))
            precision, recall, _ = precision_recall_curve(true > 0.5, scores.round(4))
        axes.plot(recall, precision, color=colour, label=name)
    axes.legend(frameon=False)
    return figure


def counts_over_time(table: pd.DataFrame, most_points: int) -> Figure:
    """A line for each video, with its intervals. Long ones are drawn as means of their frames."""
    is_video = "time" in table
    figure, axes = chart("seconds" if is_video else "image", "count in the frame", width=9)
    for name, own in table.groupby("file", sort=False) if is_video else [("", table)]:
        own = own.assign(x=own["time"] if is_video else np.arange(1, len(own) + 1))
        own = own.groupby(np.arange(len(own)) * most_points // len(own)).mean(numeric_only=True)
        line = axes.plot(own.x, own["count"], "-" if len(own) > 1 else "o", label=f" {name}")[0]
        if "low" in own:
            axes.fill_between(own.x, own.low, own.high, color=line.get_color(), alpha=0.2, lw=0)
    if is_video and 1 < table.file.nunique() <= 10:
        for text in axes.legend(frameon=False).get_texts():
            text.set_parse_math(False)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title("What is visible in each frame. Nothing is tracked.", fontsize="medium")
    return figure


Draw = Callable[["Evidence"], Figure]
