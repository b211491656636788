"""A plan as one safetensors file, with JSON metadata. See docs/plan-format.md."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gtta.conformal import Calibration, Widths
from gtta.errors import some
from gtta.files.bundles import as_json, digest, read_bundle, write_bundle
from gtta.inputs import SCHEMAS
from gtta.inputs.seen import Seen
from gtta.plan import Mixture, Plan, Step
from gtta.tasks import TASKS
from gtta.views import VIEWS, Custom, View
from gtta.views.custom import as_view

FORMAT_VERSION = 1


def save_plan(path: str | os.PathLike[str], plan: Plan, settings: dict[str, Any]) -> None:
    """`settings` are the user's keywords, so that a loaded plan can be tuned again."""
    views = [*(step.view for step in plan.mixture.steps), *(settings["views"] or ())]
    _check_names([part for view in views for part in view.parts])
    described, arrays = _contents(plan)
    write_bundle(path, "plan", FORMAT_VERSION, described | {"settings": settings}, arrays)


def plan_digest(plan: Plan) -> str:
    """Of all that decides its results."""
    described, arrays = _contents(replace(plan, fingerprint=None, seen={}))
    return digest(as_json(described), arrays)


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
        and {name: getattr(calibration, name) for name in ("inputs", "multilabel", "counts")},
        "plain_temperature": plan.plain_temperature,
        "seen": {k: [seen.repeat_rate, seen.checksum] for k, seen in plan.seen.items()},
    }
    return described, arrays


def load_plan(
    path: str | os.PathLike[str], own_views: Sequence[Callable[..., Any] | View]
) -> tuple[Plan, dict[str, Any]]:
    own = {view.name: view for view in _as_custom(own_views)}

    def revive(saved: dict[str, Any]) -> Any:
        kind = saved.get("view")
        if not isinstance(kind, str) or saved.keys() >= {"weight", "temperature"}:
            return saved
        settings = {key: value for key, value in saved.items() if key != "view"}
        if kind != "Custom":
            return VIEWS[kind](**settings)
        if saved["name"] not in own:
            raise ValueError(
                f"{path} uses your own view {saved['name']!r}, and a plan stores no code. Pass it "
                "again: GTTA.load(path, model, views=[...])."
            )
        return replace(own[saved["name"]], **settings)

    saved, arrays = read_bundle(path, "plan", FORMAT_VERSION, revive)
    statistics: dict[str, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        if key.startswith("statistics/"):
            name, _, part = key.removeprefix("statistics/").rpartition("/")
            statistics.setdefault(name, {})[part] = array
    scales, calibrated = saved["agreement_scales"], saved["calibration"]
    sizes = {k.removeprefix("widths/"): x for k, x in arrays.items() if k.startswith("widths/")}
    widths = Widths(**sizes) if sizes else None
    plan = Plan(
        SCHEMAS[saved["inputs"].pop("kind")].from_dict(saved["inputs"]),
        TASKS[saved["task"].pop("name")].from_dict(saved["task"]),
        saved["seed"],
        statistics,
        Mixture(
            tuple(Step(**step) for step in saved["steps"]),
            tuple(map(tuple, saved["exits"])),
            scales and tuple(scales),
            tuple(map(tuple, saved["options"])),
            widths,
            calibrated and Calibration(scores=arrays["scores"], widths=widths, **calibrated),
        ),
        saved["plain_temperature"],
        arrays.get("fingerprint"),
        {stage: Seen(arrays[f"seen/{stage}"], *rest) for stage, rest in saved["seen"].items()},
    )
    return plan, saved["settings"]


def _as_custom(views: Sequence[Any]) -> list[Custom]:
    return [part for view in map(as_view, views) for part in view.parts if isinstance(part, Custom)]


def _check_names(views: Sequence[View]) -> None:
    if foreign := [view for view in views if type(view) not in (Custom, *VIEWS.values())]:
        raise ValueError(f"Cannot save {foreign[0]}. Give your own view as a function.")
    names = [name for name, _ in {(view.name, view.function) for view in _as_custom(views)}]
    if shared := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"Several of your own views are named {some(shared)}, and a plan saves them by name. "
            "Name each: gtta.views.Custom(function, name=...)."
        )
