"""Where a run finds labels and the like."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Sources:
    _: KW_ONLY
    targets: Sequence[str] = ()
    groups: str | None = None
    folds: str | None = None
    ids: Sequence[str] = ()
    kinds: dict[str, str] | None = None
    decimal: str | None = None
    labels: Path | None = None
    masks: Path | None = None
    unlabelled: bool = False
    annotations: Path | None = None
    category: str | None = None
    rest_empty: bool = False
    every: int = 1
    sheet: str | None = None
    track: int | None = None
    sample_weight: str | None = None

    def given(self) -> dict[str, str]:
        """Those that are not at their default, by which a job knows its own."""
        own = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: str(x) for field, x in own if x and x != field.default}

    def without_labels(self) -> "Sources":
        """Only the options that say how a file is read."""
        return Sources(decimal=self.decimal, every=self.every, sheet=self.sheet, track=self.track)


def values(frame: pd.DataFrame) -> np.ndarray | None:
    return None if frame.empty else frame.squeeze(axis=1).to_numpy()
