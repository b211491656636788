"""Shards of images and of frames. Each reads its own inputs, and gives rows of results."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gtta.api import GTTA
from gtta.core.errors import BrokenFile
from gtta.files.folders import stem
from gtta.jobs.columns import check_same_columns, result_columns
from gtta.jobs.running import with_skipped
from gtta.jobs.spot_checks import CheckedShard
from gtta.vision.counting.task import Counting
from gtta.vision.counting.writer import count_columns
from gtta.vision.detection.coco_results import box_columns
from gtta.vision.detection.task import Detection
from gtta.vision.files.pictures import Picture, open_picture, open_usable
from gtta.vision.files.video import Video
from gtta.vision.schema import ImageSchema
from gtta.vision.segmentation.blocks import segment_by_blocks
from gtta.vision.segmentation.masks import same_masks, write_masks
from gtta.vision.streams import in_parts

_MOST_CLASS_COLUMNS = 100  # with more classes, their probabilities get no columns
_reading = threading.local()  # the video that this thread's last shard left open, and where


class _PictureShard(CheckedShard):
    masks: Path | None

    def same_files(self, folder: Path, other: Path | None) -> bool:
        return same_masks(folder, self.masks and (other or self.masks))


@dataclass(frozen=True)
class ImageShard(_PictureShard):
    files: dict[str, Path]
    level: float | None
    masks: Path | None = None  # the folder for a segmenter's maps

    def __call__(self, tta: GTTA) -> pa.Table:
        skipped: dict[Path, BrokenFile] = {}
        how = _schema(tta).preparation

        def pictures() -> Iterator[tuple[str, Picture]]:
            for name, file in self.files.items():
                try:
                    yield name, open_usable(file, how) if how else open_picture(file)
                except BrokenFile as error:
                    skipped[file] = error

        return with_skipped(_rows(tta, pictures(), self.level, self.masks), skipped)

    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        names = set(saved["file"].take(rows).to_pylist())
        files = {name: file for name, file in self.files.items() if name in names}
        return replace(self, files=files, masks=self.masks and folder)(tta) if files else saved[:0]


@dataclass(frozen=True)
class VideoShard(_PictureShard):
    is_sequential = True

    name: str
    video: Video
    span: range  # of the frames that the video gives
    is_last: bool
    run: str  # which keeps a worker from reading on in an earlier job's file
    level: float | None
    masks: Path | None = None

    def __call__(self, tta: GTTA) -> pa.Table:
        """Frames are reached by decoding from the start, since not all files seek exactly."""
        key, frames, place = vars(_reading).pop("open", (None, None, 0))
        if key != (self.run, self.video) or place > self.span.start:
            frames, place = iter(self.video), 0
        stop = None if self.is_last else self.span.stop - place
        own = islice(frames, self.span.start - place, stop)
        pictures = ((self.name, frame.picture) for frame in own)
        table = _rows(tta, pictures, self.level, self.masks)
        _reading.open = (self.run, self.video), frames, self.span.stop
        return table

    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        span = self.span[: len(rows)]
        return replace(self, span=span, is_last=False, masks=self.masks and folder)(tta)


def _rows(
    tta: GTTA, pictures: Iterable[tuple[str, Picture]], level: float | None, masks: Path | None
) -> pa.Table:
    schema = _schema(tta)
    depth = max(schema.outputs_per_pixel, 1)

    def table(pairs: list[tuple[str, Picture]]) -> pa.Table:
        names, part = [name for name, _ in pairs], [picture for _, picture in pairs]
        prediction = segment_by_blocks(tta, schema, part) if masks else tta.predict(part)
        columns: dict[str, Any] = {"file": names}
        columns |= {key: [picture.source[key] for picture in part] for key in part[0].source}
        if masks:
            frames = (f"/{x.source['frame']:06}" if x.source else "" for x in part)
            stems = [stem(name) + frame for name, frame in zip(names, frames, strict=True)]
            write_masks(masks, stems, prediction)
            columns["uncertainty"] = prediction.uncertainty
        elif isinstance(tta.plan_.task, Detection):
            columns |= box_columns(prediction)
        elif isinstance(tta.plan_.task, Counting):
            columns |= count_columns(prediction, level)
        else:
            columns |= result_columns(prediction, level, _MOST_CLASS_COLUMNS)
        return pa.table(columns)

    tables = list(map(table, in_parts(pictures, lambda pair: pair[1].pixels.size * depth)))
    for one in tables:
        check_same_columns(tables[0], one)
    return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})


def _schema(tta: GTTA) -> ImageSchema:
    assert isinstance(tta.plan_.schema, ImageSchema)
    return tta.plan_.schema
