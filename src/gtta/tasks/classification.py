"""Classification. The soft output is (inputs, classes), or (inputs, classes, targets).

Independent labels are targets of two classes each, so one set of arithmetic serves every case.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from gtta.core.arrays import (
    few_like,
    is_on_device,
    is_tensor,
    like,
    namespace,
    spread_over,
    to_numpy,
)
from gtta.core.conformal import Calibration, Widths
from gtta.core.errors import check_choice, some
from gtta.core.metrics import GroundTruth, Metric, per_input
from gtta.core.objective import Objective
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.scaling import Scaling
from gtta.core.scoring import Calibrating, Teaching
from gtta.core.specs import OutputSpec
from gtta.core.task import OutputReader, as_labels, fullest_bin, resolved_objective
from gtta.core.types import Array, ArrayEach, Labels, OutputKind, Taught
from gtta.tasks import mistakes
from gtta.tasks.class_metrics import likeliest, metrics_for, weights_of
from gtta.tasks.class_outputs import (
    checked_probabilities,
    kind_of_output,
    softmax,
    width,
    yes_or_no,
)

OUTPUTS = ("probabilities", "logits", "labels")
_LOSSES = (None, "squared", "log_loss")
_MOST_RANKED = 20  # classes, up to which the AUC is watched. Its interval is slow for more


@dataclass(frozen=True)
class Classification(Calibrating, Teaching):
    """Options for a classifier.

    Args:
        multilabel: Each output is a yes or no of its own.
        classes: The label of each output, for a model that does not know its own.
        combine: "mean" or "median" of the probabilities, or a majority "vote".
        output: What the model returns: "probabilities", "logits" or "labels".
        objective: Filled in by gtta. State one with `GTTA(objective=...)`.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> task = gtta.Classification(classes=["cat", "dog"], output="logits")
        >>> gtta.GTTA(lambda rows: rows, task).fit(X).predict([[-2.0, 2.0]]).value.tolist()
        ['dog']
    """

    name = "classification"
    shown: ClassVar[tuple[str, ...]] = ("squared_loss", "accuracy", "roc_auc", "log_loss")
    watched: ClassVar[tuple[str, ...]] = (
        *("recall", "precision", "roc_auc", "accuracy", "balanced_accuracy"),
    )
    temperatures = 2 ** (np.arange(-6, 17) / 4)

    _: KW_ONLY
    multilabel: bool = False
    classes: Any = None
    combine: Literal["mean", "median", "vote"] = "mean"
    output: OutputKind | None = None
    objective: Objective = field(default=Objective(), repr=False)

    def __post_init__(self) -> None:
        check_choice("combine", self.combine, ("mean", "median", "vote"))
        check_choice("output", self.output, (None, *OUTPUTS))

    @property
    def metrics(self) -> dict[str, Metric]:
        positive = int(self.objective.positive is None)
        return metrics_for(self.threshold, self.objective.class_weights, positive)

    @property
    def threshold(self) -> float | None:
        """As a probability of the second class. A score at it belongs to the positive class."""
        own = self.objective.threshold
        return own if own is None or self.objective.positive is None else 1 - own + 1e-12

    @property
    def own_metric(self) -> str:
        name = "log_loss" if self.objective.loss == "log_loss" else "squared_loss"
        return f"weighted_{name}" if self.objective.class_weights else name

    @property
    def assumption(self) -> str:
        return "squared loss, with no class weights and no threshold of its own"

    def reported(self) -> list[Metric]:
        """Class weights and thresholds are set for the sake of recall and precision."""
        is_set = bool(self.objective.class_weights or self.objective.threshold)
        return [*super().reported(), *map(self.named_metric, ("recall", "precision") * is_set)]

    def watched_metrics(self) -> list[Metric]:
        left_out = self.metrics.get("roc_auc") if len(self.classes) > _MOST_RANKED else None
        return [metric for metric in super().watched_metrics() if metric != left_out]

    def mistake(
        self, truth: GroundTruth, outputs: np.ndarray, usual: np.ndarray | None
    ) -> str | None:
        if outputs.ndim > 2:
            return None
        return mistakes.of_names(likeliest(truth.targets), self.decide(outputs), self.classes)

    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        arrays = [to_numpy(result) for result in outputs]
        task = replace(self, output=output or self.output)
        for said in specs:
            if said.output and task.output not in (None, said.output):
                raise ValueError(f"output={task.output!r}, but this model gives {said.output}.")
        if any(said.multilabel or _all_yes_or_no(said.classes) for said in specs):
            task = replace(task, multilabel=True)
        silent = [array for said, array in zip(specs, arrays, strict=True) if not said.output]
        if silent and not task.output:
            kind, *others = {kind_of_output(array, task.multilabel) for array in silent}
            if others:
                raise ValueError(
                    f"Some models of the list give {kind} and some {others[0]}. Make them alike "
                    "or, if they are, say which with output=."
                )
            task = replace(task, output=kind)
        return replace(task, classes=task._find_classes(specs, arrays)).with_objective(specs)

    def with_objective(self, specs: Sequence[OutputSpec]) -> Self:
        return replace(self, objective=self._for_classes(resolved_objective(self, specs)))

    def _for_classes(self, objective: Objective) -> Objective:
        """With a weight for each class in order. What is as by default becomes None."""
        weights, classes = objective.class_weights, self.choices.tolist()
        if objective.link or (objective.is_known and objective.loss not in _LOSSES):
            raise ValueError(f"The task is {self.name}, but the objective is {objective}.")
        positive = [] if objective.positive is None else [objective.positive]
        if (objective.threshold is not None or positive) and len(classes) != 2:
            what = "A positive class" if positive else "A threshold"
            raise ValueError(f"{what} is for two classes, and there are {len(classes)}.")
        # A command gives every label as text.
        places = {key: place for place, x in enumerate(classes) for key in (str(x), x)}
        named = {
            "positive": positive,
            "class_weights": weights if isinstance(weights, Mapping) else (),
        }
        for name, labels in named.items():
            if unknown := [label for label in labels if label not in places]:
                raise ValueError(
                    f"{name} names {some(unknown)}, and the classes are {some(classes, 10)}."
                )
        if isinstance(weights, Mapping):
            by_place = {places[label]: float(weight) for label, weight in weights.items()}
            weights = tuple(by_place.get(place, 1.0) for place in range(len(classes)))
        if isinstance(weights, tuple):
            if len(weights) != len(classes):
                raise ValueError(f"There are {len(classes)} classes but {len(weights)} weights.")
            weights = weights if len(set(weights)) > 1 else None
        is_first = positive and places[objective.positive] == 0
        return replace(objective, class_weights=weights, positive=classes[0] if is_first else None)

    def _find_classes(self, specs: Sequence[OutputSpec], arrays: list[np.ndarray]) -> np.ndarray:
        if self.multilabel:
            return np.asarray(range(width(arrays[0])) if self.classes is None else self.classes)
        lists = [s.classes if isinstance(s.classes, list) else [s.classes] for s in specs]
        own = [classes for targets in lists for classes in targets if classes is not None]
        if own:
            same = all(np.array_equal(classes, own[0]) for classes in own)
            return own[0] if same else np.unique(np.concatenate(own))
        if self.classes is not None:
            return np.asarray(self.classes)
        if self.output != "labels":
            return np.arange(max(width(arrays[0]), 2))
        seen = np.unique(np.concatenate(arrays))
        return np.array([0, 1], seen.dtype) if set(seen.tolist()) <= {0, 1} else seen

    def output_reader(self, output_spec: OutputSpec) -> OutputReader:
        output = output_spec.output or self.output

        def read(result: Array, example: Array) -> Array:
            if output == "labels" and not self.multilabel:
                return self._from_labels(result, example)
            scores = like(result, example)
            if output == "probabilities":
                scores = checked_probabilities(scores)
            if isinstance(output_spec.classes, list):
                return self._of_several_targets(np.asarray(scores), output_spec.classes)
            if self.multilabel:
                return yes_or_no(scores if scores.ndim > 1 else scores[:, None], output)
            if (
                width(scores) == 1
                and len(self.classes if output_spec.classes is None else output_spec.classes) == 2
            ):
                scores = yes_or_no(scores[:, 0] if scores.ndim > 1 else scores, output)
            elif output == "logits":
                scores = softmax(scores, axis=1)
            return self._in_order(scores, output_spec.classes)

        return read

    def _from_labels(self, result: Array, example: Array) -> Array:
        stays = is_on_device(result) and is_on_device(example) and self.classes.dtype.kind in "iub"
        labels = result if stays else to_numpy(result)
        labels = labels[:, 0] if labels.shape[1:2] == (1,) else labels
        if not stays:
            return like(self._one_hot(np.asarray(labels), "The model returned"), example)
        one_hot = like(
            namespace(labels).stack([labels == x for x in self.classes.tolist()], axis=1), example
        )
        return one_hot / one_hot.sum(1)[:, None]  # NaN for a label that is no class

    def _of_several_targets(self, scores: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
        task = _YES_OR_NO if self.multilabel else self
        parts = np.split(scores, np.cumsum([len(own) for own in classes])[:-1], axis=1)
        return np.stack(
            [task._in_order(*pair) for pair in zip(parts, classes, strict=True)], axis=2
        )

    def _in_order(self, scores: Array, own: np.ndarray | None) -> Array:
        """Probabilities over all classes, from those of a model that may know only some."""
        expected = len(self.classes if own is None else own)
        if scores.ndim < 2 or scores.shape[1] != expected:
            raise ValueError(
                f"The model gives {width(scores)} outputs for each input, but there are "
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
                f"task=gtta.{type(self).__name__}(classes=[...]), or --class."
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

    def targets(self, y: Labels) -> np.ndarray:
        if self.multilabel:
            return _YES_OR_NO._one_hot(to_numpy(y).reshape(len(y), -1), "y has")
        return self._one_hot(as_labels(y), "y has")

    def temper(self, outputs: Array, temperatures: np.ndarray) -> Array:
        xp = namespace(outputs)
        if self.combine == "vote":
            places = xp.arange(outputs.shape[2], device=outputs.device)
            classes = spread_over(places, outputs.ndim - 2)
            # Adding 0 × outputs keeps a pass that was not finite from getting a vote.
            chosen = xp.argmax(self._tilted(outputs, 2, 1), axis=2, keepdims=True)
            return like(chosen == classes, outputs) + 0 * outputs
        if (temperatures == 1).all():
            return outputs
        exponents = spread_over(few_like(1 / temperatures, outputs), outputs.ndim)
        # Around the threshold, so that a temperature changes no decision.
        logs = xp.log(self._tilted(xp.abs(outputs) + 1e-12, 2, 1)) * exponents
        if is_tensor(logs):
            return self._tilted(logs.softmax(2), 2, -1)
        powers = np.exp(logs)
        return self._tilted(powers / np.einsum("pic...->pi...", powers)[:, :, None], 2, -1)

    def _tilted(self, soft: Array, axis: int, power: int) -> Array:
        """Probabilities with the threshold moved to one half, or with a power of -1 moved back."""
        if self.threshold is None:
            return soft
        xp, threshold = namespace(soft), float(np.clip(self.threshold, 1e-9, 1 - 1e-9))
        first, second = xp.unstack(soft, axis=axis)
        second = second * ((1 - threshold) / threshold) ** power
        return xp.stack([first, second], axis=axis) / xp.expand_dims(first + second, axis=axis)

    def rescaled(self, mean: Array, scaling: Scaling | None) -> Array:
        return scaling(mean) if scaling else mean

    @property
    def takes_bias(self) -> bool:
        return self.combine != "vote"

    def decide(self, soft: np.ndarray) -> np.ndarray:
        return likeliest(soft, self.threshold)

    def margin(self, mean: Array) -> Array:
        xp = namespace(mean)
        ranked = xp.sort(self._tilted(mean, 1, 1), axis=1)
        gaps = ranked[:, -1] - (ranked[:, -2] if mean.shape[1] > 1 else 0)
        return xp.min(gaps.reshape((len(gaps), -1)), axis=1)

    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        return fullest_bin(np.argmax(self._tilted(outputs, 2, 1), axis=2))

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
        mean = self.finish(outcome).mean
        return Calibration.of_classes(true, mean, self.multilabel, self.threshold)

    def for_another_model(self) -> Self:
        return replace(self, output=None)

    @property
    def choices(self) -> np.ndarray:
        return _YES_OR_NO.classes if self.multilabel else self.classes

    def teach(self, outcome: Outcome) -> Taught:
        return outcome.mean, 1 - outcome.std

    def truth_weights(self, targets: np.ndarray) -> np.ndarray:
        weights = weights_of(likeliest(targets), self.objective.class_weights)
        return np.broadcast_to((weights / weights.mean())[:, None], targets.shape)

    def student_loss(
        self,
        outputs: Array,
        targets: ArrayEach,
        weights: ArrayEach,
        covered: Array | None,
    ) -> Array:
        """The paper's Eq. 1."""
        mass = like(np.multiply(targets, weights), outputs) * (1 if covered is None else covered)
        return -(mass * namespace(outputs).log(outputs + 1e-30)).sum() / (mass.sum() + 1e-30)

    def _details(self, doubt: np.ndarray) -> dict[str, object]:
        return {}

    def _value(self, soft: np.ndarray) -> np.ndarray:
        return self.decide(soft) if self.multilabel else self.classes[self.decide(soft)]

    def metric_arguments(self) -> list[Callable[[np.ndarray], object]]:
        positive = [lambda soft: soft[:, 1]] if self.multilabel or len(self.classes) == 2 else []
        return [*positive, lambda soft: soft, self._value]

    def to_dict(self) -> dict[str, object]:
        return super().to_dict() | {
            "classes": self.classes.tolist(),
            "dtype": self.classes.dtype.str,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        options = {key: value for key, value in saved.items() if key != "dtype"}
        return replace(
            super().from_dict(options), classes=np.array(saved["classes"], saved["dtype"])
        )


_YES_OR_NO = Classification(classes=np.arange(2))


def _all_yes_or_no(classes: object) -> bool:
    return isinstance(classes, list) and all(set(own.tolist()) <= {0, 1} for own in classes)
