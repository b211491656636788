"""Classification. The soft output is (inputs, classes), or (inputs, classes, targets).

Independent labels are targets of two classes each, so one set of arithmetic serves every case.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from gtta.arrays import Array, is_tensor, like, namespace, spread_over, to_numpy
from gtta.conformal import Calibration, Widths
from gtta.description import Gives
from gtta.errors import check_choice, some
from gtta.prediction import Prediction
from gtta.tasks.base import Reader, Task, as_labels, fullest_bin
from gtta.tasks.class_metrics import METRICS, likeliest
from gtta.tasks.metrics import Metric, per_input
from gtta.tasks.reducers import Outcome

OUTPUTS = ("probabilities", "logits", "labels")
_SLACK = 0.02  # half precision, and printed digits, can be this far from summing to 1


@dataclass(frozen=True)
class Classification(Task):
    """Options for a classifier.

    Args:
        multilabel: Each output is a yes or no of its own.
        classes: The label of each output, for a model that does not know its own.
        combine: "mean" or "median" of the probabilities, or a majority "vote".
        output: What the model returns: "probabilities", "logits" or "labels".
    """

    name = "classification"
    shown: ClassVar[tuple[str, ...]] = ("squared_loss", "accuracy", "roc_auc", "log_loss")
    temperatures = 2 ** (np.arange(-6, 17) / 4)

    _: KW_ONLY
    multilabel: bool = False
    classes: Any = None
    combine: str = "mean"
    output: str | None = None

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, ("mean", "median", "vote"))
        check_choice("output", self.output, (None, *OUTPUTS))

    @property
    def metrics(self) -> dict[str, Metric]:
        return METRICS

    def settle(self, gives: Sequence[Gives], outputs: Sequence[Any], output: str | None) -> Self:
        arrays = [to_numpy(result) for result in outputs]
        task = replace(self, output=output or self.output)
        for said in gives:
            if said.output and task.output not in (None, said.output):
                raise ValueError(f"output={task.output!r}, but this model gives {said.output}.")
        if any(said.multilabel or _all_yes_or_no(said.classes) for said in gives):
            task = replace(task, multilabel=True)
        silent = [array for said, array in zip(gives, arrays, strict=True) if not said.output]
        if silent and not task.output:
            kind, *others = {_kind_of_output(array, task.multilabel) for array in silent}
            if others:
                raise ValueError(
                    f"Some models of the list give {kind} and some {others[0]}. Make them alike "
                    "or, if they are, say which with output=."
                )
            task = replace(task, output=kind)
        return replace(task, classes=task._find_classes(gives, arrays))

    def _find_classes(self, gives: Sequence[Gives], arrays: list[np.ndarray]) -> np.ndarray:
        if self.multilabel:
            return np.asarray(range(_width(arrays[0])) if self.classes is None else self.classes)
        lists = [s.classes if isinstance(s.classes, list) else [s.classes] for s in gives]
        own = [classes for targets in lists for classes in targets if classes is not None]
        if own:
            same = all(np.array_equal(classes, own[0]) for classes in own)
            return own[0] if same else np.unique(np.concatenate(own))
        if self.classes is not None:
            return np.asarray(self.classes)
        if self.output != "labels":
            return np.arange(max(_width(arrays[0]), 2))
        seen = np.unique(np.concatenate(arrays))
        return np.array([0, 1], seen.dtype) if set(seen.tolist()) <= {0, 1} else seen

    def reader(self, gives: Gives) -> Reader:
        output = gives.output or self.output

        def read(result: Any, example: Array) -> Array:
            if output == "labels" and not self.multilabel:
                labels = to_numpy(result)
                labels = labels[:, 0] if labels.shape[1:2] == (1,) else labels
                return like(self._one_hot(labels, "The model returned"), example)
            scores = like(result, example)
            if output == "probabilities":
                _check_probabilities(scores)
            if isinstance(gives.classes, list):
                return self._of_several_targets(scores, gives.classes)
            if self.multilabel:
                return _yes_or_no(scores if scores.ndim > 1 else scores[:, None], output)
            if (
                _width(scores) == 1
                and len(self.classes if gives.classes is None else gives.classes) == 2
            ):
                scores = _yes_or_no(scores[:, 0] if scores.ndim > 1 else scores, output)
            elif output == "logits":
                scores = _softmax(scores, axis=1)
            return self._in_order(scores, gives.classes)

        return read

    def _of_several_targets(self, scores: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
        task = _YES_OR_NO if self.multilabel else self
        parts = np.split(scores, np.cumsum([len(own) for own in classes])[:-1], axis=1)
        return np.stack(
            [task._in_order(*pair) for pair in zip(parts, classes, strict=True)], axis=2
        )

    def _in_order(self, scores: Array, own: Any) -> Array:
        """Probabilities over all classes, from those of a model that may know only some."""
        expected = len(self.classes if own is None else own)
        if scores.ndim < 2 or scores.shape[1] != expected:
            raise ValueError(
                f"The model gives {_width(scores)} outputs for each input, but there are "
                f"{expected} classes: {some(self.classes)}."
            )
        if own is None or np.array_equal(own, self.classes):
            return scores
        return scores @ like(self._one_hot(own, "The model has"), scores)

    def _one_hot(self, labels: np.ndarray, whose: str) -> np.ndarray:
        codes, distinct = pd.factorize(labels.ravel(), use_na_sentinel=False)
        # In a dict, 1, 1.0 and True are one label.
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        if labels.dtype.kind in "iu" and self.classes.dtype.kind == "U":
            places = self._places_of_numbers(distinct.tolist(), whose)
        if unknown := [label for label in distinct.tolist() if label not in places]:
            raise ValueError(
                f"{whose} labels that are not among the classes: {some(unknown)}. The classes are "
                f"{some(self.classes, 10)}. For a model that does not know its own, pass "
                f"task=gtta.{type(self).__name__}(classes=[...])."
            )
        found = np.array([places[label] for label in distinct.tolist()])[codes].reshape(
            labels.shape
        )
        return (found[:, None] == spread_over(np.arange(len(self.classes)), labels.ndim)).astype(
            float
        )

    def _places_of_numbers(self, numbers: list[int], whose: str) -> dict[int, int]:
        """Where classes have names, a number is a class's place or else its name."""
        by_place = {place: place for place in range(len(self.classes))}
        by_name = {int(x): place for place, x in enumerate(self.classes) if x.isdecimal()}
        if not by_name.keys() >= set(numbers):
            return by_place
        if by_place.keys() >= set(numbers) and any(by_name[x] != x for x in numbers):
            raise ValueError(
                f"{whose} numbers, which could be the names of the classes {some(self.classes)} or "
                "their places. Give the names, as text."
            )
        return by_name

    def targets(self, y: Any) -> np.ndarray:
        if self.multilabel:
            return _YES_OR_NO._one_hot(to_numpy(y).reshape(len(y), -1), "y has")
        return self._one_hot(as_labels(y), "y has")

    def temper(self, outputs: Array, temperatures: np.ndarray) -> Array:
        xp = namespace(outputs)
        if self.combine == "vote":
            classes = like(spread_over(np.arange(outputs.shape[2]), outputs.ndim - 2), outputs)
            # Adding 0 × outputs keeps a pass that was not finite from getting a vote.
            return like(xp.argmax(outputs, axis=2, keepdims=True) == classes, outputs) + 0 * outputs
        if (temperatures == 1).all():
            return outputs
        exponents = like(spread_over(1 / temperatures, outputs.ndim), outputs)
        logs = xp.log(xp.abs(outputs) + 1e-12) * exponents
        if is_tensor(logs):
            return logs.softmax(2)
        powers = np.exp(logs)
        return powers / np.einsum("pic...->pi...", powers)[:, :, None]

    def margin(self, mean: Array) -> Array:
        xp = namespace(mean)
        ranked = xp.sort(mean, axis=1)
        gaps = ranked[:, -1] - (ranked[:, -2] if mean.shape[1] > 1 else 0)
        return xp.min(gaps.reshape((len(gaps), -1)), axis=1)

    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        return fullest_bin(outputs.argmax(axis=2))

    def magnified(self, soft: np.ndarray, floor: float) -> np.ndarray:
        return np.log(np.abs(soft) + floor)

    def finish(self, outcome: Outcome) -> Prediction:
        mean, std = outcome.mean.clip(0, 1, out=outcome.mean), outcome.std
        if self.combine == "median":
            mean = (mean + 1e-12) / (mean + 1e-12).sum(axis=1, keepdims=True)
        confidence = mean.max(axis=1, keepdims=True)
        doubt = 1 - confidence[:, 0] * (1 - (std * (mean == confidence)).max(axis=1))
        value = self._value(mean)
        if self.multilabel:
            mean, std = mean[:, 1], std[:, 1]
        details = self._details(doubt)
        return Prediction(value, mean, std, per_input(doubt), outcome.passes, self.classes, details)

    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration:
        true = targets[:, 1] if self.multilabel else targets
        return Calibration.of_classes(true, self.finish(outcome).mean, self.multilabel)

    def for_another_model(self) -> Self:
        return replace(self, output=None)

    @property
    def choices(self) -> np.ndarray:
        return _YES_OR_NO.classes if self.multilabel else self.classes

    def teach(self, outcome: Outcome) -> tuple[Any, Any]:
        return outcome.mean, 1 - outcome.std

    def student_loss(self, outputs: Array, targets: Any, weights: Any, covered: Array) -> Array:
        """The paper's Eq. 1."""
        mass = like(np.multiply(targets, weights), outputs) * (1 if covered is None else covered)
        return -(mass * namespace(outputs).log(outputs + 1e-30)).sum() / (mass.sum() + 1e-30)

    def _details(self, doubt: np.ndarray) -> dict[str, Any]:
        return {}

    def _value(self, soft: np.ndarray) -> np.ndarray:
        return likeliest(soft) if self.multilabel else self.classes[likeliest(soft)]

    def metric_arguments(self) -> list[Callable[[np.ndarray], Any]]:
        positive = [lambda soft: soft[:, 1]] if self.multilabel or len(self.classes) == 2 else []
        return [*positive, lambda soft: soft, self._value]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"classes": self.classes.tolist(), "dtype": self.classes.dtype.str}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        options = {key: value for key, value in saved.items() if key != "dtype"}
        return replace(cls(**options), classes=np.array(saved["classes"], saved["dtype"]))


