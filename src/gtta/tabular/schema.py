"""Tables: the columns that take noise become a float64 matrix, and the others stay as they are."""

from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gtta.core import limits
from gtta.core.arrays import is_on_device, is_tensor, present_device
from gtta.core.data import Batch, Data, ModelCall, sample_rows
from gtta.core.errors import is_refusal
from gtta.core.loaders import gather
from gtta.core.schema import Call, InputOptions, Schema
from gtta.core.specs import InputSpec
from gtta.core.types import Array, Inputs
from gtta.tabular.column_roles import MONOTONE, describe_columns, with_likely_text
from gtta.tabular.columns import Column, find_columns, is_whole, plain_values
from gtta.tabular.containers import CONTAINERS, Container, Table, unpack
from gtta.tabular.neighbours import with_copies
from gtta.tabular.spec import TableSpec
from gtta.tabular.whole_numbers import Change, Columns, adapt_to_model

_PROBE_ROWS = 32  # made-up rows, by whose outputs a saved plan recognises its model


@dataclass(frozen=True)
class TableSchema(Schema):
    kind = "table"
    sample_size = 1000
    can_refit = True

    container: str
    columns: tuple[Column, ...]
    single_precision: bool = False
    device: str = "cpu"  # of the tensors that the model was given

    @staticmethod
    def accepts(X: Inputs, input_spec: InputSpec, options: InputOptions) -> bool:
        return True

    @classmethod
    def learn(cls, X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call) -> Self:
        input_spec = TableSpec.of(input_spec)
        given, table = unpack(X := gather(X)[0])
        device = str(X.device) if is_on_device(X) else "cpu"
        _check_size(given, table, None if given.named and input_spec.columns else input_spec.width)
        frame = _as_trained(given.to_pandas(table), given.named, input_spec)
        columns = describe_columns(frame, input_spec, options.keep)
        floats = {dtype for dtype in frame.dtypes if dtype.kind == "f"}
        single = given.named and floats == {np.dtype(np.float32)}
        schema = cls(_container_for(given, input_spec), tuple(columns), single, device)
        sample = given.from_pandas(frame.iloc[sample_rows(len(frame), 64, 0)])
        try:
            return schema._adapted(frame, sample, input_spec, call)
        except Exception as error:
            # A function does not say what it takes, and many take only arrays.
            if not (is_refusal(error) and given.named and input_spec.container is None):
                raise
            try:
                return replace(schema, container="array")._adapted(frame, sample, input_spec, call)
            except Exception as second:
                raise error if is_refusal(second) else second from None

    def _adapted(
        self, frame: pd.DataFrame, sample: Table, input_spec: InputSpec, call: Call
    ) -> Self:
        """The schema, changed for what the model turns out to accept."""
        numbers = self.without_markers(CONTAINERS["pandas"].numbers(frame, self.noisy))
        whole = {
            int(place): np.unique(values[np.isfinite(values)])
            for place, values in zip(self.noisy, numbers.T, strict=True)
            if is_whole(values)
        }

        def attempt(columns: Columns, place: list[int], change: Change) -> list[np.ndarray]:
            schema = replace(self, columns=columns)
            rows = schema._rows(*unpack(sample))
            chosen = np.searchsorted(schema.noisy, place)
            rows.values = rows.values.copy()
            rows.values[:, chosen] = change(rows.values[:, chosen])
            return call(rows)

        schema = replace(self, columns=adapt_to_model(self.columns, whole, attempt))
        try:
            call(schema.open(schema.probe(), input_spec))
        except Exception as error:
            if not is_refusal(error):
                raise
            return replace(schema, columns=tuple(with_likely_text(schema.columns, frame)))
        return schema

    @property
    def can_vary(self) -> bool:
        return len(self.noisy) > 0

    @property
    def monotone(self) -> bool:
        return any(column.left_alone == MONOTONE for column in self.columns)

    @cached_property
    def markers(self) -> np.ndarray | None:
        """For each column that takes noise, the number that marks its gaps. None if none has."""
        found = np.array([self.columns[place].missing for place in self.noisy], float)
        return None if np.isnan(found).all() else found

    def without_markers(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.markers is None else np.where(self.marked(numbers), np.nan, numbers)

    def marked(self, numbers: np.ndarray) -> np.ndarray:
        """In single precision too, which is all that a booster compares."""
        return np.isclose(numbers, self.markers, rtol=1e-7, atol=0)  # type: ignore[arg-type]

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @cached_property
    def noisy(self) -> np.ndarray:
        """Where the columns that take noise stand."""
        return np.flatnonzero([column.left_alone is None for column in self.columns])

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column that takes noise: its floor, whether it is whole, and if so its range."""
        columns = [self.columns[place] for place in self.noisy]
        floor = np.array([-np.inf if c.floor is None else c.floor for c in columns])
        whole = np.array([c.whole is not None for c in columns], dtype=bool)
        return floor, whole, np.array([c.whole for c in columns if c.whole]).reshape(-1, 2).T

    def open(self, X: Inputs, input_spec: InputSpec) -> "Rows":
        X, labels = gather(X)
        rows = self._rows(*unpack(X))
        rows.labels = labels
        return rows

    def _rows(self, given: Container, table: Table) -> "Rows":
        container = CONTAINERS[self.container]
        by_name = given.named and any(isinstance(name, str) for name in self.names)
        _check_size(given, table, None if by_name else len(self.names))
        labels = given.labels(table)
        if labels != self.names and (by_name or set(labels) == set(self.names)):
            table = given.select(table, find_columns(self.names, labels, "The plan was fitted on"))
        renamed = container.named and given.labels(table) != self.names
        if renamed or (given is not container and (given.named or container.named)):
            table = container.from_pandas(given.to_pandas(table).set_axis(self.names, axis=1))
        if container.name == "pandas":
            table = self._with_categories(table)
        try:
            values = container.numbers(table, self.noisy)
        except Exception as error:
            raise self._not_a_number(container.to_pandas(table)) or error from None
        return Rows(self, table, self.without_markers(values), np.arange(len(values)))

    @cached_property
    def _categories(self) -> dict[Hashable, pd.CategoricalDtype]:
        return {
            c.name: pd.CategoricalDtype(c.levels, c.ordered)
            for c in self.columns
            if c.levels is not None
        }

    def _with_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give each category column the levels of training, so that its codes mean the same."""
        dtypes = frame.dtypes.to_dict() if self._categories else {}
        for name, wanted in self._categories.items():
            dtype = dtypes[name]
            levels = plain_values(dtype.categories) if dtype.name == "category" else None
            # Identifiers have no stored levels, and keep their own.
            if levels is None or (len(wanted.categories) and levels != wanted.categories.tolist()):
                series = frame[name].astype("category").cat.remove_unused_categories()
                series = series.cat.rename_categories(plain_values(series.cat.categories))
                new = series.cat.categories.difference(wanted.categories, sort=False)
                known = wanted.categories.append(new) if len(new) else wanted.categories
                frame = frame.copy(deep=False)
                frame[name] = series.cat.set_categories(known, ordered=wanted.ordered)
        return frame

    def _not_a_number(self, frame: pd.DataFrame) -> Exception | None:
        for place in self.noisy:
            series = frame.iloc[:, place].astype(object)
            for row, value in enumerate(series.where(series.notna(), np.nan)):
                try:
                    float(value)
                except (TypeError, ValueError) as error:
                    return type(error)(
                        f"column {self.names[place]!r} held numbers when the plan was fitted, but "
                        f"row {row} holds {value!r}: {error}"
                    )
        return None

    def probe(self) -> Inputs:
        return CONTAINERS[self.container].from_pandas(self._probe.copy())

    @cached_property
    def _probe(self) -> pd.DataFrame:
        # Each column steps through its typical values in its own order, fixed for all time.
        rows = np.arange(_PROBE_ROWS)
        series = {}
        for place, column in enumerate(self.columns):
            typical = column.typical or ["?" if column.kind in ("text", "category") else np.nan]
            picks = (rows * (2 * place + 3) * 2654435761 + place) % 1009 % len(typical)
            values = pd.Series([typical[pick] for pick in picks.tolist()])
            if column.kind == "date":
                values = pd.to_datetime(values)
            elif column.kind == "integer" and column.typical:
                values = values.astype(np.int64)
            elif column.kind == "number" and self.container == "tensor":
                values = values.astype(np.float32)
            series[column.name] = values
        return self._with_categories(pd.DataFrame(series))

    def same_outputs(self, a: np.ndarray, b: np.ndarray) -> bool:
        spread = np.ma.filled(np.ma.masked_invalid(a).std(axis=0), 0)
        return bool(np.isclose(a, b, rtol=1e-5, atol=2e-3 * spread + 1e-9, equal_nan=True).all())

    def describe(self) -> dict[str, object]:
        return {
            "perturbed": [self.names[place] for place in self.noisy],
            "left_alone": {str(c.name): c.left_alone for c in self.columns if c.left_alone},
        }

    def to_dict(self) -> dict[str, object]:
        saved = asdict(self)
        for column in saved["columns"]:
            if column["missing"] is None:
                del column["missing"]
        return {key: x for key, x in saved.items() if (key, x) != ("device", "cpu")}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        columns = tuple(Column(**column) for column in saved["columns"])
        device = saved.get("device", "cpu")
        return cls(saved["container"], columns, saved["single_precision"], device)


class Rows(Batch, Data):
    values: np.ndarray
    free_candidates = 64
    shard_sizes = (8192, 65_536)

    def __init__(
        self, schema: TableSchema, table: Table, values: np.ndarray, positions: np.ndarray
    ):
        super().__init__(values)
        self.schema, self.table, self.positions = schema, table, positions
        self.container = CONTAINERS[schema.container]
        self.batch_size = int(np.clip(2**20 // len(schema.columns), 64, 2**15))  # about 2**20 cells

    def take(self, rows: np.ndarray | slice) -> Self:
        table = self.container.take(self.table, rows)
        return type(self)(self.schema, table, self.values[rows], self.positions[rows])

    def batches(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def inputs(self) -> Inputs:
        return self.table[:, 0] if self.container.name == "vector" else self.table

    def names(self) -> list[str]:
        return [f"input {place}" for place in self.positions]

    def augmented(self, labelled: Self | None, seed: int) -> "Rows":
        rows = self if labelled is None else self.joined(labelled)
        candidates = with_copies(rows.values, len(self.schema.columns), seed)
        if len(candidates) == 1:
            return rows
        table = rows._table_of(rows.constrain(candidates, bounded=True))
        return self.schema.open(table, InputSpec())

    def joined(self, other: Self) -> "Rows":
        if not self.container.named:
            return self.schema._rows(self.container, np.concatenate([self.table, other.table]))
        frames = [self.container.to_pandas(rows.table) for rows in (self, other)]
        return self.schema._rows(CONTAINERS["pandas"], pd.concat(frames, ignore_index=True))

    def as_model_takes(self, rows: np.ndarray) -> Table:
        chosen = self.take(rows)
        return chosen._table_of(chosen.values[None])

    def hashes(self) -> np.ndarray:
        frame = self.container.to_pandas(self.table)
        total = np.zeros(len(self), np.uint64)
        for place, column in enumerate(self.schema.columns):
            series = frame.iloc[:, place]
            if column.kind in ("number", "integer"):
                values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
                if not column.left_alone:  # single precision survives a trip through a CSV file
                    values = values.clip(-3e38, 3e38).astype(np.float32)
                values = np.nan_to_num(values, nan=-1.2345e30) + 0.0
            else:
                values = series.astype(str).where(series.notna(), "").to_numpy(object)
            total = total * np.uint64(1_000_003) ^ pd.util.hash_array(values)
        return total

    def constrain(self, candidates: Array, bounded: bool) -> np.ndarray:
        candidates, (floor, whole, (low, high)) = np.asarray(candidates), self.schema.bounds
        if bounded and np.isfinite(floor).any():
            lowest = self.memo("floor", lambda: np.minimum(self.values, floor))
            np.maximum(candidates, lowest, out=candidates)
        if whole.any():
            own = self.values[:, whole]
            rounded = np.rint(candidates[..., whole])
            candidates[..., whole] = rounded.clip(np.minimum(own, low), np.maximum(own, high))
        if self.schema.markers is not None:  # a view must not make a gap either
            np.copyto(candidates, self.values, where=self.schema.marked(candidates))
        gaps = self.memo("gaps", lambda: np.nonzero(~np.isfinite(self.values)))
        if len(gaps[0]):
            candidates[:, gaps[0], gaps[1]] = self.values[gaps]
        return candidates

    def call_model(self, model: ModelCall, candidates: Array) -> Array:
        table = self._table_of(np.asarray(candidates))
        if is_tensor(table) and (device := present_device(self.schema.device)) != "cpu":
            lacks_doubles = device.startswith("mps") and table.dtype.itemsize == 8
            table = table.float() if lacks_doubles and table.is_floating_point() else table
            table = table.to(device)
        return model(table, len(candidates) * len(self))

    def _table_of(self, candidates: np.ndarray) -> Table:
        (passes, rows, width), own = candidates.shape, self.values
        if self.schema.markers is not None:
            own = self.memo("own", lambda: self.container.numbers(self.table, self.schema.noisy))
            candidates = np.where(np.isnan(self.values), own, candidates)
        numbers = candidates.reshape(passes * rows, width)
        if self.schema.single_precision:
            numbers = numbers.astype(np.float32)
        whole = self.schema.bounds[1]
        if whole.any():
            whole = whole & np.isfinite(own).all(axis=0)
        return self.container.rebuild(self.table, self.schema.noisy, numbers, whole)


def _check_size(given: Container, table: Table, width: int | None) -> None:
    if not len(table) or not table.shape[1]:
        raise ValueError(f"X is empty: it has shape {tuple(table.shape)}.")
    if table.shape[1] > limits.COLUMNS:
        raise ValueError(f"X has {table.shape[1]:,} columns; the limit is {limits.COLUMNS:,}.")
    if width not in (None, 1) and given.name == "vector":
        raise ValueError(
            f"X has one axis, but the model takes rows of {width} columns. Reshape your data to "
            "(rows, columns): one row is X[None]."
        )
    if width not in (None, table.shape[1]):
        raise ValueError(f"X has {table.shape[1]} columns, but the model takes {width}.")


def _as_trained(frame: pd.DataFrame, named: bool, input_spec: TableSpec) -> pd.DataFrame:
    """The columns that the model was trained on, in its order."""
    present = plain_values(frame.columns)
    frame = frame.set_axis(present, axis=1)
    if input_spec.columns is None:
        return frame.take(find_columns(present, present, ""), axis=1)
    if named and present != list(range(len(input_spec.columns))):
        places = find_columns(input_spec.columns, present, "The model was trained on")
        return frame.take(places, axis=1)
    _check_size(CONTAINERS["array"], frame, len(input_spec.columns))
    return frame.set_axis(list(input_spec.columns), axis=1)


def _container_for(given: Container, input_spec: TableSpec) -> str:
    has_levels = input_spec.levels or input_spec.unplaced_levels
    if has_levels or (input_spec.container == "frame" and not given.named):
        return "pandas"
    return "array" if input_spec.container == "array" and given.named else given.name
