"""Calls, loads, trains and saves models of any kind of data."""

from gtta.registry import register

register("gtta.models.onnx:Onnx", "adapter")
register("gtta.models.torch:TorchModule", "adapter")
register("gtta.models.onnx:OnnxLoader", "loader")
register("gtta.models.loader:JoblibLoader", "loader")
