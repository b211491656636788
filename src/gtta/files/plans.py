"""A plan as one safetensors file, with JSON metadata. See docs/plan-format.md."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gtta.core.conformal import Calibration, Widths
from gtta.core.errors import some
from gtta.core.objective import Objective
from gtta.core.plan import Mixture, Plan, Step
from gtta.core.scaling import Scaling
from gtta.core.seen import Seen
from gtta.core.task import Task
from gtta.core.types import FilePath
from gtta.core.view import Plain, View
from gtta.files.bundles import as_json, digest, read_bundle, well_formed, write_bundle
from gtta.registry import SCHEMAS, TASKS, VIEWS
from gtta.views.custom import Custom, ViewLike, as_view

FORMAT_VERSION = 2
_CALIBRATION_OPTIONS = ("signed", "nonnegative", "threshold")


def save_plan(path: FilePath, plan: Plan, settings: dict[str, Any]) -> None:
    """`settings` are the user's keywords, so that a loaded plan can be tuned again."""
    views = [*(step.view for step in plan.mixture.steps), *(settings["views"] or ())]
    _check_names([part for view in views for part in view.parts])
    described, arrays = _contents(plan)
    write_bundle(path, "plan", FORMAT_VERSION, described | {"settings": settings}, arrays)


def plan_digest(plan: Plan) -> str:
    """Of all that decides its results."""
    described, arrays = _contents(replace(plan, fingerprint=None, seen={}))
    objective = described["task"].pop("objective", {})  # of which only a threshold changes those
    described |= _unless_empty(threshold=objective.get("threshold"))
    return digest(as_json(described), arrays)


def _unless_empty(**entries: object) -> dict[str, object]:
    """A plan that uses nothing new is written as in version 1, so that its jobs resume."""
    return {key: x for key, x in entries.items() if x is not None and x is not False and x != ()}


def _contents(plan: Plan) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = {
        f"statistics/{name}/{part}": array
        for name, parts in plan.statistics.items()
        for part, array in parts.items()
    }
    arrays |= {f"seen/{stage}": seen.hashes for stage, seen in plan.seen.items()}
    widths, calibration = plan.mixture.widths, plan.mixture.calibration
    if calibration:
        widths, arrays["scores"] = calibration.widths, calibration.scores
    if widths:
        arrays |= {f"widths/{name}": array for name, array in vars(widths).items()}
    if plan.fingerprint is not None:
        arrays["fingerprint"] = plan.fingerprint
    described = {
        "inputs": {"kind": plan.schema.kind, **plan.schema.to_dict()},
        "task": {"name": plan.task.name, **plan.task.to_dict()},
        "seed": plan.seed,
        "steps": [vars(step) for step in plan.mixture.steps],
        "exits": plan.mixture.exits,
        "agreement_scales": plan.mixture.agreement_scales,
        "options": plan.mixture.options,
        "calibration": calibration
        and {name: getattr(calibration, name) for name in ("inputs", "multilabel", "counts")}
        | _unless_empty(**{name: getattr(calibration, name) for name in _CALIBRATION_OPTIONS}),
        "plain_temperature": plan.rival.steps[0].temperature,
        "seen": {k: [seen.repeat_rate, seen.checksum] for k, seen in plan.seen.items()},
    }
    is_own = type(plan.task) is not TASKS.get(plan.task.name)
    return described | _unless_empty(
        scaling=plan.mixture.scaling and vars(plan.mixture.scaling),
        plain_scaling=plan.rival.scaling and vars(plan.rival.scaling),
        task_class=is_own and type(plan.task).__name__,
    ), arrays


