"""A report's plots for tables."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from gtta.core.view import Plain
from gtta.report.evidence import Evidence
from gtta.report.galleries import VIEW_GALLERY, heaviest_views
from gtta.report.plot import Plot
from gtta.report.plots import BLUE, GREY, chart
from gtta.stages.sweep import sweep
from gtta.tabular.schema import TableSchema
from gtta.tabular.views.columnwise import Feature

_SIGMAS, _COPIES = (0.05, 0.1, 0.2, 0.4), (2, 4, 8, 16, 32)  # the grid that is plotted


def _sweeps(evidence: Evidence) -> Figure:
    """The score of the plain row with so many noisy copies, for each size of noise."""
    assert evidence.metric
    known = evidence.planner, evidence.plan, evidence.data, evidence.y
    table = sweep(*known, Feature(), _COPIES, _SIGMAS, {"score": evidence.metric})
    table = table[1:].pivot(index="n", columns="sigma", values="score")
    figure, axes = chart("noisy copies", evidence.metric.label)
    axes.axhline(evidence.by_passes[0], color=GREY, linestyle="--", label="plain")
    for place, (sigma, scores) in enumerate(table.items()):
        axes.plot(
            scores, "os^D"[place] + "-", color=BLUE, alpha=0.3 + 0.23 * place, label=f"σ = {sigma}"
        )
    axes.set_xscale("log", base=2)
    axes.set_xticks(table.index, table.index)
    figure.legend(frameon=False, fontsize="small", loc="outside right center")
    return figure


def _moved_rows(evidence: Evidence) -> Figure:
    """The two columns that the views move most, for their spread."""
    chosen = heaviest_views(evidence)[:5]
    rows = range(min(len(evidence.data), 40))
    own, *changed = (
        np.array([evidence.shown(r, view) for r in rows]) for view in [Plain(), *chosen]
    )
    known = np.ma.masked_invalid(own)
    moves = np.abs(np.ma.masked_invalid(changed) - known).mean(axis=(0, 1))
    moves = moves / (known.std(axis=0) + 1e-12)
    variety = [len(np.unique(column)) for column in own.T]
    x, y = np.resize(np.argsort(-moves.filled(0) * np.log(variety)), 2)
    schema = evidence.plan.schema
    assert isinstance(schema, TableSchema)
    names = [schema.names[place] for place in schema.noisy]
    figure, axes = chart(f"column {names[x]}"[:40], f"column {names[y]}"[:40])
    for moved in changed:
        axes.plot(
            *(np.stack([own[:, at], moved[:, at]]) for at in (x, y)), color=BLUE, lw=0.6, alpha=0.6
        )
    axes.plot(own[:, x], own[:, y], "o", color="black", markersize=3)
    return figure


SWEEPS = Plot(
    "sweeps",
    "Copies and noise",
    "The simplest TTA, for comparison: the plain row, and copies with noise on each column.",
    lambda x: isinstance(x.plan.schema, TableSchema) and x.has_numbers and x.plan.schema.can_vary,
    _sweeps,
    place=5,
)
MOVED_ROWS = replace(
    VIEW_GALLERY,
    caption="Real inputs as the model sees them. A line leads from a row to each copy.",
    suits=lambda x: isinstance(x.plan.schema, TableSchema) and not x.plan.mixture.is_plain,
    draw=_moved_rows,
)
