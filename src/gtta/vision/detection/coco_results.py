"""Boxes as the columns of a job's table, and from there as COCO results JSON."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from gtta.core import progress
from gtta.core.errors import were
from gtta.core.prediction import Prediction
from gtta.files.atomic import write_text
from gtta.vision.detection.boxes import Id

POINTS = pa.list_(pa.list_(pa.float64()))


def write_results(
    rows: Iterable[dict[str, Any]],
    out: Path | None,
    images: Mapping[str, Id],
    categories: Mapping[int, Id],
    classes: Sequence[str] | None,
    say: Callable[[str], None] = progress.say,
) -> int:
    """Gives the number of images. The dicts hold ids, by an image's name and by a label."""
    count = dropped = 0

    def entries() -> Iterator[dict[str, object]]:
        nonlocal count, dropped
        for count, row in enumerate(rows, 1):
            columns = (row[key] for key in ("boxes", "scores", "labels", "spread"))
            for (left, top, right, bottom), score, label, spread in zip(*columns, strict=True):
                if categories and label not in categories:
                    dropped += 1
                    continue
                entry = {
                    "image_id": count if "frame" in row else images[row["file"]],
                    "category_id": categories.get(label, label),
                    "bbox": [round(x, 2) for x in (left, top, right - left, bottom - top)],
                    "score": round(score, 6),
                    "spread": [round(x, 2) for x in spread],
                    "file_name": row["file"],
                }
                entry |= {key: row[key] for key in ("frame", "time") if key in row}
                is_named = classes and label in range(len(classes))
                yield entry | {"name": classes[label]} if classes and is_named else entry

    def texts() -> Iterator[str]:
        yield "["
        place = None
        for place, entry in enumerate(entries()):
            yield f"{',' * bool(place)}\n{json.dumps(entry)}"
        yield "\n]\n"
        if place is None:
            progress.say("No box was found. A function gets floats from 0 to 1, channels first.")

    write_text(out, texts())
    for sentence in were(dropped, "detection", "left out, as of classes that the annotations lack"):
        say(sentence)
    return count


def box_columns(prediction: Prediction) -> dict[str, object]:
    """Each cell holds a list, with an item for each of the image's boxes."""
    found = prediction.value
    return {
        "boxes": pa.array([x["boxes"].tolist() for x in found], POINTS),
        "scores": [x["scores"].tolist() for x in found],
        "labels": [x["labels"].tolist() for x in found],
        "spread": pa.array([x.tolist() for x in prediction.std], POINTS),
        "uncertainty": prediction.uncertainty,
    }
