"""Makes a student from the teacher's outputs: by refitting, or by fine-tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from gtta.core.arrays import spread_over
from gtta.core.data import Data
from gtta.core.metrics import take_weights
from gtta.core.plan import Mixture, Plan
from gtta.core.schema import InputOptions
from gtta.core.types import Array, Taught
from gtta.distillation.adaptation import most_distinct, renewed
from gtta.distillation.augmentation import student_augmentations, without_repairs
from gtta.distillation.finetune import TrainingSet, fine_tune
from gtta.distillation.refit import refit
from gtta.distillation.teacher import COMPARED, Teacher, TeacherOutputs, mean_of
from gtta.jobs.job import InProcess, Job, Runner
from gtta.models.adapter import Refitter, adapt, adapter_for
from gtta.models.ensemble import ModelEnsemble
from gtta.models.training import with_buffers_of
from gtta.tuning.planner import Planner
from gtta.tuning.strategy import strategy_for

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
class Distiller:
    planner: Planner
    plan: Plan
    options: InputOptions
    student: Any
    weighted: bool
    epochs: int | None
    rate: float | None

    def __post_init__(self) -> None:
        if self.plan.teaching.objective.loss == "ranking":
            raise ValueError(
                "There is no distillation for a ranker, which learns only from grades."
            )
        start = self.start
        if not (self.plan.schema.can_refit if self.refitter else adapt(start).learns):
            raise TypeError(
                f"A {type(getattr(start, 'model', start)).__name__} cannot be trained. Pass "
                "student= (--student): a torch module or, for a table, a scikit-learn estimator."
            )

    @property
    def start(self) -> object:
        """The model that the student is made from."""
        return self.planner.ensemble.originals[0] if self.student is None else self.student

    @property
    def refitter(self) -> Refitter | None:
        return adapter_for(self.start).refitter(self.start, self.planner.ensemble.stated)

    def train(
        self, job: Job, runner: Runner | None, new: Examples, known: Examples | None
    ) -> object:
        # Whatever is wrong with the labels or the student shows before the teacher's pass.
        data = new.data.augmented(known and known.data, self.plan.seed)
        weights = _augmented_weights(new, known, len(data))
        if refitter := self.refitter:
            truth = known and known._replace(y=self.plan.labels.targets(*known[:2]))
            # A model of another kind would pull the labels to their mean.
            is_alike = self.student is None or self.plan.task.objective.predicts_mean
            learn = partial(self._refit, refitter, truth if is_alike else None)
        else:
            planner, plan = self.planned(self.start, new.data)
            true = None
            if known and not plan.task.objective.link:  # on whose scale no network is trained
                own = planner.open(plan, known.data.inputs())
                answers = plan.labels.answers(plan.teaching, own, known.y)
                true = TrainingSet(own, answers, sample_weights=known.weights)
            learn = partial(self._fine_tune, job, plan, true)
        runner = runner or InProcess(Teacher(self.planner, self.plan))
        return learn(Examples(data, None, weights), [TeacherOutputs(job, "teacher", data, runner)])

    def planned(self, model: object, data: Data) -> tuple[Planner, Plan]:
        """How to run a student. One of another kind may take and give other forms."""
        planner = self._planner_of(model)
        if self.student is None:
            return planner, replace(self.plan, mixture=Mixture())
        task = self.plan.teaching.for_another_model()
        sample = data.sample(self.plan.schema.sample_size, self.plan.seed).inputs()
        plan = planner.learn(sample, task, None, self.options, self.plan.seed)[0]
        return planner, replace(plan, statistics=self.plan.statistics)

    def _planner_of(self, model: object) -> Planner:
        own = self.planner.ensemble
        ensemble = own.of_others(model) if self.student is None else ModelEnsemble.of(model, None)
        return replace(self.planner, ensemble=ensemble)

    def _answers(self, teachers: list[TeacherOutputs]) -> Callable[..., Taught]:
        def taught(rows: np.ndarray, outputs: Array | None = None) -> Taught:
            targets, weights = (
                mean_of(teachers, rows) if len(teachers) > 1 else teachers[0].take(rows)
            )
            return targets, weights if self.weighted else list(map(np.ones_like, weights))

        return taught

    def _refit(
        self,
        refitter: Refitter,
        known: Examples | None,
        taught: Examples,
        teachers: list[TeacherOutputs],
    ) -> object:
        task, data = self.plan.teaching, cast(Any, taught.data)
        targets, weights = map(np.array, self._answers(teachers)(np.arange(len(data))))
        weights = weights * spread_over(taught.each_weight(), weights.ndim)
        if known:
            own = task.truth_weights(known.y) * spread_over(known.each_weight(), weights.ndim)
            data, targets = data.joined(known.data), np.concatenate([targets, known.y])
            weights = np.concatenate([weights, own])
        quantiles = task.objective.quantiles if self.student is None else None
        table, seed = data.as_model_takes, self.plan.seed
        return refit(refitter, table, targets, weights, task.choices, seed, quantiles or ())

    def _fine_tune(
        self,
        job: Job,
        plan: Plan,
        true: TrainingSet | None,
        taught: Examples,
        teachers: list[TeacherOutputs],
    ) -> object:
        start, strategy = adapt(self.start), strategy_for(self.plan)
        data = self._planner_of(start).open(plan, taught.data.inputs())
        adapted = self.student is None and renewed(start, self._planner_of, plan, data, teachers[0])
        learner = adapted or start.learner()
        if adapted:
            # What the two get wrong differs, so their mean teaches better than either.
            own = replace(plan, mixture=without_repairs(self.plan.mixture))
            second = Teacher(self._planner_of(start.export_student(learner)), own)
            teachers.append(TeacherOutputs(job, "adapted", data, InProcess(second)))
            if plan.task.choices is not None:
                teachers = most_distinct(teachers, data.sample_rows(COMPARED, plan.seed))
            # The training inputs keep the statistics that suit them.
            before = partial(with_buffers_of, learner.model, start.model)
            true = true and replace(true, setting=before)
        fine_tune(
            learner.model,
            self._planner_of(learner).engine(plan),
            TrainingSet(data, self._answers(teachers), sample_weights=taught.weights),
            true,
            student_augmentations(self.plan.mixture if strategy.trains_on_views else Mixture()),
            min(strategy.training_batch, max(data.batch_size, 4)),
            self.epochs,
            self.rate or strategy.training_rate * (1 if self.student is None else _FRESH_RATE),
            job.folder / "student.safetensors",
        )
        return start.export_student(learner)


def _augmented_weights(new: Examples, known: Examples | None, count: int) -> np.ndarray | None:
    """A table's augmented rows are all of its rows, and then copies of them in the same order."""
    sources = [new, known] if known and count > len(new.data) else [new]
    if all(one.weights is None for one in sources):
        return None
    return np.resize(np.concatenate([one.each_weight() for one in sources]), count)
