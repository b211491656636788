"""Boxes as the columns of a table."""

import pyarrow as pa

from gtta.core.prediction import Prediction

_POINTS = pa.list_(pa.list_(pa.float64()))


def box_columns(prediction: Prediction) -> dict[str, object]:
    """Each cell holds a list, with an item for each of the image's boxes."""
    found = prediction.value
    return {
        "boxes": pa.array([x["boxes"].tolist() for x in found], _POINTS),
        "scores": [x["scores"].tolist() for x in found],
        "labels": [x["labels"].tolist() for x in found],
        "spread": pa.array([x.tolist() for x in prediction.std], _POINTS),
        "uncertainty": prediction.uncertainty,
    }
