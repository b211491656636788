"""The one loop that runs a plan: batching, early exit and progress. It does no arithmetic."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gtta import progress
from gtta.arrays import Array, namespace, to_numpy
from gtta.committee import Respond
from gtta.errors import GTTAWarning, some
from gtta.inputs import Batch, Data
from gtta.plan import Mixture, Plan
from gtta.tasks import Task
from gtta.tasks.reducers import Outcome
from gtta.views import Plain, View
from gtta.views.base import Sampler

# For some rows and views: outputs of shape (passes, rows, ...), with the view of each pass.
Fetch = Callable[[np.ndarray, Sequence[View]], Iterator[tuple[np.ndarray, Array]]]

_PASSES_PER_CALL = 4  # with many inputs; fewer inputs get more passes into each call


def combine(task: Task, mixture: Mixture, positions: np.ndarray, fetch: Fetch) -> Outcome:
    """Run a mixture on the inputs at `positions`, whether a model or a cache gives the outputs."""
    views = [step.view for step in mixture.steps]
    weights = np.array([step.weight / step.view.n for step in mixture.steps])
    temperatures = np.array([step.temperature for step in mixture.steps])
    plain = np.array([view == Plain() for view in views])
    reducer = task.reducer(len(positions), mixture.agreement_scales)

    def run(rows: np.ndarray, first: int, last: int) -> None:
        for sources, outputs in fetch(rows, views[first:last]):
            steps = sources + first
            finite = reducer.add(
                rows, task.temper(outputs, temperatures[steps]), weights[steps], steps
            )
            if plain[steps].any():
                refuse_not_finite(positions[rows][~to_numpy(finite)[plain[steps]].all(axis=0)])

    rows = np.arange(len(positions))
    if mixture.exit_margin is None:
        run(rows, 0, len(views))
    else:
        run(rows, 0, 1)
        rows = rows[~(to_numpy(task.margin(reducer.moments()[0])) >= mixture.exit_margin)]
        if len(rows):
            run(rows, 1, len(views))
    outcome = reducer.finish()
    refuse_not_finite(positions[outcome.failed == outcome.passes])
    return outcome


def refuse_not_finite(positions: np.ndarray) -> None:
    if len(positions):
        raise ValueError(
            f"The model returned NaN or infinity for input {some(positions)} (counted from 0). "
            "Check that input for gaps or values that the model cannot take."
        )


class Ensemble:
    def __init__(self, plan: Plan, respond: Respond, batch_size: int | None) -> None:
        self.plan, self.respond, self.batch_size = plan, respond, batch_size
        self._samplers: dict[View, Sampler] = {}

    def run(self, data: Data, mixture: Mixture) -> Outcome:
        task, size = self.plan.task, self.batch_size or data.batch_size
        # A reducer that keeps every output gets fewer inputs at a time, so memory stays level.
        keeps = task.combine == "median" or mixture.agreement_scales is not None
        per_input = mixture.passes if keeps else min(mixture.passes, _PASSES_PER_CALL)
        outcomes, positions = [], []
        with progress.bar("Predicting", len(data)) as advance:
            for batch in data.batches(max(size // per_input, 1)):
                outcomes.append(combine(task, mixture, batch.positions, self._fetch(batch, size)))
                positions.append(batch.positions)
                advance(len(batch))
        outcome = Outcome(
            *map(np.concatenate, zip(*(vars(o).values() for o in outcomes), strict=True))
        )
        if outcome.failed.any():
            warnings.warn(
                not_finite_note(np.concatenate(positions)[outcome.failed > 0]), GTTAWarning, 3
            )
        return outcome

    def outputs(self, data: Data, views: Sequence[View]) -> dict[View, np.ndarray | Exception]:
        """Every pass of each view, as (passes, inputs, ...), or the error that the view caused."""
        size = self.batch_size or data.batch_size
        parts: dict[View, list[np.ndarray]] = {view: [] for view in views}
        errors: dict[View, Exception] = {}
        with progress.bar("Trying views", len(data) * sum(view.n for view in parts)) as advance:
            for batch in data.batches(max(size // _PASSES_PER_CALL, 1)):
                fetch, rows = self._fetch(batch, size), np.arange(len(batch))
                for view in (view for view in parts if view not in errors):
                    try:
                        calls = [to_numpy(outputs).copy() for _, outputs in fetch(rows, [view])]
                        parts[view].append(np.concatenate(calls))
                    except Exception as error:
                        if view == Plain():
                            raise
                        errors[view] = error
                    advance(len(batch) * view.n)
        return {
            view: errors.get(view) or np.concatenate(parts.pop(view), axis=1)
            for view in list(parts)
        }

    def _fetch(self, whole: Batch, size: int) -> Fetch:
        def fetch(rows: np.ndarray, views: Sequence[View]) -> Iterator[tuple[np.ndarray, Array]]:
            batch = whole if len(rows) == len(whole) else whole.take(rows)
            for call in _calls([view.n for view in views], max(size // len(batch), 1)):
                parts = [self._candidates(batch, views[place], draws) for place, draws in call]
                candidates = parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)
                del parts
                sources = np.array([place for place, draws in call for _ in draws])
                yield sources, self.respond(batch, candidates)

        return fetch

    def _candidates(self, batch: Batch, view: View, draws: range) -> Array:
        if view not in self._samplers:
            self._samplers[view] = view.sampler(self.plan.statistics, self.plan.seed)
        candidates = self._samplers[view](batch, draws)
        return candidates if view == Plain() else batch.constrain(candidates, view.bounded)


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
