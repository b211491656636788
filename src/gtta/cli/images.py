"""Feeds folders of images to `GTTA`. A broken image is named and skipped."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta import progress
from gtta.api import GTTA
from gtta.cli.job import Sources, result_columns, values
from gtta.errors import some
from gtta.files.cells import Field
from gtta.files.folders import by_stem, claim_folder, list_images, stem, write_png
from gtta.files.image_labels import as_classes, folder_labels, mask_labels, table_labels
from gtta.inputs.base import sample_rows
from gtta.inputs.images import ImageSchema
from gtta.inputs.pictures import BrokenImage, Picture, open_picture, read_mask
from gtta.prediction import Prediction
from gtta.report import Report

_MOST_TRAINING_IMAGES = 5000
_PART_NUMBERS, _PART_IMAGES = 2**24, 256
_MOST_CLASS_COLUMNS = 100


class ImageJob:
    def __init__(self, path: Path, sources: Sources) -> None:
        self.path, self.sources, self.images = path, sources, list_images(path)
        self.skipped: list[str] = []
        if sources.labels and sources.masks:
            raise ValueError("Pass --labels or --masks, not both.")
        if not sources.labels and (sources.targets or sources.groups or sources.folds):
            raise ValueError("--target, --groups and --folds name columns of --labels FILE.")
        if sources.masks and sources.masks.resolve() != path.resolve():
            inside = f"{sources.masks.resolve()}/"
            self.images = {
                n: f for n, f in self.images.items() if not str(f.resolve()).startswith(inside)
            }

    @property
    def files(self) -> list[Path]:
        return list(self.images.values())

    def class_folders(self) -> list[str]:
        """In torchvision's order. Empty where labels come from elsewhere, or are numbers."""
        sources = self.sources
        if sources.labels or sources.masks or sources.unlabelled:
            return []
        folders = sorted(set(folder_labels(list(self.images), self.path) or ()))
        return [] if all(name.isdecimal() for name in folders) else folders

    def tune(self, tta: GTTA, train: Path | None, **options: Any) -> None:
        files, y, groups, folds = self._labelled()
        if train:
            training = list(list_images(train).values())
            chosen = [training[row] for row in sample_rows(len(training), _MOST_TRAINING_IMAGES, 0)]
            tta.fit([chosen[row] for row in self._readable(chosen)])
        elif y is not None and not self.sources.masks:
            tta.inspect(files)
        tta.tune(files, self._for_task(tta, y), groups=groups, folds=folds, **options)

    def calibrate(self, tta: GTTA) -> None:
        tta.calibrate(*self._with_labels(tta)[:2])

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        files, y, groups = self._with_labels(tta)
        return tta.evaluate(files, y, metric=metric, groups=groups)

    def _with_labels(self, tta: GTTA) -> tuple[Any, Any, Any]:
        files, y, groups, _ = self._labelled()
        if y is None:
            raise ValueError("This needs labels: a folder for each class, --labels or --masks.")
        return files, self._for_task(tta, y), groups

    def predict(self, tta: GTTA) -> Iterator[tuple[list[str], Prediction]]:
        schema = tta.plan_.schema
        if not isinstance(schema, ImageSchema):
            raise ValueError(f"The plan is for tables, and {self.path} holds images.")
        names: list[list[str]] = []

        def parts() -> Iterator[list[Picture]]:
            pictures, numbers = {}, 0
            with progress.bar("Images", len(self.images)) as advance:
                for place, (name, file) in enumerate(self.images.items(), 1):
                    try:
                        pictures[name] = open_picture(file)
                        numbers += pictures[name].pixels.size * max(schema.outputs_per_pixel, 1)
                    except BrokenImage as error:
                        self._skip(file, error)
                    full = numbers > _PART_NUMBERS or len(pictures) == _PART_IMAGES
                    if pictures and (full or place == len(self.images)):
                        names.append(list(pictures))
                        yield list(pictures.values())
                        advance(len(pictures))
                        pictures, numbers = {}, 0
            self._check_any(len(self.images))

        return ((names.pop(), prediction) for prediction in tta.predict_parts(parts()))

    def tables(self, tta: GTTA, level: float | None) -> Iterator[pa.Table]:
        for names, prediction in self.predict(tta):
            yield pa.table({"file": names} | result_columns(prediction, level, _MOST_CLASS_COLUMNS))

    def write_masks(self, tta: GTTA, out: Path) -> Iterator[pa.Table]:
        """Checks the folder now. Writes each part's maps when its rows are asked for."""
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
        claim_folder(out)

        def write(names: list[str], prediction: Prediction) -> pa.Table:
            maps = zip(names, prediction.value, prediction.details["uncertainty_map"], strict=True)
            for name, mask, doubt in maps:
                for label, layer in enumerate(mask) if mask.ndim == 3 else [(None, mask)]:
                    write_png(
                        out / "masks" / ("" if label is None else str(label)) / f"{stem(name)}.png",
                        layer,
                    )
                write_png(
                    out / "uncertainty" / f"{stem(name)}.png", np.rint(255 * doubt).astype(np.uint8)
                )
            return pa.table({"file": names, "uncertainty": prediction.uncertainty})

        return (write(*part) for part in self.predict(tta))

    def _labelled(self) -> tuple[Any, ...]:
        """The readable images, and their labels, groups and folds, each of which may be None."""
        sources, names = self.sources, list(self.images)
        columns: list[Any] = [None, None, None]
        if sources.masks:
            columns[0] = mask_labels(names, self.path, sources.masks)
        elif sources.labels:
            fields = (
                [Field(name, "verbatim") for name in sources.targets or ["label"]],
                [Field(name, "verbatim") for name in [sources.groups] if name],
                [Field(name) for name in [sources.folds] if name],
            )
            frames = table_labels(names, sources.labels, next(iter(sources.ids), None), *fields)
            if len(frames[0]) < len(names):
                progress.say(
                    f"{sources.labels} lists {len(frames[0]):,} of the {len(names):,} images."
                )
            names, columns = list(frames[0].index), [values(frame) for frame in frames]
        elif not sources.unlabelled:
            columns[0] = folder_labels(names, self.path)
        files = [self.images[name] for name in names]
        rows = self._readable(files, columns[0] if sources.masks else None)
        return tuple(
            column if column is None else [column[row] for row in rows]
            for column in (files, *columns)
        )

    def _for_task(self, tta: GTTA, y: Any) -> Any:
        if y is None or self.sources.masks:
            return y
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

    def _readable(self, files: list[Path], masks: list[Any] | None = None) -> list[int]:
        rows = []
        with progress.bar("Reading", len(files)) as advance:
            for row, file in enumerate(files):
                try:
                    open_picture(file)
                    if masks:
                        read_mask(masks[row])
                    rows.append(row)
                except BrokenImage as error:
                    self._skip(file, error)
                advance(1)
        if not rows:
            self._check_any(0)
        return rows

    def _skip(self, file: Path, error: Exception) -> None:
        self.skipped.append(str(file))
        progress.say(f"Skipped: {error}")

    def _check_any(self, count: int) -> None:
        if len(self.skipped) >= count:
            raise ValueError("None of the images can be read.")
