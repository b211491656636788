"""What the package needs of a model, whatever its framework."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gtta.arrays import is_tensor, to_numpy
from gtta.boxes import as_boxes
from gtta.description import Gives, Needs
from gtta.errors import some
from gtta.objective import Objective

Save = Callable[[Any, str], Any]  # a model, to a path


class Refitter(NamedTuple):
    fit: Callable[[Any, Any, Any], Any]  # X, y and weights or None, to a new model
    takes_weights: bool


class Adapter(ABC):
    """Calls one model, and never changes it."""

    needs = Needs()
    gives = Gives()

    def __init__(self, model: Any) -> None:
        self.model = model

    @staticmethod
    def accepts(model: Any) -> bool:
        """Whether this is the model's adapter. It must not import the framework."""
        return False

    @abstractmethod
    def __call__(self, X: Any) -> Any: ...

    def told(self, stated: Objective) -> "Adapter":
        """As it is called, given what the user stated of the model."""
        return self

    def as_version_1(self) -> "Adapter | None":
        """As plans of format version 1 read the model, if that differs. They keep that reading."""
        return None

    @staticmethod
    def refitter(model: Any, stated: Objective) -> Refitter | None:
        """How to fit a new model like this one, which may be unfitted. None if there is no way."""
        return None

    @staticmethod
    def formats(model: Any) -> dict[str, Save]:
        """Its framework's safe formats, by the name's suffix. An empty one stands for a folder."""
        return {}

    @property
    def learns(self) -> bool:
        """Whether it has weights that can be fine-tuned."""
        return False

    def digest(self) -> str | None:
        """Of a network's weights."""
        if not hasattr(self.model, "state_dict"):
            return None
        total = hashlib.sha1(usedforsecurity=False)
        for weights in filter(is_tensor, self.model.state_dict().values()):
            total.update(np.ascontiguousarray(to_numpy(weights)).data)
        return total.hexdigest()

    def learner(self) -> Any:
        """An adapter of a copy whose outputs have gradients."""
        raise NotImplementedError

    def graduate(self, learner: Any) -> Any:
        """The trained copy, as a model of this one's kind."""
        raise NotImplementedError


def comes_from(model: Any, package: str) -> bool:
    return any(cls.__module__.partition(".")[0] == package for cls in type(model).__mro__)


def select_output(result: Any, select: str | int | None, count: int) -> Any:
    """The one output meant, where a model returns a tuple, a dict or an object of them."""
    if select is None and (boxes := as_boxes(result, count)) is not None:
        return boxes
    if _is_array(result) or (isinstance(result, list) and _is_one_per_input(result, count)):
        return result
    if isinstance(result, Mapping):
        parts = dict(result)
    elif isinstance(result, tuple | list):
        parts = dict(zip(getattr(result, "_fields", range(len(result))), result, strict=True))
    else:
        names = (name for name in dir(result) if not name.startswith("_"))
        parts = {name: getattr(result, name) for name in names}
    arrays = {key: part for key, part in parts.items() if _is_array(part) and len(part.shape)}
    if not arrays:
        raise TypeError(f"The model returned a {type(result).__name__} with no array in it.")
    if select is None:
        if len(arrays) == 1 or "logits" in arrays:
            return arrays.get("logits", next(iter(arrays.values())))
        problem = "The model returned several outputs"
    elif select in arrays:
        return arrays[select]
    elif isinstance(select, int) and 0 <= select < len(parts):
        return list(parts.values())[select]
    else:
        problem = f"select={select!r} is none of the model's outputs"
    raise ValueError(
        f"{problem}: {some(arrays, 20)}. Choose with GTTA(..., select={next(iter(arrays))!r})."
    )


def _is_array(x: Any) -> bool:
    return is_tensor(x) or hasattr(x, "__array__")


def _is_one_per_input(result: list[Any], count: int) -> bool:
    """A list of numbers or rows, as against a list of whole outputs."""
    whole_outputs = all(part is None or _is_array(part) for part in result) and any(
        np.shape(part)[:1] == (count,) for part in result
    )
    return len(result) == count and not whole_outputs
