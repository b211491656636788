"""Models by name, as the command line takes them."""

import os
import sys
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gtta.core.types import FilePath
from gtta.models.loader import Loader, explaining
from gtta.models.torch import TorchModule
from gtta.registry import LOADERS


def load_model(
    spec: FilePath,
    weights: FilePath | None = None,
    *,
    device: str | None = None,
    network: str | None = None,
) -> Any:
    """Load a model from a file, a hub or a Python module, as the command line's `--model` does.

    A `.joblib` or `.pkl` file and a module all run code as they load, so name only those that you
    trust.

    Args:
        spec: `timm:NAME`, `hf:NAME_OR_FOLDER`, `FILE.onnx`, `FILE.skops`, `FILE.joblib`,
            `module:attribute`, a booster's own file (`.txt` for LightGBM, `.json` or `.ubj` for
            XGBoost, `.cbm` for CatBoost), a counter's file or folder, or whatever a plug-in's
            loader accepts.
        weights: A safetensors file for a torch module, or for a function that builds one.
        device: Where the model runs. By default, one from timm, transformers or ONNX takes a GPU
            if there is one, and a module of your own stays where it is.
        network: For a counter that was trained with a network of your own, the spec of that.

    Returns:
        A model to pass to `GTTA`. One from timm or transformers comes with its preprocessing.

    Raises:
        FileNotFoundError: If the model's file or `weights` does not exist.
        ValueError: If `spec` names no model, or the model cannot be read.
        PermissionError: If a skops file names a type that could run code.
        ImportError: If the library that reads this kind of model is not installed.

    Examples:
        >>> import joblib
        >>> from sklearn.linear_model import LinearRegression
        >>> _ = joblib.dump(LinearRegression().fit([[0], [1]], [1, 3]), "model.joblib")
        >>> gtta.load_model("model.joblib").predict([[2]]).round(2)
        array([5.])
    """
    spec, weights = os.fspath(spec), os.fspath(weights) if weights else None
    if weights and not Path(weights).is_file():
        raise FileNotFoundError(f"The weights file {weights} does not exist.")
    source, _, name = spec.partition(":")
    if loader := _loader_for(spec):
        model: Any = loader.load(spec, weights, device, network)
        if loader.takes_gpu:
            return model
    elif name:
        model = _import(source, name)
    else:
        raise ValueError(
            f"{spec!r} names no model. Use timm:NAME, hf:NAME, FILE.onnx, FILE.skops, FILE.joblib "
            "or module:attribute."
        )
    model = _with_weights(model, weights) if weights else model
    return deepcopy(model).to(device) if device and TorchModule.accepts(model) else model


def _loader_for(spec: str) -> type[Loader] | None:
    return next((loader for loader in LOADERS.latest_first() if loader.accepts(spec)), None)


def load_network(spec: str) -> Any:
    """A torch model, which a spec may name through a function that builds it."""
    found = load_model(spec)
    return found if hasattr(found, "model") or TorchModule.accepts(found) else found()


def _import(module: str, attribute: str) -> object:
    folder = str(Path.cwd())  # an installed command does not look here by itself
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return resolve_name(f"{module.removesuffix('.py')}:{attribute}")
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load the model {module}:{attribute}: {error}") from error


def _with_weights(model: Any, path: str) -> Any:
    is_built = hasattr(model, "load_state_dict") and not isinstance(model, type)
    if not is_built and not callable(model):
        raise ValueError(f"weights are for torch modules, and this is a {type(model).__name__}.")
    module = deepcopy(model) if is_built else model()
    with explaining(path):
        import_module("safetensors.torch").load_model(module, path)
    return module


@dataclass(frozen=True)
class ModelSpecs:
    """Models by name, with the options of `load_model`."""

    specs: Sequence[str]
    weights: Path | None = None
    device: str | None = None
    network: str | None = None

    def load(self) -> list[object]:
        options = {"device": self.device, "network": self.network}
        return [load_model(spec, self.weights, **options) for spec in self.specs]

    @property
    def takes_gpu(self) -> bool:
        """Whether they go on a GPU, if there is one."""
        return bool(self.device) or getattr(_loader_for(self.specs[0]), "takes_gpu", False)

    @property
    def files(self) -> list[Path]:
        """Those that the specs name."""
        found = [self.weights] if self.weights else []
        for spec in self.specs:
            source, _, name = spec.partition(":")
            module = f"{source.removesuffix('.py').replace('.', '/')}.py"
            for path in map(Path, filter(None, (spec, name, module))):
                found += sorted(path.iterdir()) if path.is_dir() else [path]
        return [path for path in found if path.is_file()]
