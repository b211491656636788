"""Plots of a counter's results."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gtta.report.evidence import Evidence
from gtta.report.plots import chart
from gtta.vision.counting.task import Counting
from gtta.vision.plots import MARK, objects_plot


def _positions(evidence: Evidence, row: int, axes: Axes) -> str:
    x, y = evidence.tta.details["positions"][row].T - 0.5
    axes.scatter(x, y, 12, MARK, edgecolors="white", lw=0.4)
    truth = "" if evidence.y is None else f", truly {evidence.targets[row].count:g}"
    return f"counted {evidence.tta.value[row]}{truth}"


POSITIONS = objects_plot(Counting, _positions)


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
