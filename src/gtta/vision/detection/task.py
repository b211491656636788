"""Detection. An output is one image's `Boxes`."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from gtta.core.arrays import objects, to_numpy
from gtta.core.errors import some
from gtta.core.metrics import Metric
from gtta.core.pending import on_host
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.specs import OutputSpec
from gtta.core.task import OutputReader
from gtta.core.types import Array, Labels, OutputKind
from gtta.tasks.objects import ObjectTask, Votes, each_label, split_votes
from gtta.vision.detection import metrics as box_metrics
from gtta.vision.detection.boxes import KEYS, Boxes, as_boxes, as_corners, class_numbers, fuse
from gtta.vision.detection.metrics import TrueBoxes

_SKETCH = 128  # slots that the classes are hashed into, to compare results as vectors


@dataclass(frozen=True)
class Detection(ObjectTask[Boxes, Boxes]):
    """Options for a detector. The boxes of all views are moved back, and fused.

    A prediction's `value` holds a dict of "boxes", "scores" and "labels" for each image. A box is
    (left, top, right, bottom) in pixels, and its score is the mean over the views.

    Args:
        iou: The IoU above which two views' boxes of one class are the same object.
        boxes_only: Do without the masks or key points that the detector also gives.
        classes: The name of each label, by its number. A model from `load_model` knows its own.

    Raises:
        ValueError: If `iou` does not lie between 0 and 1.

    Examples:
        >>> def detect(image):  # a box around whatever is bright
        ...     y, x = np.nonzero(image[0] > 0.5)
        ...     boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1]]
        ...     return {"boxes": boxes, "scores": [0.9], "labels": [0]}
        >>> X = np.zeros((1, 3, 32, 32))
        >>> X[..., 4:12, 2:10] = 1
        >>> views = [gtta.views.Plain(), gtta.views.Flip()]
        >>> tta = gtta.GTTA(lambda images: list(map(detect, images)), gtta.Detection(), views=views)
        >>> tta.fit(X).predict(X).value[0]["boxes"].tolist()
        [[2.0, 4.0, 10.0, 12.0]]
    """

    name = "detection"
    models = "a model that gives boxes, scores and labels for each image"
    shown = watched = ("map", "map50", "map75")
    scores_each_input = False
    keeps_outputs = False  # it does, but boxes take next to no memory

    _: KW_ONLY
    iou: float = 0.65
    boxes_only: bool = False
    classes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.iou, Real) or not 0 < self.iou < 1:
            raise ValueError(f"iou must lie between 0 and 1, not {self.iou!r}.")

    @staticmethod
    def recognises(output: object) -> bool:
        return isinstance(output, Boxes)

    parse = staticmethod(as_boxes)

    @property
    def metrics(self) -> dict[str, Metric]:
        return box_metrics.METRICS

    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        super().resolve(specs, outputs, output)
        for said, sample in zip(specs, outputs, strict=True):
            self.output_reader(said)(sample, sample)
        names = specs[0].classes if self.classes is None else self.classes
        return replace(self, classes=None if names is None else list(map(str, names)))

    def output_reader(self, output_spec: OutputSpec) -> OutputReader:
        def read(result: Array, example: Array) -> Array:
            if not self.boxes_only and (extras := getattr(result[0], "extras", ())):
                raise ValueError(
                    f"The detector also gives {some(extras)}, which gtta cannot fuse. To do "
                    "without, pass task=gtta.Detection(boxes_only=True), or --boxes-only."
                )
            return result

        return read

    def pooled(self, outputs: Sequence[Array]) -> Array:
        by_image = zip(*on_host(outputs), strict=True)
        return objects(self.fuse([(x, 1.0) for x in own]) for own in by_image)

    def fuse(self, votes: Votes[Boxes]) -> Boxes:
        return fuse(*split_votes(votes), self.iou)

    def targets(self, y: Labels) -> np.ndarray:
        return objects(map(self._truth, each_label(y, "a dict of boxes and labels")))

    def _truth(self, label: object) -> TrueBoxes:
        if not isinstance(label, Mapping) or not {"boxes", "labels"} <= label.keys():
            raise ValueError("Each label must be a dict with 'boxes' and 'labels'.")
        boxes, labels = as_corners(label["boxes"], "The true"), to_numpy(label["labels"])
        crowd = to_numpy(label.get("iscrowd", np.zeros(len(boxes)))).astype(bool)
        if not labels.shape == crowd.shape == (len(boxes),):
            raise ValueError(f"An image has {len(boxes)} true boxes, and {labels.size} labels.")
        numbers = class_numbers(label.get("categories", {}), self.classes)
        if numbers and set(labels.tolist()) <= numbers.keys():
            labels = np.array([numbers[key] for key in labels.tolist()], int)
        elif self.classes and labels.dtype.kind in "OU":
            if unknown := set(labels.tolist()) - set(self.classes):
                raise ValueError(f"The model has no class {some(sorted(unknown))}.")
            labels = np.array([self.classes.index(name) for name in labels.tolist()])
        return TrueBoxes(boxes, np.ones(len(boxes)), labels, crowd=crowd)

    def value(self, result: Boxes) -> dict[str, np.ndarray]:
        return {key: getattr(result, key) for key in KEYS}

    def sketch(self, result: Boxes) -> np.ndarray:
        """The highest score of each class."""
        highest = np.zeros(_SKETCH)
        places = [zlib.crc32(str(label).encode()) % _SKETCH for label in result.labels.tolist()]
        np.maximum.at(highest, np.array(places, int), result.scores)
        return highest

    def finish(self, outcome: Outcome) -> Prediction:
        found = outcome.mean
        # The expected number of boxes whose score is on the wrong side of one half.
        doubt = np.array([np.minimum(x.scores, 1 - x.scores).clip(0).sum() for x in found])
        boxes, spread = [x.boxes for x in found], [x.spread for x in found]
        classes = None if self.classes is None else np.array(self.classes)
        values, details = list(map(self.value, found)), {"agreement": [x.agreement for x in found]}
        return Prediction(values, boxes, spread, doubt, outcome.passes, classes, details)
