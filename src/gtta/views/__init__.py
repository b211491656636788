"""Ways to change an input. Views know nothing of models or tasks."""

from gtta.views.base import Plain, View
from gtta.views.chain import Chain, symmetries
from gtta.views.columnwise import Clip, Feature, Rank, Swap
from gtta.views.custom import Custom
from gtta.views.local import Focus, Local
from gtta.views.restore import Restore
from gtta.views.sound import Delay, Gain, Mask, RestoreBands, Speed
from gtta.views.spatial import Crop, Flip, Scale, Shift, Turn
from gtta.views.subspace import Subspace
from gtta.views.tone import Contrast, Sharpen
from gtta.views.torchvision import Torchvision

__all__ = [
    "Chain",
    "Clip",
    "Contrast",
    "Crop",
    "Custom",
    "Delay",
    "Feature",
    "Flip",
    "Focus",
    "Gain",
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
    "Swap",
    "Torchvision",
    "Turn",
    "View",
    "symmetries",
]

VIEWS: dict[str, type[View]] = {
    view.__name__: view
    for view in (
        *(Plain, Subspace, Chain),
        *(Feature, Rank, Swap, Clip, Local, Focus),
        *(Restore, Flip, Turn, Shift, Scale, Crop, Sharpen, Contrast, Torchvision),
        *(Speed, Delay, Gain, Mask, RestoreBands),
    )
}
