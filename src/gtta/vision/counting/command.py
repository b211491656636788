"""The work of `gtta count train` and `gtta count run`."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.arrays import to_numpy
from gtta.core.errors import BrokenFile, check_choice, require
from gtta.core.schema import Schema
from gtta.core.types import Labels
from gtta.files.atomic import check_new_folder, writing, writing_folder
from gtta.files.cells import Field
from gtta.files.folders import by_stem, stem
from gtta.files.labels import table_labels
from gtta.files.media import VIDEOS
from gtta.files.outputs import check_table_name
from gtta.jobs.models import Models
from gtta.jobs.running import Workers, running
from gtta.jobs.writer import level_for, tracked, write_table
from gtta.vision.counting.overlays import marked, write_video
from gtta.vision.counting.task import Counting
from gtta.vision.files.folders import write_png
from gtta.vision.files.pictures import open_picture
from gtta.vision.files.video import Video
from gtta.vision.reader import ImageReader
from gtta.vision.schema import ImageSchema

NOT_TRACKED = "Each count is of what is visible in one frame. Nothing is tracked between frames."
_PLOT_POINTS = 2000  # on one video's line; more frames are averaged down to this
_LEAST_ESTIMATED = 10  # images, since the estimate costs as much as one more


def annotated(source: ImageReader, groups: Path | None) -> tuple[Any, Any, Labels | None]:
    """The images, their masks and their videos."""
    files, masks, *_ = source.with_any_labels()
    if masks is None:
        raise ValueError("Counting needs masks: pass --masks FOLDER or --annotations FILE.")
    return files, masks, _videos_of(source, files, groups)


def _videos_of(source: ImageReader, files: Sequence[Path], table: Path | None) -> Labels | None:
    """Each frame's video: from a table, or its folder where there are three or more."""
    by_file = {file: name for name, file in source.listed.items()}
    names = [by_file[file] for file in files]
    if table:
        listed, sheet = list(source.listed), source.sources.sheet
        fields = [Field("video", "verbatim")]
        found = table_labels(listed, table, None, fields, sheet=sheet, left_out=source.left_out)[0]
        return found["video"].reindex(names).to_numpy()
    folders = [name.rpartition("/")[0] for name in names]
    return folders if len(set(folders)) > 2 else None


def run(
    tta: GTTA,
    models: Models,
    source: ImageReader,
    out: Path | None,
    level: float | None,
    extras: dict[str, Path | None],
    workers: Workers,
    as_json: bool,
) -> int:
    """`extras` name the further outputs: "plot", "positions" and "overlay"."""
    if not isinstance(tta.plan_.task, Counting):
        raise ValueError("--model must be a counter, from gtta count train.")
    level, overlay, plot = level_for(tta, level), extras["overlay"], extras["plot"]
    _check_outputs(models, source, [out, plot, extras["positions"]], overlay)
    if plot:
        require("matplotlib", "report")
        check_choice("--plot's suffix", plot.suffix.lower(), (".png", ".jpg", ".svg", ".pdf"))
    for table in (out, extras["positions"]):
        check_table_name(table)
    shards, total = source.shards(tta, level)
    if total >= _LEAST_ESTIMATED:
        _state_time(tta, source, total, workers)
    progress.say(NOT_TRACKED)
    settings = {"level": level} | source.sources.given()
    with running(tta, models, source.files, settings, out, workers, source.skipped) as job:
        parts = tracked(job.results(shards), total)
        count = write_table((part.drop_columns("positions") for part in parts), out, as_json)

        def again() -> Iterator[pa.Table]:
            return filter(len, job.job.results("shard", shards, job.runner))

        if extras["positions"]:
            write_table(map(_positions, again()), extras["positions"], False)
        if plot:
            _plot(pa.concat_tables(part.drop_columns("positions") for part in again()), plot)
        if overlay:
            rows = (row for part in again() for row in part.to_pylist())
            _write_overlays(source, tta.plan_.schema, rows, overlay)
    return count


def _check_outputs(
    models: Models, source: ImageReader, files: list[Path | None], overlay: Path | None
) -> None:
    if overlay and overlay.suffix.lower() in VIDEOS:
        if (
            not source.has_videos
            or len(source.files) > 1
            or overlay.suffix.lower() not in (".m4v", ".mkv", ".mov", ".mp4")
        ):
            raise ValueError("An overlay video is an MP4, MOV or MKV of one video. Name a folder.")
        files.append(overlay)
    elif overlay:
        by_stem(source.images, source.path)
        check_new_folder(overlay)
    named = [path.resolve() for path in files if path]
    if len(set(named)) < len(named):
        raise ValueError("Two of the outputs have the same name.")
    for path in files:
        models.check_output(path, *source.files)


def _state_time(tta: GTTA, source: ImageReader, total: int, workers: Workers) -> None:
    for file in source.files[:20]:
        try:
            picture = next(iter(Video(file))).picture if source.has_videos else open_picture(file)
            start = time.perf_counter()
            tta.predict([picture])
        except BrokenFile:
            continue  # its shard will name it
        shared = ", on one process" if workers.count or workers.scheduler else ""
        span = progress.span(total * (time.perf_counter() - start))
        what = "frames" if source.has_videos else "images"
        hint = " --every N takes every N-th frame." * source.has_videos
        progress.say(f"Counting in {total:,} {what} will take about {span}{shared}.{hint}")
        break


def _positions(part: pa.Table) -> pa.Table:
    points = part["positions"].combine_chunks()
    x, y = points.flatten().flatten().to_numpy().reshape(-1, 2).T
    where = part.select([name for name in ("file", "frame", "time") if name in part.column_names])
    return where.take(points.value_parent_indices()).append_column("x", [x]).append_column("y", [y])


def _plot(table: pa.Table, path: Path) -> None:
    from gtta.vision.counting.plots import counts_over_time

    figure = counts_over_time(table.to_pandas(), _PLOT_POINTS)
    with writing(path) as partial:
        figure.savefig(partial, dpi=120)


def _write_overlays(
    source: ImageReader, schema: Schema, rows: Iterable[dict[str, Any]], out: Path
) -> None:
    assert isinstance(schema, ImageSchema)

    def drawn(name: str, own: Iterable[dict[str, Any]]) -> Iterator[tuple[Any, np.ndarray]]:
        file, every = source.images[name], source.sources.every
        frames = (x.picture for x in Video(file, every)) if source.has_videos else [file]
        for row, picture in zip(own, frames, strict=False):
            pixels = schema.to_show(to_numpy(schema.standard(picture)))
            caption = ("{count} ({low} to {high})" if "low" in row else "{count}").format_map(row)
            yield row, marked(np.rint(255 * pixels).astype(np.uint8), row["positions"], caption)

    by_file = groupby(rows, lambda row: row["file"])
    each = (pair for name, own in by_file for pair in drawn(name, own))
    if out.suffix.lower() in VIDEOS:
        write_video(out, ((row["time"], pixels) for row, pixels in each))
        return
    with writing_folder(out) as folder:
        for row, pixels in each:
            frame = f"/{row['frame']:06}" if source.has_videos else ""
            write_png(folder / f"{stem(row['file'])}{frame}.png", pixels)
