"""Tasks whose output for an input is no array of one shape: boxes, a count, a transcript."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from gtta.arrays import Array, all_to_numpy, by_row, objects
from gtta.description import Gives
from gtta.geometry import Route, on_host
from gtta.tasks.base import Reader, Task
from gtta.tasks.reducers import Outcome, Reducer

Votes = list[tuple[Any, float]]  # one input's outputs, each with its weight


class ObjectTask(Task):
    """Each output is an object that says whether it is `finite`."""

    models: ClassVar[str]  # those that suit it, for a message
    keeps_outputs = True
    compares = calibrates = False

    @abstractmethod
    def fuse(self, votes: Votes) -> Any:
        """One input's result."""

    @abstractmethod
    def value(self, result: Any) -> Any:
        """A result or a target, as the user sees it."""

    @abstractmethod
    def sketch(self, result: Any) -> np.ndarray:
        """A fixed count of numbers that tell one result from another."""

    def settle(self, gives: Sequence[Gives], outputs: Sequence[Any], output: str | None) -> Self:
        if output is not None:
            raise ValueError(f"output={output!r} is for classifiers, and the task is {self.name}.")
        if gives[0].objective.given():
            raise ValueError(f"An objective is for classes and numbers, not for {self.name}.")
        if not all(self.recognises(sample[0]) for sample in outputs):
            raise ValueError(f"The task is {self.name}, which needs {self.models}.")
        return self

    def reader(self, gives: Gives) -> Reader:
        return lambda result, example: result

    def under(self, is_plain: bool, options: dict[str, Any]) -> Self:
        return self

    def reducer(self, count: int, agreement_scales: Sequence[float] | None = None) -> Reducer:
        return _Listed(count, self.fuse)

    def scaled(self, soft: np.ndarray) -> np.ndarray:
        return np.array([self.sketch(result) for result in soft], float)

    def fingerprint(self, outputs: np.ndarray) -> np.ndarray:
        return self.scaled(objects(self.fuse([(output, 1.0)]) for output in outputs))

    def agreement(self, outputs: np.ndarray) -> np.ndarray:
        raise ValueError(f"sigma='auto' is not for {self.name}. Give a number.")

    def moved_back(self, outputs: Array, route: Route) -> tuple[Array, Array]:
        return objects(found.moved_back(route) for found in outputs), None

    def metric_arguments(self) -> list[Callable[[np.ndarray], Any]]:
        return [lambda results: [self.value(result) for result in results]]

    def trial_outputs(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets, np.roll(targets, 1)


class _Listed(Reducer):
    def __init__(self, count: int, fuse: Callable[[Votes], Any]) -> None:
        super().__init__(count)
        self.fuse, self.added = fuse, list[tuple[np.ndarray, np.ndarray, np.ndarray]]()

    def add(
        self,
        rows: np.ndarray,
        outputs: Array,
        weights: np.ndarray,
        steps: np.ndarray,
        covered: Array,
    ) -> Callable[[], np.ndarray]:
        self.passes[rows] += len(outputs)
        self.added.append((rows, outputs, weights))
        return lambda: _finite(on_host([outputs]))[0]

    def moments(self) -> tuple[Array, Array]:
        outcome = self.finish()
        return outcome.mean, outcome.std

    def finish(self) -> Outcome:
        votes, found = [Votes() for _ in range(self.count)], on_host([x[1] for x in self.added])
        for (rows, _, weights), own, finite in zip(self.added, found, _finite(found), strict=True):
            for draw, place in np.argwhere(finite):
                votes[rows[place]].append((own[draw, place], float(weights[draw])))
        results = objects(self.fuse(own) if own else None for own in votes)
        failed = self.passes - list(map(len, votes))
        return Outcome(results, np.zeros(self.count), self.passes, failed)


def _finite(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    flags = iter(all_to_numpy([output.finite for part in parts for output in part.flat]))
    return [np.reshape(list(islice(flags, part.size)), part.shape) for part in parts]


def split_votes(votes: Votes) -> tuple[list[Any], np.ndarray]:
    """The outputs, and their weights, which sum to 1."""
    outputs, weights = zip(*votes, strict=True)
    return list(outputs), np.divide(weights, sum(weights))


def each_label(y: Any, what: str) -> list[Any]:
    if isinstance(y, str | dict) or not hasattr(y, "__len__"):
        raise TypeError(f"y is a {type(y).__name__}. Pass a list with {what} for each input.")
    return list(by_row(y))
