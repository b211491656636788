"""The options of a `GTTA`, checked and made ready. They may be changed at any time."""

from dataclasses import dataclass, replace
from numbers import Integral
from types import SimpleNamespace
from typing import Any, Self

from gtta.core import limits
from gtta.core.errors import check_choice, check_count, some
from gtta.core.objective import Objective
from gtta.core.plan import Plan
from gtta.core.schema import InputOptions
from gtta.core.task import Task
from gtta.models.adapter import Adapter
from gtta.models.ensemble import ModelEnsemble
from gtta.registry import SCHEMAS
from gtta.stages.arguments import as_tuple, as_views
from gtta.tasks.classification import OUTPUTS
from gtta.tasks.inference import named_task
from gtta.tuning.planner import Planner

OPTIONS = {  # with their defaults
    **{"model": None, "task": None, "objective": None, "views": "auto", "budget": None, "seed": 0},
    **{"batch_size": None, "output": None, "select": None, "layout": None, "keep": ()},
}


@dataclass(frozen=True)
class Setup:
    options: dict[str, Any]
    planner: Planner
    task: Task | None
    input_options: InputOptions
    changed: tuple[str, ...] = ()  # the options that differ from those of the plan
    loaded_task: Task | None = None  # which holds the objective and classes of the plan's model

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        given = SimpleNamespace(**options)
        check_count("seed", given.seed, 2**63, least=0)
        check_choice("output", given.output, (None, *OUTPUTS))
        for name, most in (("budget", limits.PASSES), ("batch_size", limits.BATCH_SIZE)):
            if options[name] is not None:
                check_count(name, options[name], most)
        task, keep = named_task(given.task), () if given.keep is None else as_tuple(given.keep)
        input_options = InputOptions(keep, given.layout, **task.input_options if task else {})
        for schema in SCHEMAS.values():
            schema.check_options(input_options)
        ensemble = ModelEnsemble.of(given.model, given.select, Objective.stated(given.objective))
        planner = Planner(ensemble, as_views(given.views), given.budget, given.batch_size)
        return cls(options, planner, task, input_options)

    def updated(self, options: dict[str, Any]) -> Self:
        changed = [name for name, x in options.items() if not _is_same(x, self.options[name])]
        if not changed:
            return self
        fresh = replace(self.of(options), loaded_task=self.loaded_task)
        if {"model", "objective"} & set(changed) and fresh.task and fresh.task is self.loaded_task:
            raise ValueError(
                "A loaded plan's task rests on its model and objective. Set `task` anew as well."
            )
        if changed == ["batch_size"]:  # on which no result depends
            planner = replace(self.planner, batch_size=options["batch_size"])
            return replace(self, options=options, planner=planner)
        return replace(fresh, changed=tuple(dict.fromkeys([*self.changed, *changed])))

    def check_unchanged(self) -> None:
        if self.changed:
            raise ValueError(
                f"The plan was made before {some(self.changed)} changed. Call fit or inspect."
            )


def _is_same(a: object, b: object) -> bool:
    """Pickling keeps two references to one object so, but not for a number."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a is b or (isinstance(a, Integral | str) and type(a) is type(b) and a == b)


def describe(options: dict[str, object], plan: Plan | None) -> str:
    models = as_tuple(options["model"]) if isinstance(options["model"], list | tuple) else None
    parts = [f"[{len(models)} models]" if models else _model_name(options["model"])]
    parts += [
        f"{name}={x!r:.80}"
        for name, x in options.items()
        if name != "model" and not _is_same(x, OPTIONS[name])
    ]
    state = "no plan yet"
    if plan:
        passes = plan.mixture.passes
        state = f"{plan.task.name} of {plan.schema.kind}s, {passes} pass{'es' * (passes > 1)}"
        state += ", tuned" * ("tune" in plan.seen) + ", calibrated" * bool(plan.mixture.calibration)
    return f"GTTA({', '.join(parts)}): {state}"


def _model_name(model: object) -> str:
    bare = getattr(model, "model", model) if isinstance(model, Adapter) else model
    return getattr(bare, "__name__", type(bare).__name__)
