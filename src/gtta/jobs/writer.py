"""The work of `gtta predict`: from a reader's shards to one output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from gtta.api import GTTA
from gtta.core import progress
from gtta.files.outputs import check_table_name, table_writer
from gtta.jobs.columns import least_sure
from gtta.jobs.job import Shard
from gtta.jobs.models import Models
from gtta.jobs.reader import Reader
from gtta.jobs.running import Workers, running
from gtta.registry import WRITERS


@dataclass
class Writer:
    """Writes a table. A subclass is another format for the results.

    Attributes:
        out: The path that the user named, or None to print.
        level: Of intervals and label sets, or None for none.
    """

    registers_as: ClassVar[str] = "writer"

    tta: GTTA
    models: Models
    source: Reader
    out: Path | None
    level: float | None
    as_json: bool
    others: Iterable[Path | None]  # further inputs, which must not be overwritten

    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        """Whether this writer is the one for these results and this path."""
        return True

    def check(self) -> None:
        """Refuse an output that could not be written, before any work."""
        check_table_name(self.out)

    def write(self, parts: Iterable[pa.Table]) -> int:
        """Write the results, which arrive in their order. Gives their number."""
        return write_table(parts, self.out, self.as_json)

    def shards(self) -> tuple[Iterable[Shard], int | None]:
        self.level = level_for(self.tta, self.level)
        self.models.check_output(self.out, *self.source.files, *self.others)
        return self.source.shards(self.tta, self.level)

    def run(self, workers: Workers, review: int | None) -> int:
        source, (shards, total) = self.source, self.shards()
        self.check()
        settings = {"level": self.level} | source.sources.given()
        with running(
            self.tta, self.models, source.files, settings, self.out, workers, source.skipped
        ) as run:
            parts = tracked(run.results(shards), total)
            return self.write(least_sure(parts, review) if review else parts)


def writer_for(tta: GTTA, source: Reader, out: Path | None) -> type[Writer]:
    return next((x for x in WRITERS.latest_first() if x.accepts(tta, source, out)), Writer)


def level_for(tta: GTTA, level: float | None) -> float | None:
    """Checked now, before any work. By default 0.9, if the plan is calibrated for that."""
    calibration = tta.plan_.mixture.calibration
    if level is None:
        is_enough = calibration and calibration.inputs >= calibration.inputs_needed(0.9)
        return 0.9 if is_enough else None
    if not calibration:
        raise ValueError("This plan is not calibrated. Run gtta calibrate first.")
    calibration.quantile(level)
    return level


def tracked(parts: Iterable[pa.Table], total: int | None) -> Iterator[pa.Table]:
    """Those that hold any rows."""
    count = 0
    with progress.bar("Predicting", total) as advance:
        for part in filter(len, parts):
            yield part
            advance(len(part))
            count += len(part)
    if not count:
        raise ValueError("None of the images can be read.")


def write_table(parts: Iterable[pa.Table], out: Path | None, as_json: bool) -> int:
    count = 0
    with table_writer(out, as_json) as write:
        for part in parts:
            count += len(part)
            write(part)
    return count
