"""Makes a student from the teacher's lessons: by refitting, or by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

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
from gtta.tuning import strategy_for

Labelled = tuple[Data, Any]
_FRESH_RATE = 10  # times the usual, for a student that did not start as the original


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
        return adapter_for(self.start).refitter(self.start)

    def train(self, job: Job, runner: Runner | None, data: Data, known: Labelled | None) -> Any:
        # Whatever is wrong with the labels or the student shows before the teacher's pass.
        if refitter := self.refitter:
            truth = known and (known[0], read_targets(self.plan.task, *known))
            learn = partial(self._refit, refitter, truth)
        else:
            planner, plan = self.planned(self.start, data)
            true = known and from_truth(plan, planner.open(plan, known[0].inputs()), known[1])
            learn = partial(self._fine_tune, job, plan, true)
        data = data.for_practice(known[0] if known else None, self.plan.seed)
        runner = runner or InProcess(Teacher(self.planner, self.plan))
        return learn(data, [Lessons(job, "teacher", data, runner)])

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
        select = self.planner.committee.select if self.student is None else None
        return replace(self.planner, committee=Committee.of(model, select))

    def _answers(self, lessons: list[Lessons]) -> Callable[..., tuple[Any, Any]]:
        def taught(rows: np.ndarray, outputs: Any = None) -> tuple[Any, Any]:
            targets, weights = mean_of(lessons, rows) if len(lessons) > 1 else lessons[0].take(rows)
            return targets, weights if self.weighted else list(map(np.ones_like, weights))

        return taught

    def _refit(self, refitter: Refitter, known: Any, data: Any, lessons: list[Lessons]) -> Any:
        targets, weights = map(np.array, self._answers(lessons)(np.arange(len(data))))
        if known:
            data, targets = data.joined(known[0]), np.concatenate([targets, known[1]])
            weights = np.concatenate([weights, np.ones_like(known[1])])
        classes = self.plan.task.choices
        return refit(refitter, data.as_model_takes, targets, weights, classes, self.plan.seed)

    def _fine_tune(
        self, job: Job, plan: Plan, true: Course | None, data: Data, lessons: list[Lessons]
    ) -> Any:
        start, strategy = adapt(self.start), strategy_for(self.plan)
        data = self._planner_of(start).open(plan, data.inputs())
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
            Course(data, self._answers(lessons)),
            true,
            practice_views(self.plan.mixture if strategy.trains_on_views else Mixture()),
            min(strategy.training_batch, max(data.batch_size, 4)),
            self.epochs,
            self.rate or strategy.training_rate * (1 if self.student is None else _FRESH_RATE),
            job.folder / "student.safetensors",
        )
        return start.graduate(learner)
