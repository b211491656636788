"""The views that tuning tries for a detector."""

from gtta.views.chain import chained
from gtta.vision.object_strategy import ObjectStrategy, resized
from gtta.vision.views.spatial import Flip, Shift
from gtta.vision.views.tone import Contrast, Sharpen


class DetectionStrategy(ObjectStrategy):
    default_budget = 4
    most_inputs = 500
    harm, head_start = 0.1, 0.01
    changes = (
        Flip(),
        resized(1.25),
        chained(Flip(), resized(0.8)),
        chained(Flip(), resized(1.25)),
        resized(0.8),
        chained(Sharpen(), Shift(0.02, 0.02)),
        chained(Contrast(), Flip(), Shift(-0.02, -0.02)),
    )
    safe = (resized(1.15), resized(0.85))
