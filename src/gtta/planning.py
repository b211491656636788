"""The stages behind `fit`: from inputs and a model to a first plan, and opening inputs for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gtta.arrays import Array, to_numpy
from gtta.committee import Committee
from gtta.ensemble import Ensemble
from gtta.inputs import Batch, Data, InputOptions, learn_schema
from gtta.plan import Plan, alone
from gtta.report import Report, unmeasured
from gtta.tasks import Task, settle_task
from gtta.tuning import Strategy, strategy_for, unlabelled
from gtta.tuning.cache import Cache
from gtta.views import Custom, Plain, Subspace, View
from gtta.views.base import Lesson

NOTHING_TO_PERTURB = "There is nothing to perturb: no column holds measurements."
_RANDOM_PASSES = 8  # for a user's function that draws from its generator


@dataclass(frozen=True)
class Planner:
    committee: Committee
    views: tuple[Any, ...] | None  # the user's, or None to choose them
    budget: int | None
    batch_size: int | None

    def ensemble(self, plan: Plan, member: int | None = None) -> Ensemble:
        committee = self.committee if member is None else self.committee.only(member)
        return Ensemble(plan, committee.responder(plan.task))

    def open(self, plan: Plan, X: Any) -> Data:
        data = plan.schema.open(X, self.committee.needs)
        data.batch_size = self.batch_size or data.batch_size
        return data

    def learn(
        self, X: Any, task: Task | None, output: str | None, options: InputOptions, seed: int
    ) -> tuple[Plan, Data]:
        """A plan that knows the inputs and the task, and has only the plain pass so far."""
        committee = self.committee
        schema = learn_schema(X, committee.needs, options, committee.plain_results)
        data = schema.open(X, committee.needs)
        data.batch_size = self.batch_size or data.batch_size
        # The first calls are small, since nothing is known yet of the memory that one takes.
        batches = data.sample(schema.settling, seed).batches(
            max(min(data.batch_size, schema.settling // 8), 1)
        )
        results = [committee.plain_results(batch) for batch in batches]
        outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
        task = settle_task(task, committee.gives, outputs, output, bool(schema.dense))
        plan = Plan(schema, task, seed)
        return replace(plan, fingerprint=self.fingerprint(plan)), data

    def fingerprint(self, plan: Plan) -> np.ndarray | None:
        """The model's outputs on the probe. None if it refuses the probe, or answers at random."""
        try:
            first, second = self.on_probe(plan), self.on_probe(plan)
        except Exception:
            return None
        return first if plan.schema.same_outputs(first, second) else None

    def on_probe(self, plan: Plan) -> np.ndarray:
        passes = self.ensemble(plan).outputs(self.open(plan, plan.schema.probe()), [Plain()])[
            Plain()
        ]
        assert not isinstance(passes, Exception)
        return plan.task.fingerprint(passes.outputs[0])

    def named_views(self, plan: Plan, data: Data) -> list[View]:
        if self.views is None:
            return []
        example = next(data.sample(1, plan.seed).batches(1)).values

        def as_view(view: Any) -> View:
            if isinstance(view, View):
                return view.suited_to(plan.schema.kind)
            return Custom(view, n=_RANDOM_PASSES if Custom(view).draws_at_random(example) else 1)

        views = [as_view(view) for view in self.views]
        for part in (part for view in views for part in view.parts):
            if part.kinds and plan.schema.kind not in part.kinds:
                raise ValueError(f"{part} is not a view for {plan.schema.kind}s.")
            if plan.schema.located and isinstance(part, Custom):
                part.check_still(example)
        return views

    def strategy(self, plan: Plan, data: Data) -> Strategy:
        kind = strategy_for(plan)
        if not plan.schema.can_vary:
            return kind([Plain()], 1)
        if self.views is None:
            votes = all(gives.votes for gives in self.committee.gives)
            return kind(None, self.budget or kind.default_budget, votes)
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
        responder = self.committee.responder(task)

        def respond(batch: Batch, candidates: Array) -> np.ndarray:
            outputs = to_numpy(responder(batch, batch.constrain(candidates, bounded=True)))
            flat = task.scaled(task.magnified(outputs.reshape(-1, *outputs.shape[2:]), floor=0.01))
            return flat.reshape(*outputs.shape[:2], -1)

        def outputs(inputs: Data, view: View) -> np.ndarray:
            return task.scaled(Cache([self.ensemble(plan)], inputs).result(alone(view)).mean)

        lesson = Lesson(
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
                part.learn(lesson)
                if adapt:
                    part.adapt(lesson)
        return plan

    def start(self, plan: Plan, data: Data) -> Report:
        """The plan after `fit`: the user's views as given, or else the cautious plan."""
        if self.views is None or not plan.schema.can_vary:
            return self.cautious(plan, data)
        views = self.named_views(plan, data)
        if all(view.moves for view in views):  # so that every pixel is covered
            views.insert(0, Plain())
        if views[0].moves and plan.schema.kind == "recording":  # whose first view gives the times
            views.sort(key=lambda view: view.moves)
        views = unlabelled.within_budget(views, self.budget)
        mixture = unlabelled.as_given(self._sample_cache(plan, data), views)
        note = "Your views are used as given. Call tune or evaluate with labels to measure them."
        return unmeasured(replace(plan, mixture=mixture), len(data), [note])

    def built_in(self, plan: Plan, stand_ins: Data) -> Report:
        """The plan of a model that has its own preprocessing, before any input has been seen."""
        if self.views is None:
            mixture = self.strategy(plan, stand_ins).built_in()
            return unmeasured(replace(plan, mixture=mixture), 0, ["This is the built-in plan."])
        for view in self.named_views(plan, stand_ins):
            if any(isinstance(part, Subspace) for part in view.parts):
                raise ValueError(f"{view} learns from the inputs. Call fit or tune first.")
        return self.start(self.with_statistics(plan, stand_ins, training=False), stand_ins)

    def cautious(self, plan: Plan, data: Data) -> Report:
        strategy, cache = self.strategy(plan, data), self._sample_cache(plan, data)
        plan = replace(plan, mixture=strategy.cautious(cache), plain_temperature=1.0)
        note = "That takes labels. Until then the plan is a cautious one."
        notes = [
            note if plan.schema.can_vary else NOTHING_TO_PERTURB,
            *cache.notes(list(cache.errors)),
        ]
        return unmeasured(plan, len(data), notes)

    def _sample_cache(self, plan: Plan, data: Data) -> Cache:
        most = strategy_for(plan).most_unlabelled
        return Cache([self.ensemble(plan)], data.sample(most, plan.seed))
