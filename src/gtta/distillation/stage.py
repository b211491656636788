"""The stage behind `distill`: from a plan and inputs to a student, and the check on it."""

import atexit
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from types import SimpleNamespace
from typing import Any

import numpy as np

from gtta import evaluation
from gtta.arrays import to_numpy
from gtta.committee import Committee
from gtta.distillation.finetune import Course, fine_tune, from_truth
from gtta.distillation.lessons import Lessons, mean_of, spooled
from gtta.distillation.practice import more_rows, practice_views, without_repairs
from gtta.files.bundles import digest
from gtta.files.plans import plan_digest
from gtta.inputs import Data, InputOptions
from gtta.inputs.tables import Rows
from gtta.jobs import InProcess, Job, Runner
from gtta.labels import read_targets
from gtta.models import adapt
from gtta.models.refit import can_refit, refit
from gtta.models.torch import TorchModule
from gtta.models.training import renew_batch_norm, with_buffers_of
from gtta.plan import Mixture, Plan
from gtta.planning import Planner
from gtta.report import DistillReport
from gtta.splits import hold_out
from gtta.tuning import strategy_for

_COMPARED, _LEAST_COMPARED = 256, 100  # inputs, on which outputs are set beside the teacher's
_NORM_INPUTS = 2000
# Of interrupted runs that named no folder, so that the same call resumes within this process.
_unfinished: dict[str, str] = {}


