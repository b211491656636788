"""Models by name, as the command line takes them."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from gtta.errors import require, some
from gtta.models import hubs
from gtta.models.torch import TorchModule

# Their objects hold numbers and trees, and run no code from the file.
_TRUSTED = ("sklearn.", "numpy.", "scipy.", "lightgbm.", "xgboost.", "catboost.", "collections.")
COUNTER_FILE = "counter.safetensors"


def load_model(
    spec: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    network: str | None = None,
) -> Any:
    """Load `timm:NAME`, `hf:NAME_OR_FOLDER`, `FILE.onnx`, `FILE.skops`, `FILE.joblib`,
    `module:attribute`, a booster's own file, or a counter's file or folder.

    A `.joblib` file and a module both run code as they load, so name only those that you trust.

    Args:
        weights: A safetensors file for a torch module, or for a function that builds one.
        device: Where the model runs. By default, one from timm, transformers or ONNX takes a GPU
            if there is one, and a module of your own stays where it is.
        network: For a counter that was trained with a network of your own, the spec of that.
    """
    spec, weights = os.fspath(spec), os.fspath(weights) if weights else None
    if weights and not Path(weights).is_file():
        raise FileNotFoundError(f"The weights file {weights} does not exist.")
    source, _, name = spec.partition(":")
    if source in _HUBS:
        with _explaining(spec):
            return _HUBS[source](name, weights, device)
    spec = str(Path(spec, COUNTER_FILE)) if Path(spec, COUNTER_FILE).is_file() else spec
    if spec.lower().endswith(".safetensors"):
        from gtta.models.counter import SegCount

        return SegCount.load(spec, network and load_network(network), device=device)
    readers = _FILES | {".onnx": lambda path: hubs.load_onnx(path, device)}
    if reader := readers.get(Path(spec).suffix.lower()):
        if not Path(spec).is_file():
            raise FileNotFoundError(f"The model file {spec} does not exist.")
        with _explaining(spec):
            model = reader(spec)
    elif name:
        model = _import(source, name)
    else:
        raise ValueError(
            f"{spec!r} names no model. Use timm:NAME, hf:NAME, FILE.onnx, FILE.skops, FILE.joblib "
            "or module:attribute."
        )
    model = _with_weights(model, weights) if weights else model
    return deepcopy(model).to(device) if device and TorchModule.accepts(model) else model


def takes_gpu(spec: str) -> bool:
    """Whether `load_model` puts this on a GPU by itself, if there is one."""
    return (
        spec.partition(":")[0] in _HUBS
        or spec.lower().endswith(".safetensors")
        or Path(spec).is_dir()
    )


def load_network(spec: str) -> Any:
    """A torch model, which a spec may name through a function that builds it."""
    found = load_model(spec)
    return found if hasattr(found, "model") or TorchModule.accepts(found) else found()


@contextmanager
def _explaining(spec: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"{spec} cannot be read as a model: {str(error) or repr(error)}"
        ) from error


def _read_joblib(path: str) -> Any:
    return import_module("joblib").load(path)


def _read_skops(path: str) -> Any:
    skops = require("skops.io", "skops")
    unknown = skops.get_untrusted_types(file=path)
    if foreign := [name for name in unknown if not name.startswith(_TRUSTED)]:
        raise PermissionError(
            f"{path} holds {some(foreign)}, which could run code. If you trust the file, load it "
            "with skops.io.load in a module of your own, and name that as module:attribute."
        )
    return skops.load(path, trusted=unknown)


_HUBS = {"timm": hubs.load_timm, "hf": hubs.load_transformers}
_FILES: dict[str, Callable[[str], Any]] = {
    ".joblib": _read_joblib,
    ".pkl": _read_joblib,
    ".skops": _read_skops,
    ".txt": lambda path: import_module("lightgbm").Booster(model_file=path),
    ".json": lambda path: import_module("xgboost").Booster(model_file=path),
    ".ubj": lambda path: import_module("xgboost").Booster(model_file=path),
    ".cbm": lambda path: import_module("catboost").CatBoost().load_model(path),
}


def _import(module: str, attribute: str) -> Any:
    folder = str(Path.cwd())  # an installed command does not look here by itself
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return reduce(getattr, attribute.split("."), import_module(module.removesuffix(".py")))
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Cannot load the model {module}:{attribute}: {error}") from error


def _with_weights(model: Any, path: str) -> Any:
    is_built = hasattr(model, "load_state_dict") and not isinstance(model, type)
    if not is_built and not callable(model):
        raise ValueError(f"weights are for torch modules, and this is a {type(model).__name__}.")
    module = deepcopy(model) if is_built else model()
    with _explaining(path):
        import_module("safetensors.torch").load_model(module, path)
    return module
