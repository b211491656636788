"""The stage behind `distill`: its inputs, its job, and the check on the student."""

import atexit
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from gtta.core import progress
from gtta.core.arrays import by_row, to_numpy
from gtta.core.data import Data
from gtta.core.plan import Mixture, Plan
from gtta.core.reducers import Outcome
from gtta.core.splits import check_some_weight, hold_out, read_weights
from gtta.core.types import ArrayEach, FilePath, Inputs, Labels, MetricLike
from gtta.distillation.distiller import Distiller, Examples
from gtta.distillation.teacher import COMPARED, some_outputs
from gtta.files.bundles import digest
from gtta.files.ownership import scratch
from gtta.jobs.job import Job, Runner, identity_of
from gtta.models.adapter import adapt
from gtta.models.export import check_exportable, export
from gtta.report.student import DistillReport
from gtta.stages.arguments import Weighted
from gtta.stages.evaluate import OpenedPart, evaluate
from gtta.tuning.planner import Planner

_LEAST_HELD_FROM = 50  # of fewer inputs, none can be spared
# Of interrupted runs that named no folder, so that the same call resumes within this process.
_unfinished: dict[str, str] = {}


def distill(
    distiller: Distiller,
    unlabelled: Weighted,
    labelled: Weighted | None,
    validation: Iterable[OpenedPart] | None,
    metric: MetricLike | None,
    folder: FilePath | None,
    runner: Runner | None,
    out: Path | None,
) -> tuple[object, DistillReport]:
    """The inputs come as (X, y, weights). `validation` gives parts, as `evaluate` takes them."""
    if out:
        check_exportable(distiller.start, out)
    plan, near = distiller.plan, Path(folder).resolve().parent if folder else None
    with scratch(near) as disk_cache:
        new, held = _opened(distiller, disk_cache, *unlabelled), None
        known = labelled and _opened(distiller, disk_cache, *labelled)
        if known and known.y is None:
            raise ValueError("`labelled` needs labels. Pass (X, y).")
        if not validation and (count := len(new.data)) >= _LEAST_HELD_FROM:
            share = np.clip(0.1 * count, 15, COMPARED) / count
            new, held = map(new.take, hold_out(count, None, [share], plan.seed))
        identity = _identity(distiller, new, known)
        with Job(folder or _temporary_folder(identity), identity, out) as job, progress.shown():
            student = distiller.train(job, runner, new, known)
            if validation:
                report = _measured(distiller, student, new.data, validation, metric)
            else:
                report = _compared(distiller, student, (held or new).data, is_held_out=bool(held))
            if report.refusal:
                return _copy_of_original(distiller), report
            report = replace(report, notes=(*_not_kept(distiller, student), *report.notes))
            if out:  # within the job, so that the training is not lost if this fails
                export(student, out)
                report = replace(report, saved=out)
    return student, report


def _opened(
    distiller: Distiller, disk_cache: Path, X: Inputs, y: Labels | None, weights: Labels | None
) -> Examples:
    plan, own = distiller.plan, None
    # A transcript is for the whole of its recording, so a labelled one is not cut.
    if (y is None or plan.schema.parts(X)) and (stored := plan.schema.on_disk(X, disk_cache)):
        X, own = stored
        weights = read_weights(weights, len(X))
        if y is None:  # a loader may shuffle, and a resumed job needs the same order
            order = np.argsort(distiller.planner.open(plan, X).hashes(), kind="stable")
            X, own = [X[row] for row in order], own and [own[row] for row in order]
            weights = None if weights is None else weights[order]
    data = distiller.planner.open(plan, X)
    check_some_weight(weights := read_weights(weights, len(data)))
    y = next((labels for labels in (y, own, data.labels) if labels is not None), None)
    return Examples(data, y, None if weights is None else weights / weights.mean())


