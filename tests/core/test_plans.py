import json
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from gtta import GTTA, Regression, views
from gtta.core.errors import GTTAWarning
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


@dataclass(frozen=True)
class Rounded(views.View):
    digits: tuple[int, ...] = (1,)

    def sampler(self, statistics, seed):
        return lambda batch, draws: batch.values.round(self.digits[0])[None]


@dataclass(frozen=True)
class Doubled(Regression):
    factor: float = 2.0

    def finish(self, outcome):
        return super().finish(outcome.mapped(lambda x: self.factor * x))


def test_own_classes_are_saved_by_name(tmp_path, regression, tree):
    X, path = regression[0][0], tmp_path / "plan"
    tta = GTTA(tree, Doubled(3), views=[Rounded(), views.Chain(Rounded((0,)), views.Clip())]).fit(X)
    tta.save(path)
    with pytest.raises(ValueError, match=r"own view 'Rounded'.*views="):
        GTTA.load(path, tree)
    with pytest.raises(ValueError, match="task=Doubled"):
        GTTA.load(path, tree, views=[Rounded()])
    for view, task in ((Rounded, Doubled), (Rounded(), Doubled())):
        loaded = GTTA.load(path, tree, views=[view], task=task)
        np.testing.assert_array_equal(loaded.predict(X).value, tta.predict(X).value)


@pytest.mark.parametrize(
    ("name", "value"),
    [("model", np.sum), ("task", "regression"), ("budget", 2), ("views", views.Rank())],
)
def test_a_plan_is_not_used_with_other_options_than_its_own(regression, tree, name, value):
    tta, X = GTTA(tree).fit(regression[0][0]), regression[2][0]
    setattr(tta, name, value)
    for action in (lambda: tta.predict(X), lambda: tta.tune(*regression[1])):
        with pytest.raises(ValueError, match=f"made before '{name}' changed"):
            action()


def test_options_are_plain_attributes(regression, tree, record):
    tta, X = GTTA(model := record(tree.predict), "regression", seed=1000), regression[2][0]
    assert (tta.model, tta.budget, tta.views) == (model, None, "auto")
    assert repr(tta) == "GTTA(Recorder, task='regression', seed=1000): no plan yet"
    tta.budget = 3
    expected = tta.fit(regression[0][0]).predict(X)
    assert expected.passes.max() == 3
    assert repr(tta).endswith("budget=3, seed=1000): regression of tables, 3 passes")
    tta.batch_size = 50
    assert max(map(len, model.during(lambda: tta.predict(X)))) <= 50
    tta.model, tta.budget = tree, 0
    with pytest.raises(ValueError, match="budget must be"):
        tta.fit(X)
    tta.budget = 3
    copied = pickle.loads(pickle.dumps(tta.fit(regression[0][0])))
    np.testing.assert_allclose(copied.predict(X).value, expected.value)


def test_a_model_that_cannot_be_checked_is_told_of(tmp_path, regression, rng):
    def erratic(X):
        return X[:, 0] + rng.normal(size=len(X))

    tta = GTTA(erratic, "regression").fit(regression[0][0])
    assert "a saved plan cannot check" in " ".join(tta.report_.remarks)
    tta.save(tmp_path / "plan")
    with pytest.warns(GTTAWarning, match="was not checked against its model"):
        GTTA.load(tmp_path / "plan", erratic)


def test_a_fault_in_the_check_is_not_taken_for_the_models(path, regression, tree, monkeypatch):
    monkeypatch.setattr(Regression, "fingerprint", lambda *_: 1 / 0)
    for action in (lambda: GTTA(tree).fit(regression[0][0]), lambda: GTTA.load(path, tree)):
        with pytest.raises(ZeroDivisionError):
            action()


@pytest.mark.parametrize("form", ["text", "category", "number", "repeated"])
def test_a_plan_holds_no_identifier(tmp_path, rng, form):
    ids = np.repeat(rng.integers(10**8, 10**9, 200), 3 if form == "repeated" else 1)
    X = pd.DataFrame({"a": rng.normal(size=len(ids)), "customer_id": [f"C{n}" for n in ids]})
    X["customer_id"] = {"number": ids, "category": X.customer_id.astype("category")}.get(
        form, X.customer_id
    )

    def model(X):
        numbers = [
            int(str(x).removeprefix("C")) for x in X.customer_id if x != "?" or form != "category"
        ]
        return X.a.to_numpy() + 0 * len(numbers)

    tta = GTTA(model, "regression").fit(X)
    tta.save(tmp_path / "plan")
    content = (tmp_path / "plan").read_bytes()
    assert [n for n in ids if str(n).encode() in content] == []
    assert GTTA.load(tmp_path / "plan", model).predict(X).value == pytest.approx(
        tta.predict(X).value
    )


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


def test_a_list_option_that_is_changed_in_place_counts(regression, tree):
    tta = GTTA(tree, keep=(column for column in [0])).fit(regression[0][0])
    tta.keep = [0]
    pickle.loads(pickle.dumps(tta)).predict(regression[2][0])
    tta.keep.append(1)
    assert tta.fit(regression[0][0]).report_.to_dict()["perturbed"] == [2, 3, 4, 5]


def test_a_loaded_plans_objective_does_not_outlive_a_change(regression, tree, tmp_path):
    GTTA(tree).fit(regression[0][0]).save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", tree)
    loaded.objective = "absolute"
    with pytest.raises(ValueError, match="Set `task` anew"):
        loaded.fit(regression[0][0])
    loaded.task = None
    assert loaded.fit(regression[0][0]).plan_.task.objective.loss == "absolute"
