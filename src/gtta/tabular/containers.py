"""The containers that hold a table: each gives up its numbers and takes changed ones back."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from gtta.core.arrays import is_tensor, to_numpy
from gtta.core.types import Inputs

if TYPE_CHECKING:
    import polars as pl


Table: TypeAlias = "np.ndarray | pd.DataFrame | pl.DataFrame"


class Container(ABC):
    name: ClassVar[str]
    named: ClassVar[bool] = False  # whether its columns have names

    @abstractmethod
    def to_pandas(self, table: Table) -> pd.DataFrame: ...

    @abstractmethod
    def from_pandas(self, frame: pd.DataFrame) -> Table: ...

    def labels(self, table: Table) -> list[Hashable]:
        return list(getattr(table, "columns", range(table.shape[1])))

    def select(self, table: Table, columns: Sequence[int]) -> Table:
        return table[:, list(columns)]

    def take(self, table: Table, rows: np.ndarray | slice) -> Table:
        return table[rows]

    @abstractmethod
    def numbers(self, table: Table, columns: np.ndarray) -> np.ndarray:
        """The given columns as float64, with NaN for gaps."""

    @abstractmethod
    def rebuild(
        self, table: Table, columns: np.ndarray, numbers: np.ndarray, whole: np.ndarray
    ) -> Table:
        """`table`, repeated to the length of `numbers`, which replace the given columns.

        Columns marked in `whole` keep their integer type.
        """


class Arrays(Container):
    name = "array"

    def to_pandas(self, table: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(table, copy=False).infer_objects()

    def from_pandas(self, frame: pd.DataFrame) -> np.ndarray:
        array = frame.to_numpy()
        if array.dtype == object and all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
            return frame.to_numpy(np.float64, na_value=np.nan)
        return array

    def numbers(self, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return table.take(columns, axis=1).astype(np.float64, copy=False)

    def rebuild(
        self, table: np.ndarray, columns: np.ndarray, numbers: np.ndarray, whole: np.ndarray
    ) -> np.ndarray:
        dtype = table.dtype if table.dtype.kind not in "iub" or whole.all() else np.float64
        if len(columns) == table.shape[1]:
            return numbers.astype(dtype, copy=False)
        rebuilt = np.tile(table.astype(dtype), (len(numbers) // len(table), 1))
        rebuilt[:, columns] = numbers
        if dtype == np.object_:
            rebuilt[:, columns[whole]] = numbers[:, whole].astype(np.int64)
        return rebuilt


class Vectors(Arrays):
    """One value for each input, as a pipeline for text takes."""

    name = "vector"

    def rebuild(self, *args: Any) -> Any:
        return super().rebuild(*args)[:, 0]


class Tensors(Arrays):
    name = "tensor"

    def rebuild(self, *args: Any) -> Any:
        import torch

        return torch.from_numpy(super().rebuild(*args))


class PandasFrames(Container):
    name = "pandas"
    named = True

    def to_pandas(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def from_pandas(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame

    def labels(self, table: pd.DataFrame) -> list[Hashable]:
        return table.columns.tolist()

    def select(self, table: pd.DataFrame, columns: Sequence[int]) -> pd.DataFrame:
        return table.take(columns, axis=1)

    def take(self, table: pd.DataFrame, rows: np.ndarray | slice) -> pd.DataFrame:
        return table.iloc[rows]

    def numbers(self, table: pd.DataFrame, columns: np.ndarray) -> np.ndarray:
        chosen = table if len(columns) == table.shape[1] else table.take(columns, axis=1)
        return np.ascontiguousarray(chosen.to_numpy(np.float64, na_value=np.nan))

    def rebuild(
        self, table: pd.DataFrame, columns: np.ndarray, numbers: np.ndarray, whole: np.ndarray
    ) -> pd.DataFrame:
        if len(columns) == table.shape[1] and not whole.any():
            return pd.DataFrame(numbers, columns=table.columns, copy=False)
        changed = pd.DataFrame(numbers, columns=table.columns[columns], copy=False)
        if whole.any():
            changed = changed.astype(table.dtypes.iloc[columns[whole]].to_dict())
        others = np.delete(np.arange(table.shape[1]), columns)
        rows = np.tile(np.arange(len(table)), len(numbers) // len(table))
        kept = table.take(others, axis=1).take(rows).set_axis(changed.index)
        order = np.argsort(np.concatenate([columns, others]))
        return pd.concat([changed, kept], axis=1).take(order, axis=1)


class PolarsFrames(Container):
    name = "polars"
    named = True

    def to_pandas(self, table: "pl.DataFrame") -> pd.DataFrame:
        return table.to_pandas()

    def from_pandas(self, frame: pd.DataFrame) -> "pl.DataFrame":
        import polars

        return polars.from_pandas(frame)

    def numbers(self, table: "pl.DataFrame", columns: np.ndarray) -> np.ndarray:
        if not len(columns):
            return np.empty((len(table), 0))
        return table[:, columns.tolist()].cast(float).to_numpy(order="c")

    def rebuild(
        self, table: "pl.DataFrame", columns: np.ndarray, numbers: np.ndarray, whole: np.ndarray
    ) -> "pl.DataFrame":
        import polars

        changed = []
        for values, column, is_whole in zip(numbers.T, columns, whole, strict=True):
            original = table.to_series(int(column))
            series = polars.Series(original.name, values, nan_to_null=original.has_nulls())
            changed.append(series.cast(original.dtype) if is_whole else series)
        return polars.concat([table] * (len(numbers) // len(table))).with_columns(changed)


CONTAINERS = {c.name: c for c in (Arrays(), Vectors(), Tensors(), PandasFrames(), PolarsFrames())}


def unpack(X: Inputs) -> tuple[Container, Table]:
    """The container of the user's X, and X as a two-dimensional table that it can work on."""
    if isinstance(X, pd.DataFrame):
        return CONTAINERS["pandas"], X
    if (polars := sys.modules.get("polars")) and isinstance(X, polars.DataFrame | polars.LazyFrame):
        return CONTAINERS["polars"], X.lazy().collect()
    if issparse(X):
        raise TypeError(
            "X is a sparse matrix, and noise would fill it. Pass X.toarray(), or wrap the whole "
            "pipeline so that gtta sees the table before it is encoded."
        )
    if isinstance(X, str | bytes | dict) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise TypeError(
            f"X is a {type(X).__name__}. Pass an array, a pandas or Polars frame, a tensor or a "
            "DataLoader."
        )
    array = to_numpy(X)
    if array.dtype.kind in "US":  # NumPy turns the numbers of a mixed list into text
        array = np.array(X, dtype=object)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.ndim == 1:
        return CONTAINERS["vector"], array[:, None]
    if array.ndim != 2:
        raise ValueError(f"X has shape {array.shape}, but a table has shape (rows, columns).")
    return CONTAINERS["tensor" if is_tensor(X) else "array"], array
