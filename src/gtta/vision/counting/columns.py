"""Counts as the columns of a table."""

import pyarrow as pa

from gtta.core.prediction import Prediction
from gtta.jobs.columns import coverage_columns


def count_columns(prediction: Prediction, level: float | None) -> dict[str, object]:
    ends = {} if level is None else coverage_columns(prediction, level)
    positions = pa.array(
        [x.round(1).tolist() for x in prediction.details["positions"]],
        pa.list_(pa.list_(pa.float64())),
    )
    return {
        "count": prediction.value,
        **ends,
        "uncertainty": prediction.uncertainty,
        "positions": positions,
    }
