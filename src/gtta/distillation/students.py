"""Makes a student from the teacher's lessons: by refitting, or by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from gtta.arrays import spread_over
from gtta.committee import Committee
from gtta.distillation.adaptation import most_distinct, renewed
from gtta.distillation.finetune import Course, fine_tune, from_truth
from gtta.distillation.lessons import COMPARED, Lessons, Teacher, mean_of
from gtta.distillation.practice import practice_views, without_repairs
from gtta.inputs import Data, InputOptions
from gtta.jobs import InProcess, Job, Runner
from gtta.labels import read_targets
from gtta.models import adapt, adapter_for
from gtta.models.base import Refitter
from gtta.models.refit import refit
from gtta.models.training import with_buffers_of
from gtta.plan import Mixture, Plan
from gtta.planning import Planner
from gtta.tasks.metrics import take_weights
from gtta.tuning import strategy_for

_FRESH_RATE = 10  # times the usual, for a student that did not start as the original


class Examples(NamedTuple):
    data: Data
    y: Any
    weights: np.ndarray | None  # which average 1

    def take(self, rows: np.ndarray) -> "Examples":
        """Of unlabelled ones."""
        return Examples(self.data.take(rows), None, take_weights(self.weights, rows))

    def each_weight(self) -> np.ndarray:
        return np.ones(len(self.data)) if self.weights is None else self.weights


@dataclass(frozen=True)
class School:
    planner: Planner
    plan: Plan
    options: InputOptions
    student: Any
    weighted: bool
    epochs: int | None
    rate: float | None

    def __post_init__(self) -> None:
        if not self.plan.task.teaches:
            raise ValueError(f"There is no distillation for {self.plan.task.name}.")
        if self.plan.task.objective.loss == "ranking":
            raise ValueError(
                "There is no distillation for a ranker, which learns only from grades."
            )
        start = self.start
        if not (self.plan.schema.kind == "table" if self.refitter else adapt(start).learns):
            raise TypeError(
                f"A {type(getattr(start, 'model', start)).__name__} cannot be trained. Pass "
                "student= (--student): a torch module or, for a table, a scikit-learn estimator."
            )

    @property
    def start(self) -> Any:
        """The model that the student is made from."""
        return self.planner.committee.originals[0] if self.student is None else self.student

    @property
    def refitter(self) -> Refitter | None:
        return adapter_for(self.start).refitter(self.start, self.planner.committee.stated)

    def train(self, job: Job, runner: Runner | None, new: Examples, known: Examples | None) -> Any:
        # Whatever is wrong with the labels or the student shows before the teacher's pass.
        data = new.data.for_practice(known and known.data, self.plan.seed)
        weights = _practice_weights(new, known, len(data))
        if refitter := self.refitter:
            truth = known and known._replace(y=read_targets(self.plan.task, *known[:2]))
            # A model of another kind would pull the labels to their mean.
            is_alike = self.student is None or self.plan.task.objective.predicts_mean
            learn = partial(self._refit, refitter, truth if is_alike else None)
        else:
            planner, plan = self.planned(self.start, new.data)
            true = None
            if known and not plan.task.objective.link:  # on whose scale no network is trained
                true = from_truth(plan, planner.open(plan, known.data.inputs()), known.y)
                true = replace(true, sample_weights=known.weights)
            learn = partial(self._fine_tune, job, plan, true)
        runner = runner or InProcess(Teacher(self.planner, self.plan))
        return learn(Examples(data, None, weights), [Lessons(job, "teacher", data, runner)])

    def planned(self, model: Any, data: Data) -> tuple[Planner, Plan]:
        """How to run a student. One of another kind may take and give other forms."""
        planner = self._planner_of(model)
        if self.student is None:
            return planner, replace(self.plan, mixture=Mixture())
        task = self.plan.task.for_another_model()
        sample = data.sample(self.plan.schema.settling, self.plan.seed).inputs()
        plan = planner.learn(sample, task, None, self.options, self.plan.seed)[0]
        return planner, replace(plan, statistics=self.plan.statistics)

    def _planner_of(self, model: Any) -> Planner:
        own = self.planner.committee
        committee = own.of_others(model) if self.student is None else Committee.of(model, None)
        return replace(self.planner, committee=committee)

    def _answers(self, lessons: list[Lessons]) -> Callable[..., tuple[Any, Any]]:
        def taught(rows: np.ndarray, outputs: Any = None) -> tuple[Any, Any]:
            targets, weights = mean_of(lessons, rows) if len(lessons) > 1 else lessons[0].take(rows)
            return targets, weights if self.weighted else list(map(np.ones_like, weights))

        return taught

    def _refit(
        self, refitter: Refitter, known: Examples | None, taught: Examples, lessons: list[Lessons]
    ) -> Any:
        task, data = self.plan.task, cast(Any, taught.data)
        targets, weights = map(np.array, self._answers(lessons)(np.arange(len(data))))
        weights = weights * spread_over(taught.each_weight(), weights.ndim)
        if known:
            own = task.truth_weights(known.y) * spread_over(known.each_weight(), weights.ndim)
            data, targets = data.joined(known.data), np.concatenate([targets, known.y])
            weights = np.concatenate([weights, own])
        quantiles = task.objective.quantiles if self.student is None else None
        table, seed = data.as_model_takes, self.plan.seed
        return refit(refitter, table, targets, weights, task.choices, seed, quantiles or ())

    def _fine_tune(
        self, job: Job, plan: Plan, true: Course | None, taught: Examples, lessons: list[Lessons]
    ) -> Any:
        start, strategy = adapt(self.start), strategy_for(self.plan)
        data = self._planner_of(start).open(plan, taught.data.inputs())
        adapted = self.student is None and renewed(start, self._planner_of, plan, data, lessons[0])
        learner = adapted or start.learner()
        if adapted:
            # What the two get wrong differs, so their mean teaches better than either.
            own = replace(plan, mixture=without_repairs(self.plan.mixture))
            second = Teacher(self._planner_of(start.graduate(learner)), own)
            lessons.append(Lessons(job, "adapted", data, InProcess(second)))
            if plan.task.choices is not None:
                lessons = most_distinct(lessons, data.sample_rows(COMPARED, plan.seed))
            # The training inputs keep the statistics that suit them.
            before = partial(with_buffers_of, learner.model, start.model)
            true = true and replace(true, setting=before)
        fine_tune(
            learner.model,
            self._planner_of(learner).ensemble(plan),
            Course(data, self._answers(lessons), sample_weights=taught.weights),
            true,
            practice_views(self.plan.mixture if strategy.trains_on_views else Mixture()),
            min(strategy.training_batch, max(data.batch_size, 4)),
            self.epochs,
            self.rate or strategy.training_rate * (1 if self.student is None else _FRESH_RATE),
            job.folder / "student.safetensors",
        )
        return start.graduate(learner)


def _practice_weights(new: Examples, known: Examples | None, count: int) -> np.ndarray | None:
    """A table's practice rows are all of its rows, and then copies of them in the same order."""
    sources = [new, known] if known and count > len(new.data) else [new]
    if all(one.weights is None for one in sources):
        return None
    return np.resize(np.concatenate([one.each_weight() for one in sources]), count)