_YES_OR_NO = Classification(classes=np.arange(2))


def _all_yes_or_no(classes: Any) -> bool:
    return isinstance(classes, list) and all(set(own.tolist()) <= {0, 1} for own in classes)


def _width(scores: Array) -> int:
    return scores.shape[1] if scores.ndim > 1 else 1


def sums_to_one(scores: np.ndarray) -> bool:
    if scores.dtype.kind != "f" or _width(scores) < 2:
        return False
    return not ((scores < 0).any() or (np.abs(scores.sum(axis=1) - 1) > _SLACK).any())


def _kind_of_output(scores: np.ndarray, multilabel: bool) -> str:
    if scores.dtype.kind != "f" and (
        multilabel or _width(scores) == 1 or scores.dtype.kind in "OUS"
    ):
        return "labels"
    if (scores < 0).any() or (scores > 1 + 1e-6).any():
        if _width(scores) == 1 and (scores == np.rint(scores)).all() and len(np.unique(scores)) > 1:
            raise ValueError(
                "The model returns whole numbers, which could be labels or logits. Pass "
                "output='labels' or output='logits'."
            )
        return "logits"
    if multilabel or _width(scores) == 1 or sums_to_one(scores.astype(float)):
        return "probabilities"
    raise ValueError(
        "The model's outputs lie between 0 and 1 but do not sum to 1. Pass output='logits', or "
        "task=gtta.Classification(multilabel=True) if each is a probability of its own."
    )


def _check_probabilities(scores: Array) -> None:
    if (scores.min() < -_SLACK) | (scores.max() > 1 + _SLACK):
        finite = to_numpy(scores[namespace(scores).isfinite(scores)])
        if finite.min(initial=0) < -_SLACK or finite.max(initial=0) > 1 + _SLACK:
            raise ValueError(
                "The model's outputs were taken for probabilities, but some now lie outside 0 to "
                "1. If they are logits, pass output='logits'."
            )


def _softmax(logits: Array, axis: int) -> Array:
    if is_tensor(logits):
        return logits.softmax(axis)
    with np.errstate(invalid="ignore"):
        return softmax(logits, axis)


def _yes_or_no(scores: Array, output: str | None) -> Array:
    xp = namespace(scores)
    if output == "logits":
        return _softmax(
            xp.stack([xp.zeros_like(scores), xp.clip(scores, -700.0, 700.0)], axis=1), axis=1
        )
    return xp.stack([1 - scores, scores], axis=1)
