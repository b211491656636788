"""The work of `predict` and `count run`: from shards to one output."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa

from gtta import progress
from gtta.api import GTTA
from gtta.cli.columns import least_sure
from gtta.cli.common import Models
from gtta.cli.images import ImageInput
from gtta.cli.running import Workers, running
from gtta.cli.tables import TableInput
from gtta.files.atomic import writing
from gtta.files.folders import stem
from gtta.files.outputs import table_writer
from gtta.jobs import Shard


def level_for(tta: GTTA, level: float | None) -> float | None:
    """Checked now, before any work. By default 0.9, if the plan is calibrated for that."""
    calibration = tta.plan_.mixture.calibration
    if tta.plan_.schema.dense and level is not None:
        raise ValueError("The command line writes no label sets for masks. Use Python.")
    if level is None:
        return (
            0.9 if calibration and calibration.inputs >= 9 and not tta.plan_.schema.dense else None
        )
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
    with table_writer(out) as write:
        for part in parts:
            count += len(part)
            if as_json and not out:
                print(*(json.dumps(row, default=str) for row in part.to_pylist()), sep="\n")
            else:
                write(part)
    return count


def predict(
    tta: GTTA,
    models: Models,
    source: ImageInput | TableInput,
    out: Path | None,
    level: float | None,
    review: int | None,
    workers: Workers,
    as_json: bool,
    others: Iterable[Path | None],
) -> int:
    """Gives the number of results. `others` are further inputs, which must not be overwritten."""
    level, table, finds_boxes = level_for(tta, level), out, tta.plan_.task.name == "detection"
    shards: Iterable[Shard]
    total: int | None
    if tta.plan_.schema.dense and isinstance(source, ImageInput):
        if not out:
            raise ValueError("Name a folder for the masks with --out.")
        source.check_masks_folder(tta, out)
        (shards, total), table = source.shards(tta, level, out.resolve()), out / "images.csv"
    else:
        models.check_output(out, *source.files, *others)
        shards, total = source.shards(tta, level)
    if finds_boxes and out and out.suffix.lower() != ".json":
        raise ValueError(f"Boxes are written as COCO results. Name a .json file, not {out}.")
    settings = level, source.sources
    with running(tta, models, source.files, settings, out, workers, source.skipped) as run:
        if table != out and out:
            out.mkdir(exist_ok=True)
        parts = tracked(run.results(shards), total)
        parts = least_sure(parts, review) if review else parts
        if finds_boxes and isinstance(source, ImageInput):
            return _write_boxes(parts, out, tta, source)
        if tta.plan_.task.name == "counting":
            parts = (part.drop_columns("positions") for part in parts)
        return write_table(parts, table, as_json)


def _write_boxes(parts: Iterable[pa.Table], out: Path | None, tta: GTTA, source: ImageInput) -> int:
    """An image's id is that of the annotations, or its name if all are numbers, or its place."""
    classes = getattr(tta.plan_.task, "classes", None)
    stems = {name: stem(name.rpartition("/")[2]) for name in source.images}
    ids = {name: int(own) for name, own in stems.items() if own.isdecimal()}
    if len(set(ids.values())) < len(stems):
        ids = {name: place for place, name in enumerate(stems, 1)}
    categories = source.coco.ids_of(classes) if source.coco else {}
    ids, count, opening = source.coco.ids if source.coco else ids, 0, "[\n"
    with (
        writing(out) if out else nullcontext() as path,
        path.open("w", encoding="utf-8") if path else nullcontext(sys.stdout) as file,
    ):
        for row in (row for part in parts for row in part.to_pylist()):
            count += 1
            columns = (row.pop(key) for key in ("boxes", "scores", "labels", "spread"))
            for (left, top, right, bottom), score, label, spread in zip(*columns, strict=True):
                if categories and label not in categories:
                    continue  # a class that the annotations have no number for
                entry = {
                    "image_id": count if source.has_videos else ids.get(row["file"]),
                    "category_id": categories.get(label, label),
                    "bbox": [round(x, 2) for x in (left, top, right - left, bottom - top)],
                    "score": round(score, 6),
                    "spread": [round(x, 2) for x in spread],
                    "file_name": row["file"],
                }
                entry |= {key: row[key] for key in ("frame", "time") if key in row}
                entry |= (
                    {"name": classes[label]} if classes and label in range(len(classes)) else {}
                )
                file.write(opening + json.dumps(entry))
                opening = ",\n"
        file.write("[]\n" if opening == "[\n" else "\n]\n")
    return count
