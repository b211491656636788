"""Feeds folders of images, and videos, to `GTTA`. A broken file is named and skipped."""

import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.data import sample_rows
from gtta.core.errors import BrokenFile, some, were
from gtta.core.specs import InputSpec
from gtta.core.types import Inputs, Labels
from gtta.files.cells import Field
from gtta.files.folders import is_image
from gtta.files.labels import as_classes, folder_labels, table_labels
from gtta.jobs.job import Shard, in_shards, spans
from gtta.jobs.reader import Labelled, Reader
from gtta.jobs.running import skip
from gtta.jobs.sources import Sources, values
from gtta.models.ensemble import ModelEnsemble
from gtta.tasks.classification import Classification
from gtta.vision.counting.task import Counting
from gtta.vision.detection.task import Detection
from gtta.vision.files.coco import Coco
from gtta.vision.files.folders import is_image_input, list_images, list_visuals, mask_labels
from gtta.vision.files.pictures import open_picture, open_usable, read_mask
from gtta.vision.files.video import Video, as_videos
from gtta.vision.segmentation.task import Segmentation
from gtta.vision.shards import ImageShard, VideoShard
from gtta.vision.spec import ImageSpec

_MOST_TRAINING_IMAGES, _MOST_TUNING_FRAMES = 5000, 300  # samples, which bound the time taken
_SHARD_IMAGES = (16, 256)  # in the first shard, and at most


