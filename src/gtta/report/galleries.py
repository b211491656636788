"""A report's pictures of real inputs, each a Matplotlib figure."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gtta.core.view import Plain, View
from gtta.report.plot import Plot

if TYPE_CHECKING:
    from gtta.report.evidence import Evidence

COLUMNS = 4  # of pictures, which fill the page's width


def grid(count: int, aspect: float = 1.0) -> tuple[Figure, Iterator[Axes]]:
    rows = max(-(-count // COLUMNS), 1)
    figure = Figure(figsize=(9, rows * (2.25 * aspect + 0.4)), layout="constrained")
    cells = figure.subplots(rows, COLUMNS).ravel()
    for axes in cells:
        axes.set_axis_off()
    return figure, iter(cells)


def show_picture(axes: Axes, picture: np.ndarray, title: str, colour: str = "black") -> None:
    if picture.ndim == 2:
        axes.imshow(picture.T, origin="lower", aspect="auto", cmap="magma")
    else:
        axes.imshow(picture)
    title = textwrap.fill(title, 30, max_lines=3, placeholder="…")
    axes.set_title(title, fontsize="small", color=colour, parse_math=False)


def heaviest_views(evidence: "Evidence") -> list[View]:
    steps = sorted(evidence.plan.mixture.steps, key=lambda step: -step.weight)
    return [step.view for step in steps if step.view != Plain()]


def _views(evidence: "Evidence") -> Figure:
    chosen = [Plain(), *heaviest_views(evidence)][: 2 * COLUMNS]
    rows = range(min(len(evidence.data), 1 if len(chosen) > COLUMNS else 2))
    figure, cells = grid(len(rows) * len(chosen), 0.8)
    for row in rows:
        for view in chosen:
            show_picture(
                next(cells), evidence.shown(row, view), "as given" if view == Plain() else str(view)
            )
    return figure


VIEW_GALLERY = Plot(
    "views",
    "The views",
    "Real inputs as the model sees them.",
    lambda x: x.plan.schema.has_pictures and not x.plan.mixture.is_plain,
    _views,
    place=7,
)
