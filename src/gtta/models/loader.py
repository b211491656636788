"""How `load_model` opens one kind of file or name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from gtta.core.errors import require


class Loader(ABC):
    """Opens one kind of model for `load_model`, and so for the command line's `--model`.

    A subclass implements `accepts` and `load`, and is registered with `gtta.register`. The
    loader registered last is asked first. `FileLoader` and `HubLoader` cover the usual cases.

    Attributes:
        takes_gpu: Whether `load` applies `weights` and `device` itself. If not, `load_model`
            applies them to a torch module that it returns.
    """

    registers_as: ClassVar[str] = "loader"
    takes_gpu: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def accepts(cls, spec: str) -> bool:
        """Whether this loader opens `spec`, the first argument of `load_model`."""

    @classmethod
    @abstractmethod
    def load(
        cls, spec: str, weights: str | None, device: str | None, network: str | None
    ) -> object:
        """The model, or its adapter. The arguments are those of `load_model`."""


class FileLoader(Loader):
    """A loader of files that are known by their suffix.

    A subclass sets `suffixes` and implements `read`. A missing file is reported for it, and an
    error in `read` becomes a `ValueError` that names the file.

    Attributes:
        suffixes: In lower case and with the dot, such as `(".onnx",)`.
    """

    takes_gpu = False
    suffixes: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def read(path: str, device: str | None) -> object:
        """The model in the file, or its adapter. `device` is None unless the user named one."""

    @classmethod
    def accepts(cls, spec: str) -> bool:
        return Path(spec).suffix.lower() in cls.suffixes

    @classmethod
    def load(
        cls, spec: str, weights: str | None, device: str | None, network: str | None
    ) -> object:
        if not Path(spec).is_file():
            raise FileNotFoundError(f"The model file {spec} does not exist.")
        with explaining(spec):
            return cls.read(spec, device)


class HubLoader(Loader):
    """A loader for specs of the form `prefix:NAME`.

    A subclass sets `prefix` and implements `from_hub`. To share the prefix "hf" with other
    loaders, extend `accepts` so that it also checks the architecture in `config(spec)`.

    Attributes:
        prefix: What comes before the colon.
    """

    prefix: ClassVar[str]

    @staticmethod
    @abstractmethod
    def from_hub(name: str, weights: str | None, device: str | None) -> object:
        """The model called `name`, or its adapter, with any safetensors `weights`, on `device`."""

    @staticmethod
    def config(spec: str) -> Any:
        """The transformers configuration of the model that `hf:NAME` names."""
        library = require("transformers", "transformers")
        with explaining(spec):
            return library.AutoConfig.from_pretrained(spec.partition(":")[2])

    @classmethod
    def accepts(cls, spec: str) -> bool:
        return spec.partition(":")[0] == cls.prefix

    @classmethod
    def load(
        cls, spec: str, weights: str | None, device: str | None, network: str | None
    ) -> object:
        with explaining(spec):
            return cls.from_hub(spec.partition(":")[2], weights, device)


class JoblibLoader(FileLoader):
    suffixes = (".joblib", ".pkl")

    @staticmethod
    def read(path: str, device: str | None) -> object:
        return import_module("joblib").load(path)


@contextmanager
def explaining(spec: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(
            f"{spec} cannot be read as a model: {str(error) or repr(error)}"
        ) from error
