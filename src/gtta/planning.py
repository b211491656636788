"""The stages behind `fit` and `tune`: from inputs and a model to a plan and its report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gtta.arrays import Array, to_numpy
from gtta.committee import Committee
from gtta.ensemble import Ensemble
from gtta.errors import some
from gtta.inputs import Batch, Data, InputOptions, learn_schema
from gtta.inputs.base import sample_rows
from gtta.inputs.seen import Seen
from gtta.plan import Plan
from gtta.report import Report, measured, unmeasured
from gtta.tasks import Task, settle_task
from gtta.tuning import unlabelled
from gtta.tuning.cache import Cache
from gtta.tuning.candidates import DEFAULT_BUDGET, OUTLIER_GUARD, candidates, cautious_candidates
from gtta.tuning.search import LEAST_GROUPS, LEAST_INPUTS, Search, tune_with_labels
from gtta.views import Custom, Plain, View
from gtta.views.base import Lesson

NOTHING_TO_PERTURB = "There is nothing to perturb: no column holds measurements."
_SETTLING_INPUTS = 1000
_MOST_TUNING_INPUTS = 20_000
_MOST_CACHED_NUMBERS = 2**26
_RANDOM_PASSES = 8  # for a user's function that draws from its generator


@dataclass(frozen=True)
class Planner:
    committee: Committee
    views: tuple[Any, ...] | None  # the user's, or None to choose them
    budget: int | None
    batch_size: int | None

    def ensemble(self, plan: Plan, member: int | None = None) -> Ensemble:
        committee = self.committee if member is None else self.committee.only(member)
        return Ensemble(plan, committee.responder(plan.task), self.batch_size)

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
        results = [
            committee.plain_results(batch)
            for batch in data.sample(_SETTLING_INPUTS, seed).batches(data.batch_size)
        ]
        outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
        plan = Plan(schema, settle_task(task, committee.gives, outputs, output), seed)
        plan = replace(plan, fingerprint=self.fingerprint(plan))
        return self.with_statistics(plan, data), data

    def fingerprint(self, plan: Plan) -> np.ndarray | None:
        """The model's outputs on the probe. None if it refuses the probe, or answers at random."""
        try:
            first, second = self.on_probe(plan), self.on_probe(plan)
        except Exception:
            return None
        return first if same_outputs(first, second) else None

    def on_probe(self, plan: Plan) -> np.ndarray:
        outputs = self.ensemble(plan).outputs(self.open(plan, plan.schema.probe()), [Plain()])
        return plan.task.magnified(to_numpy(outputs[Plain()])[0].astype(np.float64), floor=1e-5)

    def named_views(self, data: Data) -> list[View]:
        def as_view(view: Any) -> View:
            if isinstance(view, View):
                return view
            values = next(data.batches(1)).values
            return Custom(view, n=_RANDOM_PASSES if Custom(view).draws_at_random(values) else 1)

        return [as_view(view) for view in self.views or ()]

    def _candidates(self, plan: Plan, data: Data) -> tuple[list[View], int]:
        """The views that tuning may choose from, and the passes that it may spend."""
        if not plan.schema.can_vary:
            return [], 1
        if self.views is None:
            budget = self.budget or DEFAULT_BUDGET
            return [view for view in candidates(budget) if view.n <= budget], budget
        views = [one for view in self.named_views(data) for one in view.variants()]
        budget = self.budget or 1 + sum(view.n for view in views)
        return [view.with_passes(min(view.n, max(budget - 1, 1))) for view in views], budget

    def with_statistics(self, plan: Plan, data: Data, views: Sequence[View] = ()) -> Plan:
        responder = self.committee.responder(plan.task)

        def respond(batch: Batch, candidates: Array) -> np.ndarray:
            outputs = to_numpy(responder(batch, batch.constrain(candidates, bounded=True)))
            flat = plan.task.scaled(
                plan.task.magnified(outputs.reshape(-1, *outputs.shape[2:]), floor=0.01)
            )
            return flat.reshape(*outputs.shape[:2], -1)

        lesson = Lesson(data, respond, plan.seed, dict(plan.statistics))
        for view in views or self._candidates(plan, data)[0]:
            if view.kinds and plan.schema.kind not in view.kinds:
                raise ValueError(f"{view} is not a view for a {plan.schema.kind}.")
            view.learn(lesson)
        return replace(plan, statistics=lesson.statistics)

    def start(self, plan: Plan, data: Data) -> Report:
        """The plan after `fit`: the user's views as given, or else the cautious plan."""
        if self.views is None or not plan.schema.can_vary:
            return self.without_labels(plan, data)
        views = unlabelled.within_budget(self.named_views(data), self.budget)
        mixture = unlabelled.as_given(self.ensemble(plan), data, views)
        note = "Your views are used as given. Call tune or evaluate with labels to measure them."
        return unmeasured(replace(plan, mixture=mixture), len(data), [note])

    def without_labels(self, plan: Plan, data: Data) -> Report:
        views, budget = self._candidates(plan, data)
        if views and self.views is None:
            views = cautious_candidates(budget)
        mixture, notes = unlabelled.cautious(self.ensemble(plan), data, views, budget)
        note = "That takes labels. Until then the plan is a cautious one."
        plan = replace(plan, mixture=mixture, plain_temperature=1.0)
        return unmeasured(
            plan, len(data), [note if plan.schema.can_vary else NOTHING_TO_PERTURB, *notes]
        )

    def with_labels(
        self, plan: Plan, data: Data, y: Any, metric: Any, groups: Any, folds: Any
    ) -> Report:
        targets, codes = read_targets(plan, data, y), read_groups(groups, len(data))
        members = self._read_folds(folds, len(data))
        hashes = data.hashes()
        if (
            folds is None
            and "fit" in plan.seen
            and (share := plan.seen["fit"].reused_share(hashes))
        ):
            raise ValueError(
                f"{share:.0%} of these inputs were given to fit, so the model has memorised them. "
                "Tune on held-out inputs, or pass a list of fold models and folds=."
            )
        if len(data) < LEAST_INPUTS or codes.max() + 1 < LEAST_GROUPS:
            few = f"{len(data)} inputs" if len(data) < LEAST_INPUTS else f"{codes.max() + 1} groups"
            note = (
                f"{few} are too few to tell, so the plan stays as it was. Tuning needs "
                f"{LEAST_INPUTS} inputs in {LEAST_GROUPS} groups, and does better with hundreds."
            )
            return unmeasured(plan, len(data), [note])

        views, budget = self._candidates(plan, data)
        numbers = targets[0].size * (1 + sum(view.n for view in views))
        rows = sample_rows(
            len(data),
            int(np.clip(_MOST_CACHED_NUMBERS // numbers, 500, _MOST_TUNING_INPUTS)),
            plan.seed,
        )
        data, targets, codes = data.take(rows), targets[rows], pd.factorize(codes[rows])[0]
        deciding = plan.task.metric(metric, targets)
        panel = [(self.ensemble(plan), np.arange(len(data)))]
        if members is not None:
            panel = [
                (self.ensemble(plan, m), np.flatnonzero(members[rows] == m))
                for m in np.unique(members[rows])
            ]
        cache = Cache.build(panel, data, views)
        check_shapes(targets, cache.plain)
        if not np.isfinite(deciding(targets, cache.plain)):
            raise ValueError(f"The {deciding.label} is not defined on these labels.")
        prior = {}
        if self.views is None:
            prior = (
                unlabelled.cautious_weights(cache, cautious_candidates(budget), reach=2)
                | OUTLIER_GUARD
            )
        search = Search(cache, targets, codes, deciding, budget, prior)
        winner, free, mixed = tune_with_labels(search, plan.seed)

        notes = cache.notes if plan.schema.can_vary else [NOTHING_TO_PERTURB]
        if winner is not mixed and len(cache.outputs) > 1:
            notes.insert(
                0, f"No mixture of views improved the {deciding.label} on held-out inputs."
            )
        plan = replace(
            plan,
            mixture=winner.mixture,
            plain_temperature=free.mixture.steps[0].temperature,
            seen=plan.seen | {"tune": Seen.of(hashes)},
        )
        outputs = {"plain": cache.plain, "temperature": free.outputs, "tta": winner.outputs}
        if plan.plain_temperature == 1:
            del outputs["temperature"]
        passes = float(winner.passes.mean())
        return measured(
            plan,
            deciding,
            targets,
            outputs,
            codes,
            passes=passes,
            notes=tuple(notes),
            cross_fitted=True,
        )

    def _read_folds(self, folds: Any, count: int) -> np.ndarray | None:
        if folds is None:
            return None
        members, models = one_for_each("folds", folds, count), len(self.committee.members)
        if models < 2:
            raise ValueError(
                "folds says which model held each row out, so it needs a list of models."
            )
        if wrong := [fold for fold in pd.unique(members).tolist() if fold not in range(models)]:
            raise ValueError(
                f"folds holds {some(wrong)}, but the models are numbered 0 to {models - 1}."
            )
        return members.astype(int)


def same_outputs(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal but for rounding, which another machine, library version or thread count may change."""
    if a.shape != b.shape:
        return False
    spread = np.ma.filled(np.ma.masked_invalid(a).std(axis=0), 0)
    return bool(np.isclose(a, b, rtol=1e-5, atol=2e-3 * spread + 1e-9, equal_nan=True).all())


def one_for_each(name: str, values: Any, count: int) -> np.ndarray:
    array = to_numpy(values)
    if array.shape != (count,):
        raise ValueError(f"There are {count} inputs, but {name} has shape {array.shape}.")
    return array


def read_targets(plan: Plan, data: Data, y: Any) -> np.ndarray:
    targets = plan.task.targets(y)
    if len(targets) != len(data):
        raise ValueError(f"There are {len(data)} inputs but {len(targets)} labels.")
    return targets


def read_groups(groups: Any, count: int) -> np.ndarray:
    """A code from 0 for each input's group. Without groups, each input is its own."""
    if groups is None:
        return np.arange(count)
    codes = pd.factorize(one_for_each("groups", groups, count))[0]
    if len(gaps := np.flatnonzero(codes < 0)):
        raise ValueError(f"groups is missing at inputs {some(gaps)}.")
    return codes


def check_shapes(targets: np.ndarray, outputs: np.ndarray) -> None:
    if targets.shape != outputs.shape:
        raise ValueError(
            f"The labels do not fit the model: each of its outputs has shape {outputs.shape[1:]}, "
            f"and each label gives {targets.shape[1:]}."
        )
