"""A report's pictures of images."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from gtta.core.plan import Mixture
from gtta.core.task import Task
from gtta.core.view import Plain
from gtta.report.evidence import Evidence
from gtta.report.galleries import COLUMNS, grid, show_picture
from gtta.report.plot import Plot
from gtta.report.plots import BLUE, CHANGES, RED, errors_side_by_side
from gtta.tasks.class_metrics import decisions
from gtta.vision.labels import MapLabels
from gtta.vision.schema import ImageSchema
from gtta.vision.segmentation.task import Segmentation


def _changed_labels(evidence: Evidence) -> Figure:
    before, after = (evidence.outcome(x).mean for x in (Mixture(), evidence.plan.mixture))
    threshold = getattr(evidence.plan.task, "threshold", None)
    right = (decisions(x, threshold) * evidence.targets for x in (before, after))
    was, now = (x.sum(axis=1) > 0 for x in right)
    fixed, broken = np.flatnonzero(now & ~was), np.flatnonzero(was & ~now)
    if not len(fixed) + len(broken):
        return errors_side_by_side(evidence)
    shown = [(row, BLUE, "fixed") for row in fixed[:COLUMNS]]
    shown += [(row, RED, "broke") for row in broken[:COLUMNS]]
    figure, cells = grid(len(shown))
    for row, colour, verb in shown:
        names = (str(x.value[row]).partition(",")[0] for x in (evidence.plain, evidence.tta))
        title = f"{verb}: {' → '.join(names)}"
        show_picture(next(cells), evidence.shown(row, Plain()), title, colour)
    figure.suptitle(f"Fixed {len(fixed)} and broke {len(broken)}", fontsize="medium")
    return figure


def _changed_pixels(evidence: Evidence) -> Figure:
    task, reader, changes = evidence.plan.task, cast(MapLabels, evidence.plan.labels), {}
    for row in range(len(evidence.data)):
        if labels := reader.whole_map(evidence.data, evidence.y, row):
            true = labels[0][1] > 0.5 if getattr(task, "multilabel", False) else labels[0].argmax(0)
            means = (x.mean[row] for x in (evidence.plain, evidence.tta))
            soft = (x.reshape(len(x), -1) for x in means)
            said = (x > 0.5 if true.ndim == 2 else x.argmax(0) for x in soft)
            was, now = (np.atleast_2d(x == true).all(axis=0) for x in said)
            known = labels[1].reshape(-1, np.size(was))[0]
            changes[row] = ((now * 1 - was) * known).reshape(evidence.tta.mean[row].shape[1:])
    rows = sorted(changes, key=lambda row: -np.abs(changes[row]).mean())[:COLUMNS]
    figure, cells = grid(len(rows))
    for row in rows:
        picture, change = 0.6 + 0.4 * evidence.shown(row, Plain()), changes[row]
        picture[change > 0], picture[change < 0] = to_rgb(BLUE), to_rgb(RED)
        title = f"fixed {np.sum(change > 0):,}, broke {np.sum(change < 0):,}"
        show_picture(next(cells), picture, title)
    return figure


def _least_sure(evidence: Evidence) -> Figure:
    rows = evidence.tta.least_sure(COLUMNS)
    figure, cells = grid(len(rows))
    for row in rows:
        show_picture(next(cells), evidence.shown(row, Plain()), evidence.names[row])
    return figure


def _has_labels(evidence: Evidence) -> bool:
    if not (isinstance(evidence.plan.schema, ImageSchema) and CHANGES.suits(evidence)):
        return False
    return evidence.tta.value.ndim == 1 and evidence.targets.ndim == 2


def _has_masks(evidence: Evidence) -> bool:
    plan = evidence.plan
    is_flat = isinstance(plan.task, Segmentation) and getattr(plan.schema, "dense", 0) == 2
    return is_flat and evidence.has_numbers and plan.mixture != Mixture()


CHANGED_LABELS = replace(CHANGES, suits=_has_labels, draw=_changed_labels)
CHANGED_PIXELS = replace(CHANGES, suits=_has_masks, draw=_changed_pixels)
LEAST_SURE = Plot(
    "least_sure",
    "The least sure",
    "The inputs most worth a look.",
    lambda x: isinstance(x.plan.schema, ImageSchema) and bool(x.tta.uncertainty.any()),
    _least_sure,
    place=9,
)
MARK = "#ff28a0"  # a pink that few pictures hold


def objects_plot(task: type[Task], mark: Callable[[Evidence, int, Axes], str]) -> Plot:
    """`mark` draws what was found in one image, and gives its title."""

    def draw(evidence: Evidence) -> Figure:
        rows = range(min(len(evidence.data), COLUMNS))
        figure, cells = grid(len(rows))
        for row, axes in zip(rows, cells, strict=False):
            title = mark(evidence, row, axes)
            show_picture(axes, evidence.shown(row, Plain()), title)
        return figure

    words = "objects", "What was found", "Each mark is one object."
    return Plot(*words, lambda x: isinstance(x.plan.task, task), draw, place=8)
