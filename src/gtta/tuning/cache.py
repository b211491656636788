"""Every candidate's outputs on the validation inputs, so that the search needs no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gtta.arrays import Array, spread_over
from gtta.ensemble import Ensemble, combine, not_finite_note, refuse_not_finite
from gtta.inputs import Data
from gtta.plan import Mixture
from gtta.tasks import Task
from gtta.views import Plain, View

# Ensembles, each with the rows of the data that it answers for.
Panel = Sequence[tuple[Ensemble, np.ndarray]]


@dataclass
class Cache:
    task: Task
    outputs: dict[View, np.ndarray]  # (passes, inputs, ...); the plain input comes first
    notes: list[str]
    _means: dict[tuple[View, float], np.ndarray] = field(default_factory=dict)

    @classmethod
    def build(cls, panel: Panel, data: Data, views: Sequence[View]) -> "Cache":
        views = list(dict.fromkeys([Plain(), *views]))
        runs = [ensemble.outputs(data.take(rows), views) for ensemble, rows in panel]
        order = np.argsort(np.concatenate([rows for _, rows in panel]))
        outputs: dict[View, np.ndarray] = {}
        notes, failed = [], np.zeros(len(data), bool)
        for view in views:
            parts = [run.pop(view) for run in runs]
            if error := next((part for part in parts if isinstance(part, Exception)), None):
                notes.append(f"{view} was not used, because it caused {error!r:.200}.")
                continue
            outputs[view] = np.concatenate(parts, axis=1)[:, order]  # type: ignore[arg-type]
            broken = ~np.isfinite(outputs[view].reshape(view.n, len(data), -1)).all(axis=(0, 2))
            if view == Plain():
                refuse_not_finite(data.positions[broken])
            failed |= broken
        if failed.any():
            notes.append(not_finite_note(data.positions[failed]))
        return cls(panel[0][0].plan.task, outputs, notes)

    @property
    def plain(self) -> np.ndarray:
        return self.outputs[Plain()][0]

    def mean(self, view: View, temperature: float = 1.0) -> np.ndarray:
        """The view's mean output, with the plain output in place of what was not finite."""
        outputs = self.outputs[view]
        finite = np.isfinite(outputs.reshape(*outputs.shape[:2], -1)).all(axis=2)
        if not finite.all():
            outputs = np.where(spread_over(finite, outputs.ndim), outputs, self.plain)
        return self.task.temper(outputs, np.full(view.n, temperature)).mean(axis=0)

    def kept_mean(self, view: View, temperature: float) -> np.ndarray:
        """As `mean`, for the few that every fold asks for."""
        if (view, temperature) not in self._means:
            self._means[view, temperature] = self.mean(view, temperature)
        return self._means[view, temperature]

    def replay(self, mixture: Mixture, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Exactly what `predict` would give for these rows: the soft output, and the passes."""

        def fetch(active: np.ndarray, views: Sequence[View]) -> Iterator[tuple[np.ndarray, Array]]:
            for place, view in enumerate(views):
                yield np.full(view.n, place), self.outputs[view][:, rows[active]]

        outcome = combine(self.task, mixture, rows, fetch)
        return outcome.mean, outcome.passes
