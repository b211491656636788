"""torch modules, run in eval mode without gradients, and left as they were found."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from gtta.arrays import is_tensor
from gtta.description import Needs
from gtta.models.base import Adapter, Save, comes_from

_lock = threading.Lock()
_borrowed: dict[int, tuple[int, bool]] = {}  # by a layer's id: its running calls, and its own mode


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Eval mode for as long as any thread needs it. Then each layer gets its own mode back."""
    layers = list(module.modules())
    with _lock:
        for layer in layers:
            calls, mode = _borrowed.get(id(layer), (0, layer.training))
            _borrowed[id(layer)] = (calls + 1, mode)
        if any(layer.training for layer in layers):
            module.eval()
    try:
        yield
    finally:
        with _lock:
            for layer in layers:
                calls, mode = _borrowed.pop(id(layer))
                if calls > 1:
                    _borrowed[id(layer)] = (calls - 1, mode)
                elif mode:
                    layer.training = True


def save_weights(module: Any, path: str) -> None:
    import torch
    from safetensors.torch import save_model

    save_model(deepcopy(module).to(memory_format=torch.contiguous_format), path)


class TorchModule(Adapter):
    learning = False

    @staticmethod
    def accepts(model: Any) -> bool:
        return comes_from(model, "torch") and hasattr(model, "modules")

    def __init__(self, model: Any) -> None:
        import torch

        super().__init__(model)
        self.takes_indices = any(isinstance(m, torch.nn.Embedding) for m in model.modules())
        self.needs = Needs(container="array", place=self.place)

    def __call__(self, X: Any) -> Any:
        with self.running():
            return self.model(self.to_tensor(X))

    @contextmanager
    def running(self) -> Iterator[None]:
        import torch

        if self.learning:
            yield
        else:
            with torch.no_grad(), evaluating(self.model):
                yield

    @staticmethod
    def formats(model: Any) -> dict[str, Save]:
        return {".safetensors": save_weights}

    @property
    def learns(self) -> bool:
        return self._weight() is not None

    def learner(self) -> Any:
        other = copy(self)
        other.model, other.learning = deepcopy(self.model).eval(), True
        other.needs = replace(self.needs, place=self.needs.place and other.place)
        for layer in other.model.modules():
            if hasattr(layer, "bidirectional"):  # cuDNN has no gradient of an RNN in eval mode
                layer.train().dropout = 0.0
        if self._weight().itemsize < 4:  # whose steps would be rounded away
            other.model.float()
        if not any(x.requires_grad for x in other.model.parameters()):
            for x in other.model.parameters():
                x.requires_grad_(x.is_floating_point())
        return other

    def graduate(self, learner: Any) -> Any:
        """With the precision, modes and frozen layers of the original."""
        student = deepcopy(self.model)
        student.load_state_dict(learner.model.state_dict())
        return student

    def place(self, tensor: Any) -> Any:
        """On the module's device, in single precision or the module's own if that is higher."""
        weight = self._weight()
        if weight is None:
            return tensor if tensor.is_floating_point() and tensor.itemsize > 2 else tensor.float()
        tensor = tensor.to(weight.device)
        return tensor.double() if weight.itemsize == 8 else tensor.float()

    def _weight(self) -> Any:
        return next((p for p in self.model.parameters() if p.is_floating_point()), None)

    def to_tensor(self, X: Any) -> Any:
        """`X` on the module's device, in its precision. Indices and pixels stay whole numbers."""
        import torch

        tensor = X if is_tensor(X) else torch.tensor(np.ascontiguousarray(X))
        weight = self._weight()
        if weight is None:
            return tensor if is_tensor(X) else tensor.to(torch.get_default_dtype())
        if (self.takes_indices or tensor.ndim > 2) and not tensor.is_floating_point():
            return tensor.to(weight.device)
        return tensor.to(weight)
