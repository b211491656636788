"""The one loop that runs a plan: batching, early exit and progress. It does no arithmetic."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

import numpy as np

from gtta.core import progress
from gtta.core.arrays import all_to_numpy, namespace, to_numpy
from gtta.core.data import Batch, Data, Passes
from gtta.core.errors import GTTAWarning, is_out_of_memory, is_refusal, some
from gtta.core.pending import on_host
from gtta.core.plan import Mixture, Plan
from gtta.core.reducers import Outcome
from gtta.core.task import Task
from gtta.core.types import Array
from gtta.core.view import Plain, Sampler, View

_Result = TypeVar("_Result")
Respond = Callable[[Batch, Array], Array]  # candidates to outputs, both (passes, inputs, ...)


# For some rows and views: their passes, a few at a time, with the view of each.
Fetch = Callable[[np.ndarray, Sequence[View]], Iterator[tuple[np.ndarray, Passes]]]


def combine(task: Task, mixture: Mixture, positions: np.ndarray, fetch: Fetch) -> Outcome:
    """Run a mixture on the inputs at `positions`, whether a model or a cache gives the outputs."""
    task = task.with_options(mixture.is_plain, dict(mixture.options))
    views = [step.view for step in mixture.steps]
    weights = np.array([step.weight / step.view.n for step in mixture.steps])
    temperatures = np.array([step.temperature for step in mixture.steps])
    plain = np.array([isinstance(view, Plain) for view in views])
    reducer = task.reducer(len(positions), mixture.agreement_scales)
    rows, done = np.arange(len(positions)), 0
    for until, margin in (*mixture.exits, (len(views), None)):
        for sources, passes in fetch(rows, views[done:until]):
            steps = sources + done
            outputs = task.temper(passes.outputs, temperatures[steps])
            finite = reducer.add(rows, outputs, weights[steps], steps, passes.covered)
            if plain[steps].any():
                refuse_not_finite(positions[rows][~finite()[plain[steps]].all(axis=0)])
        if margin is not None:
            so_far = task.rescaled(reducer.moments()[0], mixture.scaling)
            rows, done = rows[~(to_numpy(task.margin(so_far))[rows] >= margin)], until
            if not len(rows):
                break
    outcome = task.fused(reducer.finish())
    refuse_not_finite(positions[outcome.failed == outcome.passes])
    if mixture.is_plain and not mixture.scaling:
        return outcome
    return replace(outcome, mean=task.rescaled(outcome.mean, mixture.scaling))


def refuse_not_finite(positions: np.ndarray) -> None:
    if len(positions):
        raise ValueError(
            f"The model returned NaN or infinity for input {some(positions)} (counted from 0). "
            "Check that input for gaps or values that the model cannot take, and that a model of "
            "probabilities gives none outside 0 to 1."
        )


class Engine:
    def __init__(self, plan: Plan, respond: Respond) -> None:
        self.plan, self.respond = plan, respond
        self._samplers: dict[View, Sampler] = {}
        self._align = plan.schema.aligner(plan.seed)
        self._fits = np.inf  # the most candidates in one call that memory is known to allow

    def run(self, data: Data, mixture: Mixture) -> Outcome:
        task = self.plan.task
        # A reducer that keeps every output gets fewer inputs at a time, so memory stays level.
        keeps = task.keeps_outputs or mixture.agreement_scales is not None
        # Few inputs stay after an early exit, so a batch starts with as many as one call takes.
        first = Mixture(mixture.steps[: mixture.exits[0][0]]) if mixture.exits else mixture
        per_input = mixture.passes if keeps else min(first.passes, data.passes_per_call)

        def work(batch: Batch, fetch: Fetch) -> Outcome:
            if mixture.exits and len(data) * mixture.passes <= data.free_candidates:
                fetch = _in_one_call(fetch, len(batch), [step.view for step in mixture.steps])
            return combine(task, mixture, batch.positions, fetch).mapped(batch.in_own_order)

        outcome = task.gather(len(data), self._each_batch("Predicting", data, per_input, work))
        if outcome.failed.any():
            warnings.warn(not_finite_note(data.positions[outcome.failed > 0]), GTTAWarning, 3)
        return outcome

    def one_pass(self, batch: Batch, view: View, draw: int) -> Passes:
        outputs = self.respond(batch, self.candidates(batch, view, range(draw, draw + 1)))
        return self._align(batch, view, draw, outputs[0]) if self._align else Passes(outputs)

    def outputs(self, data: Data, views: Sequence[View]) -> dict[View, Passes | Exception]:
        """Every pass of each view, on a sample of any pixels, or the model's refusal of it."""
        errors: dict[View, Exception] = {}

        def record(batch: Batch, fetch: Fetch, view: View) -> Passes:
            outputs, covered, partly = [], [], False
            for _, passes in fetch(np.arange(len(batch)), [view]):
                xp, partly = namespace(passes.outputs), partly or passes.covered is not None
                outputs.append(batch.condense(passes.outputs))
                shown = passes.covered
                if shown is not None:
                    shown = batch.condense(xp.broadcast_to(shown, passes.outputs.shape))
                covered.append(xp.ones_like(outputs[-1], dtype=xp.bool) if shown is None else shown)
            return Passes(xp.concat(outputs), xp.concat(covered) if partly else None)

        def work(batch: Batch, fetch: Fetch) -> dict[View, Passes]:
            recorded = {}
            for view in (view for view in views if view not in errors):
                try:
                    recorded[view] = record(batch, fetch, view)
                except Exception as error:
                    if view == Plain() or not is_refusal(error):
                        raise
                    errors[view] = error
            outputs = on_host([passes.outputs for passes in recorded.values()])
            covered = all_to_numpy([passes.covered for passes in recorded.values()])
            return {
                view: Passes(own, shown if shown.ndim else None)
                for view, own, shown in zip(recorded, outputs, covered, strict=True)
            }

        per_input = min(max(view.n for view in views), data.passes_per_call)
        rows, parts = zip(*self._each_batch("Trying views", data, per_input, work), strict=True)
        order = np.argsort(np.concatenate(rows), kind="stable")
        return {
            view: errors.get(view) or join_passes([part.pop(view) for part in parts], order)
            for view in views
        }

    def _each_batch(
        self, title: str, data: Data, per_input: int, work: Callable[[Batch, Fetch], _Result]
    ) -> Iterator[tuple[np.ndarray, _Result]]:
        """The result for each batch, after the places of its inputs in the data."""
        with progress.bar(title, data.extent) as advance:
            for whole in data.batches(max(data.batch_size // per_input, 1)):
                waiting = [whole]
                while waiting:
                    batch = waiting.pop()
                    size = max(int(min(data.batch_size, self._fits) / batch.bulk), 1)
                    if len(batch) > size:
                        waiting += map(batch.take, np.array_split(np.arange(len(batch)), 2)[::-1])
                        continue
                    try:
                        result = work(batch, self._fetch(batch, size))
                    except Exception as error:
                        if size == 1 or not is_out_of_memory(error):
                            raise
                        self._fits = size // 2 * batch.bulk
                        waiting.append(batch)
                        continue
                    yield np.searchsorted(data.positions, batch.positions), result
                    advance(batch.extent)

    def _fetch(self, whole: Batch, size: int) -> Fetch:
        def fetch(rows: np.ndarray, views: Sequence[View]) -> Iterator[tuple[np.ndarray, Passes]]:
            batch = whole if len(rows) == len(whole) else whole.take(rows)
            for call in _calls([view.n for view in views], max(size // len(batch), 1)):
                parts = [(self.candidates(batch, views[i], draws), i, draws) for i, draws in call]
                # A turn or a new size changes an image's shape, and then needs a call of its own.
                for _, alike in groupby(parts, lambda part: part[0].shape[1:]):
                    arrays, places, spans = zip(*alike, strict=True)
                    joined = arrays[0] if len(arrays) == 1 else namespace(arrays[0]).concat(arrays)
                    outputs = self.respond(batch, joined)
                    passes = [
                        (i, draw) for i, own in zip(places, spans, strict=True) for draw in own
                    ]
                    if self._align:
                        for (place, draw), output in zip(passes, outputs, strict=True):
                            yield np.array([place]), self._align(batch, views[place], draw, output)
                    else:
                        yield np.array([place for place, _ in passes]), Passes(outputs)

        return fetch

    def candidates(self, batch: Batch, view: View, draws: range) -> Array:
        if (sampler := self._samplers.get(view)) is None:
            sampler = self._samplers[view] = view.sampler(self.plan.statistics, self.plan.seed)
        candidates = sampler(batch, draws)
        return candidates if isinstance(view, Plain) else batch.constrain(candidates, view.bounded)


def _in_one_call(fetch: Fetch, count: int, views: Sequence[View]) -> Fetch:
    """Runs every view now. An early exit then only leaves outputs unused."""
    whole = np.concatenate([passes.outputs for _, passes in fetch(np.arange(count), views)])
    own = dict(zip(views, np.split(whole, np.cumsum([view.n for view in views])), strict=False))

    def served(rows: np.ndarray, some: Sequence[View]) -> Iterator[tuple[np.ndarray, Passes]]:
        sources = np.arange(len(some)).repeat([view.n for view in some])
        yield sources, Passes(np.concatenate([own[view] for view in some])[:, rows])

    return served


def join_passes(parts: Sequence[Passes], order: np.ndarray) -> Passes:
    outputs = np.concatenate([part.outputs for part in parts], axis=1)[:, order]
    if all(part.covered is None for part in parts):
        return Passes(outputs)
    covered = [np.ones(p.outputs.shape, bool) if p.covered is None else p.covered for p in parts]
    return Passes(outputs, np.concatenate(covered, axis=1)[:, order])


def not_finite_note(positions: np.ndarray) -> str:
    return (
        f"Some views made the model return NaN or infinity for input {some(positions)} (counted "
        "from 0). Those views were left out for those inputs."
    )


def _calls(counts: list[int], size: int) -> Iterator[list[tuple[int, range]]]:
    """Cut the passes of all views into calls of `size`, each a list of (view, its draws)."""
    ends = np.cumsum(counts).tolist()
    for start in range(0, ends[-1], size):
        spans = (
            range(max(start - end + count, 0), min(start + size - end + count, count))
            for count, end in zip(counts, ends, strict=True)
        )
        yield [(place, draws) for place, draws in enumerate(spans) if draws]
