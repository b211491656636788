"""A plan as one safetensors file, with JSON metadata. See docs/plan-format.md."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gtta import __version__, limits
from gtta.conformal import Calibration, Widths
from gtta.errors import some
from gtta.files.atomic import writing
from gtta.inputs import SCHEMAS
from gtta.inputs.seen import Seen
from gtta.plan import Mixture, Plan, Step
from gtta.tasks import TASKS
from gtta.views import VIEWS, Custom, View

FORMAT_VERSION = 1


def save_plan(path: str | os.PathLike[str], plan: Plan, settings: dict[str, Any]) -> None:
    """`settings` are the user's keywords, so that a loaded plan can be tuned again."""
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
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    views = [*(step.view for step in plan.mixture.steps), *(settings["views"] or ())]
    _check_names([part for view in views for part in view.parts])
    described = {
        "inputs": {"kind": plan.schema.kind, **plan.schema.to_dict()},
        "task": {"name": plan.task.name, **plan.task.to_dict()},
        "seed": plan.seed,
        "steps": [vars(step) for step in plan.mixture.steps],
        "exits": plan.mixture.exits,
        "agreement_scales": plan.mixture.agreement_scales,
        "calibration": calibration
        and {"inputs": calibration.inputs, "multilabel": calibration.multilabel},
        "plain_temperature": plan.plain_temperature,
        "seen": {k: [seen.repeat_rate, seen.checksum] for k, seen in plan.seen.items()},
        "settings": settings,
    }
    text = json.dumps(described, default=lambda x: x.to_dict() if isinstance(x, View) else x.item())
    metadata = {
        "format": "gtta-plan",
        "format_version": str(FORMAT_VERSION),
        "written_by": f"gtta {__version__}",
        "plan": text,
        "sha256": _digest(text, arrays),
    }
    with writing(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, metadata))


def load_plan(
    path: str | os.PathLike[str], own_views: Sequence[Callable[..., Any] | View]
) -> tuple[Plan, dict[str, Any]]:
    metadata, arrays = _read(Path(path))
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

    saved = json.loads(metadata["plan"], object_hook=revive)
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
            widths,
            calibrated and Calibration(scores=arrays["scores"], widths=widths, **calibrated),
        ),
        saved["plain_temperature"],
        arrays.get("fingerprint"),
        {stage: Seen(arrays[f"seen/{stage}"], *rest) for stage, rest in saved["seen"].items()},
    )
    return plan, saved["settings"]


def _read(path: Path) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    if not path.is_file():
        raise FileNotFoundError(f"The plan {path} does not exist.")
    if path.stat().st_size > limits.PLAN_BYTES:
        raise ValueError(f"{path} is larger than the {limits.PLAN_BYTES:,} bytes of any plan.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "gtta-plan":
                raise ValueError(f"{path} is a safetensors file, but not a gtta plan.")
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has the newer format version {metadata['format_version']}, and this "
                    f"gtta reads up to version {FORMAT_VERSION}. Upgrade gtta."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is cut off or damaged, or is not a gtta plan ({error})."
        ) from None
    if metadata.get("sha256") != _digest(metadata.get("plan", ""), arrays):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    return metadata, arrays


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _as_custom(views: Sequence[Any]) -> list[Custom]:
    wrapped = [view if isinstance(view, View) else Custom(view) for view in views]
    return [part for view in wrapped for part in view.parts if isinstance(part, Custom)]


def _check_names(views: Sequence[View]) -> None:
    if foreign := [view for view in views if type(view) not in (Custom, *VIEWS.values())]:
        raise ValueError(f"Cannot save {foreign[0]}. Give your own view as a function.")
    names = [name for name, _ in {(view.name, view.function) for view in _as_custom(views)}]
    if shared := {name for name in names if names.count(name) > 1}:
        raise ValueError(
            f"Several of your own views are named {some(shared)}, and a plan saves them by name. "
            "Name each: gtta.views.Custom(function, name=...)."
        )
