"""Segmentation: classification of each pixel. The soft output is (inputs, classes, *size)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gtta.core.arrays import namespace
from gtta.core.errors import check_count, check_range, some
from gtta.core.metrics import Metric
from gtta.core.objective import Objective
from gtta.core.schema import Schema
from gtta.core.types import Array, Labels, MetricLike
from gtta.tasks.class_metrics import likeliest
from gtta.tasks.classification import Classification
from gtta.vision.segmentation import metrics as mask_metrics


@dataclass(frozen=True)
class Segmentation(Classification):
    """Options for a segmenter. A mask holds class numbers.

    A prediction's `value` holds a mask for each image, and `details["uncertainty_map"]` holds the
    uncertainty at each pixel.

    Args:
        multilabel: Each output channel is a region of its own, and regions may overlap.
        classes: The label of each output channel, for a model that does not know its own.
        combine: "mean" or "median" of the probabilities, or a majority "vote".
        output: What the model returns: "probabilities", "logits" or "labels".
        objective: Filled in by gtta. State one with `GTTA(objective=...)`.
        ignore: The number that marks pixels with no label. They count in no metric.
        tile: Run the model on tiles of this size: one length, or one for each of the last axes.
        overlap: The share of a tile that it has in common with the next, up to 0.9.

    Raises:
        ValueError: If an option is not known, or is outside its range.

    Examples:
        >>> X = np.zeros((1, 1, 8, 8))
        >>> X[..., 5:] = 1
        >>> def model(images):  # the logits of dark and bright, at each pixel
        ...     return np.concatenate([1 - images, images], axis=1)
        >>> task = gtta.Segmentation(output="logits", tile=4)
        >>> tta = gtta.GTTA(model, task, views=gtta.views.symmetries()).fit(X)
        >>> tta.predict(X).value[0, 0].tolist()
        [0, 0, 0, 0, 0, 1, 1, 1]
    """

    name = "segmentation"
    shown = (
        *("squared_loss", "iou", "dice", "f1", "precision", "recall"),
        *("best_iou", "best_f1", "best_precision", "best_recall"),
    )
    watched = ("iou", "dice", "precision", "recall")
    listed_metric = mask_metrics.DICE
    takes_bias = False

    _: KW_ONLY
    ignore: int | None = None
    tile: int | Sequence[int] | None = None
    overlap: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ignore is not None:
            check_count("ignore", self.ignore, 2**31, least=-(2**31))
        check_range("overlap", self.overlap, high=0.9)
        if self.tile is not None:
            tile = (self.tile,) * 2 if isinstance(self.tile, Integral) else np.ravel(self.tile)
            for length in tile:
                check_count("tile", length, 2**14)
            object.__setattr__(self, "tile", tuple(map(int, tile)))

    @property
    def metrics(self) -> dict[str, Metric]:
        return mask_metrics.METRICS

    @property
    def input_options(self) -> dict[str, Any]:
        return {"tile": self.tile, "overlap": self.overlap}

    def check_inputs(self, schema: Schema) -> None:
        if not getattr(schema, "dense", 0):
            raise ValueError(
                "The task is segmentation, but the model gives no output for each pixel. Pass "
                "task='classification'."
            )

    def _for_classes(self, objective: Objective) -> Objective:
        if objective.class_weights or objective.threshold is not None:
            raise ValueError("Class weights and a threshold are not for segmentation.")
        return super()._for_classes(objective)

    def reported(self) -> list[Metric]:
        return [*super().reported(), mask_metrics.BEST_THRESHOLD]

    @property
    def _numbers(self) -> np.ndarray:
        """What stands for each class in a mask: its label if that is a number, else its place."""
        if self.multilabel:
            return np.arange(2, dtype=np.uint8)
        own = self.classes if self.classes.dtype.kind in "iu" else np.arange(len(self.classes))
        return own.astype(np.result_type(*map(np.min_scalar_type, (own.min(), own.max()))))

    def labelled(self, label_map: np.ndarray) -> np.ndarray:
        """Which pixels have a label, of labels with shape (channels, pixels)."""
        one_hot = len(label_map) > 1 and not self.multilabel
        known: Any = label_map.any(axis=0) if one_hot else np.ones(label_map.shape[1:], bool)
        return known if self.ignore is None else known & (label_map != self.ignore).all(axis=0)

    def targets(self, y: Labels) -> np.ndarray:
        """`y` is (inputs, channels, pixels)."""
        y = np.asarray(y)
        numbers, channels = self._numbers, len(self.classes) if self.multilabel else 1
        if y.shape[1] == len(numbers) != 1 and not self.multilabel:
            y = numbers[y.argmax(axis=1, keepdims=True)]
        if y.shape[1] != channels:
            raise ValueError(f"A mask has {y.shape[1]} channels, and the model needs {channels}.")
        white = y.max()
        if numbers.tolist() == [0, 1] and white in (255, 65535) and np.isin(y, (0, white)).all():
            y = y // white  # black and white
        one_hot = y[:, None] == numbers[:, None, None]
        if not one_hot.any(axis=1).all():
            raise ValueError(
                f"A mask holds {some(np.setdiff1d(y, numbers))}, but the classes are numbered "
                f"{some(numbers)}. If that marks unlabelled pixels, pass "
                "task=gtta.Segmentation(ignore=...), or --ignore."
            )
        return (one_hot if self.multilabel else one_hot[:, :, 0]).astype(np.float32)

    def margin(self, mean: Array) -> Array:
        """Some pixel is always on an edge, so an image is judged by its mean confidence."""
        xp = namespace(mean)
        return xp.mean(xp.max(mean, axis=1).reshape((len(mean), -1)), axis=1)

    def metric(self, metric: MetricLike | None, targets: np.ndarray) -> Metric:
        found = super().metric(metric, targets)
        if not callable(metric):
            return found

        def each(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
            pairs = zip(targets, outputs, strict=True)
            return np.array([found(t[None], o[None]) for t, o in pairs])

        return replace(found, measure=each, power=1, total=None)

    def metric_arguments(self) -> list[Callable[[np.ndarray], object]]:
        """A user's metric sees one image at a time, with a row for each pixel."""
        return [partial(_by_pixel, form) for form in super().metric_arguments()]

    def _value(self, soft: np.ndarray) -> np.ndarray:
        return self._numbers.take(likeliest(soft))

    def _details(self, doubt: np.ndarray) -> dict[str, object]:
        return {"uncertainty_map": doubt.max(axis=1) if self.multilabel else doubt}


def _by_pixel(form: Callable[[np.ndarray], object], soft: np.ndarray) -> object:
    return form(np.concatenate(np.moveaxis(soft, -1, 1)))
