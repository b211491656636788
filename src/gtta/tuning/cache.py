"""Every candidate's outputs on the validation inputs, so that the search needs no model."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gtta.core.arrays import spread_over
from gtta.core.data import Data, Passes
from gtta.core.engine import Engine, combine, not_finite_note, refuse_not_finite
from gtta.core.plan import Mixture
from gtta.core.reducers import Outcome
from gtta.core.view import Plain, View


class Cache:
    """`members` gives, for each input, the place of the ensemble that answers for it."""

    def __init__(
        self, engines: Sequence[Engine], data: Data, members: np.ndarray | None = None
    ) -> None:
        self.engines, self.data, self.plan = engines, data, engines[0].plan
        self.members = np.zeros(len(data), int) if members is None else members
        self.task = self.plan.task
        self.outputs: dict[View, np.ndarray] = {}  # (passes, inputs, ...)
        self.covered: dict[View, np.ndarray] = {}  # of the views that leave pixels out
        self.errors: dict[View, Exception] = {}
        self.anchor: View = Plain()  # it stands in wherever another view has no output
        self._done: dict[View, np.ndarray] = {}
        self._failed = np.zeros(len(data), bool)
        self._results: dict[Mixture, Outcome] = {}
        self._means: dict[tuple[View, float], np.ndarray] = {}

    def fill(self, views: Sequence[View], rows: np.ndarray | None = None) -> list[View]:
        """Run the views on these rows, where that is not done yet. Gives those that work."""
        wanted = np.ones(len(self.data), bool)
        if rows is not None:
            wanted = np.isin(np.arange(len(wanted)), rows)
        views, jobs = list(dict.fromkeys(views)), dict[bytes, list[View]]()
        for view in (view for view in views if view not in self.errors):
            missing = wanted & ~self._done.setdefault(view, np.zeros(len(wanted), bool))
            jobs.setdefault(missing.tobytes(), []).append(view)
        for key, together in jobs.items():
            for member, engine in enumerate(self.engines):
                own = np.flatnonzero(np.frombuffer(key, bool) & (self.members == member))
                found = engine.outputs(self.data.take(own), together) if len(own) else {}
                while found:
                    self._store(own, *found.popitem())
        return [view for view in views if view not in self.errors]

    def _store(self, rows: np.ndarray, view: View, passes: Passes | Exception) -> None:
        if isinstance(passes, Exception):
            self.errors[view] = passes
            return
        shape = (view.n, len(self.data), *passes.outputs.shape[2:])
        if view not in self.outputs:
            self.outputs[view] = np.zeros(shape, np.asarray(passes.outputs).dtype)
        self.outputs[view][:, rows], self._done[view][rows] = passes.outputs, True
        if passes.covered is not None:
            self.covered.setdefault(view, np.ones(shape, bool))[:, rows] = passes.covered
        if passes.outputs.dtype == object:
            return
        broken = rows[~np.isfinite(passes.outputs.reshape(view.n, len(rows), -1)).all(axis=(0, 2))]
        if view == Plain():
            refuse_not_finite(self.data.positions[broken])
        self._failed[broken] = True

    def notes(self) -> list[str]:
        """What went wrong with any view."""
        by_cause: dict[str, list[View]] = {}
        for view, error in self.errors.items():
            by_cause.setdefault(f"{type(error).__name__}: {error!s:.40}", []).append(view)
        notes = [
            f"{first} was not used, "
            + f"nor {len(others)} more, " * bool(others)
            + f"because the model refused it: {self.errors[first]!r:.200}."
            for first, *others in by_cause.values()
        ]
        if self._failed.any():
            notes.append(not_finite_note(self.data.positions[self._failed]))
        return notes

    @property
    def plain(self) -> np.ndarray:
        return self.outputs[Plain()][0]

    def mean(
        self, view: View, temperature: float = 1.0, rows: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        """The view's mean output, with the anchor's wherever it has none."""
        return next(self.means(view, [temperature], rows))

    def means(
        self, view: View, temperatures: Iterable[float], rows: np.ndarray | slice
    ) -> Iterator[np.ndarray]:
        outputs = self.outputs[view][:, rows]
        finite = np.isfinite(outputs.reshape(*outputs.shape[:2], -1)).all(axis=2)
        usable = spread_over(finite, outputs.ndim)
        if view in self.covered:
            usable = usable & self.covered[view][:, rows]
        if not usable.all():
            other = self.plain[rows] if view == self.anchor else self.mean(self.anchor, 1, rows)
            outputs = np.where(usable, outputs, other)
        tempered = (self.task.temper(outputs, np.full(view.n, t)) for t in temperatures)
        return (np.mean(x, axis=0) for x in tempered)

    def kept_mean(self, view: View, temperature: float) -> np.ndarray:
        """As `mean`, for the few that every fold asks for."""
        if (view, temperature) not in self._means:
            self._means[view, temperature] = self.mean(view, temperature)
        return self._means[view, temperature]

    def result(self, mixture: Mixture) -> Outcome:
        """A mixture's outcome on all inputs, for which it runs whatever views are not yet run."""
        if mixture not in self._results:
            if self.task.can_cache(len(self.data) * self.plan.schema.pixels):
                views = [step.view for step in mixture.steps]
                for failed in set(views) - set(self.fill(views)):
                    raise self.errors[failed]
                self._results[mixture] = self.replay(mixture, np.arange(len(self.data)))
            else:
                self._results[mixture] = self.task.gather(len(self.data), self._runs(mixture))
        return self._results[mixture]

    def _runs(self, mixture: Mixture) -> Iterator[tuple[np.ndarray, Outcome]]:
        for member, engine in enumerate(self.engines):
            if len(rows := np.flatnonzero(self.members == member)):
                yield rows, engine.run(self.data.take(rows), mixture)

    def replay(self, mixture: Mixture, rows: np.ndarray) -> Outcome:
        """Exactly what `predict` would give for these rows."""

        def fetch(active: np.ndarray, views: Sequence[View]) -> Iterator[tuple[np.ndarray, Passes]]:
            for place, view in enumerate(views):
                covered = self.covered[view][:, rows[active]] if view in self.covered else None
                yield np.full(view.n, place), Passes(self.outputs[view][:, rows[active]], covered)

        return combine(self.task, mixture, rows, fetch)
