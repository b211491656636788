"""What every stage shares: the models and the user's settings, and opening inputs for a plan."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gtta.core import progress
from gtta.core.arrays import to_numpy
from gtta.core.data import Batch, Data
from gtta.core.engine import Engine
from gtta.core.errors import GTTAWarning, is_refusal
from gtta.core.objective import Objective
from gtta.core.plan import Plan, alone
from gtta.core.schema import InputOptions, Schema
from gtta.core.task import Task
from gtta.core.types import Array, FilePath, Inputs, OutputKind
from gtta.core.view import FitContext, Plain, View
from gtta.models.ensemble import ModelEnsemble
from gtta.tasks.inference import learn_schema, resolve_task
from gtta.tuning.cache import Cache
from gtta.tuning.strategy import Strategy, strategy_for
from gtta.views.custom import as_view

UNCHECKED = (
    "The model refuses made-up inputs, or answers them at random, so a saved plan cannot check "
    "that it is loaded with the same model."
)
NOTHING_TO_PERTURB = "There is nothing to perturb: no column holds measurements."


@dataclass(frozen=True)
class Planner:
    ensemble: ModelEnsemble
    views: tuple[Any, ...] | None  # the user's, or None to choose them
    budget: int | None
    batch_size: int | None

    def engine(self, plan: Plan, member: int | None = None) -> Engine:
        ensemble = self.ensemble if member is None else self.ensemble.only(member)
        return Engine(plan, ensemble.responder(plan.task))

    def open(self, plan: Plan, X: Inputs) -> Data:
        return self._open(plan.schema, X)

    def _open(self, schema: Schema, X: Inputs) -> Data:
        data = schema.open(X, self.ensemble.input_spec)
        data.batch_size = self.batch_size or data.batch_size
        data.model = self.ensemble.results
        return data

    def learn(
        self,
        X: Inputs,
        task: Task | None,
        output: OutputKind | None,
        options: InputOptions,
        seed: int,
    ) -> tuple[Plan, Data]:
        """A plan that knows the inputs and the task, and has only the plain pass so far."""
        ensemble = self.ensemble
        schema = learn_schema(X, ensemble.input_spec, options, ensemble.plain_results)
        data = self._open(schema, X)
        # The first calls are small, since nothing is known yet of the memory that one takes.
        batches = data.sample(schema.sample_size, seed).batches(
            max(min(data.batch_size, schema.sample_size // 8), 1)
        )
        results = [ensemble.plain_results(batch) for batch in batches]
        outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
        task = resolve_task(task, ensemble.output_specs, outputs, output, schema)
        plan = Plan(schema, task, seed)
        return replace(plan, fingerprint=self.fingerprint(plan)), data

    def fingerprint(self, plan: Plan) -> np.ndarray | None:
        """The model's outputs on the probe. None if it refuses the probe, or answers at random."""
        try:
            first, second = self.on_probe(plan), self.on_probe(plan)
        except Exception as error:
            if not is_refusal(error):
                raise
            return None
        return first if plan.schema.same_outputs(first, second) else None

    def for_saved(self, plan: Plan, name: FilePath) -> tuple["Planner", Plan]:
        """Both, ready to run a saved plan. Another model than its own is refused."""
        planner, ensemble = self, self.ensemble
        if plan.fingerprint is None:
            warnings.warn(f"{name} was not checked against its model. {UNCHECKED}", GTTAWarning, 3)
        elif problem := self._mismatch(plan):
            earlier = [member.as_version_1() or member for member in ensemble.members]
            planner = replace(self, ensemble=ensemble.of_others(earlier))
            if earlier == ensemble.members or planner._mismatch(plan):
                raise ValueError(f"{name} was made with another model: {problem}")
            planner.ensemble.originals = ensemble.originals
        said = ensemble.output_specs[0].objective
        is_usual = said in (Objective(), Objective("squared"), Objective("log_loss"))
        if planner is not self or not (is_usual or plan.task.objective.given()):
            progress.say(
                f"{name} was made without regard to the model's objective, and gives the results "
                "that it gave then. A new plan would follow it."
            )
        return planner, replace(plan, task=plan.task.with_objective(planner.ensemble.output_specs))

    def _mismatch(self, plan: Plan) -> str | None:
        assert plan.fingerprint is not None
        try:
            outputs = self.on_probe(plan)
        except Exception as error:
            if not is_refusal(error):
                raise
            return f"this one fails on its inputs. {error}"
        is_alike = outputs.shape == plan.fingerprint.shape
        if is_alike and plan.schema.same_outputs(plan.fingerprint, outputs):
            return None
        return "this one gives other outputs. Tune again for this one."

    def on_probe(self, plan: Plan) -> np.ndarray:
        passes = self.engine(plan).outputs(self.open(plan, plan.schema.probe()), [Plain()])[Plain()]
        assert not isinstance(passes, Exception)
        return plan.task.fingerprint(np.asarray(passes.outputs)[0])

    def named_views(self, plan: Plan, data: Data) -> list[View]:
        if self.views is None:
            return []
        example = next(data.sample(1, plan.seed).batches(1)).values

        views = [as_view(view, example).suited_to(plan.schema.kind) for view in self.views]
        for part in (part for view in views for part in view.parts):
            plan.schema.check_view(part, example)
        return views

    def strategy(self, plan: Plan, data: Data) -> Strategy:
        kind = strategy_for(plan)
        if not plan.schema.can_vary:
            return kind([Plain()], 1)
        if self.views is None:
            votes = all(output_spec.votes for output_spec in self.ensemble.output_specs)
            may_move = plan.task.choices is not None
            return kind(None, self.budget or kind.default_budget, votes, may_move)
        views = [one for view in self.named_views(plan, data) for one in view.variants()]
        budget = self.budget or 1 + sum(view.n for view in views)
        return kind([view.with_passes(min(view.n, max(budget - 1, 1))) for view in views], budget)

    def with_statistics(
        self,
        plan: Plan,
        data: Data,
        views: Sequence[View] = (),
        *,
        training: bool,
        adapt: bool = False,
    ) -> Plan:
        """`training`: the model was trained on such inputs. `adapt`: it will be used on such."""
        plan, task = replace(plan, statistics=dict(plan.statistics)), plan.task
        responder = self.ensemble.responder(task)

        def respond(batch: Batch, candidates: Array) -> np.ndarray:
            outputs = to_numpy(responder(batch, batch.constrain(candidates, bounded=True)))
            flat = task.scaled(task.magnified(outputs.reshape(-1, *outputs.shape[2:]), floor=0.01))
            return flat.reshape(*outputs.shape[:2], -1)

        def outputs(inputs: Data, view: View) -> np.ndarray:
            return task.scaled(Cache([self.engine(plan)], inputs).result(alone(view)).mean)

        context = FitContext(
            plan.schema,
            data,
            training,
            plan.seed,
            plan.statistics,
            lambda X: self.open(plan, X),
            respond,
            outputs,
        )
        for view in views or self.strategy(plan, data).learners():
            for part in view.parts:
                part.learn(context)
                if adapt:
                    part.adapt(context)
        return plan
