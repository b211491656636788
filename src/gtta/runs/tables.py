"""Feeds table files to `GTTA`, with each column in the type that the model or the plan expects."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gtta import progress
from gtta.api import GTTA
from gtta.committee import Committee
from gtta.errors import check_choice, some
from gtta.files.cells import Field
from gtta.files.tables import TableFile
from gtta.inputs.tables import TableSchema
from gtta.jobs import Shard, spans
from gtta.report import Report
from gtta.runs.shards import TableShard
from gtta.runs.sources import Sources, values

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**23, 100_000
_SHARD_ROWS = (1024, 32_768)


class TableInput:
    def __init__(self, path: Path, sources: Sources, committee: Committee) -> None:
        check_choice("--decimal", sources.decimal, (None, ".", ","))
        if sources.labels or sources.masks or sources.annotations:
            raise ValueError(
                "--labels, --masks and --annotations are not for tables. Use --target."
            )
        self.path, self.sources, self.committee = path, sources, committee
        named = (
            *sources.targets,
            sources.groups,
            sources.folds,
            sources.sample_weight,
            *sources.ids,
        )
        self.files, self.skipped, self.left_out = [path], list[str](), list[str]()
        self.taken = [name for name in named if name]
        self._weights = _fields([sources.sample_weight], "number")

    def class_folders(self) -> list[str]:
        return []

    def tune(self, tta: GTTA, train: Path | None, **options: Any) -> None:
        sources, columns = self.sources, self.committee.needs.columns or ()
        file = self._open(self.path, columns)
        extras = (
            self._labels(tta),
            _fields([sources.groups], "verbatim"),
            _fields([sources.folds], None),
            self._weights,
        )
        for field in (field for group in extras for field in group):
            file.place(field.name)  # a misspelt name fails before the work
        if train:
            source = self._open(train, columns)
            tta.fit(_sample(source, self._unplanned(source))[0])
        features = self._planned(tta, file) if train else self._unplanned(file)
        X, *others = _sample(file, features, *extras)
        y, groups, folds, weights = map(values, others)
        tta.tune(X, y, groups=groups, folds=folds, sample_weight=weights, **options)

    def shards(self, tta: GTTA, level: float | None) -> tuple[Iterator[Shard], int | None]:
        """And how many inputs they hold, if that is known."""
        file = self._open(self.path, _schema(tta).names)
        fields = self._planned(tta, file), _fields(self.sources.ids, "verbatim")

        def cut() -> Iterator[Shard]:
            for convert, cells, rows in file.raw_parts(*fields):
                for span in spans(len(rows), *_SHARD_ROWS, done=rows[0] - 1):
                    own = cells.slice(span.start, len(span))
                    yield TableShard(convert, own, rows[span.start : span.stop], level)

        return cut(), file.sheet.rows

    def unlabelled(self, tta: GTTA) -> Any:
        file = self._open(self.path, _schema(tta).names)
        return _sample(file, self._planned(tta, file))[0]

    def labelled(self, tta: GTTA) -> tuple[Any, Any, Any]:
        """The inputs, their labels and their weights."""
        file = self._open(self.path, _schema(tta).names)
        fields = self._planned(tta, file), self._needed_labels(tta), self._weights
        X, y, weights = _sample(file, *fields)
        return X, values(y), values(weights)

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        file = self._open(self.path, _schema(tta).names)
        fields = (
            self._planned(tta, file),
            self._needed_labels(tta),
            _fields([self.sources.groups], "verbatim"),
            self._weights,
        )
        parts = ((X, *map(values, others)) for X, *others in _tracked(file, *fields))
        return tta.evaluate_parts(parts, metric=metric)

    def _open(self, path: Path, columns: Sequence[Any]) -> TableFile:
        expected, sources = [*columns, *self.taken], self.sources
        return TableFile(path, expected, sources.decimal, sources.sheet, self.left_out)

    def _known_levels(self, name: Any, place: int) -> Sequence[Any]:
        needs = self.committee.needs
        known = (source.get(key) for source in (needs.text, needs.levels) for key in (name, place))
        return next(filter(None, known), ())

    def _unplanned(self, file: TableFile) -> list[Field]:
        """The model's columns, with what it and the user have said of their types."""
        asked = {file.place(name): kind for name, kind in (self.sources.kinds or {}).items()}
        fields = []
        for place, name in enumerate(self.committee.needs.columns or file.others(self.taken)):
            levels = self._known_levels(name, place)
            kind = asked.get(file.place(name), "text" if _has_text(levels) else None)
            fields.append(Field(name, kind, levels))
        return fields

    def _planned(self, tta: GTTA, file: TableFile) -> list[Field]:
        schema = _schema(tta)
        names: Sequence[Any] = schema.names
        if not any(isinstance(name, str) for name in names) and not all(map(file.has, names)):
            names = file.others(self.taken)
            if len(names) != len(schema.columns):
                raise ValueError(
                    f"The plan knows its {len(schema.columns)} columns by position alone, and "
                    f"{file.path} has {len(names)}: {some(names, 8)}. Name any other with --id."
                )
        fields = []
        for place, (name, column) in enumerate(zip(names, schema.columns, strict=True)):
            levels = column.levels or self._known_levels(column.name, place) or column.typical
            kind = (
                column.kind if column.kind != "category" else "text" if _has_text(levels) else None
            )
            fields.append(Field(name, kind, levels))
        return fields

    def _needed_labels(self, tta: GTTA) -> list[Field]:
        if not self.sources.targets:
            raise ValueError("This needs labels. Name their column with --target.")
        return self._labels(tta)

    def _labels(self, tta: GTTA) -> list[Field]:
        task = tta.plan_.task if hasattr(tta, "plan_") else tta.task
        classes = getattr(task, "classes", None)
        classes = self.committee.gives[0].classes if classes is None else classes
        levels = [] if classes is None else np.hstack(list(classes)).tolist()
        text = _has_text(levels) and not getattr(task, "multilabel", False)
        return [Field(name, "text" if text else None, levels) for name in self.sources.targets]


def _schema(tta: GTTA) -> TableSchema:
    if not isinstance(tta.plan_.schema, TableSchema):
        raise ValueError("The plan is not for tables. Name a folder of its inputs.")
    return tta.plan_.schema


def _fields(names: Sequence[str | None], kind: str | None) -> list[Field]:
    return [Field(name, kind) for name in names if name]


def _has_text(levels: Sequence[Any]) -> bool:
    return any(isinstance(level, str) for level in levels)


def _sample(file: TableFile, *groups: Sequence[Field]) -> list[pd.DataFrame]:
    return file.sample(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(groups[0]), 1)), *groups)


def _tracked(file: TableFile, *groups: Sequence[Field]) -> Iterator[list[pd.DataFrame]]:
    with progress.bar("Rows", file.sheet.rows) as advance:
        for frames in file.parts(*groups):
            yield frames
            advance(len(frames[0]))