@dataclass(frozen=True)
class Distillation:
    planner: Planner
    plan: Plan
    options: InputOptions
    student: Any
    weighted: bool
    epochs: int | None
    rate: float | None
    folder: str | os.PathLike[str] | None
    runner: Runner | None

    def run(self, X: Any, labelled: Any, validation: Any, metric: Any) -> tuple[Any, DistillReport]:
        """`validation` gives parts, as `evaluate` takes them."""
        self._check_trainable()
        near = Path(self.folder).resolve().parent if self.folder else None
        with TemporaryDirectory(prefix=".partial-", dir=near, ignore_cleanup_errors=True) as spool:
            data, _ = self._opened(X, None, Path(spool))
            known = labelled and self._opened(labelled[0], labelled[1], Path(spool), True)
            can_compare = (
                not validation and self.plan.task.compares and len(data) >= _LEAST_COMPARED
            )
            share = min(0.1, _COMPARED / len(data)) if can_compare else 0
            rows, held = (
                hold_out(len(data), None, [share], self.plan.seed) if share else (None, None)
            )
            with self._job(data, known) as job:
                student = self._train(job, data if rows is None else data.take(rows), known)
                planner, plan = self._planned(student, data)
                if validation:
                    report = self._measured(planner, plan, validation, metric)
                else:
                    report = self._unmeasured(
                        planner, plan, None if held is None else data.take(held)
                    )
        return (self._original() if report.refusal else student), report

    @property
    def _start(self) -> Any:
        """The model that the student is made from."""
        return self.planner.committee.originals[0] if self.student is None else self.student

    def _check_trainable(self) -> None:
        if not self.plan.task.teaches:
            raise ValueError(f"There is no distillation for {self.plan.task.name}.")
        start = self._start
        if can_refit(start) and self.plan.schema.kind == "table":
            return
        if can_refit(start) or not _has_weights(adapt(start).model):
            raise TypeError(
                f"A {type(getattr(start, 'model', start)).__name__} cannot be trained. Pass "
                "student=, with a torch module or, for a table, a scikit-learn estimator."
            )

    def _opened(self, X: Any, y: Any, spool: Path, needs_labels: bool = False) -> tuple[Data, Any]:
        # A recording's transcript is for the whole of it, so a labelled one is not cut.
        is_whole = needs_labels and y is not None and not self.plan.schema.parts(X)
        own = None
        if not is_whole and (units := self.plan.schema.units(X)):
            X, own = spooled(units, spool)
            if y is None:  # a loader may shuffle, and a resumed job needs the same order
                order = np.argsort(self.planner.open(self.plan, X).hashes(), kind="stable")
                X, own = [X[row] for row in order], own and [own[row] for row in order]
        data = self.planner.open(self.plan, X)
        y = next((labels for labels in (y, own, data.labels) if labels is not None), None)
        if needs_labels and y is None:
            raise ValueError("`labelled` needs labels. Pass (X, y).")
        return data, y

    @contextmanager
    def _job(self, data: Data, known: Any) -> Iterator[Job]:
        identity = {
            "plan": plan_digest(self.plan),
            "model": self.planner.fingerprint(self.plan),
            "input": digest("", {"X": data.hashes()}),
            "labelled input": known and digest(_labels_digest(known[1]), {"X": known[0].hashes()}),
            "setting": repr((self.weighted, self.epochs, self.rate, type(self._start).__name__)),
        }
        key = repr([id(self._start), *(str(x) for x in identity.values())])
        if self.folder is None and key not in _unfinished:
            _forget_unfinished()
            _unfinished[key] = mkdtemp(prefix="gtta-")
        job = Job(self.folder or _unfinished[key], identity)
        try:
            yield job
        except (ValueError, TypeError):  # bad input must change, and then nothing could resume
            job.remove()
            raise
        job.remove()
        _unfinished.pop(key, None)

    def _lessons(self, job: Job, data: Data) -> Lessons:
        teacher = SimpleNamespace(planner=self.planner, plan_=self.plan)
        return Lessons(job, "teacher", data, self.runner or InProcess(teacher))

    def _train(self, job: Job, data: Data, known: Any) -> Any:
        task, strategy = self.plan.task, strategy_for(self.plan)
        truth = known and not self.plan.schema.dense and read_targets(task, *known)
        if isinstance(data, Rows):
            data = more_rows(data.joined(known[0]) if known else data, self.plan.seed)
        lessons = [self._lessons(job, data)]

        def taught(rows: np.ndarray, outputs: Any = None) -> tuple[Any, Any]:
            targets, weights = mean_of(lessons, rows) if len(lessons) > 1 else lessons[0].take(rows)
            return targets, weights if self.weighted else list(map(np.ones_like, weights))

        if can_refit(self._start):
            assert isinstance(data, Rows)
            targets, weights = map(np.array, taught(np.arange(len(data))))
            if known:
                data, targets = data.joined(known[0]), np.concatenate([targets, truth])
                weights = np.concatenate([weights, np.ones_like(truth)])
            classes = (
                np.arange(2) if getattr(task, "multilabel", 0) else getattr(task, "classes", None)
            )
            return refit(
                self._start, data.as_model_takes, targets, weights, classes, self.plan.seed
            )

        start = adapt(self._start)
        planner, plan = self._planned(start, data)
        learner, own = start.learner(), planner.open(plan, data.inputs())
        if adapted := self._adapted(start, plan, own, lessons[0]):
            # What the two get wrong differs, so their mean teaches better than either.
            learner, mixture = adapted, without_repairs(self.plan.mixture)
            second = SimpleNamespace(
                planner=self._planner_of(start.graduate(adapted)),
                plan_=replace(plan, mixture=mixture),
            )
            lessons.append(Lessons(job, "adapted", own, InProcess(second)))
        pupil = self._planner_of(learner).ensemble(plan)
        true = known and from_truth(pupil, planner.open(plan, known[0].inputs()), known[1])
        if true and adapted:  # the training inputs keep the statistics that suit them
            true = replace(true, setting=partial(with_buffers_of, learner.model, start.model))
        fine_tune(
            learner.model,
            pupil,
            Course(own, taught),
            true,
            practice_views(self.plan),
            min(strategy.training_batch, max(own.batch_size, 4)),
            self.epochs,
            self.rate or strategy.training_rate * (1 if self.student is None else 10),
            job.folder / "student.safetensors",
        )
        return start.graduate(learner)

    def _adapted(self, start: Any, plan: Plan, data: Data, lessons: Lessons) -> Any:
        """A learner with new batch-norm statistics, if those bring it nearer to the teacher."""
        if self.student is not None:
            return None
        learner, sample = start.learner(), data.sample(_NORM_INPUTS, plan.seed)
        ensemble = self._planner_of(learner).ensemble(plan)
        order = np.random.default_rng(plan.seed).permutation(len(sample))

        def feed() -> None:  # in a random order, since inputs often come sorted by class
            for rows in np.array_split(order, -(-len(order) // max(sample.batch_size, 8))):
                for batch in sample.take(np.sort(rows)).batches(len(rows)):
                    ensemble.one_pass(batch, Mixture().steps[0].view, 0)

        if len(data) < 2 or not renew_batch_norm(learner.model, feed):
            return None
        rows = data.sample_rows(_COMPARED // (8 if plan.schema.located else 1), plan.seed)
        before, after = (
            _distance(self._planner_of(model), plan, data.take(rows), lessons.take(rows)[0])
            for model in (start, start.graduate(learner))
        )
        return learner if after < before else None

    def _planner_of(self, model: Any) -> Planner:
        select = self.planner.committee.select if self.student is None else None
        return replace(self.planner, committee=Committee.of(model, select))

    def _planned(self, model: Any, data: Data) -> tuple[Planner, Plan]:
        """How to run a student. One of another kind may take and give other forms."""
        planner = self._planner_of(model)
        if self.student is None:
            return planner, replace(self.plan, mixture=Mixture())
        task = self.plan.task
        task = replace(task, output=None) if hasattr(task, "output") else task  # type: ignore[type-var]
        sample = data.sample(self.plan.schema.settling, self.plan.seed).inputs()
        plan = planner.learn(sample, task, None, self.options, self.plan.seed)[0]
        return planner, replace(plan, statistics=self.plan.statistics)

    def _measured(self, planner: Planner, plan: Plan, parts: Any, metric: Any) -> DistillReport:
        ensemble = planner.ensemble(plan)

        def student(data: Data) -> Any:
            return ensemble.run(planner.open(plan, data.inputs()), Mixture())

        teacher = self.planner.ensemble(self.plan)
        return DistillReport.of(evaluation.evaluate(self.planner, teacher, parts, metric, student))

    def _unmeasured(self, planner: Planner, plan: Plan, held: Data | None) -> DistillReport:
        """Without labels, a student must at least be nearer to the teacher than the original is."""
        if held is None:
            return DistillReport(self.plan, 0)
        targets = self.planner.ensemble(self.plan).run(held, self.plan.mixture).mean
        original, student = (
            _distance(own, its, held, targets)
            for own, its in ((self.planner, self.plan), (planner, plan))
        )
        refusal = None
        if not student < original and self.student is None:
            refusal = "on held-out inputs it is no nearer to the teacher than the original is"
        return DistillReport(
            self.plan, len(held), refusal=refusal, nearness=student / (original or 1)
        )

    def _original(self) -> Any:
        models = self.planner.committee.originals
        try:
            return deepcopy(models[0] if len(models) == 1 else list(models))
        except TypeError:  # an ONNX session, which nothing can change
            return models[0] if len(models) == 1 else list(models)


@atexit.register
def _forget_unfinished() -> None:
    while _unfinished:
        shutil.rmtree(_unfinished.popitem()[1], ignore_errors=True)


def _has_weights(model: Any) -> bool:
    return TorchModule.accepts(model) and next(model.parameters(), None) is not None


def _labels_digest(y: Any) -> str:
    """Each is a label, a row of them, a mask or its path."""
    each = (to_numpy(x) for x in (y.to_numpy() if hasattr(y, "to_numpy") else y))
    return digest(str([digest("", {"": x}) if x.size > 64 else x.tolist() for x in each]), {})


def _distance(planner: Planner, plan: Plan, data: Data, targets: Any) -> float:
    """From one plain pass to the teacher's outputs."""
    plan = replace(plan, task=plan.task.for_teaching())
    outcome = planner.ensemble(plan).run(planner.open(plan, data.inputs()), Mixture())
    outputs = (plan.task.teach(one)[0][0] for one in outcome.each())
    scale = np.asarray(getattr(plan.task, "spread", 1))
    return float(
        np.mean([(((a - b) / scale) ** 2).mean() for a, b in zip(outputs, targets, strict=True)])
    )
