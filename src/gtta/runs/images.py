"""Feeds folders of images, and videos, to `GTTA`. A broken file is named and skipped."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gtta import progress
from gtta.api import GTTA
from gtta.errors import BrokenFile, some
from gtta.files.cells import Field
from gtta.files.coco import Coco
from gtta.files.folders import by_stem, list_visuals
from gtta.files.image_labels import as_classes, folder_labels, mask_labels, table_labels
from gtta.files.masks import check_folder
from gtta.inputs.base import sample_rows
from gtta.inputs.pictures import open_picture, read_mask
from gtta.inputs.video import Video, as_videos, is_video
from gtta.jobs import Shard, in_shards, spans
from gtta.report import Report
from gtta.runs.running import skip
from gtta.runs.shards import ImageShard, VideoShard
from gtta.runs.sources import Sources, values

_MOST_TRAINING_IMAGES, _MOST_TUNING_FRAMES = 5000, 300
_SHARD_IMAGES = (16, 256)


class ImageInput:
    def __init__(self, path: Path, sources: Sources, task: str | None = None) -> None:
        """`task` is what the model says that it does."""
        self.path, self.sources, self.images = path, sources, list_visuals(path)
        self.counts, self.skipped = task == "counting", list[str]()
        if sum(map(bool, (sources.labels, sources.masks, sources.annotations))) > 1:
            raise ValueError("Pass one of --labels, --masks and --annotations.")
        if not sources.labels and (sources.targets or sources.groups or sources.folds):
            raise ValueError("--target, --groups and --folds name columns of --labels FILE.")
        if sources.masks and sources.masks.resolve() == path.resolve():
            raise ValueError(f"{path} cannot hold both the images and their masks.")
        if sources.masks:
            inside = f"{sources.masks.resolve()}/"
            self.images = {
                n: f for n, f in self.images.items() if not str(f.resolve()).startswith(inside)
            }
        self.has_videos = any(map(is_video, self.images.values()))
        self.coco = sources.annotations and Coco(sources.annotations, path)

    @property
    def files(self) -> list[Path]:
        return list(self.images.values())

    def class_folders(self) -> list[str]:
        """In torchvision's order. Empty where labels come from elsewhere, or are numbers."""
        sources = self.sources
        if sources.labels or sources.masks or self.coco or sources.unlabelled or self.has_videos:
            return []
        folders = sorted(set(folder_labels(list(self.images), self.path) or ()))
        return [] if all(name.isdecimal() for name in folders) else folders

    def tune(self, tta: GTTA, train: Path | None, **options: Any) -> None:
        if train:
            source = ImageInput(train, Sources(every=self.sources.every))
            tta.fit(source.unlabelled(tta, _MOST_TRAINING_IMAGES))
            self.skipped += source.skipped
        if self.has_videos:
            tta.tune(as_videos(self.unlabelled(tta), _MOST_TUNING_FRAMES), **options)
            return
        files, y, groups, folds = self.with_any_labels()
        if not train and y is not None and not self.sources.masks:
            tta.inspect(files)
        tta.tune(files, self._for_task(tta, y), groups=groups, folds=folds, **options)

    def unlabelled(self, tta: GTTA, most: int | None = None) -> list[Any]:
        if self.has_videos:
            return [Video(file, self.sources.every) for file in self.files]
        files = (
            [self.files[row] for row in sample_rows(len(self.images), most, 0)]
            if most
            else self.files
        )
        return [files[row] for row in self._readable(files)]

    def labelled(self, tta: GTTA) -> tuple[Any, Any]:
        return self._with_labels(tta)[:2]

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        files, y, groups = self._with_labels(tta)
        return tta.evaluate(files, y, metric=metric, groups=groups)

    def _with_labels(self, tta: GTTA) -> tuple[Any, Any, Any]:
        files, y, groups, _ = self.with_any_labels()
        if y is None:
            raise ValueError(
                "This needs labels: a folder for each class, --labels, --masks or --annotations."
            )
        return files, self._for_task(tta, y), groups

    def shards(
        self, tta: GTTA, level: float | None, masks: Path | None = None
    ) -> tuple[list[Shard], int]:
        """And how many images or frames they hold."""
        if tta.plan_.schema.kind != "image":
            raise ValueError(
                f"The plan is for {tta.plan_.schema.kind}s, and {self.path} holds images."
            )
        if not self.has_videos:
            parts = in_shards(self.images.items(), *_SHARD_IMAGES)
            return [ImageShard(dict(part), level, masks) for part in parts], len(self.images)
        shards, total, run = list[Shard](), 0, secrets.token_hex(8)
        for name, video in self.videos():
            count = video.count()
            for span in spans(count, *_SHARD_IMAGES, done=total):
                shards.append(VideoShard(name, video, span, span.stop == count, run, level, masks))
            total += count
        return shards, total

    def videos(self) -> Iterator[tuple[str, Video]]:
        for name, file in list(self.images.items()):
            try:
                next(iter(video := Video(file, self.sources.every)))
            except BrokenFile as error:
                skip(self.skipped, self.images.pop(name), error)
                if not self.images:
                    raise ValueError("None of the videos can be read.") from None
            else:
                yield name, video

    def check_masks_folder(self, tta: GTTA, out: Path) -> None:
        if tta.plan_.task.name != "segmentation":
            raise ValueError("The command line writes no maps of numbers. Call predict in Python.")
        by_stem(self.images, self.path)
        source = (self.path if self.path.is_dir() else self.path.parent).resolve()
        targets = [(out / name).resolve() for name in ("masks", "uncertainty")]
        if any(
            source.is_relative_to(t) or (self.path.is_dir() and t.is_relative_to(source))
            for t in targets
        ):
            raise ValueError(f"{out} overlaps the input {self.path}. Name another folder.")
        check_folder(out)

    def with_any_labels(self) -> tuple[Any, ...]:
        """The readable images, and their labels, groups and folds, each of which may be None."""
        sources, names = self.sources, list(self.images)
        columns: list[Any] = [None, None, None]
        if self.has_videos:
            raise ValueError("Labels are for images. Save a video's labelled frames as images.")
        if self.coco:
            coco, by_file = self.coco, {file: name for name, file in self.images.items()}
            listed, columns[0] = (
                coco.masks(sources.category, rest_empty=sources.rest_empty)
                if self.counts
                else coco.boxes()
            )
            names = [by_file[file] for file in listed]
        elif sources.masks:
            columns[0] = mask_labels(names, self.path, sources.masks)
        elif sources.labels:
            fields = (
                [
                    Field(name, "verbatim")
                    for name in sources.targets or ["count" if self.counts else "label"]
                ],
                [Field(name, "verbatim") for name in [sources.groups] if name],
                [Field(name) for name in [sources.folds] if name],
            )
            frames = table_labels(names, sources.labels, next(iter(sources.ids), None), *fields)
            if len(frames[0]) < len(names):
                progress.say(
                    f"{sources.labels} lists {len(frames[0]):,} of the {len(names):,} images."
                )
            names, columns = list(frames[0].index), [values(frame) for frame in frames]
        elif not sources.unlabelled and not self.counts:
            columns[0] = folder_labels(names, self.path)
        files = [self.images[name] for name in names]
        rows = self._readable(files, columns[0] if sources.masks else None)
        return tuple(
            column if column is None else [column[row] for row in rows]
            for column in (files, *columns)
        )

    def _for_task(self, tta: GTTA, y: Any) -> Any:
        if y is None or self.sources.masks or (self.coco and self.counts):
            return y
        if self.coco:
            return self._boxes_for(tta, self.coco, y)
        task, labels = tta.plan_.task, np.array(y)
        if tta.plan_.schema.dense:
            raise ValueError("The model is a segmenter, so pass --masks, or --unlabelled.")
        if task.name == "classification" and not getattr(task, "multilabel", False):
            return as_classes(labels, getattr(task, "classes", labels))
        numbers = pd.to_numeric(labels.ravel(), errors="coerce")
        if np.isnan(numbers).any():
            raise ValueError(
                f"The labels must be numbers: {some(labels.ravel()[np.isnan(numbers)])}."
            )
        return numbers.reshape(labels.shape)

    def _boxes_for(self, tta: GTTA, coco: Coco, y: Any) -> Any:
        """Categories are matched by name where the model knows them all, or else by number."""
        if tta.plan_.task.name != "detection":
            raise ValueError("--annotations is for detectors and counters.")
        if not (ids := coco.ids_of(getattr(tta.plan_.task, "classes", None))):
            return y
        numbers = {category: number for number, category in ids.items()}
        return [one | {"labels": [numbers[x] for x in one["labels"].tolist()]} for one in y]

    def _readable(self, files: list[Path], masks: list[Any] | None = None) -> list[int]:
        rows = []
        with progress.bar("Reading", len(files)) as advance:
            for row, file in enumerate(files):
                try:
                    open_picture(file)
                    if masks:
                        read_mask(masks[row], colours=self.counts)
                    rows.append(row)
                except BrokenFile as error:
                    skip(self.skipped, file, error)
                advance(1)
        if not rows:
            raise ValueError("None of the images can be read.")
        return rows
