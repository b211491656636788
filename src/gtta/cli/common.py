"""What the commands share: a task from their options, and what they print."""

import json
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NoReturn, Protocol

import typer

from gtta.core import progress
from gtta.core.errors import check_choice, require
from gtta.core.objective import Objective
from gtta.core.task import Task
from gtta.files.atomic import check_writable
from gtta.files.bundles import PLAN_FILE, read_bundle
from gtta.files.plans import FORMAT_VERSION
from gtta.registry import TASKS
from gtta.report.summary import Report
from gtta.tasks.inference import named_task

SOME_SKIPPED = 3  # the exit code where the other inputs were done
REFUSED = 4  # and where a student was no better, so that nothing was written


class Account(Protocol):
    """What an input did not use."""

    skipped: list[str]  # broken files
    left_out: list[str]  # sentences, each with a count


def task_from(name: str | None = None, **options: object) -> Task | None:
    """Without a name, the first task that has all of the options."""
    given = {key: x for key, x in options.items() if x is not None and x is not False and x != []}
    if not given:
        return named_task(name)
    check_choice("--task", name, (None, *TASKS))
    for kind in [TASKS[name]] if name else TASKS.values():
        if given.keys() <= {field.name for field in fields(kind)}:  # type: ignore[arg-type]
            return kind(**given)
    flags = (f"--{key.replace('classes', 'class').replace('_', '-')}" for key in given)
    refuses = f"The task {name} does not take" if name else "No task takes"
    raise ValueError(f"{refuses} {' with '.join(flags)}.")


def objective_from(loss: str | None, class_weights: list[str] | None, **others: Any) -> Objective:
    weights: Any = class_weights or None
    if class_weights == ["balanced"]:
        weights = "balanced"
    elif class_weights:
        try:
            weights = {
                label: float(x) for label, x in (one.rsplit("=", 1) for one in class_weights)
            }
        except ValueError:
            raise ValueError("--class-weight takes LABEL=WEIGHT, or balanced alone.") from None
    return replace(Objective.stated(loss), class_weights=weights, **others)


def default_plan() -> Path:
    """The user did not name this file, so it is replaced only if it is a plan, and unchanged."""
    if (path := Path(PLAN_FILE)).is_file():
        try:
            read_bundle(path, "plan", FORMAT_VERSION)
        except ValueError as error:
            raise FileExistsError(f"{error} To replace it, name it with --out.") from None
    return path


def check_report(report: Path | None, out: Path | None, *inputs: Path | None) -> None:
    if report:
        require("matplotlib", "report")
        check_writable(report, list(filter(None, inputs)))
        if out and report.resolve() == out.resolve():
            raise ValueError(f"--report and --out both name {out}.")


def show(
    data: dict[str, object], text: str, as_json: bool, *inputs: Account, code: int = 0
) -> NoReturn:
    """Print a command's result, then what it did not use of its inputs, and exit."""
    unused, lines = _account(inputs)
    print(json.dumps(data | unused, indent=2) if as_json else "\n".join([text, *lines]))
    raise typer.Exit(code or SOME_SKIPPED * ("skipped" in unused))


def finish(*inputs: Account) -> NoReturn:
    """As `show`, where the results themselves were printed, and must stay clean."""
    unused, lines = _account(inputs)
    sys.stdout.flush()
    for line in lines:
        progress.say(line)
    raise typer.Exit(SOME_SKIPPED * ("skipped" in unused))


def _account(inputs: Sequence[Account]) -> tuple[dict[str, list[str]], list[str]]:
    """For JSON, and as lines. A file that was read twice counts once."""
    skipped = list(dict.fromkeys(name for one in inputs for name in one.skipped))
    left_out = list(dict.fromkeys(line for one in inputs for line in one.left_out))
    count = [f"Skipped {len(skipped):,} file{'s' * (len(skipped) > 1)}."] if skipped else []
    unused = {"left_out": left_out, "skipped": skipped}
    return {key: own for key, own in unused.items() if own}, left_out + count


def show_report(
    report: Report, page: Path | None, written: dict[str, Path], as_json: bool, *inputs: Account
) -> NoReturn:
    if page:
        report.to_html(page)
    names = {key: str(path) for key, path in (written | {"report": page}).items() if path}
    wrote = f"\n\nWrote {' and '.join(names.values())}." if names else ""
    code = REFUSED * (report.verdict == "refused")
    show(report.to_dict() | names, f"{report}{wrote}", as_json, *inputs, code=code)
