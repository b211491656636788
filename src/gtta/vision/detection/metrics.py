"""COCO's mean average precision, by pycocotools. An image's record holds its matched boxes."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gtta.core.arrays import objects
from gtta.core.errors import require
from gtta.core.metrics import Metric
from gtta.vision.detection.boxes import Boxes

# COCO scores only 100 boxes, which would cap the recall in a crowded scene.
_ALL_AREAS, _MOST_BOXES = [0, np.inf], 2**31
_printing = threading.Lock()  # pycocotools prints, and two redirections must not overlap


@dataclass(frozen=True, eq=False)
class TrueBoxes(Boxes):
    crowd: Any = None  # whether each marks a region of objects that were not told apart


def _evaluator() -> Any:
    evaluator = require("pycocotools.cocoeval", "detection").COCOeval(iouType="bbox")
    evaluator.params.areaRng, evaluator.params.maxDets = [_ALL_AREAS], [_MOST_BOXES]
    return evaluator


def _annotations(found: Boxes, crowd: Iterable[bool]) -> dict[object, list[dict[str, object]]]:
    sized = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).tolist()
    by_label = defaultdict[object, list[dict[str, object]]](list)
    rows = zip(sized, found.scores.tolist(), found.labels.tolist(), crowd, strict=True)
    for number, (box, score, label, many) in enumerate(rows, 1):
        entry = {"id": number, "bbox": box, "area": box[2] * box[3], "score": score}
        by_label[0, label].append(entry | {"iscrowd": int(many), "ignore": int(many)})
    return by_label


def _matches(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    evaluator = _evaluator()
    kinds = [
        {x.labels.dtype.kind in "OUS" for x in own if len(x.labels)} for own in (targets, outputs)
    ]
    if all(kinds) and kinds[0] != kinds[1]:
        raise ValueError(
            "Of the true labels and the detector's, one are names and the other numbers. Pass "
            "task=gtta.Detection(classes=[...]) with each number's name."
        )

    def match(true: TrueBoxes, found: Boxes) -> dict[object, object]:
        evaluator._gts = _annotations(true, true.crowd)
        evaluator._dts = _annotations(found, [False] * len(found.scores))
        keys = evaluator._gts.keys() | evaluator._dts.keys()
        evaluator.ious = {key: evaluator.computeIoU(*key) for key in keys}
        return {key[1]: evaluator.evaluateImg(*key, _ALL_AREAS, _MOST_BOXES) for key in keys}

    return objects(map(match, targets, outputs))


def _precisions(records: np.ndarray) -> np.ndarray:
    """As (overlaps, recalls), the mean over the classes that have true boxes."""
    evaluator = _evaluator()
    labels = {label for record in records for label, found in record.items() if found["gtIds"]}
    if not labels:
        return np.full((10, 101), np.nan)
    evaluator.params.imgIds = list(range(len(records)))
    evaluator.params.catIds = list(range(len(labels)))
    evaluator._paramsEval = evaluator.params
    evaluator.evalImgs = [record.get(label) for label in sorted(labels) for record in records]
    with _printing, redirect_stdout(None):
        evaluator.accumulate()
    return np.ma.masked_less(evaluator.eval["precision"][..., 0, 0], 0).mean(axis=2).filled(np.nan)


def _mean_precision(records: np.ndarray, overlaps: slice) -> float:
    return float(_precisions(records)[overlaps].mean())


def precision_curve(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """At evenly spaced recalls, for an IoU of 0.5."""
    return _precisions(_matches(targets, outputs))[0]


METRICS = {
    name: Metric(label, _matches, True, total=partial(_mean_precision, overlaps=at), resamples=40)
    for name, label, at in (
        ("map", "mAP", np.s_[:]),
        ("map50", "mAP at an IoU of 0.5", np.s_[:1]),
        ("map75", "mAP at an IoU of 0.75", np.s_[5:6]),
    )
}
