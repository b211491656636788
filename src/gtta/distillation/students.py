"""Makes a student from the teacher's lessons: by refitting, or by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gtta.committee import Committee
from gtta.distillation.finetune import Course, fine_tune, from_truth
from gtta.distillation.lessons import Lessons, Teacher, distance, mean_of, most_distinct
from gtta.distillation.practice import more_rows, practice_views, without_repairs
from gtta.inputs import Data, InputOptions
from gtta.inputs.tables import Rows
from gtta.jobs import InProcess, Job, Runner
from gtta.labels import read_targets
from gtta.models import adapt
from gtta.models.refit import can_refit, refit
from gtta.models.torch import has_weights
from gtta.models.training import renew_batch_norm, with_buffers_of
from gtta.plan import Mixture, Plan
from gtta.planning import Planner
from gtta.tuning import strategy_for
from gtta.views import Plain

Labelled = tuple[Data, Any]
COMPARED = 256  # inputs, on which outputs are set beside the teacher's
_NORM_INPUTS = 2000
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
        start, is_table = self.start, self.plan.schema.kind == "table"
        if not (is_table if can_refit(start) else has_weights(adapt(start).model)):
            raise TypeError(
                f"A {type(getattr(start, 'model', start)).__name__} cannot be trained. Pass "
                "student=, with a torch module or, for a table, a scikit-learn estimator."
            )

    @property
    def start(self) -> Any:
        """The model that the student is made from."""
        return self.planner.committee.originals[0] if self.student is None else self.student

    def train(self, job: Job, runner: Runner | None, data: Data, known: Labelled | None) -> Any:
        # Whatever is wrong with the labels or the student shows before the teacher's pass.
        if can_refit(self.start):
            learn = partial(self._refit, known and (known[0], read_targets(self.plan.task, *known)))
        else:
            planner, plan = self.planned(self.start, data)
            true = known and from_truth(plan, planner.open(plan, known[0].inputs()), known[1])
            learn = partial(self._fine_tune, job, plan, true)
        if isinstance(data, Rows):
            data = more_rows(data.joined(known[0]) if known else data, self.plan.seed)  # type: ignore[arg-type]
        runner = runner or InProcess(Teacher(self.planner, self.plan))
        return learn(data, [Lessons(job, "teacher", data, runner)])

    def planned(self, model: Any, data: Data) -> tuple[Planner, Plan]:
        """How to run a student. One of another kind may take and give other forms."""
        planner, task = self._planner_of(model), self.plan.task
        if self.student is None:
            return planner, replace(self.plan, mixture=Mixture())
        task = replace(task, output=None) if hasattr(task, "output") else task  # type: ignore[type-var]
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

    def _refit(self, known: Any, data: Any, lessons: list[Lessons]) -> Any:
        targets, weights = map(np.array, self._answers(lessons)(np.arange(len(data))))
        if known:
            data, targets = data.joined(known[0]), np.concatenate([targets, known[1]])
            weights = np.concatenate([weights, np.ones_like(known[1])])
        task = self.plan.task
        classes = np.arange(2) if getattr(task, "multilabel", 0) else getattr(task, "classes", None)
        return refit(self.start, data.as_model_takes, targets, weights, classes, self.plan.seed)

    def _fine_tune(
        self, job: Job, plan: Plan, true: Course | None, data: Data, lessons: list[Lessons]
    ) -> Any:
        start, strategy = adapt(self.start), strategy_for(self.plan)
        data = self._planner_of(start).open(plan, data.inputs())
        learner = start.learner()
        if self.student is None and self._renewed(start, learner, plan, data, lessons[0]):
            # What the two get wrong differs, so their mean teaches better than either.
            own = replace(plan, mixture=without_repairs(self.plan.mixture))
            second = Teacher(self._planner_of(start.graduate(learner)), own)
            lessons.append(Lessons(job, "adapted", data, InProcess(second)))
            if hasattr(plan.task, "classes"):
                lessons = most_distinct(lessons, data.sample_rows(COMPARED, plan.seed))
            # The training inputs keep the statistics that suit them.
            before = partial(with_buffers_of, learner.model, start.model)
            true = true and replace(true, setting=before)
        fine_tune(
            learner.model,
            self._planner_of(learner).ensemble(plan),
            Course(data, self._answers(lessons)),
            true,
            practice_views(self.plan),
            min(strategy.training_batch, max(data.batch_size, 4)),
            self.epochs,
            self.rate or strategy.training_rate * (1 if self.student is None else _FRESH_RATE),
            job.folder / "student.safetensors",
        )
        return start.graduate(learner)

    def _renewed(self, start: Any, learner: Any, plan: Plan, data: Data, lessons: Lessons) -> bool:
        """Gives the learner new batch-norm statistics, if those bring it nearer to the teacher."""
        sample, ensemble = (
            data.sample(_NORM_INPUTS, plan.seed),
            self._planner_of(learner).ensemble(plan),
        )
        order = np.random.default_rng(plan.seed).permutation(len(sample))

        def feed() -> None:  # in a random order, since inputs often come sorted by class
            for rows in np.array_split(order, -(-len(order) // max(sample.batch_size, 8))):
                for batch in sample.take(np.sort(rows)).batches(len(rows)):
                    ensemble.one_pass(batch, Plain(), 0)

        if len(data) < 2 or not renew_batch_norm(learner.model, feed):
            return False
        rows = data.sample_rows(COMPARED // (8 if plan.schema.located else 1), plan.seed)
        before, after = (
            distance(self._planner_of(model), plan, data.take(rows), lessons.take(rows)[0])
            for model in (start, start.graduate(learner))
        )
        if not after < before:
            learner.model.load_state_dict(start.model.state_dict())
        return after < before
