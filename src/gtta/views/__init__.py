"""Ways to change an input. Views know nothing of models or tasks."""

from gtta.views.base import Plain, View
from gtta.views.chain import Chain, symmetries
from gtta.views.columnwise import Clip, Feature, Rank
from gtta.views.custom import Custom
from gtta.views.local import Focus, Local
from gtta.views.restore import Restore
from gtta.views.sound import Delay, Gain, Mask, RestoreBands, Speed
from gtta.views.spatial import Flip, Scale, Shift, Turn
from gtta.views.subspace import Subspace
from gtta.views.tone import Contrast, Sharpen
from gtta.views.torchvision import Torchvision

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

VIEWS: dict[str, type[View]] = {
    view.__name__: view
    for view in (
        *(Plain, Subspace, Chain),
        *(Feature, Rank, Clip, Local, Focus),
        *(Restore, Flip, Turn, Shift, Scale, Sharpen, Contrast, Torchvision),
        *(Speed, Delay, Gain, Mask, RestoreBands),
    )
}
