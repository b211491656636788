"""Feeds table files to `GTTA`, with each column in the type that the model or the plan expects."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta import progress
from gtta.api import GTTA
from gtta.committee import Committee
from gtta.errors import check_choice, some
from gtta.files.atomic import check_writable
from gtta.files.cells import Field
from gtta.files.tables import TableFile
from gtta.inputs.tables import TableSchema
from gtta.models.specs import load_model
from gtta.prediction import Prediction
from gtta.report import Report

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**23, 100_000


class Job:
    def __init__(
        self,
        specs: list[str],
        weights: Path | None,
        decimal: str | None,
        out: Path | None = None,
        inputs: Sequence[Path | None] = (),
        select: str | None = None,
    ) -> None:
        check_choice("--decimal", decimal, (None, ".", ","))
        if out:
            modules = [f"{spec.partition(':')[0].removesuffix('.py')}.py" for spec in specs]
            check_writable(out, [Path(p) for p in (*inputs, weights, *specs, *modules) if p])
        self.decimal = decimal
        self.select = int(select) if select and select.isdigit() else select
        self.committee = Committee.of([load_model(spec, weights) for spec in specs], self.select)
        self.models = self.committee.members

    def tune(
        self,
        tta: GTTA,
        path: Path,
        train: Path | None,
        targets: list[str],
        metric: str | None,
        groups: str | None,
        folds: str | None,
        ids: list[str],
        kinds: dict[str, str],
    ) -> None:
        taken = [name for name in (*targets, groups, folds, *ids) if name]
        file = TableFile(path, [*(self.committee.needs.columns or ()), *taken], self.decimal)
        extras = self._labels(tta, targets), _fields([groups], "verbatim"), _fields([folds], None)
        for field in (field for group in extras for field in group):
            file.place(field.name)  # a misspelt name fails before the work
        if train:
            source = TableFile(train, [*(self.committee.needs.columns or ()), *taken], self.decimal)
            tta.fit(_sample(source, self._unplanned(source, taken, kinds))[0])
        features = self._planned(tta, file, taken) if train else self._unplanned(file, taken, kinds)
        X, y, together, held = _sample(file, features, *extras)
        tta.tune(X, _values(y), metric=metric, groups=_values(together), folds=_values(held))

    def predict(self, tta: GTTA, path: Path, ids: list[str]) -> Iterator[pa.Table]:
        file = TableFile(path, [*_schema(tta).names, *ids], self.decimal)
        parts = _tracked(file, self._planned(tta, file, ids), _fields(ids, "verbatim"))
        waiting: list[pd.DataFrame] = []

        def inputs() -> Iterator[pd.DataFrame]:
            for X, identifiers in parts:
                waiting.append(identifiers)
                yield X

        for prediction in tta.predict_parts(inputs()):
            results, identifiers = _result_columns(prediction), waiting.pop()
            if clash := results.keys() & set(ids):
                raise ValueError(f"The output has a column {some(clash)} of its own. Rename yours.")
            yield pa.table({name: pa.array(identifiers[name]) for name in ids} | results)

    def evaluate(
        self,
        tta: GTTA,
        path: Path,
        targets: list[str],
        metric: str | None,
        groups: str | None,
        ids: list[str],
    ) -> Report:
        taken = [name for name in (*targets, groups, *ids) if name]
        file = TableFile(path, [*_schema(tta).names, *taken], self.decimal)
        fields = (
            self._planned(tta, file, taken),
            self._labels(tta, targets),
            _fields([groups], "verbatim"),
        )
        parts = ((X, _values(y), _values(together)) for X, y, together in _tracked(file, *fields))
        return tta.evaluate_parts(parts, metric=metric)

    def _known_levels(self, name: Any, place: int) -> Sequence[Any]:
        needs = self.committee.needs
        known = (source.get(key) for source in (needs.text, needs.levels) for key in (name, place))
        return next(filter(None, known), ())

    def _unplanned(self, file: TableFile, taken: list[str], kinds: dict[str, str]) -> list[Field]:
        """The model's columns, with what it and the user have said of their types."""
        asked = {file.place(name): kind for name, kind in kinds.items()}
        fields = []
        for place, name in enumerate(self.committee.needs.columns or file.others(taken)):
            levels = self._known_levels(name, place)
            kind = asked.get(file.place(name), "text" if _has_text(levels) else None)
            fields.append(Field(name, kind, levels))
        return fields

    def _planned(self, tta: GTTA, file: TableFile, taken: list[str]) -> list[Field]:
        schema = _schema(tta)
        names: Sequence[Any] = schema.names
        if not any(isinstance(name, str) for name in names) and not all(map(file.has, names)):
            names = file.others(taken)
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

    def _labels(self, tta: GTTA, targets: list[str]) -> list[Field]:
        task = tta.plan_.task if hasattr(tta, "plan_") else tta.task
        classes = getattr(task, "classes", None)
        classes = self.committee.gives[0].classes if classes is None else classes
        levels = [] if classes is None else np.hstack(list(classes)).tolist()
        text = _has_text(levels) and not getattr(task, "multilabel", False)
        return [Field(name, "text" if text else None, levels) for name in targets]


def _schema(tta: GTTA) -> TableSchema:
    assert isinstance(tta.plan_.schema, TableSchema)
    return tta.plan_.schema


def _fields(names: Sequence[str | None], kind: str | None) -> list[Field]:
    return [Field(name, kind) for name in names if name]


def _has_text(levels: Sequence[Any]) -> bool:
    return any(isinstance(level, str) for level in levels)


def _values(frame: pd.DataFrame) -> np.ndarray | None:
    return None if frame.empty else frame.squeeze(axis=1).to_numpy()


def _sample(file: TableFile, *groups: Sequence[Field]) -> list[pd.DataFrame]:
    return file.sample(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(groups[0]), 1)), *groups)


def _tracked(file: TableFile, *groups: Sequence[Field]) -> Iterator[list[pd.DataFrame]]:
    with progress.bar("Rows", file.sheet.rows) as advance:
        for frames in file.parts(*groups):
            yield frames
            advance(len(frames[0]))


def _result_columns(prediction: Prediction) -> dict[str, np.ndarray]:
    value, mean, classes = prediction.value, prediction.mean, prediction.classes
    columns = {"prediction": value}
    if value.ndim > 1:
        names = classes if classes is not None and mean.ndim == 2 else range(value.shape[1])
        columns = {
            f"prediction_{name}": column for name, column in zip(names, value.T, strict=True)
        }
    columns["uncertainty"] = prediction.uncertainty
    for place, label in enumerate(() if classes is None else classes):
        if mean.ndim == 2:
            columns[f"p_{label}"] = mean[:, place]
        else:
            columns |= {f"p_{label}_{target}": p for target, p in enumerate(mean[:, place].T)}
    return columns
