"""What every command's work shares: the models, the plan, and where labels are."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from gtta.api import GTTA
from gtta.committee import Committee
from gtta.errors import check_choice
from gtta.files.atomic import check_writable
from gtta.files.bundles import PLAN_FILE
from gtta.models.specs import ModelSpecs
from gtta.report import Report
from gtta.tasks import TASKS, Task, named_task

SOME_SKIPPED = 3  # the exit code where the other inputs were done


@dataclass(frozen=True)
class Sources:
    """The options that say where labels and the like are."""

    targets: Sequence[str] = ()
    groups: str | None = None
    folds: str | None = None
    ids: Sequence[str] = ()
    kinds: dict[str, str] | None = None
    decimal: str | None = None
    labels: Path | None = None
    masks: Path | None = None
    unlabelled: bool = False
    annotations: Path | None = None
    category: str | None = None
    rest_empty: bool = False
    every: int = 1

    def given(self) -> dict[str, str]:
        """Those that are not at their default, by which a job knows its own."""
        own = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: str(x) for field, x in own if x and x != field.default}


@dataclass(frozen=True)
class Models(ModelSpecs):
    select: str | None = None

    @cached_property
    def committee(self) -> Committee:
        chosen = int(self.select) if self.select and self.select.isdigit() else self.select
        return Committee.of(self.load(), chosen)

    def with_plan(
        self, path: Path | None, task: Task | str | None = None, budget: int | None = None
    ) -> GTTA:
        """Without a plan: the one in a counter's folder, or else the built-in one."""
        if path and (task or budget):
            raise ValueError(
                "A plan has its own task, tile size and budget. Pass those to gtta tune."
            )
        own = Path(self.specs[0], PLAN_FILE)
        if path := path or (own if own.is_file() and not budget else None):
            return GTTA.load(path, self.committee.originals)
        return GTTA(self.committee.originals, task, budget=budget).inspect()

    def check_output(self, out: Path | None, *inputs: Path | None) -> None:
        if out:
            check_writable(out, [*self.files, *filter(None, inputs)])

    def check_report(self, report: Path | None, out: Path | None, *inputs: Path | None) -> None:
        if report:
            from gtta.errors import require

            require("matplotlib", "report")
            self.check_output(report, *inputs)
            if out and report.resolve() == out.resolve():
                raise ValueError(f"--report and --out both name {out}.")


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


def values(frame: pd.DataFrame) -> np.ndarray | None:
    return None if frame.empty else frame.squeeze(axis=1).to_numpy()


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
