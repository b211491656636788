"""Feeds table files to `GTTA`, with each column in the type that the model or the plan expects."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.errors import check_choice, some
from gtta.core.specs import InputSpec
from gtta.core.types import Inputs
from gtta.files.cells import Field
from gtta.files.tables import Converter, TableFile
from gtta.jobs.columns import result_columns, with_ids
from gtta.jobs.job import Shard, spans
from gtta.jobs.reader import Labelled, Reader
from gtta.jobs.sources import Sources, values
from gtta.jobs.spot_checks import CheckedShard
from gtta.models.ensemble import ModelEnsemble
from gtta.report.summary import Report
from gtta.tabular.schema import TableSchema
from gtta.tabular.spec import TableSpec

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**23, 100_000  # the most that is read to fit or tune on
_SHARD_ROWS = (1024, 32_768)  # of a job's shards: at first, and at most


@dataclass(frozen=True)
class TableShard(CheckedShard):
    rounding = 1e-3

    convert: Converter
    cells: pa.Table
    rows: np.ndarray
    level: float | None

    def __call__(self, tta: GTTA) -> pa.Table:
        X, ids = self.convert(self.cells, self.rows)
        prediction = next(tta.predict_parts([X], start=int(self.rows[0]) - 1))
        return with_ids(ids, result_columns(prediction, self.level))

    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        X = self.convert(self.cells.take(rows), self.rows[rows])[0]
        return pa.table(result_columns(tta.predict(X), self.level))

    def __reduce__(self) -> tuple[object, ...]:
        # A slice would be pickled with the whole of the table that it was cut from.
        cells = self.cells.take(np.arange(len(self.cells)))
        return type(self), (self.convert, cells, self.rows, self.level)


class TableReader(Reader):
    def __init__(self, path: Path, sources: Sources, ensemble: ModelEnsemble) -> None:
        check_choice("--decimal", sources.decimal, (None, ".", ","))
        if sources.labels or sources.masks or sources.annotations:
            raise ValueError(
                "--labels, --masks and --annotations are not for tables. Use --target."
            )
        super().__init__(path, sources, ensemble)
        self.spec = TableSpec.of(ensemble.input_spec)
        self.classes = ensemble.output_specs[0].classes
        extras = sources.groups, sources.folds, sources.sample_weight
        self.taken = [name for name in (*sources.targets, *extras, *sources.ids) if name]
        self._groups = _fields([sources.groups], "verbatim")
        self._weights = _fields([sources.sample_weight], "number")

    @staticmethod
    def accepts(path: Path, input_spec: InputSpec) -> bool:
        return True

    def fit(self, tta: GTTA, train: Path) -> None:
        self._extras(tta, self._open(self.path, self.spec.columns or ()))  # before the work
        file = self._open(train, self.spec.columns or ())
        tta.fit(_sample(file, self._unplanned(file))[0])

    def read(self, tta: GTTA) -> Labelled:
        is_planned = hasattr(tta, "plan_")
        file = self._open(self.path, _schema(tta).names if is_planned else self.spec.columns or ())
        extras = self._extras(tta, file)
        features = self._planned(tta, file) if is_planned else self._unplanned(file)
        X, *others = _sample(file, features, *extras)
        return Labelled(X, *map(values, others))

    def _extras(self, tta: GTTA, file: TableFile) -> list[list[Field]]:
        """The columns of the labels, groups, folds and weights. A misspelt name fails here."""
        folds = _fields([self.sources.folds], None)
        extras = [self._labels(tta), self._groups, folds, self._weights]
        for field in (field for group in extras for field in group):
            file.place(field.name)
        return extras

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

    def unlabelled(self, tta: GTTA) -> Inputs:
        file = self._open(self.path, _schema(tta).names)
        return _sample(file, self._planned(tta, file))[0]

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        file = self._open(self.path, _schema(tta).names)
        features = self._planned(tta, file)
        if not self.sources.targets:
            raise ValueError(self.needs_labels)
        fields = features, self._labels(tta), self._groups, self._weights
        parts = ((X, values(y), values(g), values(w)) for X, y, g, w in _tracked(file, *fields))
        return tta.evaluate_parts(parts, metric=metric)

    def _open(self, path: Path, columns: Sequence[Hashable]) -> TableFile:
        expected, sources = [*columns, *self.taken], self.sources
        return TableFile(path, expected, sources.decimal, sources.sheet, self.left_out)

    def _known_levels(self, name: Hashable, place: int) -> Sequence[Hashable]:
        sources = self.spec.text, self.spec.levels
        known = (source.get(key) for source in sources for key in (name, place))
        return next(filter(None, known), ())

    def _unplanned(self, file: TableFile) -> list[Field]:
        """The model's columns, with what it and the user have said of their types."""
        asked = {file.place(name): kind for name, kind in (self.sources.kinds or {}).items()}
        fields = []
        for place, name in enumerate(self.spec.columns or file.others(self.taken)):
            levels = self._known_levels(name, place)
            kind = asked.get(file.place(name), "text" if _has_text(levels) else None)
            fields.append(Field(name, kind, levels))
        return fields

    def _planned(self, tta: GTTA, file: TableFile) -> list[Field]:
        schema = _schema(tta)
        names: Sequence[Hashable] = schema.names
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

    def _labels(self, tta: GTTA) -> list[Field]:
        task = tta.plan_.task if hasattr(tta, "plan_") else tta.task
        classes = getattr(task, "classes", None)
        classes = self.classes if classes is None else classes
        levels = [] if classes is None else np.hstack(list(classes)).tolist()
        text = _has_text(levels) and not getattr(task, "multilabel", False)
        return [Field(name, "text" if text else None, levels) for name in self.sources.targets]


def _schema(tta: GTTA) -> TableSchema:
    if not isinstance(tta.plan_.schema, TableSchema):
        raise ValueError("The plan is not for tables. Name a folder of its inputs.")
    return tta.plan_.schema


def _fields(names: Sequence[str | None], kind: str | None) -> list[Field]:
    return [Field(name, kind) for name in names if name]


def _has_text(levels: Sequence[Hashable]) -> bool:
    return any(isinstance(level, str) for level in levels)


def _sample(file: TableFile, *groups: Sequence[Field]) -> list[pd.DataFrame]:
    return file.sample(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(groups[0]), 1)), *groups)


def _tracked(file: TableFile, *groups: Sequence[Field]) -> Iterator[list[pd.DataFrame]]:
    with progress.bar("Rows", file.sheet.rows) as advance:
        for frames in file.parts(*groups):
            yield frames
            advance(len(frames[0]))
