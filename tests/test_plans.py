import json

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from gtta import GTTA, views
from gtta.files.atomic import writing


@pytest.fixture
def path(tmp_path, regression, tree):
    GTTA(tree).fit(regression[0][0]).tune(*regression[1]).save(tmp_path / "plan.gtta")
    return tmp_path / "plan.gtta"


def test_a_loaded_plan_can_be_tuned_again(path, regression, tree):
    train, _, test = regression
    loaded = GTTA.load(path, tree)
    assert loaded.tune(*test).plan_.mixture == GTTA(tree).fit(train[0]).tune(*test).plan_.mixture
    with pytest.raises(ValueError, match="given to fit"):
        loaded.tune(*train)


def test_another_model_is_refused(path, regression, classification):
    X, y = regression[1]
    for other in (
        DecisionTreeRegressor().fit(X, y),
        DecisionTreeRegressor().fit(X[:, :3], y),
        LogisticRegression().fit(*classification[0]),
    ):
        with pytest.raises(ValueError, match="made with another model"):
            GTTA.load(path, other)


def test_rounding_does_not_make_another_model(path, tree):
    loaded = GTTA.load(path, lambda X: tree.predict(X).astype(np.float32))
    assert loaded.plan_.mixture.passes > 1


@pytest.mark.parametrize("kept", [0, 5, 500, -1])
def test_a_cut_off_file_says_so(path, tree, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="cut off"):
        GTTA.load(path, tree)


def test_a_changed_byte_is_noticed(path, tree):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        GTTA.load(path, tree)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": "99"}, "newer format version 99"), ({"format": "pt"}, "not a gtta plan")],
)
def test_other_formats_say_so(path, tree, change, message):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    path.write_bytes(
        safetensors.numpy.save(safetensors.numpy.load(path.read_bytes()), metadata | change)
    )
    with pytest.raises(ValueError, match=message):
        GTTA.load(path, tree)


def test_an_own_view_is_saved_by_name(tmp_path, regression, tree):
    def nudge(batch, rng):
        return batch + 0.01

    X = regression[0][0]
    GTTA(tree, views=nudge).fit(X).save(tmp_path / "plan")
    with pytest.raises(ValueError, match="your own view 'nudge'"):
        GTTA.load(tmp_path / "plan", tree)
    with pytest.raises(ValueError, match="Name each"):
        GTTA(tree, views=[lambda b, rng: b + 1, lambda b, rng: b - 1]).fit(X).save(
            tmp_path / "plan"
        )
    loaded = GTTA.load(tmp_path / "plan", tree, views=[views.Custom(nudge)])
    np.testing.assert_array_equal(loaded.predict(X).value, tree.predict(X + 0.01))


def test_a_plan_holds_no_row(tmp_path, rng):
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    X["name"] = [f"Person {i}" for i in range(200)]
    GTTA(lambda X: X.a * X.b, "regression").fit(X).save(tmp_path / "plan")
    content = (tmp_path / "plan").read_bytes()
    assert b"Person" not in content
    for row in X[list("abc")].to_numpy():
        assert row.tobytes() not in content and json.dumps(row[0]).encode() not in content


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "out") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]
