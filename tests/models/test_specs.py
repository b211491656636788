"""Models by name."""

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from safetensors.torch import save_model
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from sklearn.tree import export_graphviz

from gtta import load_model


def network():
    return torch.nn.Linear(2, 1)


def test_files(tmp_path, tree, regression):
    X = regression[1][0]
    joblib.dump(tree, tmp_path / "tree.joblib")
    skops.io.dump(tree, tmp_path / "tree.skops")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(load_model(path).predict(X), tree.predict(X))


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=3),
        SplineTransformer(),
        make_column_transformer((FunctionTransformer(np.tanh), make_column_selector())),
    ],
)
@pytest.mark.parametrize(
    "last", [HistGradientBoostingClassifier(max_iter=2), MLPClassifier(4), KNeighborsClassifier()]
)
def test_usual_pipelines_load_from_skops(tmp_path, classification, step, last):
    X, y = pd.DataFrame(classification[0][0]), classification[0][1]
    skops.io.dump(model := make_pipeline(step, last).fit(X, y), tmp_path / "model.skops")
    np.testing.assert_array_equal(load_model(tmp_path / "model.skops").predict(X), model.predict(X))


@pytest.mark.parametrize("function", [network, np.load, load_iris, export_graphviz])
def test_a_skops_file_that_could_run_code_is_refused(tmp_path, function):
    skops.io.dump(FunctionTransformer(function), tmp_path / "model.skops")
    with pytest.raises(PermissionError, match="could run code"):
        load_model(tmp_path / "model.skops")


def test_a_builder_takes_weights(tmp_path):
    trained = network()
    save_model(trained, str(tmp_path / "weights"))
    loaded = load_model(f"{__name__}:network", weights=tmp_path / "weights")
    assert torch.equal(loaded.weight, trained.weight)


def test_what_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "cut.joblib").write_bytes(b"\x80\x04")
    with pytest.raises(ValueError, match="cannot be read as a model"):
        load_model(tmp_path / "cut.joblib")
    with pytest.raises(ValueError, match="no attribute 'nothing'"):
        load_model("json:nothing")
