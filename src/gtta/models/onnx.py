"""ONNX Runtime sessions."""

import os
from typing import Any

import numpy as np

from gtta.description import Needs, Preparation
from gtta.errors import require, some
from gtta.models.base import Adapter, comes_from

_TYPES = {"float": "float32", "double": "float64"}


def open_session(path: str, device: str | None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    gpu, providers = "CUDAExecutionProvider", list[Any](["CPUExecutionProvider"])
    if device != "cpu" and gpu in runtime.get_available_providers():
        providers.insert(0, (gpu, {"device_id": (device or "").partition(":")[2] or 0}))
    elif device not in (None, "cpu"):
        raise ValueError(f"This ONNX Runtime cannot use the device {device!r}.")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0] or 0)
    return runtime.InferenceSession(path, settings, providers=providers)


class Onnx(Adapter):
    @staticmethod
    def accepts(model: Any) -> bool:
        return comes_from(model, "onnxruntime") and hasattr(model, "get_inputs")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if len(inputs := model.get_inputs()) != 1:
            raise ValueError(
                f"This ONNX model has the inputs {some([one.name for one in inputs])}, and gtta "
                "feeds one. Wrap it in a function that fills in the others."
            )
        self.name, kind = inputs[0].name, inputs[0].type.removeprefix("tensor(").removesuffix(")")
        self.dtype = np.dtype(_TYPES.get(kind, kind))
        self.outputs = [output.name for output in model.get_outputs()]
        fixed = [length if isinstance(length, int) else None for length in inputs[0].shape]
        self.batch, *shape = fixed or [None]
        self.needs = Needs(width=shape[0] if len(shape) == 1 else None, container="array")
        if len(shape) == 3 and (last := shape[2] in (1, 3, 4)) != (shape[0] in (1, 3, 4)):
            channels, size = shape.pop(2 if last else 0) or 3, [n for n in shape if n]
            how = Preparation(channels, size if len(size) == 2 else None)
            self.needs = Needs(stated_preparation=how, layout="HWC" if last else "CHW")

    def __call__(self, X: Any) -> Any:
        X = np.asarray(X)
        X = (X if self.dtype.kind == "f" else np.rint(X)).astype(self.dtype, copy=False)
        size, calls = self.batch or len(X), []
        for start in range(0, len(X), size):
            part = X[start : start + size]
            full = part if len(part) == size else np.resize(part, (size, *part.shape[1:]))
            results = zip(self.outputs, self.model.run(None, {self.name: full}), strict=True)
            calls.append({name: np.asarray(x)[: len(part)] for name, x in results if np.ndim(x)})
        return {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}
