"""A kind of input, and what was learned about its form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gtta.core.arrays import by_row
from gtta.core.data import Batch, Data, Passes
from gtta.core.items import ItemData
from gtta.core.labels import LabelReader
from gtta.core.scoring import Scoring
from gtta.core.specs import InputSpec
from gtta.core.task import Task
from gtta.core.types import Array, Inputs, Part, Stored

if TYPE_CHECKING:
    from gtta.core.view import View

Call = Callable[[Batch], list[np.ndarray]]  # what each model returns for a batch
# For a batch, a view, its draw and that pass's outputs: the pass, in the inputs' own coordinates.
Aligner = Callable[[Batch, "View", int, Array], Passes]


@dataclass(frozen=True)
class InputOptions:
    """What the user has said of the inputs, through `GTTA` and the task."""

    keep: tuple[Hashable, ...] = ()
    layout: str | None = None
    tile: tuple[int, ...] | None = None
    overlap: float = 0.25
    own_size: bool = False  # maps stay at the size that the model gives them


@dataclass(frozen=True)
class Schema(ABC):
    """A kind of input. Subclasses are frozen dataclasses, whose fields are saved with the plan.

    Only `kind`, `accepts` and `probe` are needed. The model then gets its inputs as a list.
    """

    registers_as: ClassVar[str] = "schema"
    kind: ClassVar[str]
    has_pictures: ClassVar[bool] = False  # whether `to_show` gives one
    can_refit: ClassVar[bool] = False  # whether an estimator can be fitted on its `Data`

    @staticmethod
    @abstractmethod
    def accepts(X: Inputs, input_spec: InputSpec, options: InputOptions) -> bool:
        """Whether X, given to a model with this spec, is of this kind."""

    @abstractmethod
    def probe(self) -> Inputs:
        """Made-up inputs, by whose outputs a plan recognises its model. They must never change."""

    @staticmethod  # noqa: B027
    def check_options(options: InputOptions) -> None:
        """Refuse an option of its own that could suit no input."""

    @staticmethod
    def stand_ins(input_spec: InputSpec) -> Inputs | None:
        """Blank inputs, for a model that brings its own preprocessing of this kind. Else None."""
        return None

    @classmethod
    def learn(cls, X: Inputs, input_spec: InputSpec, options: InputOptions, call: Call) -> Self:
        """The schema of these inputs. `call` runs the models on a batch."""
        return cls()

    def open(self, X: Inputs, input_spec: InputSpec) -> Data:
        if isinstance(X, str | Mapping) or not isinstance(X, Collection) or not len(X):
            raise ValueError(f"X must be a list with at least one {self.kind}.")
        return ItemData(by_row(X))

    def parts(self, X: Inputs) -> Iterator[Part] | None:
        """For a stream too large to hold, its parts, each with a list of labels or of None."""
        return None

    def on_disk(self, X: Inputs, folder: Path) -> Stored | None:
        """Where X cannot be read in any order, as training must: its inputs and their labels."""
        return None

    @property
    def sample_size(self) -> int:
        """How many inputs show what kind of output the model gives."""
        return 16

    @property
    def most_compared(self) -> int:
        """On how many inputs a student's first step is set beside its teacher."""
        return 256

    @property
    def pixels(self) -> int:
        """Of a usual input."""
        return 1

    @property
    def can_vary(self) -> bool:
        """Whether there is anything for a view to change."""
        return True

    @property
    def monotone(self) -> bool:
        """Whether the output must only rise, or only fall, with some part of the input."""
        return False

    @property
    def classifying_task(self) -> str:
        """The task of a model that gives class scores, and does not say what it does."""
        return "classification"

    def output_in_words(self, sample: np.ndarray) -> str:
        return f"shape {sample.shape}"

    def check_task(self, task: Task) -> None:  # noqa: B027
        """Refuse a task that cannot have the model's outputs."""

    def check_view(self, view: "View", example: Array) -> None:
        if view.kinds and self.kind not in view.kinds:
            raise ValueError(f"{view} is not a view for {self.kind}s.")

    def aligner(self, seed: int) -> Aligner | None:
        """Where outputs have places in the input, what moves them back after a view."""
        return None

    def label_reader(self, task: Scoring, seed: int) -> LabelReader:
        return LabelReader(task, seed)

    def same_outputs(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Equal but for rounding, which in half precision moves outputs by a few percent."""
        a, b = np.nan_to_num(a), np.nan_to_num(b)
        return bool(np.sqrt(np.mean((a - b) ** 2)) <= 0.08 * a.std() + 0.005 * np.abs(a).mean())

    def to_show(self, candidate: np.ndarray) -> np.ndarray:
        """One candidate, as a report draws it."""
        return candidate

    def describe(self) -> dict[str, object]:
        """Facts for the report."""
        return {}

    def to_dict(self) -> dict[str, object]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(**saved)
