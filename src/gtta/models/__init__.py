"""One adapter for each framework. Knows nothing of views or tuning."""

import os
from typing import Any

from gtta.models.base import Adapter, select_output
from gtta.models.boosters import CatBoost, LightGBMBooster, XGBoostBooster
from gtta.models.function import Function
from gtta.models.onnx import Onnx
from gtta.models.sklearn import Estimator
from gtta.models.torch import TorchModule

__all__ = ["Adapter", "adapt", "adapter_for", "select_output"]

# The first that accepts a model is its adapter.
ADAPTERS: tuple[type[Adapter], ...] = (
    TorchModule,
    Onnx,
    LightGBMBooster,
    XGBoostBooster,
    CatBoost,
    Estimator,
    Function,
)


def adapt(model: Any) -> Adapter:
    return model if isinstance(model, Adapter) else adapter_for(model)(model)


def adapter_for(model: Any) -> type[Adapter]:
    if isinstance(model, Adapter):
        return type(model)
    if isinstance(model, str | os.PathLike):
        raise TypeError(f"The model is a name. Pass gtta.load_model({os.fspath(model)!r}).")
    for adapter in ADAPTERS:
        if not isinstance(model, type) and adapter.accepts(model):
            return adapter
    raise TypeError(
        f"The model is a {type(model).__name__}. Pass a trained estimator, booster or torch "
        "module, a function, or a list of those."
    )
