"""The models of a run, and their plan."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gtta.api import GTTA
from gtta.core.task import Task
from gtta.files.atomic import check_writable
from gtta.files.bundles import PLAN_FILE
from gtta.models.ensemble import ModelEnsemble
from gtta.models.loading import ModelSpecs


@dataclass(frozen=True)
class Models(ModelSpecs):
    select: str | None = None

    @cached_property
    def ensemble(self) -> ModelEnsemble:
        chosen = int(self.select) if self.select and self.select.isdigit() else self.select
        return ModelEnsemble.of(self.load(), chosen)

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
            return GTTA.load(path, self.ensemble.originals)
        return GTTA(self.ensemble.originals, task, budget=budget).inspect()

    def check_output(self, out: Path | None, *inputs: Path | None) -> None:
        if out:
            check_writable(out, [*self.files, *filter(None, inputs)])
