"""Tasks whose output for an input is no array of one shape: boxes, a count, a transcript."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from gtta.core.arrays import all_to_numpy, by_row, objects
from gtta.core.pending import on_host
from gtta.core.reducers import Outcome, Reducer
from gtta.core.scoring import Scoring
from gtta.core.specs import OutputSpec
from gtta.core.task import OutputReader
from gtta.core.types import Array, Labels, OutputKind

_Output = TypeVar("_Output")  # of one pass on one input
_Result = TypeVar("_Result")  # of all its passes
Votes = list[tuple[_Output, float]]  # one input's outputs, each with its weight


class ObjectTask(Scoring, Generic[_Output, _Result]):
    """Each output is an object that says whether it is `finite`."""

    models: ClassVar[str]  # those that suit it, for a message
    keeps_outputs = True

    @abstractmethod
    def fuse(self, votes: Votes[_Output]) -> _Result:
        """One input's result."""

    @abstractmethod
    def value(self, result: Any) -> object:
        """A result or a target, as the user sees it."""

    @abstractmethod
    def sketch(self, result: _Result) -> np.ndarray:
        """A fixed count of numbers that tell one result from another."""

    def resolve(
        self, specs: Sequence[OutputSpec], outputs: Sequence[np.ndarray], output: OutputKind | None
    ) -> Self:
        if output is not None:
            raise ValueError(f"output={output!r} is for classifiers, and the task is {self.name}.")
        if specs[0].objective.given():
            raise ValueError(f"An objective is for classes and numbers, not for {self.name}.")
        if not all(self.recognises(sample[0]) for sample in outputs):
            raise ValueError(f"The task is {self.name}, which needs {self.models}.")
        return self

    def output_reader(self, output_spec: OutputSpec) -> OutputReader:
        return lambda result, example: result

    def with_options(self, is_plain: bool, options: Mapping[str, int]) -> Self:
        return self

    def reducer(self, count: int, agreement_scales: Sequence[float] | None = None) -> Reducer:
        return _Votes(count)

    def fused(self, outcome: Outcome) -> Outcome:
        return replace(outcome, mean=objects(self.fuse(x) if x else None for x in outcome.mean))

    def label_in_brief(self, label: object) -> object:
        return self.value(self.targets([label])[0])

    def scaled(self, soft: np.ndarray) -> np.ndarray:
        return np.array([self.sketch(result) for result in soft], float)

    def fingerprint(self, outputs: np.ndarray) -> np.ndarray:
        return self.scaled(objects(self.fuse([(output, 1.0)]) for output in outputs))

    def metric_arguments(self) -> list[Callable[[np.ndarray], object]]:
        return [lambda results: [self.value(result) for result in results]]

    def trial_outputs(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets, np.roll(targets, 1)


class _Votes(Reducer):
    """Gathers each input's finite outputs, with their weights."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.added = list[tuple[np.ndarray, Array, np.ndarray]]()

    def add(
        self,
        rows: np.ndarray,
        outputs: Array,
        weights: np.ndarray,
        steps: np.ndarray,
        covered: Array | None,
    ) -> Callable[[], np.ndarray]:
        self.passes[rows] += len(outputs)
        self.added.append((rows, outputs, weights))
        return lambda: _finite(on_host([outputs]))[0]

    def moments(self) -> tuple[Array, Array]:
        outcome = self.finish()
        return outcome.mean, outcome.std

    def finish(self) -> Outcome:
        votes, found = (
            [Votes[object]() for _ in range(self.count)],
            on_host([x[1] for x in self.added]),
        )
        for (rows, _, weights), own, finite in zip(self.added, found, _finite(found), strict=True):
            for draw, place in np.argwhere(finite):
                votes[rows[place]].append((own[draw, place], float(weights[draw])))
        failed = self.passes - list(map(len, votes))
        return Outcome(objects(votes), np.zeros(self.count), self.passes, failed)


def _finite(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    flags = iter(all_to_numpy([output.finite for part in parts for output in part.flat]))
    return [np.reshape(list(islice(flags, part.size)), part.shape) for part in parts]


def split_votes(votes: Votes[_Output]) -> tuple[list[_Output], np.ndarray]:
    """The outputs, and their weights, which sum to 1."""
    outputs, weights = zip(*votes, strict=True)
    return list(outputs), np.divide(weights, sum(weights))


def each_label(y: Labels, what: str) -> list[object]:
    if isinstance(y, str | dict) or not hasattr(y, "__len__"):
        raise TypeError(f"y is a {type(y).__name__}. Pass a list with {what} for each input.")
    return list(by_row(y))
