import os
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeRegressor

from gtta.cli import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Recorder:
    """A function model that keeps every input that it is given."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, X):
        self.calls.append(X.clone() if hasattr(X, "clone") else X.copy())
        return self.function(X)

    def during(self, action):
        self.calls.clear()
        action()
        return self.calls


@pytest.fixture
def record():
    return Recorder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame}[request.param]


@pytest.fixture
def pipeline_frame(frame):
    if frame is pl.DataFrame and sklearn.__version__.startswith("1.6."):
        pytest.skip("this ColumnTransformer fails on Polars by itself")
    return frame


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty folder. Gives its output or, if it is to fail, its errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["gtta", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, errors = capfd.readouterr()
        assert ended.value.code == code, errors
        assert "GTTA_TRACEBACK" not in errors  # which only a fault of ours mentions
        return errors if code else out

    return run


@pytest.fixture
def exported(tmp_path):
    """Writes a network as an ONNX file, for inputs of the example's very shape."""

    def export(network, example):
        import torch

        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(network, (example,), tmp_path / "model.onnx", verbose=False)
        return tmp_path / "model.onnx"

    return export


def three_parts(X, y):
    return [(X[start : start + 400], y[start : start + 400]) for start in (0, 400, 800)]


@pytest.fixture(scope="session")
def regression():
    """Training, validation and test parts."""
    return three_parts(*make_friedman1(1200, n_features=6, noise=1, random_state=0))


@pytest.fixture(scope="session")
def classification():
    X, y = make_classification(1200, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
    return three_parts(X, y)


@pytest.fixture(scope="session")
def tree(regression):
    return DecisionTreeRegressor(random_state=0).fit(*regression[0])


@pytest.fixture(scope="session")
def houses():
    """A frame with a column of each kind, and its prices."""
    rng = np.random.default_rng(1)
    n = 900
    X = pd.DataFrame(
        {
            "lot area": rng.lognormal(5, 0.4, n).round(2),
            "rooms": rng.integers(1, 9, n),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(0, 80, n).round(1)),
            "city": rng.choice(["Köln", "Lyon", "São Paulo"], n),
            "garden": rng.random(n) < 0.5,
            "store": rng.choice([3, 7, 20, 41], n),
            "level": 1.0,
        }
    )
    y = X["lot area"] + 20 * X.rooms + 50 * (X.city == "Lyon") + 30 * (X.store == 7)
    return X, (y + rng.normal(0, 20, n)).to_numpy()


@cache
def why_missing(model):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(model, "config.json")  # from the cache, when offline
    except OSError as error:
        return f"{model} cannot be downloaded: {type(error).__name__}"
    return None


def pytest_runtest_setup(item):
    """In CI nothing is skipped, so that a model that cannot be had fails its tests."""
    models = [name for mark in item.iter_markers("downloads") for name in mark.args]
    for reason in filter(None, map(why_missing, () if os.environ.get("CI") else models)):
        pytest.skip(reason)
