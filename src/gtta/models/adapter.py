"""What the package needs of a model, whatever its framework."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gtta.core.arrays import is_tensor, to_numpy
from gtta.core.errors import some
from gtta.core.objective import Objective
from gtta.core.specs import InputSpec, OutputSpec
from gtta.registry import ADAPTERS, TASKS

Save = Callable[[Any, str], object]  # writes a model to a path


class Refitter(NamedTuple):
    fit: Callable[
        [Any, np.ndarray, np.ndarray | None], object
    ]  # X, y and weights or None, to a new model
    takes_weights: bool


class Adapter(ABC):
    """Calls one kind of model, and never changes it.

    A subclass implements `__call__`, and sets `input_spec` and `output_spec` to what it knows of
    the model. Pass an instance to `GTTA` as the model, or return one from a `Loader`. For `GTTA`
    to wrap the bare model itself, also implement `accepts` and register the class with
    `gtta.register`. The other methods are optional, and most serve distillation.

    Args:
        model: The framework's own object.

    Attributes:
        input_spec: What the model takes. A `Schema` or a `Reader` can recognise a model by it.
        output_spec: Its task, kind of output and classes, so that the user need not state them.
    """

    registers_as: ClassVar[str] = "adapter"
    input_spec = InputSpec()
    output_spec = OutputSpec()

    def __init__(self, model: object) -> None:
        self.model: Any = model

    @staticmethod
    def accepts(model: object) -> bool:
        """Whether this is the model's adapter. It must not import the framework."""
        return False

    @abstractmethod
    def __call__(self, X: Any) -> Any:
        """The model's outputs for a batch: an array or a tensor, with a row for each input."""

    def with_objective(self, stated: Objective) -> "Adapter":
        """An adapter that follows what the user stated of the model, such as its `missing`."""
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
        """A function that saves the model for each suffix, or for "" if it is saved as a folder."""
        return {}

    @property
    def learns(self) -> bool:
        """Whether it has weights that can be fine-tuned."""
        return False

    def digest(self) -> str | None:
        """A hash of the weights, or None if the model has no `state_dict`."""
        if not hasattr(self.model, "state_dict"):
            return None
        total = hashlib.sha1(usedforsecurity=False)
        for weights in filter(is_tensor, self.model.state_dict().values()):
            total.update(np.ascontiguousarray(to_numpy(weights)).data)
        return total.hexdigest()

    def learner(self) -> Self:
        """An adapter of a trainable copy, whose outputs have gradients. Needed if it `learns`."""
        raise NotImplementedError

    def export_student(self, learner: Self) -> object:
        """What `learner()` returned, once trained, as a model of this one's kind."""
        raise NotImplementedError


class Function(Adapter):
    @staticmethod
    def accepts(model: object) -> bool:
        return callable(model) and not isinstance(model, type)

    def __call__(self, X: object) -> object:
        return self.model(X)


def adapt(model: object) -> Adapter:
    return model if isinstance(model, Adapter) else adapter_for(model)(model)


def adapter_for(model: object) -> type[Adapter]:
    if isinstance(model, Adapter):
        return type(model)
    if isinstance(model, str | os.PathLike):
        raise TypeError(f"The model is a name. Pass gtta.load_model({os.fspath(model)!r}).")
    adapters: list[type[Adapter]] = [*ADAPTERS.latest_first(), Function]
    for adapter in adapters:
        if not isinstance(model, type) and adapter.accepts(model):
            return adapter
    raise TypeError(
        f"The model is a {type(model).__name__}. Pass a trained estimator, booster or torch "
        "module, a function, or a list of those."
    )


def comes_from(model: object, package: str) -> bool:
    return any(cls.__module__.partition(".")[0] == package for cls in type(model).__mro__)


def select_output(result: Any, select: str | int | None, count: int) -> Any:
    """The one output meant, where a model returns a tuple, a dict or an object of them."""
    if _is_array(result):
        return result
    for task in TASKS.latest_first() if select is None else ():
        if (parsed := task.parse(result, count)) is not None:
            return parsed
    if isinstance(result, list) and _is_one_per_input(result, count):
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


def _is_array(x: object) -> bool:
    return is_tensor(x) or hasattr(x, "__array__")


def _is_one_per_input(result: list[Any], count: int) -> bool:
    """A list of numbers or rows, as against a list of whole outputs."""
    whole_outputs = all(part is None or _is_array(part) for part in result) and any(
        np.shape(part)[:1] == (count,) for part in result
    )
    return len(result) == count and not whole_outputs
