"""Ways to change an input. Views know nothing of models or tasks."""

from gtta.views.base import Plain, View
from gtta.views.columnwise import Clip, Feature, Rank, Swap
from gtta.views.custom import Custom
from gtta.views.local import Focus, Local
from gtta.views.subspace import Subspace

__all__ = [
    "Clip",
    "Custom",
    "Feature",
    "Focus",
    "Local",
    "Plain",
    "Rank",
    "Subspace",
    "Swap",
    "View",
]

VIEWS: dict[str, type[View]] = {
    view.__name__: view for view in (Plain, Subspace, Feature, Rank, Swap, Clip, Local, Focus)
}
