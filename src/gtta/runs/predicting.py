"""The work of `predict` and `count run`: from shards to one output."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from gtta import progress
from gtta.api import GTTA
from gtta.errors import some
from gtta.files.atomic import job_folder
from gtta.files.coco_results import write_results
from gtta.files.folders import stem
from gtta.files.masks import TABLE, publish_masks
from gtta.files.outputs import check_table_name, table_writer
from gtta.jobs import Shard
from gtta.runs.columns import least_sure
from gtta.runs.images import ImageInput
from gtta.runs.models import Models
from gtta.runs.running import Workers, running
from gtta.runs.tables import TableInput


def level_for(tta: GTTA, level: float | None) -> float | None:
    """Checked now, before any work. By default 0.9, if the plan is calibrated for that."""
    calibration = tta.plan_.mixture.calibration
    if tta.plan_.schema.dense and level is not None:
        raise ValueError("The command line writes no label sets for masks. Use Python.")
    if level is None:
        is_enough = calibration and calibration.inputs >= calibration.inputs_needed(0.9)
        return 0.9 if is_enough and not tta.plan_.schema.dense else None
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
    masks = None
    if tta.plan_.schema.dense and isinstance(source, ImageInput):
        if not out:
            raise ValueError("Name a folder for the masks with --out.")
        source.check_masks_folder(tta, out)
        masks = job_folder(out) / "maps"
        table = masks / TABLE
        shards, total = source.shards(tta, level, masks)
    else:
        models.check_output(out, *source.files, *others)
        shards, total = source.shards(tta, level)
    if finds_boxes and out and out.suffix.lower() != ".json":
        raise ValueError(f"Boxes are written as COCO results. Name a .json file, not {out}.")
    ids = _coco_ids(tta, source) if finds_boxes and isinstance(source, ImageInput) else None
    check_table_name(None if finds_boxes else table)
    settings = {"level": level} | source.sources.given()
    with running(tta, models, source.files, settings, out, workers, source.skipped) as run:
        parts = tracked(run.results(shards), total)
        parts = least_sure(parts, review) if review else parts
        if ids:
            rows = (row for part in parts for row in part.to_pylist())
            coco, classes = getattr(source, "coco", None), getattr(tta.plan_.task, "classes", None)
            found = map(coco.as_annotated, rows) if coco else rows
            return write_results(found, out, *ids, classes, source.left_out.append)
        if tta.plan_.task.name == "counting":
            parts = (part.drop_columns("positions") for part in parts)
        if masks and out:
            masks.mkdir(exist_ok=True)
            count = write_table(parts, table, as_json)
            publish_masks(masks, out)
            return count
        return write_table(parts, table, as_json)


def _coco_ids(tta: GTTA, source: ImageInput) -> tuple[dict[str, Any], dict[int, Any]]:
    """An image's id is that of the annotations, or its name if all are numbers, or its place."""
    if coco := source.coco:
        if lacking := [name for name in source.images if name not in coco.ids]:
            raise ValueError(f"{coco.path} does not list {some(lacking)}, so they have no id.")
        return coco.ids, coco.ids_of(getattr(tta.plan_.task, "classes", None))
    stems = {name: stem(name.rpartition("/")[2]) for name in source.images}
    ids = {name: int(own) for name, own in stems.items() if own.isdecimal()}
    if len(set(ids.values())) < len(stems):
        ids = {name: place for place, name in enumerate(stems, 1)}
    return ids, {}
