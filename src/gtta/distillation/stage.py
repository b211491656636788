"""The stage behind `distill`: its inputs, its job, and the check on the student."""

import atexit
import os
import shutil
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from gtta import evaluation, progress
from gtta.arrays import by_row, to_numpy
from gtta.distillation.lessons import COMPARED, distance
from gtta.distillation.spool import spooled
from gtta.distillation.students import Labelled, School
from gtta.files.bundles import digest
from gtta.inputs import Data
from gtta.jobs import Job, Runner, identity_of
from gtta.models import adapt
from gtta.models.export import check_exportable, export
from gtta.plan import Mixture
from gtta.report import DistillReport
from gtta.splits import hold_out

_LEAST_COMPARED = 50
# Of interrupted runs that named no folder, so that the same call resumes within this process.
_unfinished: dict[str, str] = {}


def distill(
    school: School,
    X: Any,
    labelled: tuple[Any, Any] | None,
    validation: Any,
    metric: Any,
    folder: str | os.PathLike[str] | None,
    runner: Runner | None,
    out: Path | None,
) -> tuple[Any, DistillReport]:
    """`validation` gives parts, as `evaluate` takes them."""
    if out:
        check_exportable(school.start, out)
    plan, near = school.plan, Path(folder).resolve().parent if folder else None
    with TemporaryDirectory(prefix=".partial-", dir=near, ignore_cleanup_errors=True) as spool:
        data, held = _opened(school, X, None, Path(spool))[0], None
        known = labelled and _opened(school, labelled[0], labelled[1], Path(spool))
        if known and known[1] is None:
            raise ValueError("`labelled` needs labels. Pass (X, y).")
        if not validation and plan.task.compares and len(data) >= _LEAST_COMPARED:
            share = np.clip(0.1 * len(data), 15, COMPARED) / len(data)
            data, held = map(data.take, hold_out(len(data), None, [share], plan.seed))
        identity = _identity(school, data, known)
        with Job(folder or _temporary_folder(identity), identity) as job, progress.shown():
            student = school.train(job, runner, data, known)
            if validation:
                report = _measured(school, student, data, validation, metric)
            else:
                report = _compared(school, student, held) if held else DistillReport(plan, 0)
            # Within the job, so that the training is not lost if this fails.
            student = _copy_of_original(school) if report.refusal else student
            is_of_that_kind = school.student is None and not isinstance(student, list)
            if out and (is_of_that_kind or not report.refusal):
                export(student, out)
                report = replace(report, saved=out)
    return student, report


def _opened(school: School, X: Any, y: Any, spool: Path) -> Labelled:
    plan, own = school.plan, None
    # A transcript is for the whole of its recording, so a labelled one is not cut.
    if (y is None or plan.schema.parts(X)) and (units := plan.schema.units(X)):
        X, own = spooled(units, spool)
        if y is None:  # a loader may shuffle, and a resumed job needs the same order
            order = np.argsort(school.planner.open(plan, X).hashes(), kind="stable")
            X, own = [X[row] for row in order], own and [own[row] for row in order]
    data = school.planner.open(plan, X)
    return data, next((labels for labels in (y, own, data.labels) if labels is not None), None)


def _identity(school: School, data: Data, known: Labelled | None) -> dict[str, Any]:
    student = school.student
    if student is not None:
        student = type(student).__name__ if school.refitter else adapt(student).digest()
    return identity_of(school.planner, school.plan) | {
        "student": student,
        "input": digest("", {"X": data.hashes()}),
        "labelled input": known and digest(_labels_digest(known[1]), {"X": known[0].hashes()}),
        "setting": repr((school.weighted, school.epochs, school.rate)),
    }


def _labels_digest(y: Any) -> str:
    """Each is a label, a row of them, a mask or its path."""
    each = (to_numpy(x) for x in by_row(y))
    return digest(str([digest("", {"": x}) if x.size > 64 else x.tolist() for x in each]), {})


def _temporary_folder(identity: dict[str, Any]) -> str:
    if (key := repr(identity)) not in _unfinished or not Path(_unfinished[key]).exists():
        _forget_unfinished()
        _unfinished[key] = mkdtemp(prefix="gtta-")
    return _unfinished[key]


@atexit.register
def _forget_unfinished() -> None:
    while _unfinished:
        shutil.rmtree(_unfinished.popitem()[1], ignore_errors=True)


def _measured(school: School, student: Any, data: Data, parts: Any, metric: Any) -> DistillReport:
    planner, plan = school.planned(student, data)
    ensemble, teacher = planner.ensemble(plan), school.planner.ensemble(school.plan)

    def run(part: Data) -> Any:
        return ensemble.run(planner.open(plan, part.inputs()), Mixture())

    return DistillReport.of(evaluation.evaluate(school.planner, teacher, parts, metric, run))


def _compared(school: School, student: Any, held: Data) -> DistillReport:
    """Without labels, a student must at least be nearer to the teacher than the original is."""
    plan = school.plan
    targets = school.planner.ensemble(plan).run(held, plan.mixture).mean
    before, after = (
        distance(planner, own, held, targets)
        for planner, own in ((school.planner, plan), school.planned(student, held))
    )
    refusal = None
    if not after < before and school.student is None:
        refusal = "on held-out inputs it is no nearer to the teacher than the original is"
    return DistillReport(plan, len(held), refusal=refusal, nearness=after / (before or 1))


def _copy_of_original(school: School) -> Any:
    models = list(school.planner.committee.originals)
    with suppress(TypeError):  # an ONNX session cannot be copied, nor changed
        models = deepcopy(models)
    return models[0] if len(models) == 1 else models