class ImageReader(Reader):
    needs_labels = "This needs labels: a folder for each class, --labels, --masks or --annotations."

    def __init__(
        self,
        path: Path,
        sources: Sources,
        ensemble: ModelEnsemble | None = None,
        counts: bool = False,
    ) -> None:
        """`counts`: the images are for a counter that is not yet loaded or trained."""
        super().__init__(path, sources, ensemble)
        self.preparation = ImageSpec.of(ensemble.input_spec).preparation if ensemble else None
        self.counts = ensemble.output_specs[0].task == Counting.name if ensemble else counts
        if sum(map(bool, (sources.labels, sources.masks, sources.annotations))) > 1:
            raise ValueError("Pass one of --labels, --masks and --annotations.")
        columns = sources.targets, sources.groups, sources.folds, sources.sample_weight
        if not sources.labels and any(columns):
            raise ValueError(
                "--target, --groups, --folds and --sample-weight name columns of --labels FILE."
            )
        if sources.masks and sources.masks.resolve() == path.resolve():
            raise ValueError(f"{path} cannot hold both the images and their masks.")
        listing = list_visuals(path)
        if sources.masks:
            masks = sources.masks.resolve()
            for name, file in list(listing.files.items()):
                if Path(os.path.realpath(file)).is_relative_to(masks):
                    del listing.files[name]
        self.left_out += listing.left_out("image or video", (sources.labels, sources.annotations))
        self.listed, self.images = listing.files, listing.readable(partial(skip, self.skipped))
        if not self.images:
            raise ValueError(f"Nothing in {path} can be read.")
        self.has_videos = not any(map(is_image, self.images.values()))
        say = self.left_out.append
        self.coco = sources.annotations and Coco(sources.annotations, path, say=say)

    @property
    def files(self) -> list[Path]:
        return list(self.images.values())

    @staticmethod
    def accepts(path: Path, input_spec: InputSpec) -> bool:
        return is_image_input(path)

    def task_for(self, name: str | None, classes: list[str]) -> tuple[str | None, list[str]]:
        sources = self.sources
        if self.counts and classes:  # then --class names the category to count
            self.sources, classes = replace(sources, category=classes[-1]), classes[:-1]
        implied = Segmentation.name if sources.masks else Detection.name if self.coco else None
        name = name or implied
        is_unnamed = not classes and self.ensemble and self.ensemble.output_specs[0].classes is None
        if is_unnamed and name in (None, Classification.name):
            classes = self._class_folders()
        return name, classes

    def _class_folders(self) -> list[str]:
        """In torchvision's order. Empty where labels come from elsewhere, or are numbers."""
        sources = self.sources
        if sources.labels or sources.masks or self.coco or sources.unlabelled or self.has_videos:
            return []
        folders = sorted(set(folder_labels(list(self.images), self.path) or ()))
        return [] if all(name.isdecimal() for name in folders) else folders

    def tune(self, tta: GTTA, train: Path | None, metric: str | None, passes: int | None) -> None:
        if not self.has_videos:
            return super().tune(tta, train, metric, passes)
        if train:
            self.fit(tta, train)
        frames = as_videos(self.unlabelled(tta), _MOST_TUNING_FRAMES)
        tta.tune(frames, metric=metric, max_passes=passes)
        return None

    def read(self, tta: GTTA) -> Labelled:
        found = self.with_any_labels()
        if not hasattr(tta, "plan_") and found.y is not None and not self.sources.masks:
            tta.inspect(found.X)
        return found._replace(y=self._for_task(tta, found.y))

    def for_fit(self, tta: GTTA) -> Inputs:
        return self.unlabelled(tta, _MOST_TRAINING_IMAGES)

    def unlabelled(self, tta: GTTA, most: int | None = None) -> list[Path] | list[Video]:
        if self.has_videos:
            return [video for _, video in self.videos()]
        files = self.files
        files = [files[row] for row in sample_rows(len(files), most, 0)] if most else files
        return [files[row] for row in self._readable(files)]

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
                self.left_out += video.left_out()
                yield name, video

    def with_any_labels(self) -> Labelled:
        """The readable images, and their labels, groups, folds and weights, which may be None."""
        sources, names = self.sources, list(self.images)
        columns: list[Any] = [None] * 4
        if self.has_videos:
            raise ValueError("Labels are for images. Save a video's labelled frames as images.")
        if self.coco:
            coco, by_file = self.coco, {file: name for name, file in self.listed.items()}
            if self.counts:
                listed, columns[0] = coco.masks(sources.category, rest_empty=sources.rest_empty)
            else:
                listed, columns[0] = coco.boxes()
            names = [by_file[file] for file in listed]
        elif sources.masks:
            columns[0] = mask_labels(names, self.path, sources.masks)
            used = sum(len(own) if isinstance(own, tuple) else 1 for own in columns[0])
            spare = len(list_images(sources.masks)) - used
            self.left_out += were(spare, "mask", "left out for want of an image")
        elif sources.labels:
            targets = sources.targets or ["count" if self.counts else "label"]
            fields = (
                [Field(name, "verbatim") for name in targets],
                [Field(name, "verbatim") for name in [sources.groups] if name],
                [Field(name) for name in [sources.folds] if name],
                [Field(name, "number") for name in [sources.sample_weight] if name],
            )
            key = next(iter(sources.ids), None)
            read = partial(table_labels, sheet=sources.sheet, left_out=self.left_out)
            frames = read(list(self.listed), sources.labels, key, *fields)
            unlisted = len(self.images.keys() - set(frames[0].index))
            self.left_out += were(unlisted, "image", f"left out as not in {sources.labels}")
            names, columns = list(frames[0].index), [values(frame) for frame in frames]
        elif not sources.unlabelled and not self.counts:
            columns[0] = folder_labels(names, self.path)
        files = [self.listed[name] for name in names]
        rows = self._readable(files, columns[0] if sources.masks else None)
        if columns[0] is not None:
            fate = "left out, as an image was skipped"
            self.left_out += were(len(files) - len(rows), "label", fate)
        kept = (None if x is None else [x[row] for row in rows] for x in (files, *columns))
        return Labelled._make([*kept, None])

    def _for_task(self, tta: GTTA, y: Labels | None) -> Labels | None:
        if y is None or self.sources.masks or (self.coco and self.counts):
            return y
        if self.coco:
            if not isinstance(tta.plan_.task, Detection):
                raise ValueError("--annotations is for detectors and counters.")
            return y
        task, labels = tta.plan_.task, np.array(y)
        if getattr(tta.plan_.schema, "dense", 0):
            raise ValueError("The model is a segmenter, so pass --masks, or --unlabelled.")
        if task.name == "classification" and not getattr(task, "multilabel", False):
            return as_classes(labels, getattr(task, "classes", labels))
        numbers = pd.to_numeric(labels.ravel(), errors="coerce")
        if np.isnan(numbers).any():
            raise ValueError(
                f"The labels must be numbers: {some(labels.ravel()[np.isnan(numbers)])}."
            )
        return numbers.reshape(labels.shape)

    def _readable(self, files: list[Path], masks: Sequence[object] | None = None) -> list[int]:
        rows, skipped = [], set(self.skipped)
        with progress.bar("Reading", len(files)) as advance:
            for row, file in enumerate(files):
                advance(1)
                if str(file) in skipped:
                    continue
                try:
                    open_usable(file, self.preparation) if self.preparation else open_picture(file)
                    if masks:
                        read_mask(masks[row], colours=self.counts)
                    rows.append(row)
                except BrokenFile as error:
                    skip(self.skipped, file, error)
        if not rows:
            raise ValueError("None of the images can be read.")
        return rows
