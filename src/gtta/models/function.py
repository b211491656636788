"""Any function from inputs to outputs."""

from typing import Any

from gtta.models.base import Adapter


class Function(Adapter):
    @staticmethod
    def accepts(model: Any) -> bool:
        return callable(model) and not isinstance(model, type)

    def __call__(self, X: Any) -> Any:
        return self.model(X)
