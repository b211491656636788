"""Runs a command's shards as a job: in this process or on workers, and again after a kill."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.errors import BrokenFile
from gtta.core.types import FilePath
from gtta.files.atomic import job_folder
from gtta.files.ownership import scratch
from gtta.jobs.columns import check_same_columns
from gtta.jobs.job import InProcess, Job, Runner, Shard, files_digest, identity_of
from gtta.jobs.models import Models
from gtta.jobs.spot_checks import still_holds
from gtta.models.loading import ModelSpecs


@dataclass(frozen=True)
class Workers:
    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count and self.scheduler:
            raise ValueError("Pass --workers or --scheduler, not both.")

    @contextmanager
    def runner(self, tta: GTTA, models: Models, near: Path) -> Iterator[Runner]:
        """`near` is a folder that workers can see."""
        if not (self.count or self.scheduler):
            yield InProcess(tta)
            return
        from gtta.cluster import Source, connected

        with scratch(near) as folder:
            folder.parent.chmod(0o755)
            tta.save(plan := folder / "plan.gtta")
            specs = ModelSpecs(models.specs, models.weights, models.device, models.network)
            source = Source(specs, str(plan))
            with connected(source, self.count, self.scheduler) as cluster:
                yield cluster


@dataclass(frozen=True)
class Run:
    """A job, with the inputs that its shards had to skip."""

    job: Job
    runner: Runner
    skipped: list[str]
    still_holds: Callable[[Shard, pa.Table], bool]

    def results(self, shards: Iterable[Shard]) -> Iterator[pa.Table]:
        first = None
        for table in self.job.results("shard", shards, self.runner, self.still_holds):
            for file, cause in json.loads((table.schema.metadata or {}).get(b"skipped", "[]")):
                skip(self.skipped, file, cause)
            if len(table):
                first = table[:0] if first is None else first
                try:
                    check_same_columns(first, table)
                except ValueError:
                    self.job.discard_results()  # there is no telling which are right
                    raise
            yield table.replace_schema_metadata()


def with_skipped(table: pa.Table, skipped: dict[Path, BrokenFile]) -> pa.Table:
    listed = [(str(file), str(error)) for file, error in skipped.items()]
    return table.replace_schema_metadata({"skipped": json.dumps(listed)})


def skip(skipped: list[str], file: FilePath, cause: BrokenFile | str) -> None:
    skipped.append(str(file))
    progress.say(f"Skipped: {cause}")


@contextmanager
def running(
    tta: GTTA,
    models: Models,
    inputs: Iterable[Path],
    settings: Mapping[str, object],
    out: Path | None,
    workers: Workers,
    skipped: list[str],
) -> Iterator[Run]:
    """The job's folder lies beside `out`. It stays if the run is stopped, or fails part way."""

    with ExitStack() as stack:
        if out and (out.is_file() or out.is_dir() or not out.exists()):
            identity = identity_of(tta.planner, tta.plan_) | {
                "model: its files": [*models.specs, files_digest(models.files)],
                "input": files_digest(inputs),
                "setting": settings,
            }
            job = stack.enter_context(Job(job_folder(out), identity, out))
        else:  # output that is printed cannot be resumed
            here = Path.cwd() if workers.scheduler else None
            job = Job(stack.enter_context(scratch(here)), {})
        if job.is_resumed:
            progress.say(f"Resuming the job in {job.folder}.")
        with workers.runner(tta, models, job.folder) as runner, progress.shown():
            yield Run(job, runner, skipped, partial(still_holds, tta, job.folder))
