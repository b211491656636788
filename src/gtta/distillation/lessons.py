"""The teacher's outputs. They are computed once, in shards on disk, and read as needed."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gtta import progress
from gtta.arrays import to_numpy
from gtta.inputs import Data
from gtta.inputs.pictures import Picture, is_picture, open_picture
from gtta.inputs.tables import Rows
from gtta.jobs import Job, Runner, spans
from gtta.plan import Mixture, Plan
from gtta.planning import Planner

_SPOOL_BYTES = 2**27
_SHARD_ROWS, _SHARD_OTHERS = (8192, 65_536), (16, 128)  # at first, and at most


class Teacher(NamedTuple):
    """As much of a `GTTA` as the teacher's pass needs."""

    planner: Planner
    plan_: Plan


@dataclass(frozen=True)
class Teaching:
    """A shard of the teacher's pass."""

    X: Any

    def __call__(self, tta: Teacher) -> pa.Table:
        plan = replace(tta.plan_, task=tta.plan_.task.for_teaching())
        ensemble = tta.planner.ensemble(plan)
        outcome = ensemble.run(tta.planner.open(plan, self.X), plan.mixture)
        alike = outcome.each() if isinstance(outcome.mean, list) else [outcome]
        tables = []
        for targets, weights in map(plan.task.teach, alike):
            tables.append(pa.table(_columns("target", targets) | _columns("weight", weights)))
        return pa.concat_tables(tables).combine_chunks()


def _columns(name: str, arrays: Any) -> dict[str, Any]:
    """Arrays of any shapes, one for each input."""
    if isinstance(arrays, np.ndarray):
        flat, shapes = arrays.ravel(), np.tile(np.array(arrays.shape[1:], int), (len(arrays), 1))
    else:
        flat, shapes = (
            np.concatenate([x.ravel() for x in arrays]),
            np.array([x.shape for x in arrays]),
        )
    ends, steps = np.append(0, shapes.prod(axis=1).cumsum()), np.arange(len(shapes) + 1)
    return {
        name: pa.LargeListArray.from_arrays(ends, flat.astype(np.float32)),
        f"{name}_shape": pa.LargeListArray.from_arrays(steps * shapes.shape[1], shapes.ravel()),
    }


class Lessons:
    def __init__(self, job: Job, name: str, data: Data, runner: Runner) -> None:
        cuts = spans(len(data), *(_SHARD_ROWS if isinstance(data, Rows) else _SHARD_OTHERS))
        shards = (Teaching(data.take(np.array(rows)).inputs()) for rows in cuts)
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
        homes = np.searchsorted(self._starts, rows, "right") - 1
        targets, weights = ([np.zeros(0)] * len(rows) for _ in range(2))
        for home in np.unique(homes):
            table, places = self._tables[home], np.flatnonzero(homes == home)
            for name, found in (("target", targets), ("weight", weights)):
                column, shapes = (table[key].chunk(0) for key in (name, f"{name}_shape"))
                flat, ends = column.values.to_numpy(), column.offsets.to_numpy()
                shapes = shapes.values.to_numpy().reshape(len(table), -1)
                for place, row in zip(places, rows[places] - self._starts[home], strict=True):
                    found[place] = flat[ends[row] : ends[row + 1]].reshape(shapes[row])
        return targets, weights


def _check_room(folder: Path, needed: float) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"The teacher's outputs need {needed / 2**30:,.1f} GiB in {folder}, which has "
            f"{free / 2**30:,.1f} GiB free. Use fewer inputs, or name another folder."
        )


def spooled(units: Iterator[tuple[Any, Any]], folder: Path) -> tuple[list[Any], list[Any] | None]:
    """A stream's inputs and labels, as arrays that lie on disk and can be read in any order."""
    items: list[Any] = []
    labels: list[Any] = []
    waiting: list[tuple[list[Any], int]] = []
    held, are_pictures = 0, False

    def flush() -> None:
        path = folder / f"{secrets.token_hex(8)}.bytes"
        arrays = [np.ascontiguousarray(own[place]) for own, place in waiting]
        with path.open("wb") as file:
            for array in arrays:
                file.write(array.data.cast("B") if array.size else b"")
                file.write(bytes(-array.nbytes % 8))
        mapped, start = np.memmap(path, mode="r"), 0
        for (own, place), array in zip(waiting, arrays, strict=True):
            own[place] = np.ndarray(array.shape, array.dtype, mapped, start)
            start += array.nbytes + -array.nbytes % 8
        waiting.clear()

    for pair in units:
        are_pictures = is_picture(pair[0])
        for own, part in zip((items, labels), pair, strict=True):
            part = open_picture(part) if is_picture(part) else part
            own.append(None if part is None else to_numpy(part))
            if np.ndim(own[-1]) and own[-1].size > 64:
                waiting.append((own, len(own) - 1))
                held += own[-1].nbytes
        if held > _SPOOL_BYTES:
            held = 0
            flush()
    items = list(map(Picture, items)) if are_pictures else items
    return items, None if all(label is None for label in labels) else labels


def mean_of(lessons: Sequence[Lessons], rows: np.ndarray) -> tuple[list[Any], list[Any]]:
    targets, weights = (
        [sum(own) / len(own) for own in zip(*each, strict=True)]
        for each in zip(*(one.take(rows) for one in lessons), strict=True)
    )
    return targets, weights


def distance(planner: Planner, plan: Plan, data: Data, targets: Any) -> float:
    """The mean squared one, from a model's plain pass to the teacher's outputs."""
    plan = replace(plan, task=plan.task.for_teaching())
    outcome = planner.ensemble(plan).run(planner.open(plan, data.inputs()), Mixture())
    pairs = zip((plan.task.teach(one)[0][0] for one in outcome.each()), targets, strict=True)
    scale = np.asarray(getattr(plan.task, "spread", 1))
    return float(np.mean([(((a - b) / scale) ** 2).mean() for a, b in pairs]))


def most_distinct(lessons: Sequence[Lessons], rows: np.ndarray) -> list[Lessons]:
    """Damage makes a classifier's outputs alike. A teacher that still suffers so is left out."""

    def spread(one: Lessons) -> float:
        flat = (x.reshape(len(x), -1) for x in one.take(rows)[0])
        return np.hstack([x[:, :: x.shape[1] // 512 | 1] for x in flat]).var(axis=1).sum()

    spreads = np.array(list(map(spread, lessons)))
    return [one for one, own in zip(lessons, spreads, strict=True) if own >= 0.9 * spreads.max()]
