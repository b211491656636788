"""What a model has said about its columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from gtta.core.specs import OTHER_COLUMNS, InputSpec


@dataclass(frozen=True)
class TableSpec(InputSpec):
    """Columns are given by name or by position."""

    columns: tuple[str, ...] | None = None
    categorical: frozenset[Hashable] = frozenset()
    text: Mapping[Hashable, list[str]] = field(default_factory=dict)  # the strings that it knows
    # Columns that must have the dtype "category", with their levels where the model knows them.
    levels: Mapping[Hashable, list[Hashable] | None] = field(default_factory=dict)
    # The same, where it knows the levels of each such column in turn, but not the columns.
    unplaced_levels: Sequence[list[Hashable]] = ()

    def merged(self, other: Self) -> Self:
        if self.columns != other.columns:
            raise ValueError(OTHER_COLUMNS)
        return replace(super().merged(other), categorical=self.categorical | other.categorical)
