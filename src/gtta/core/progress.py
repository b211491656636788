"""Progress bars, on standard error, for the code that runs inside `shown`."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)
_log = logging.getLogger("gtta")


def say(message: str) -> None:
    """To standard error, unless the "gtta" logger has a level, which then decides."""
    if _log.level == logging.NOTSET:
        print(message, file=sys.stderr)
    else:
        _log.info(message)


@contextmanager
def shown() -> Iterator[None]:
    """Show progress bars within this block, if standard error is a terminal or a notebook."""
    if _display.get():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    visible = console.is_terminal or console.is_jupyter
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not visible
    ) as bars:
        token = _display.set(bars if visible else None)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Gives a function that advances the bar. Only the outermost bar is drawn."""
    bars = _display.get()
    if bars is None or bars.tasks:
        yield lambda amount: None
        return
    task = bars.add_task(description, total=total)
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        bars.remove_task(task)


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
