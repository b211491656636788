"""What `gtta predict` writes for a counter: a table of counts."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from gtta.api import GTTA
from gtta.core.prediction import Prediction
from gtta.jobs.columns import coverage_columns
from gtta.jobs.reader import Reader
from gtta.jobs.writer import Writer
from gtta.vision.counting.task import Counting
from gtta.vision.detection.coco_results import POINTS


class CountWriter(Writer):
    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        return isinstance(tta.plan_.task, Counting)

    def write(self, parts: Iterable[pa.Table]) -> int:
        return super().write(part.drop_columns("positions") for part in parts)


def count_columns(prediction: Prediction, level: float | None) -> dict[str, object]:
    ends = {} if level is None else coverage_columns(prediction, level)
    points = [x.round(1).tolist() for x in prediction.details["positions"]]
    rest = {"uncertainty": prediction.uncertainty, "positions": pa.array(points, POINTS)}
    return {"count": prediction.value, **ends, **rest}
