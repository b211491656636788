"""The one place where views, tasks and the like are found by name, ours and plug-ins' alike."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, TypeVar

from gtta.core.errors import GTTAWarning, check_choice

if TYPE_CHECKING:
    from gtta.core.schema import Schema
    from gtta.core.task import Task
    from gtta.core.view import View
    from gtta.jobs.reader import Reader
    from gtta.jobs.writer import Writer
    from gtta.models.adapter import Adapter
    from gtta.models.loader import Loader
    from gtta.report.plot import Plot
    from gtta.tuning.strategy import Strategy
    from gtta.views.vectors import Vectors

Kind = Literal[
    "view", "task", "schema", "strategy", "vectors", "adapter", "loader", "reader", "writer", "plot"
]
_Item = TypeVar("_Item")
# Where several entries would take an input or a model, that of the later package is asked first.
_BUILT_IN = tuple(
    f"gtta.{name}" for name in ("tasks", "report", "tabular", "models", "vision", "speech")
)
_ENTRY_POINTS = "gtta.plugins"
_lock = threading.RLock()
_is_loaded = False


class Registry(Mapping[str, _Item]):
    """The entries of one kind. One that was given by its path is imported when it is first used."""

    def __init__(self, named_by: str = "__name__") -> None:
        self.named_by = named_by
        self._paths: dict[str, str] = {}
        self._items: dict[str, _Item] = {}
        self._latest_first: list[_Item] | None = None

    def add(self, name: str, path: str, item: _Item | None) -> None:
        if self._paths.get(name, path) != path:
            raise ValueError(f"The name {name!r} is taken by {self._paths[name]}. Choose another.")
        entries = (self._paths | {name: path}).items()
        self._paths = dict(sorted(entries, key=lambda entry: _rank(entry[1])))
        self._items, self._latest_first = self._items | ({name: item} if item else {}), None

    def __getitem__(self, name: str) -> _Item:
        if name not in self._items:
            _load()
            self._items[name] = self._items.get(name) or resolve_name(self._paths[name])
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        _load()
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        _load()
        return iter(self._paths)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def latest_first(self) -> list[_Item]:
        """In the order in which they are asked, so that a plug-in comes before what is built in."""
        if self._latest_first is None:
            self._latest_first = [self[name] for name in self][::-1]
        return self._latest_first


VIEWS: "Registry[type[View]]" = Registry()
TASKS: "Registry[type[Task]]" = Registry("name")
SCHEMAS: "Registry[type[Schema]]" = Registry("kind")
STRATEGIES: "Registry[type[Strategy]]" = Registry("kind")
VECTORS: "Registry[type[Vectors]]" = Registry("kind")
ADAPTERS: "Registry[type[Adapter]]" = Registry()
LOADERS: "Registry[type[Loader]]" = Registry()
READERS: "Registry[type[Reader]]" = Registry()
WRITERS: "Registry[type[Writer]]" = Registry()
PLOTS: "Registry[Plot]" = Registry("title")
_REGISTRIES: dict[Kind, Registry] = {  # type: ignore[type-arg]
    **{"view": VIEWS, "task": TASKS, "schema": SCHEMAS, "strategy": STRATEGIES},
    **{"vectors": VECTORS, "adapter": ADAPTERS, "loader": LOADERS, "reader": READERS},
    **{"writer": WRITERS, "plot": PLOTS},
}


def register(item: _Item, kind: Kind | None = None, name: str | None = None) -> _Item:
    """Add a view, a task, a kind of input, a kind of model or a file format to gtta.

    It also works as a class decorator. A package that names its module under the entry point
    `gtta.plugins` is imported when gtta first needs its registry.

    Args:
        item: A subclass of one of the bases in `gtta.plugins`, or a `Plot`. Or its path, as
            "module:Name", so that it is imported only when it is used.
        kind: What a path leads to. A class knows its own.
        name: What plans and commands call it. By default a task's `name`, the `kind` of a schema or
            a strategy, or else the name of the class.

    Returns:
        `item`, unchanged.

    Raises:
        TypeError: If it is nothing that can be registered.
        ValueError: If something else has that name.

    Examples:
        >>> from dataclasses import dataclass
        >>> @gtta.register
        ... @dataclass(frozen=True)
        ... class Rounded(gtta.views.View):
        ...     def sampler(self, statistics, seed):
        ...         return lambda batch, draws: batch.values.round(1)[None]
        >>> gtta.views.Rounded()
        Rounded()
    """
    if (kind := kind or getattr(item, "registers_as", None)) is None:
        raise TypeError(
            f"{item!r} cannot be registered. Subclass one of the bases in gtta.plugins."
        )
    check_choice("kind", kind, _REGISTRIES)
    registry = _REGISTRIES[kind]
    if isinstance(item, str):
        path, name = str(item), name or item.partition(":")[2]
    else:
        if not (name := name or getattr(item, registry.named_by, None)):
            raise TypeError(f"{item!r} needs a `{registry.named_by}` to be registered by.")
        # An instance has no module of its own, and ranks as a plug-in's.
        path = f"{item.__module__}:{item.__qualname__}" if isinstance(item, type) else name
    if _rank(path) == len(_BUILT_IN):
        _import_built_in()  # so that a name that is taken is refused here
    registry.add(name, path, None if isinstance(item, str) else item)
    return item


def _rank(path: str) -> int:
    ranks = (place for place, package in enumerate(_BUILT_IN) if path.startswith(f"{package}."))
    return next(ranks, 0 if path.startswith("gtta.") else len(_BUILT_IN))


def _import_built_in() -> None:
    for package in ("gtta.views", *_BUILT_IN):
        import_module(package)


def _load() -> None:
    global _is_loaded
    with _lock:
        if _is_loaded:
            return
        from importlib.metadata import entry_points

        _import_built_in()
        _is_loaded = True  # now, since a plug-in may use the registry as it is imported
        for entry in entry_points(group=_ENTRY_POINTS):
            try:
                entry.load()
            except Exception as error:  # it must not stop work that does not need it
                warnings.warn(
                    f"The plug-in {entry.name} cannot be loaded: {error!r}", GTTAWarning, 2
                )
