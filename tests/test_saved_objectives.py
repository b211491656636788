"""Plans of format version 1 for models that it read in another way. They keep their results."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from test_saved import waves

from gtta import GTTA, load_model

FOLDER = Path(__file__).parent / "saved" / "version-1" / "objectives"
X = waves(200, 3)


def model_of(name):
    if name == "threshold":
        return FixedThresholdClassifier(KNeighborsClassifier(9), threshold=0.3).fit(
            X, X[:, 0] > 0.6
        )
    return load_model(FOLDER / name)


@pytest.mark.parametrize("name", ["threshold", "poisson.cbm", "stopped.json", "monotone.txt"])
def test_the_plan_gives_its_results_and_says_what_it_lacks(name, capsys, tmp_path):
    expected = json.loads((FOLDER / "expected.json").read_bytes())[name]
    GTTA.load(FOLDER / f"{name}.gtta", model_of(name)).save(tmp_path / "again")
    assert "A new plan would follow it" in capsys.readouterr().err
    for path in (FOLDER / f"{name}.gtta", tmp_path / "again"):
        found = GTTA.load(path, model_of(name)).predict(waves(20, 3, seed=1)).mean
        assert np.ravel(found) == pytest.approx(expected, abs=1e-5)
