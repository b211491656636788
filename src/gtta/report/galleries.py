"""A report's pictures of real inputs, each a Matplotlib figure."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from gtta.labels import whole_map
from gtta.plan import Mixture
from gtta.report.plots import BLUE, GREY, RED, chart
from gtta.tasks.class_metrics import decisions
from gtta.views import Plain

if TYPE_CHECKING:
    from gtta.evidence import Evidence

_COLUMNS, _SURE = 4, 0.5


def _grid(count: int, aspect: float = 1.0) -> tuple[Figure, Iterator[Any]]:
    rows = max(-(-count // _COLUMNS), 1)
    figure = Figure(figsize=(9, rows * (2.25 * aspect + 0.4)), layout="constrained")
    cells = figure.subplots(rows, _COLUMNS).ravel()
    for axes in cells:
        axes.set_axis_off()
    return figure, iter(cells)


def _show(axes: Any, picture: np.ndarray, title: str, colour: str = "black") -> None:
    if picture.ndim == 2:
        axes.imshow(picture.T, origin="lower", aspect="auto", cmap="magma")
    else:
        axes.imshow(picture)
    title = textwrap.fill(title, 30, max_lines=3, placeholder="…")
    axes.set_title(title, fontsize="small", color=colour, parse_math=False)


def views(evidence: "Evidence") -> Figure:
    steps = sorted(evidence.plan.mixture.steps, key=lambda step: -step.weight)
    chosen = [step.view for step in steps if step.view != Plain()]
    if evidence.plan.schema.kind == "table":
        return _table_views(evidence, chosen[:5])
    chosen = [Plain(), *chosen][: 2 * _COLUMNS]
    rows = range(min(len(evidence.data), 1 if len(chosen) > _COLUMNS else 2))
    figure, cells = _grid(len(rows) * len(chosen), 0.8)
    for row in rows:
        for view in chosen:
            _show(
                next(cells), evidence.shown(row, view), "as given" if view == Plain() else str(view)
            )
    return figure


def _table_views(evidence: "Evidence", chosen: list[Any]) -> Figure:
    """The two columns that the views move most, for their spread."""
    rows = range(min(len(evidence.data), 40))
    own, *changed = (
        np.array([evidence.shown(r, view) for r in rows]) for view in [Plain(), *chosen]
    )
    known = np.ma.masked_invalid(own)
    moves = np.abs(np.ma.masked_invalid(changed) - known).mean(axis=(0, 1)) / (
        known.std(axis=0) + 1e-12
    )
    variety = [len(np.unique(column)) for column in own.T]
    x, y = np.resize(np.argsort(-moves.filled(0) * np.log(variety)), 2)
    names = evidence.plan.schema.describe()["perturbed"]
    figure, axes = chart(f"column {names[x]}"[:40], f"column {names[y]}"[:40])
    for moved in changed:
        axes.plot(
            *(np.stack([own[:, at], moved[:, at]]) for at in (x, y)), color=BLUE, lw=0.6, alpha=0.6
        )
    axes.plot(own[:, x], own[:, y], "o", color="black", markersize=3)
    return figure


def fixed_and_broken(evidence: "Evidence") -> Figure:
    if evidence.plan.schema.dense:
        return _fixed_pixels(evidence)
    before, after = (evidence.outcome(x).mean for x in (Mixture(), evidence.plan.mixture))
    if evidence.plan.schema.kind == "image" and evidence.tta.value.ndim == 1 and before.ndim == 2:
        threshold = getattr(evidence.plan.task, "threshold", None)
        was, now = (
            (decisions(x, threshold) * evidence.targets).sum(axis=1) > 0 for x in (before, after)
        )
        fixed, broken = np.flatnonzero(now & ~was), np.flatnonzero(was & ~now)
        if len(fixed) + len(broken):
            return _fixed_labels(evidence, fixed, broken)
    errors = [np.abs(x - evidence.targets).reshape(len(x), -1).max(axis=1) for x in (before, after)]
    figure, axes = chart("the plain model's error", "TTA's error")
    for name, colour, own in (
        ("nearer", BLUE, errors[1] < errors[0]),
        ("further", RED, errors[1] > errors[0]),
    ):
        axes.scatter(
            *(x[own] for x in errors), 7, colour, alpha=0.6, lw=0, label=f"{name}: {own.sum():,}"
        )
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    axes.legend(frameon=False, markerscale=2)
    return figure


def _fixed_labels(evidence: "Evidence", fixed: np.ndarray, broken: np.ndarray) -> Figure:
    shown = [(row, BLUE, "fixed") for row in fixed[:_COLUMNS]]
    shown += [(row, RED, "broke") for row in broken[:_COLUMNS]]
    figure, cells = _grid(len(shown))
    for row, colour, verb in shown:
        before, after = (
            str(x.value[row]).partition(",")[0] for x in (evidence.plain, evidence.tta)
        )
        _show(next(cells), evidence.shown(row, Plain()), f"{verb}: {before} → {after}", colour)
    figure.suptitle(f"Fixed {len(fixed)} and broke {len(broken)}", fontsize="medium")
    return figure


def _fixed_pixels(evidence: "Evidence") -> Figure:
    task, changes = evidence.plan.task, {}
    for row in range(len(evidence.data)):
        if labels := whole_map(task, evidence.data, evidence.y, row):
            true = labels[0][1] > 0.5 if getattr(task, "multilabel", False) else labels[0].argmax(0)
            soft = (
                x.mean[row].reshape(len(x.mean[row]), -1) for x in (evidence.plain, evidence.tta)
            )
            said = (x > 0.5 if true.ndim == 2 else x.argmax(0) for x in soft)
            was, now = (np.atleast_2d(x == true).all(axis=0) for x in said)
            known = labels[1].reshape(-1, np.size(was))[0]
            changes[row] = ((now * 1 - was) * known).reshape(evidence.tta.mean[row].shape[1:])
    rows = sorted(changes, key=lambda row: -np.abs(changes[row]).mean())[:_COLUMNS]
    figure, cells = _grid(len(rows))
    for row in rows:
        picture, change = 0.6 + 0.4 * evidence.shown(row, Plain()), changes[row]
        picture[change > 0], picture[change < 0] = to_rgb(BLUE), to_rgb(RED)
        _show(next(cells), picture, f"fixed {np.sum(change > 0):,}, broke {np.sum(change < 0):,}")
    return figure


def objects(evidence: "Evidence") -> Figure:
    found, rows = evidence.tta, range(min(len(evidence.data), _COLUMNS))
    figure, cells = _grid(len(rows))
    for row, axes in zip(rows, cells, strict=False):
        if "positions" in found.details:
            truth = "" if evidence.y is None else f", truly {evidence.targets[row].count:g}"
            title = f"counted {found.value[row]}{truth}"
            axes.scatter(
                *found.details["positions"][row].T - 0.5, 12, "#ff28a0", edgecolors="white", lw=0.4
            )
        else:
            boxes = found.value[row]["boxes"][found.value[row]["scores"] >= _SURE]
            title = f"{len(boxes)} boxes from a score of {_SURE}"
            for corner, size in zip(boxes[:, :2], boxes[:, 2:] - boxes[:, :2], strict=True):
                axes.add_patch(Rectangle(corner, *size, fill=False, color="#ff28a0"))
        _show(axes, evidence.shown(row, Plain()), title)
    return figure


def least_sure(evidence: "Evidence") -> Figure:
    rows = evidence.tta.least_sure(_COLUMNS)
    figure, cells = _grid(len(rows))
    for row in rows:
        _show(next(cells), evidence.shown(row, Plain()), evidence.names[row])
    return figure
