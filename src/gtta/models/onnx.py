"""ONNX Runtime sessions."""

import os
from typing import TYPE_CHECKING

import numpy as np

from gtta.core.arrays import in_fixed_batches
from gtta.core.errors import require, some
from gtta.core.specs import InputSpec
from gtta.core.types import Array
from gtta.models.adapter import Adapter, comes_from
from gtta.models.loader import FileLoader

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_TYPES = {"float": "float32", "double": "float64"}  # where ONNX's names differ from NumPy's


def open_session(path: str, device: str | None) -> "InferenceSession":
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = require("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    gpu, providers = "CUDAExecutionProvider", list[object](["CPUExecutionProvider"])
    if device != "cpu" and gpu in runtime.get_available_providers():
        providers.insert(0, (gpu, {"device_id": (device or "").partition(":")[2] or 0}))
    elif device not in (None, "cpu"):
        raise ValueError(f"This ONNX Runtime cannot use the device {device!r}.")
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0] or 0)
    return runtime.InferenceSession(path, settings, providers=providers)


class Onnx(Adapter):
    @staticmethod
    def accepts(model: object) -> bool:
        return comes_from(model, "onnxruntime") and hasattr(model, "get_inputs")

    def __init__(self, model: "InferenceSession") -> None:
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
        self.input_spec = InputSpec("array", tuple(shape), self.dtype.name)

    def __call__(self, X: Array) -> dict[str, np.ndarray]:
        X = np.asarray(X)
        X = np.rint(X) if X.dtype.kind == "f" and self.dtype.kind != "f" else X
        X = X.astype(self.dtype, copy=False)
        size = self.batch or len(X)
        calls = in_fixed_batches(lambda part: self.model.run(None, {self.name: part}), X, size)
        outputs = zip(self.outputs, zip(*calls, strict=True), strict=True)
        return {name: np.concatenate(x)[: len(X)] for name, x in outputs if np.ndim(x[0])}


class OnnxLoader(FileLoader):
    suffixes = (".onnx",)
    read = staticmethod(open_session)