def _identity(distiller: Distiller, new: Examples, known: Examples | None) -> dict[str, object]:
    student = distiller.student
    if student is not None:
        student = type(student).__name__ if distiller.refitter else adapt(student).digest()
    return identity_of(distiller.planner, distiller.plan) | {
        "student": student,
        "input": _digest("", new),
        "model: its outputs on some inputs": some_outputs(
            distiller.planner, distiller.plan, new.data
        ),
        "labelled input": known and _digest(_labels_digest(known.y), known),
        "setting": repr((distiller.weighted, distiller.epochs, distiller.rate)),
    }


def _digest(text: str, examples: Examples) -> str:
    weights = {} if examples.weights is None else {"weights": examples.weights}
    return digest(text, {"X": examples.data.hashes()} | weights)


def _labels_digest(y: Labels) -> str:
    """Each is a label, a row of them, a mask or its path."""
    each = (to_numpy(x) for x in by_row(y))
    return digest(str([digest("", {"": x}) if x.size > 64 else x.tolist() for x in each]), {})


def _temporary_folder(identity: dict[str, object]) -> str:
    if (key := repr(identity)) not in _unfinished or not Path(_unfinished[key]).exists():
        _forget_unfinished()
        _unfinished[key] = mkdtemp(prefix="gtta-")
    return _unfinished[key]


@atexit.register
def _forget_unfinished() -> None:
    while _unfinished:
        shutil.rmtree(_unfinished.popitem()[1], ignore_errors=True)


def _measured(
    distiller: Distiller,
    student: object,
    data: Data,
    parts: Iterable[OpenedPart],
    metric: MetricLike | None,
) -> DistillReport:
    planner, plan = distiller.planned(student, data)
    engine, teacher = planner.engine(plan), distiller.planner.engine(distiller.plan)

    def run(part: Data) -> Outcome:
        return engine.run(planner.open(plan, part.inputs()), Mixture())

    return DistillReport.of(evaluate(distiller.planner, teacher, parts, metric, run))


def _compared(
    distiller: Distiller, student: object, data: Data, is_held_out: bool
) -> DistillReport:
    """Without labels, a student must at least be nearer to the teacher than the original is."""
    plan, task = distiller.plan, distiller.plan.teaching.for_teaching()

    def results(planner: Planner, own: Plan, mixture: Mixture) -> ArrayEach:
        own = replace(own, task=own.teaching.for_teaching())
        return planner.engine(own).run(planner.open(own, data.inputs()), mixture).mean

    taught = results(distiller.planner, plan, plan.mixture)
    before, after = (
        np.mean(list(map(task.distance, results(*one, Mixture()), taught)))
        for one in ((distiller.planner, plan), distiller.planned(student, data))
    )
    where = "held-out inputs" if is_held_out else "the inputs that it learned from"
    refusal = f"on {where} it is no nearer to the teacher than the original is"
    note = (
        f"With fewer than {_LEAST_HELD_FROM} inputs none could be held out, so the student was "
        "checked only on those that it learned from."
    )
    notes, nearness = () if is_held_out else (note,), float(after / (before or 1))
    return DistillReport(
        plan, len(data), notes, refusal=None if after < before else refusal, nearness=nearness
    )


def _not_kept(distiller: Distiller, student: object) -> Iterator[str]:
    """What a student of another kind lacks, and no training gives it."""
    if distiller.student is not None:
        wanted, own = (
            distiller.planner.ensemble.output_specs[0].objective,
            adapt(student).output_spec.objective,
        )
        if wanted.threshold not in (None, own.threshold):
            yield f"The student has no threshold of {wanted.threshold:.3g}: apply that yourself."
        if wanted.monotone and not own.monotone:
            yield "The student has no monotone constraints, where the original has."


def _copy_of_original(distiller: Distiller) -> object:
    models = list(distiller.planner.ensemble.originals)
    with suppress(TypeError):  # an ONNX session cannot be copied, nor changed
        models = deepcopy(models)
    return models[0] if len(models) == 1 else models
