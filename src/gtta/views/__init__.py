"""Ways to change an input. Every registered view is found here by its name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gtta.registry import VIEWS, register

if TYPE_CHECKING:
    from gtta.core.view import Plain, View
    from gtta.speech.views import Delay, Gain, Mask, RestoreBands, Speed
    from gtta.tabular.views.columnwise import Clip, Feature, Rank
    from gtta.tabular.views.local import Focus, Local
    from gtta.views.chain import Chain
    from gtta.views.custom import Custom
    from gtta.views.items import ItemView
    from gtta.views.subspace import Subspace
    from gtta.vision.views.restore import Restore
    from gtta.vision.views.spatial import Flip, Scale, Shift, Turn, symmetries
    from gtta.vision.views.tone import Contrast, Sharpen
    from gtta.vision.views.torchvision import Torchvision

__all__ = [
    "Chain",
    "Clip",
    "Contrast",
    "Custom",
    "Delay",
    "Feature",
    "Flip",
    "Focus",
    "Gain",
    "ItemView",
    "Local",
    "Mask",
    "Plain",
    "Rank",
    "Restore",
    "RestoreBands",
    "Scale",
    "Sharpen",
    "Shift",
    "Speed",
    "Subspace",
    "Torchvision",
    "Turn",
    "View",
    "symmetries",
]

register("gtta.core.view:Plain", "view")
register("gtta.views.subspace:Subspace", "view")
register("gtta.views.chain:Chain", "view")
# No plan names these.
_HOMES = {
    "View": "core.view",
    "ItemView": "views.items",
    "Custom": "views.custom",
    "symmetries": "vision.views.spatial",
}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return resolve_name(f"gtta.{_HOMES[name]}:{name}")
    if not name.startswith("_") and name in VIEWS:
        return VIEWS[name]
    raise AttributeError(f"module 'gtta.views' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *VIEWS]
