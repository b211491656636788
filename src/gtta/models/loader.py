"""How `load_model` opens one kind of file or name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from gtta.core.errors import require


class Loader(ABC):
    """Opens the models that some specs name."""

    registers_as: ClassVar[str] = "loader"
    # Whether it loads a network, to which it applies `weights` and `device` itself.
    takes_gpu: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def accepts(cls, spec: str) -> bool: ...

    @classmethod
    @abstractmethod
    def load(
        cls, spec: str, weights: str | None, device: str | None, network: str | None
    ) -> object:
        """The model, or its adapter. The arguments are those of `load_model`."""


class FileLoader(Loader):
    """For files that are known by their `suffixes`."""

    takes_gpu = False
    suffixes: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def read(path: str, device: str | None) -> object: ...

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
    """For specs of the form `prefix:NAME`."""

    prefix: ClassVar[str]

    @staticmethod
    @abstractmethod
    def from_hub(name: str, weights: str | None, device: str | None) -> object: ...

    @staticmethod
    def config(spec: str) -> Any:
        """That of a transformers model, by which several loaders can share the prefix `hf`."""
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
