"""The teacher's outputs. They are computed once, in shards on disk, and read as needed."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gtta.core import progress
from gtta.core.data import Data
from gtta.core.plan import Mixture, Plan
from gtta.core.types import ArrayEach, Taught
from gtta.jobs.job import Job, Runner, spans
from gtta.tuning.planner import Planner

COMPARED = 256  # inputs, on which outputs are set beside the teacher's


class Teacher(NamedTuple):
    """As much of a `GTTA` as the teacher's pass needs."""

    planner: Planner
    plan_: Plan


@dataclass(frozen=True)
class TeacherShard:
    """A shard of the teacher's pass."""

    X: Any

    def __call__(self, tta: Teacher) -> pa.Table:
        plan = replace(tta.plan_, task=tta.plan_.teaching.for_teaching())
        engine = tta.planner.engine(plan)
        outcome = engine.run(tta.planner.open(plan, self.X), plan.mixture)
        tables = []
        for targets, weights in map(plan.teaching.teach, outcome.alike()):
            tables.append(pa.table(_columns("target", targets) | _columns("weight", weights)))
        return pa.concat_tables(tables).combine_chunks()


def _columns(name: str, arrays: ArrayEach) -> dict[str, pa.Array]:
    """Arrays of any shapes, one for each input."""
    if isinstance(arrays, np.ndarray):
        flat, shapes = arrays.ravel(), np.tile(np.array(arrays.shape[1:], int), (len(arrays), 1))
    else:
        flat, shapes = (
            np.concatenate([x.ravel() for x in arrays]),
            np.array([x.shape for x in arrays]),
        )
    ends, steps = np.append(0, shapes.prod(axis=1).cumsum()), np.arange(len(shapes) + 1)
    # Maps are large, and a few numbers may have a mean so high that they need every digit.
    dtype = np.float32 if shapes.shape[1] > 1 else np.float64
    return {
        name: pa.LargeListArray.from_arrays(ends, flat.astype(dtype)),
        f"{name}_shape": pa.LargeListArray.from_arrays(steps * shapes.shape[1], shapes.ravel()),
    }


class TeacherOutputs:
    def __init__(self, job: Job, name: str, data: Data, runner: Runner) -> None:
        cuts = spans(len(data), *data.shard_sizes)
        shards = (TeacherShard(data.take(np.array(rows)).inputs()) for rows in cuts)
        self._tables: list[pa.Table] = []
        with progress.bar("The teacher's pass", len(data)) as advance:
            for table in job.results(name, shards, runner):
                if not self._tables and not job.is_resumed:
                    _check_room(job.folder, table.nbytes * (len(data) / len(table) - 1))
                self._tables.append(table)
                advance(len(table))
        self._starts = np.cumsum([0, *map(len, self._tables)])

    def take(self, rows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each row's target, and its weights."""
        shards = np.searchsorted(self._starts, rows, "right") - 1
        targets, weights = ([np.zeros(0)] * len(rows) for _ in range(2))
        for shard in np.unique(shards):
            table, places = self._tables[shard], np.flatnonzero(shards == shard)
            for name, found in (("target", targets), ("weight", weights)):
                column, shapes = (table[key].chunk(0) for key in (name, f"{name}_shape"))
                flat, ends = column.values.to_numpy(), column.offsets.to_numpy()
                shapes = shapes.values.to_numpy().reshape(len(table), -1)
                for place, row in zip(places, rows[places] - self._starts[shard], strict=True):
                    found[place] = flat[ends[row] : ends[row + 1]].reshape(shapes[row])
        return targets, weights


def _check_room(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The teacher's outputs need {needed / 2**30:,.1f} GiB in {folder}, which has "
            f"{free / 2**30:,.1f} GiB free. Use fewer inputs, or name another folder."
        )


def mean_of(teachers: Sequence[TeacherOutputs], rows: np.ndarray) -> Taught:
    targets, weights = (
        [sum(own[1:], own[0]) / len(own) for own in zip(*each, strict=True)]
        for each in zip(*(one.take(rows) for one in teachers), strict=True)
    )
    return targets, weights


def distance(planner: Planner, plan: Plan, data: Data, targets: ArrayEach) -> float:
    """The mean squared one, from a model's plain pass to the teacher's outputs."""
    pairs = zip(_plain_targets(planner, plan, data), targets, strict=True)
    return float(np.mean([np.mean((ours - theirs) ** 2) for ours, theirs in pairs]))


def some_outputs(planner: Planner, plan: Plan, data: Data) -> np.ndarray | None:
    """Of the plain pass, by which a job notices a change that the made-up inputs do not show."""
    if plan.fingerprint is None:  # the model may answer at random
        return None
    sample = data.sample(int(np.clip(len(data) // 8, 1, COMPARED)), plan.seed)
    each = (np.ravel(x).astype(float) for x in _plain_targets(planner, plan, sample))
    return np.concatenate([x[:: len(x) // 16 + 1] for x in each])


def _plain_targets(planner: Planner, plan: Plan, data: Data) -> Iterator[np.ndarray]:
    plan = replace(plan, task=plan.teaching.for_teaching())
    outcome = planner.engine(plan).run(planner.open(plan, data.inputs()), Mixture())
    return (plan.teaching.teach(one)[0][0] for one in outcome.each())
