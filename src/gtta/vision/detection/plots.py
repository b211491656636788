"""A report's plots for a detector."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from gtta.report.evidence import Evidence
from gtta.report.plots import PRECISION_RECALL, precision_and_recall
from gtta.vision.detection.metrics import precision_curve
from gtta.vision.detection.task import Detection
from gtta.vision.plots import MARK, objects_plot

_SURE = 0.5  # the score from which a box is drawn


def _boxes(evidence: Evidence, row: int, axes: Axes) -> str:
    found = evidence.tta.value[row]
    boxes = found["boxes"][found["scores"] >= _SURE]
    for corner, size in zip(boxes[:, :2], boxes[:, 2:] - boxes[:, :2], strict=True):
        axes.add_patch(Rectangle(corner, *size, fill=False, color=MARK))
    return f"{len(boxes)} boxes from a score of {_SURE}"


def _curve(targets: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    precision = precision_curve(targets, found)
    return np.linspace(0, 1, len(precision)), precision


BOXES = objects_plot(Detection, _boxes)
BOX_PRECISION = replace(
    PRECISION_RECALL,
    suits=lambda x: x.y is not None and isinstance(x.plan.task, Detection),
    draw=partial(precision_and_recall, curve=_curve),
)