def load_plan(
    path: FilePath, own_views: Sequence[ViewLike], own_task: object
) -> tuple[Plan, dict[str, Any]]:
    """The user's own views and task may each be given as a class, or as any instance of it."""
    given = [view for view in own_views if not isinstance(view, type)]
    own = {view.name: view for view in _as_custom(given)}
    kinds = [type(part) for view in given for part in as_view(view).parts]
    kinds += [view for view in own_views if isinstance(view, type)]
    classes = {kind.__name__: kind for kind in kinds if kind is not Custom}

    def revive(saved: dict[str, Any]) -> object:
        kind = saved.get("view")
        if not isinstance(kind, str) or saved.keys() >= {"weight", "temperature"}:
            return saved
        settings = {key: value for key, value in saved.items() if key != "view"}
        if found := VIEWS.get(kind) or classes.get(kind):
            return found(**{key: _hashable(x) for key, x in settings.items()})
        if kind == "Custom" and saved["name"] in own:
            return replace(own[saved["name"]], **settings)
        raise ValueError(
            f"{path} uses your own view {saved['name'] if kind == 'Custom' else kind!r}, and a "
            "plan stores no code. Pass it again, as in GTTA.load(path, model, views=[...]), or "
            "install the plug-in that registers it."
        )

    saved, arrays = read_bundle(path, "plan", FORMAT_VERSION, revive)
    with well_formed(path, "plan"):
        settings = saved["settings"]
        settings["objective"] = Objective.from_dict(settings.get("objective", {}))
        for what, name, known in (
            ("the kind of input", saved["inputs"]["kind"], SCHEMAS),
            ("the task", saved["task"]["name"], TASKS),
        ):
            if name not in known and not (known is TASKS and "task_class" in saved):
                raise ValueError(f"{path} uses {what} {name!r}. Install the plug-in that adds it.")
        return _plan_from(saved, arrays, _task_class(path, saved, own_task)), settings


def _plan_from(saved: dict[str, Any], arrays: dict[str, np.ndarray], task: type[Task]) -> Plan:
    statistics: dict[str, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        if key.startswith("statistics/"):
            name, _, part = key.removeprefix("statistics/").rpartition("/")
            statistics.setdefault(name, {})[part] = array
    scales, calibrated = saved["agreement_scales"], saved["calibration"]
    sizes = {k.removeprefix("widths/"): x for k, x in arrays.items() if k.startswith("widths/")}
    widths = Widths(**sizes) if sizes else None
    return Plan(
        SCHEMAS[saved["inputs"].pop("kind")].from_dict(saved["inputs"]),
        task.from_dict(saved["task"]),
        saved["seed"],
        statistics,
        Mixture(
            tuple(Step(**step) for step in saved["steps"]),
            tuple(map(tuple, saved["exits"])),
            scales and tuple(scales),
            tuple(map(tuple, saved["options"])),
            _scaling(saved.get("scaling")),
            widths,
            calibrated and Calibration(scores=arrays["scores"], widths=widths, **calibrated),
        ),
        Mixture(
            (Step(Plain(), 1.0, saved["plain_temperature"]),),
            scaling=_scaling(saved.get("plain_scaling")),
        ),
        arrays.get("fingerprint"),
        {stage: Seen(arrays[f"seen/{stage}"], *rest) for stage, rest in saved["seen"].items()},
    )


def _task_class(path: FilePath, saved: dict[str, Any], own: object) -> type[Task]:
    name, wanted = saved["task"].pop("name"), saved.get("task_class")
    kind = own if isinstance(own, type) else type(own)
    if wanted and kind.__name__ != wanted:
        raise ValueError(
            f"{path} uses your own task {wanted!r}, and a plan stores no code. Pass it again: "
            f"GTTA.load(path, model, task={wanted})."
        )
    return kind if wanted else TASKS[name]


def _scaling(saved: dict[str, Any] | None) -> Scaling | None:
    return Scaling(saved["temperature"], tuple(saved["bias"])) if saved else None


def _hashable(saved: object) -> object:
    """JSON has no tuples, and a frozen view's settings can have been no lists."""
    if isinstance(saved, dict):
        return {key: _hashable(x) for key, x in saved.items()}
    return tuple(map(_hashable, saved)) if isinstance(saved, list) else saved


def _as_custom(views: Sequence[ViewLike]) -> list[Custom]:
    return [part for view in map(as_view, views) for part in view.parts if isinstance(part, Custom)]


def _check_names(views: Sequence[View]) -> None:
    kinds: set[type] = {Custom, *VIEWS.values()}
    for view in (view for view in views if type(view) not in kinds):
        kinds.add(type(view))
        if len({kind.__name__ for kind in kinds}) < len(kinds):
            raise ValueError(f"A plan saves views by name, and {type(view).__name__} is taken.")
        try:
            json.dumps(view.to_dict())
        except TypeError:
            raise ValueError(
                f"Cannot save {type(view).__name__}: it must be a dataclass of numbers, text and "
                "tuples. Or give your own view as a function."
            ) from None
    names = [name for name, _ in {(view.name, view.function) for view in _as_custom(views)}]
    if shared := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"Several of your own views are named {some(shared)}, and a plan saves them by name. "
            "Name each: gtta.views.Custom(function, name=...)."
        )
