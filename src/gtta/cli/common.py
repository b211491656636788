"""What every command's work shares: the models, the plan, and where labels are."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from gtta.api import GTTA
from gtta.committee import Committee
from gtta.files.atomic import check_writable
from gtta.models.specs import load_model
from gtta.report import Report
from gtta.tasks import Classification, Detection, Segmentation, Speech, Task

SOME_SKIPPED = 3  # the exit code where the other inputs were done
PLAN_FILE = "plan.gtta"  # within a counter's folder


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


@dataclass(frozen=True)
class Models:
    specs: Sequence[str]
    weights: Path | None = None
    device: str | None = None
    select: str | None = None
    network: str | None = None

    @cached_property
    def committee(self) -> Committee:
        chosen = int(self.select) if self.select and self.select.isdigit() else self.select
        options = {"device": self.device, "network": self.network}
        return Committee.of([load_model(x, self.weights, **options) for x in self.specs], chosen)

    @property
    def files(self) -> list[Path]:
        """Those that the specs name."""
        found = [self.weights] if self.weights else []
        for spec in self.specs:
            source, _, name = spec.partition(":")
            module = f"{source.removesuffix('.py').replace('.', '/')}.py"
            for path in map(Path, filter(None, (spec, name, module))):
                found += sorted(path.iterdir()) if path.is_dir() else [path]
        return [path for path in found if path.is_file()]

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


def task_from(
    name: str | None = None,
    classes: list[str] | None = None,
    multilabel: bool = False,
    ignore: int | None = None,
    tile: int | None = None,
    boxes_only: bool = False,
    language: str | None = None,
) -> Task | str | None:
    shared: dict[str, Any] = {"classes": classes or None, "multilabel": multilabel}
    if language:
        return Speech(language=language)
    if name == "detection" or boxes_only:
        return Detection(boxes_only=boxes_only, classes=classes or None)
    if name == "segmentation" or ignore is not None or tile:
        return Segmentation(ignore=ignore, tile=tile, **shared)
    return Classification(**shared) if classes or multilabel else name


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
