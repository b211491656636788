"""What `gtta predict` writes for a counter."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from gtta.api import GTTA
from gtta.jobs.reader import Reader
from gtta.jobs.writer import Writer
from gtta.vision.counting.task import Counting


class CountWriter(Writer):
    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        return isinstance(tta.plan_.task, Counting)

    def write(self, parts: Iterable[pa.Table]) -> int:
        return super().write(part.drop_columns("positions") for part in parts)
