"""The arguments of `GTTA`, checked and put in one form."""

from collections.abc import Iterable, Sequence
from typing import Any

from gtta.core import limits
from gtta.core.errors import check_choice
from gtta.core.loaders import check_order, is_loader
from gtta.core.types import Inputs, Labels
from gtta.core.view import View
from gtta.views.custom import ViewLike

Weighted = tuple[Inputs, Labels | None, Labels | None]  # X, y and weights
LabelledSet = tuple[Inputs, Labels | None] | Weighted | Iterable[object]  # the last is a DataLoader


def as_tuple(one_or_more: object) -> tuple[Any, ...]:
    if isinstance(one_or_more, Iterable) and not isinstance(one_or_more, str):
        return tuple(one_or_more)
    return (one_or_more,)


def as_labelled(keyword: str, given: Any, weights: Labels | None = None) -> Weighted | None:
    """Inputs, their labels and their weights."""
    if given is None:
        return None
    given = (given, None) if is_loader(given) else given
    if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
        raise TypeError(
            f"{keyword} must be a pair (X, y), perhaps with weights as a third, or a DataLoader "
            "that gives labels."
        )
    if len(given) == 3 and not (given[2] is None or weights is None):
        raise ValueError(f"{keyword} has weights, and sample_weight gives them again.")
    X, y, weights = given[0], given[1], given[2] if len(given) == 3 and weights is None else weights
    check_order(X, y=y, sample_weight=weights)
    return X, y, weights


def as_views(views: str | ViewLike | Sequence[ViewLike]) -> tuple[ViewLike, ...] | None:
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
