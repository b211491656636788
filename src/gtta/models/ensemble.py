"""One model, or a list of them to average, as a single function from candidates to soft outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from gtta.core.arrays import has_gradient, to_numpy
from gtta.core.data import Batch
from gtta.core.engine import Respond
from gtta.core.errors import blaming_model
from gtta.core.objective import Objective
from gtta.core.pending import on_host
from gtta.core.specs import InputSpec
from gtta.core.task import Task
from gtta.core.types import Array
from gtta.models.adapter import Adapter, adapt, select_output


class ModelEnsemble:
    def __init__(
        self, models: Sequence[object], select: str | int | None, stated: Objective
    ) -> None:
        """`stated` is what the user said of their objective, which overrides what they say."""
        members = [adapt(model).with_objective(stated) for model in models]
        self.originals, self.members, self.select, self.stated = models, members, select, stated
        objective = Objective.common([m.output_spec.objective for m in members]).updated(stated)
        common = InputSpec.common([member.input_spec for member in members])
        self.input_spec = replace(common, objective=objective)
        self.output_specs = [replace(m.output_spec, objective=objective) for m in members]

    @classmethod
    def of(cls, model: object, select: str | int | None, stated: Objective | None = None) -> Self:
        models = model if isinstance(model, list | tuple) else [model]
        if not models:
            raise ValueError("The list of models is empty.")
        return cls(models, select, stated or Objective())

    def only(self, member: int) -> Self:
        return type(self)([self.members[member]], self.select, self.stated)

    def of_others(self, models: object) -> Self:
        """Other models of the same kind, such as fold models or a student."""
        return self.of(models, self.select, self.stated)

    def results(self, batch: Batch, candidates: Array) -> list[Array]:
        """What each model returns for the candidates."""
        last = self.members[-1]
        # A model may write into its input, which the next one must not see.
        with blaming_model():
            return [
                batch.call_model(
                    partial(self._call, one),
                    candidates if one is last else batch.copied(candidates),
                )
                for one in self.members
            ]

    def _call(self, member: Adapter, X: object, count: int) -> Array:
        result = select_output(member(X), self.select, count)
        if np.shape(result)[:1] != (count,):
            raise ValueError(
                f"The model got {count} inputs and returned shape {tuple(np.shape(result))}. "
                "It must return one output for each input, on axis 0."
            )
        return result

    def plain_results(self, batch: Batch) -> list[np.ndarray]:
        """Each model's result as it came, or a sample of its pixels."""
        results = on_host(self.results(batch, batch.copied(batch.values[None])))
        samples = [to_numpy(batch.condense(result[None]))[0].copy() for result in results]
        for result, sample in zip(results, samples, strict=True):
            if result.dtype.kind in "iu" and sample.shape != result.shape:
                labels = np.unique(result)[: sample.size]  # a sample could miss a rare one
                sample.flat[: len(labels)] = labels
        return samples

    def responder(self, task: Task) -> Respond:
        readers = [task.output_reader(spec) for spec in self.output_specs]

        def respond(batch: Batch, candidates: Array) -> Array:
            results = zip(readers, self.results(batch, candidates), strict=True)
            # A student's result stays a tensor, or it would lose its gradient.
            with blaming_model():
                each = [read(x, x if has_gradient(x) else batch.example) for read, x in results]
            soft = task.pooled(each) if len(each) > 1 else each[0]
            return soft.reshape((len(candidates), len(batch), *soft.shape[1:]))

        return respond
