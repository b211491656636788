"""The views that tuning tries for a counter."""

from gtta.views.chain import chained
from gtta.vision.object_strategy import ObjectStrategy, resized
from gtta.vision.views.spatial import Flip, Turn, symmetries


class CountingStrategy(ObjectStrategy):
    """A counter is trained on every flip and turn, so their mean is expected to help.

    A few dozen counts cannot show that, least of all those that chose the plain counter's rule.
    """

    default_budget = 8
    most_inputs = 128
    benefit_of_doubt = 2.0
    harm, head_start = 1.0, 0.3
    # Enlarged, small objects that touch come apart.
    changes = safe = tuple(
        chained(view, resized(1.35)) if place in (0, 2, 5) else view
        for place, view in enumerate(
            (Flip(), Turn(2), Turn(3), *symmetries()[4:7], Flip("vertical"))
        )
    )
