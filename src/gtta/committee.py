"""One model, or a list of them to average, as a single function from candidates to soft outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gtta.arrays import Array, has_gradient
from gtta.description import Gives, Needs
from gtta.errors import blaming_model
from gtta.geometry import on_host
from gtta.inputs import Batch
from gtta.models import Adapter, adapt, select_output
from gtta.objective import Objective
from gtta.tasks import Task

Respond = Callable[[Batch, Array], Array]  # candidates to outputs, both (passes, inputs, ...)


class Committee:
    def __init__(self, models: Sequence[Any], select: str | int | None, stated: Objective) -> None:
        """`stated` is what the user said of their objective, which overrides what they say."""
        members = [adapt(model).told(stated) for model in models]
        self.originals, self.members, self.select, self.stated = models, members, select, stated
        objective = Objective.common([m.gives.objective for m in members]).updated(stated)
        first = members[0].needs
        if any((m.needs.columns, m.needs.width) != (first.columns, first.width) for m in members):
            raise ValueError("The models of a list must be trained on the same columns, in order.")
        if any(member.needs.preparation != first.preparation for member in members):
            raise ValueError("The models of a list must resize their images alike.")
        declared = frozenset().union(*(member.needs.categorical for member in members))
        self.needs: Needs = replace(
            first,
            categorical=declared,
            monotone=frozenset(objective.monotone or ()),
            missing=objective.markers(),
        )
        self.gives: list[Gives] = [replace(m.gives, objective=objective) for m in members]

    @classmethod
    def of(cls, model: Any, select: str | int | None, stated: Objective | None = None) -> Self:
        models = model if isinstance(model, list | tuple) else [model]
        if not models:
            raise ValueError("The list of models is empty.")
        return cls(models, select, stated or Objective())

    def only(self, member: int) -> Self:
        return type(self)([self.members[member]], self.select, self.stated)

    def of_others(self, models: Any) -> Self:
        """Other models of the same kind, such as fold models or a student."""
        return self.of(models, self.select, self.stated)

    def results(self, batch: Batch, candidates: Array) -> list[Any]:
        """What each model returns for the candidates."""
        last = self.members[-1]
        # A model may write into its input, which the next one must not see.
        with blaming_model():
            return [
                batch.ask(partial(self._ask, one), candidates if one is last else candidates + 0)
                for one in self.members
            ]

    def _ask(self, member: Adapter, X: Any, count: int) -> Any:
        result = select_output(member(X), self.select, count)
        if np.shape(result)[:1] != (count,):
            raise ValueError(
                f"The model got {count} inputs and returned shape {tuple(np.shape(result))}. "
                "It must return one output for each input, on axis 0."
            )
        return result

    def plain_results(self, batch: Batch) -> list[np.ndarray]:
        """Each model's result as it came, or a sample of its pixels."""
        results = on_host(self.results(batch, batch.values[None] + 0))
        samples = [batch.condense(result[None])[0].copy() for result in results]
        for result, sample in zip(results, samples, strict=True):
            if result.dtype.kind in "iu" and sample.shape != result.shape:
                labels = np.unique(result)[: sample.size]  # a sample could miss a rare one
                sample.flat[: len(labels)] = labels
        return samples

    def responder(self, task: Task) -> Respond:
        readers = [task.reader(gives) for gives in self.gives]

        def respond(batch: Batch, candidates: Array) -> Array:
            results = zip(readers, self.results(batch, candidates), strict=True)
            # A student's result stays a tensor, or it would lose its gradient.
            with blaming_model():
                each = [read(x, x if has_gradient(x) else batch.values) for read, x in results]
            soft = task.pooled(each) if len(each) > 1 else each[0]
            return soft.reshape((len(candidates), len(batch), *soft.shape[1:]))

        return respond
