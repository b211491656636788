"""Reads a command's input, and feeds it to `GTTA`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gtta.api import GTTA
from gtta.core.specs import InputSpec
from gtta.core.types import Inputs
from gtta.jobs.columns import result_columns, with_ids
from gtta.jobs.job import Shard, spans
from gtta.jobs.sources import Sources
from gtta.jobs.spot_checks import CheckedShard
from gtta.models.ensemble import ModelEnsemble
from gtta.registry import READERS
from gtta.report.summary import Report

_SHARD_ITEMS = (64, 1024)  # at first, and at most


class Labelled(NamedTuple):
    """Inputs, with whatever their file says of each. `ids` are columns that the output repeats."""

    X: Any
    y: Any = None
    groups: Any = None
    folds: Any = None
    weights: Any = None
    ids: pd.DataFrame | None = None


@dataclass(frozen=True)
class ItemShard(CheckedShard):
    items: Sequence[object]
    ids: pd.DataFrame
    level: float | None

    def __call__(self, tta: GTTA) -> pa.Table:
        return with_ids(self.ids, result_columns(tta.predict(self.items), self.level))

    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        return pa.table(result_columns(tta.predict([self.items[row] for row in rows]), self.level))


class Reader(ABC):
    """A file format for the commands. Only `accepts` and `read` are needed.

    Attributes:
        path: The file or folder that the user named.
        sources: The options that say where labels and the like are found.
        skipped: The broken files that it has passed over.
        left_out: Sentences on what else it did not use.
    """

    registers_as: ClassVar[str] = "reader"
    takes_track: ClassVar[bool] = False
    needs_labels: ClassVar[str] = "This needs labels. Name their column with --target."

    def __init__(self, path: Path, sources: Sources, ensemble: ModelEnsemble | None = None) -> None:
        self.path, self.sources, self.ensemble = path, sources, ensemble
        self.skipped, self.left_out = list[str](), list[str]()

    @staticmethod
    @abstractmethod
    def accepts(path: Path, input_spec: InputSpec) -> bool:
        """Whether this path, given to a model with this spec, is for this reader."""

    @abstractmethod
    def read(self, tta: GTTA) -> Labelled:
        """All inputs, with their labels if there are any."""

    @property
    def files(self) -> list[Path]:
        """Those that it reads, by which a job knows its input."""
        return [self.path]

    def task_for(self, name: str | None, classes: list[str]) -> tuple[str | None, list[str]]:
        """The task and its classes, where the files tell what the user and the model did not."""
        return name, classes

    def unlabelled(self, tta: GTTA) -> Inputs:
        return self.read(tta).X

    def for_fit(self, tta: GTTA) -> Inputs:
        return self.unlabelled(tta)

    def labelled(self, tta: GTTA) -> Labelled:
        if (found := self.read(tta)).y is None:
            raise ValueError(self.needs_labels)
        return found

    def fit(self, tta: GTTA, train: Path) -> None:
        source = type(self)(train, self.sources.without_labels(), self.ensemble)
        tta.fit(source.for_fit(tta))
        self.skipped += source.skipped
        self.left_out += source.left_out

    def tune(self, tta: GTTA, train: Path | None, metric: str | None, passes: int | None) -> None:
        if train:
            self.fit(tta, train)
        X, y, groups, folds, weights, _ = self.read(tta)
        tta.tune(
            X,
            y,
            metric=metric,
            groups=groups,
            folds=folds,
            sample_weight=weights,
            max_passes=passes,
        )

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        X, y, groups, _, weights, _ = self.labelled(tta)
        return tta.evaluate(X, y, metric=metric, groups=groups, sample_weight=weights)

    def shards(self, tta: GTTA, level: float | None) -> tuple[Iterable[Shard], int | None]:
        """The work of `predict`, and how many inputs it holds, if that is known."""
        found = self.read(tta)
        items, ids = list(found.X), pd.DataFrame() if found.ids is None else found.ids
        cuts = (slice(span.start, span.stop) for span in spans(len(items), *_SHARD_ITEMS))
        return [ItemShard(items[cut], ids.iloc[cut], level) for cut in cuts], len(items)


def open_input(path: Path, sources: Sources, ensemble: ModelEnsemble) -> Reader:
    kind = next(kind for kind in READERS.latest_first() if kind.accepts(path, ensemble.input_spec))
    if sources.track and not kind.takes_track:
        raise ValueError("--track is for speech.")
    return kind(path, sources, ensemble)
