"""The arguments of `GTTA`, checked and put in one form."""

from collections.abc import Callable, Iterable
from typing import Any

from gtta import limits
from gtta.errors import check_choice
from gtta.inputs.loaders import check_order, is_loader
from gtta.views import View

ViewLike = View | Callable[..., Any]


def as_tuple(one_or_more: Any) -> tuple[Any, ...]:
    several = isinstance(one_or_more, Iterable) and not isinstance(one_or_more, str)
    return tuple(one_or_more) if several else (one_or_more,)


def as_pair(keyword: str, given: Any) -> tuple[Any, Any] | None:
    if is_loader(given):
        return given, None
    if given is not None and not (isinstance(given, tuple | list) and len(given) == 2):
        raise TypeError(f"{keyword} must be a pair (X, y), or a DataLoader that gives labels.")
    if given:
        check_order(given[0], y=given[1])
    return (given[0], given[1]) if given else None


def as_views(views: Any) -> tuple[ViewLike, ...] | None:
    if isinstance(views, str):
        check_choice("views", views, ("auto",))
        return None
    named = as_tuple(views)
    if not named:
        raise ValueError("views is empty. Name at least one, or pass 'auto'.")
    for view in named:
        if isinstance(view, type) or not (isinstance(view, View) or callable(view)):
            raise TypeError(f"{view!r} is no view. Use gtta.views.Rank(0.2) or f(batch, rng).")
    if (passes := sum(getattr(view, "n", 1) for view in named)) > limits.PASSES:
        raise ValueError(f"These views have {passes:,} passes; the limit is {limits.PASSES:,}.")
    return named
