"""The scores of boxes and counts."""

import numpy as np
import pytest

from gtta import Counting, Detection
from gtta.vision.counting.task import Counted
from gtta.vision.detection.boxes import Boxes


def counted(count, chance=0.0):
    return Counted(count, 0.0, np.zeros((count, 2)), np.full(576, chance), None)


def test_a_perfect_detector_on_300_objects():
    corners = 10 * np.argwhere(np.ones((15, 20)))
    boxes, task = np.hstack([corners, corners + 8]), Detection()
    targets = task.targets([{"boxes": boxes, "labels": [1] * 300}])
    found = [Boxes.of((boxes, np.linspace(0.5, 1, 300), [1] * 300))]
    assert task.metrics["map"](targets, found) == pytest.approx(1)


@pytest.mark.parametrize("error", [-5, 5])
def test_a_counters_bias_has_its_sign(error):
    found = [counted(10 + error), counted(20 + error)]
    assert Counting().metrics["bias"](Counting().targets([10, 20]), found) == error


def test_the_distance_between_counts():
    others = counted(7, 0.5), counted(7, 0.4), counted(6, 0.5), counted(10, 0.5)
    assert [Counting().distance(x, counted(7, 0.5)) for x in others] == pytest.approx(
        [0, 0.1, 1, 3]
    )
