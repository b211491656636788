"""Models by name, as the command line takes them."""

import os
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from gtta.errors import require, some

# Their objects hold numbers and trees, and run no code from the file.
_TRUSTED = ("sklearn.", "numpy.", "scipy.", "lightgbm.", "xgboost.", "catboost.", "collections.")


def load_model(spec: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> Any:
    """Load a model from `FILE.skops`, `FILE.joblib` or `module:attribute`.

    A `.joblib` file and a module both run code as they load, so name only those that you trust.
    `weights` is a safetensors file for a torch module, or for a function that builds one.
    """
    spec = os.fspath(spec)
    if reader := _FILES.get(Path(spec).suffix.lower()):
        if not Path(spec).is_file():
            raise FileNotFoundError(f"The model file {spec} does not exist.")
        try:
            model = reader(spec)
        except (ImportError, PermissionError):
            raise
        except Exception as error:
            raise ValueError(f"{spec} cannot be read as a model: {error!r}") from error
    elif ":" in spec:
        model = _import(*spec.split(":", 1))
    else:
        raise ValueError(
            f"{spec!r} names no model. Use FILE.skops, FILE.joblib or module:attribute."
        )
    return model if weights is None else _with_weights(model, os.fspath(weights))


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


_FILES = {".joblib": _read_joblib, ".pkl": _read_joblib, ".skops": _read_skops}


def _import(module: str, attribute: str) -> Any:
    folder = str(Path.cwd())  # an installed command does not look here by itself
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return reduce(getattr, attribute.split("."), import_module(module.removesuffix(".py")))
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Cannot load the model {module}:{attribute}: {error}") from error


def _with_weights(model: Any, path: str) -> Any:
    from copy import deepcopy

    is_built = hasattr(model, "load_state_dict") and not isinstance(model, type)
    if not is_built and not callable(model):
        raise ValueError(f"weights are for torch modules, and this is a {type(model).__name__}.")
    module = deepcopy(model) if is_built else model()
    import_module("safetensors.torch").load_model(module, path)
    return module
