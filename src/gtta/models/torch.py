"""torch modules, run in eval mode without gradients, and left as they were found."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gtta.core.arrays import in_fixed_batches, is_tensor
from gtta.core.specs import InputSpec
from gtta.core.types import Array
from gtta.models.adapter import Adapter, Save, comes_from

if TYPE_CHECKING:
    from torch import Tensor, nn

_NO_OP = SimpleNamespace(arguments=())
_lock = threading.Lock()
_in_use: dict[int, tuple[int, bool]] = {}  # by a layer's id: its running calls, and its own mode


@contextmanager
def evaluating(module: "nn.Module") -> Iterator[None]:
    """Eval mode for as long as any thread needs it. Then each layer gets its own mode back."""
    layers = _with_modes(module)
    with _lock:
        for layer in layers:
            calls, mode = _in_use.get(id(layer), (0, layer.training))
            _in_use[id(layer)] = (calls + 1, mode)
            if mode:  # not by `eval()`, which an exported module refuses
                layer.training = False
    try:
        yield
    finally:
        with _lock:
            for layer in layers:
                calls, mode = _in_use.pop(id(layer))
                if calls > 1:
                    _in_use[id(layer)] = (calls - 1, mode)
                elif mode:
                    layer.training = True


def _is_program(model: object) -> bool:
    return type(model).__name__ == "ExportedProgram"


def _with_modes(module: "nn.Module") -> "list[nn.Module]":
    """A frozen layer has none."""
    return [layer for layer in module.modules() if hasattr(layer, "training")]


def _frozen_weights(module: Any) -> "Iterator[Tensor]":
    """Freezing turns them into constants of the graph."""
    for layer in module.modules():
        if not hasattr(layer, "training"):
            values = (x.output().toIValue() for x in layer.graph.findAllNodes("prim::Constant"))
            yield from (x for x in values if is_tensor(x) and x.ndim)


def _example_input(module: "nn.Module") -> "Tensor | None":
    """Of a module from `torch.export`: a tensor with the shape and type that its graph takes."""
    import torch

    if not isinstance(module, torch.fx.GraphModule):
        return None
    for node in module.graph.nodes:
        names = [argument.name for argument in getattr(node.target, "_schema", _NO_OP).arguments]
        if any(on is True for name, on in zip(names, node.args, strict=False) if "train" in name):
            raise ValueError(
                f"This module was exported in training mode, which its {node.name} cannot leave. "
                "Call eval() before torch.export."
            )
    return next((x.meta.get("val") for x in module.graph.nodes if x.op == "placeholder"), None)


def save_weights(module: "nn.Module", path: str) -> None:
    import torch
    from safetensors.torch import save_model

    save_model(deepcopy(module).to(memory_format=torch.contiguous_format), path)


class TorchModule(Adapter):
    learning = False

    @staticmethod
    def accepts(model: object) -> bool:
        return comes_from(model, "torch") and (hasattr(model, "modules") or _is_program(model))

    def __init__(self, model: Any) -> None:
        import torch

        super().__init__(model := model.module() if _is_program(model) else model)
        self.takes_indices = any(isinstance(m, torch.nn.Embedding) for m in model.modules())
        self.input_spec, self.batch = InputSpec(container="array", place=self.place), None
        self._frozen = next((x for x in _frozen_weights(model) if x.is_floating_point()), None)
        if is_tensor(example := _example_input(model)):
            self.batch, *shape = [n if isinstance(n, int) else None for n in example.shape]
            dtype = str(example.dtype).partition(".")[2]
            self.input_spec = replace(self.input_spec, shape=tuple(shape), dtype=dtype)
            self.takes_indices = not example.is_floating_point()

    def __call__(self, X: Any) -> Any:
        import torch
        from torch.utils._pytree import tree_map

        def joined(*parts: Any) -> Any:
            return torch.cat(parts)[: len(X)] if is_tensor(parts[0]) and parts[0].ndim else parts[0]

        with self.running():
            if not self.batch:
                return self.model(self.to_tensor(X))
            return tree_map(joined, *in_fixed_batches(self.model, self.to_tensor(X), self.batch))

    @contextmanager
    def running(self) -> Iterator[None]:
        import torch

        if self.learning:
            yield
        else:
            with torch.no_grad(), evaluating(self.model):
                yield

    @staticmethod
    def formats(model: object) -> dict[str, Save]:
        return {".safetensors": save_weights}

    @property
    def learns(self) -> bool:
        return any(x.is_floating_point() for x in self.model.parameters())

    def learner(self) -> Self:
        other = copy(self)
        other.model, other.learning = deepcopy(self.model), True
        other.input_spec = replace(self.input_spec, place=self.input_spec.place and other.place)
        for layer in _with_modes(other.model):
            layer.training = False
            if hasattr(layer, "bidirectional"):  # cuDNN has no gradient of an RNN in eval mode
                layer.training, layer.dropout = True, 0.0  # type: ignore[assignment]
        if self._weight().itemsize < 4:  # half precision would round the steps away
            other.model.float()
        if not any(x.requires_grad for x in other.model.parameters()):
            for x in other.model.parameters():
                x.requires_grad_(x.is_floating_point())
        return other

    def export_student(self, learner: Self) -> Any:
        """With the precision, modes and frozen layers of the original."""
        student = deepcopy(self.model)
        student.load_state_dict(learner.model.state_dict())
        return student

    def place(self, tensor: Any) -> Any:
        """On the module's device, in single precision or the module's own if that is higher."""
        weight = self._weight()
        if weight is None:
            return tensor if tensor.is_floating_point() and tensor.itemsize > 2 else tensor.float()
        # The type changes first, since Apple's GPUs have no doubles.
        return (tensor.double() if weight.itemsize == 8 else tensor.float()).to(weight.device)

    def _weight(self) -> Any:
        return next((p for p in self.model.parameters() if p.is_floating_point()), self._frozen)

    def to_tensor(self, X: Array) -> "Tensor":
        """`X` on the module's device, in its precision. Indices and pixels stay whole numbers."""
        import torch

        tensor = X if is_tensor(X) else torch.tensor(np.ascontiguousarray(X))
        weight = self._weight()
        if weight is None:
            return tensor if is_tensor(X) else tensor.to(torch.get_default_dtype())
        if (self.takes_indices or tensor.ndim > 2) and not tensor.is_floating_point():
            return tensor.to(weight.device)
        return tensor.to(weight.dtype).to(weight.device)
