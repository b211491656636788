"""Helpers for errors that say what came, what was expected and what to do."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from numbers import Integral, Real
from typing import Any

_BY_MODEL = "_raised_by_the_model"


class GTTAWarning(UserWarning):
    """A result was produced, but not quite in the way that was asked for.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=gtta.GTTAWarning):
        ...     tta = gtta.GTTA(np.sum, "regression")  # here, any such warning is an error
    """


class BrokenFile(ValueError):
    """An image, video or recording that cannot be used. The message names it."""


def some(items: Collection[object], most: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(_native(item)) for item in islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def _native(item: Any) -> object:
    return item.item() if getattr(item, "shape", None) == () else item


def closest(name: object, names: Iterable[object]) -> str:
    """A sentence that suggests the nearest name, or nothing."""
    by_key = {str(other).casefold(): other for other in names}
    matches = get_close_matches(str(name).casefold(), by_key, n=1)
    return f" Closest name here: {by_key[matches[0]]!r}." if matches else ""


def check_choice(keyword: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{keyword}={value!r} is not known. Use one of {some(choices, 20)}.")


def check_count(keyword: str, value: object, most: int, least: int = 1) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        end = f"to {most:,}" if most < 2**62 or (isinstance(value, int) and value > most) else "up"
        raise ValueError(f"{keyword} must be a whole number from {least} {end}, not {value!r}.")


@contextmanager
def blaming_model() -> Iterator[None]:
    """Marks an error as the model's own. It keeps its type, which the caller may rely on."""
    try:
        yield
    except Exception as error:
        vars(error)[_BY_MODEL] = True
        raise


def is_refusal(error: Exception) -> bool:
    """Whether the model would not take an input. Any other error is a fault, and must be seen."""
    return _BY_MODEL in vars(error) and not is_out_of_memory(error)


def is_out_of_memory(error: Exception) -> bool:
    """NumPy, torch and ONNX Runtime each say it in their own way."""
    signs = ("out of memory", "can't allocate memory", "failed to allocate")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This needs {module}. Install gtta with its extra {extra!r}: pip install ".[{extra}]" '
            f'in its source folder, or "FILE.whl[{extra}]" for a wheel.'
        ) from error


def check_range(keyword: str, value: object, low: float = 0, high: float = 1e6) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{keyword} must be a number from {low:g} to {high:g}, not {value!r}.")


def were(count: int, noun: str, fate: str) -> list[str]:
    """Such as "3 annotations were left out as crowds.", or no sentence for a count of 0."""
    return [f"{count:,} {noun}{' was' if count == 1 else 's were'} {fate}."] if count else []
