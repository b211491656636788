"""What the commands share: a task from their options, and what they print."""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import typer

from gtta.errors import check_choice, require
from gtta.files.atomic import check_writable
from gtta.report import Report
from gtta.tasks import TASKS, Task, named_task

SOME_SKIPPED = 3  # the exit code where the other inputs were done


def task_from(name: str | None = None, **options: Any) -> Task | None:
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


def check_report(report: Path | None, out: Path | None, *inputs: Path | None) -> None:
    if report:
        require("matplotlib", "report")
        check_writable(report, list(filter(None, inputs)))
        if out and report.resolve() == out.resolve():
            raise ValueError(f"--report and --out both name {out}.")


def show(data: dict[str, Any], text: str, as_json: bool, skipped: Sequence[str] = ()) -> None:
    if skipped:
        data, text = data | {"skipped": list(skipped)}, f"{text}\nSkipped {len(skipped):,} files."
    print(json.dumps(data, indent=2) if as_json else text)
    finish(skipped)


def finish(skipped: Sequence[str]) -> None:
    raise typer.Exit(SOME_SKIPPED if skipped else 0)


def show_report(
    report: Report,
    page: Path | None,
    written: dict[str, Path],
    as_json: bool,
    skipped: Sequence[str] = (),
) -> None:
    if page:
        report.to_html(page)
    names = {key: str(path) for key, path in (written | {"report": page}).items() if path}
    wrote = f"\n\nWrote {' and '.join(names.values())}." if names else ""
    show(report.to_dict() | names, f"{report}{wrote}", as_json, skipped)
