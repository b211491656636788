"""The command line on tables, as a user runs it."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gtta
from gtta import GTTA
from gtta.cli.common import task_from

MODEL, PLAN = ("-m", "model.joblib"), ("--plan", "plan.gtta")


def pipeline(last):
    encode = make_column_transformer(
        (OneHotEncoder(), ["city", "store"]), remainder=SimpleImputer()
    )
    return make_pipeline(encode, last)


@pytest.fixture(scope="module")
def trained(houses):
    X, y = houses
    model = pipeline(DecisionTreeRegressor(random_state=0)).fit(X[:400], y[:400])
    return model, GTTA(model).fit(X[:400]).tune(X[400:700], y[400:700])


@pytest.fixture
def job(houses, trained, cli):
    """Writes a model, its plan and three tables. Gives what Python predicts for the last."""
    (X, y), (model, tta) = houses, trained
    table = X.assign(price=y, Id=[f"{row:04}" for row in range(len(X))])
    for name, rows in {"train": table[:400], "val": table[400:700], "test": table[700:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
        rows.to_parquet(f"{name}.parquet")
    joblib.dump(model, "model.joblib")
    tta.save("plan.gtta")
    return tta.predict(X[700:])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_commands_give_what_python_gives(job, cli, houses, trained, kind):
    tuned = cli("tune", f"val.{kind}", *MODEL, "--train", f"train.{kind}", "--target", "price")
    assert "TTA helps" in tuned
    cli("predict", f"test.{kind}", *MODEL, *PLAN, "--id", "Id", "-o", f"out.{kind}")
    out = (
        pd.read_csv("out.csv", dtype={"Id": str})
        if kind == "csv"
        else pd.read_parquet("out.parquet")
    )
    assert list(out) == ["Id", "prediction", "uncertainty"]
    assert out.Id.tolist() == [f"{row:04}" for row in range(700, 900)]
    np.testing.assert_allclose(out.prediction, job.value)
    np.testing.assert_allclose(out.uncertainty, job.uncertainty, atol=1e-9)

    report = json.loads(
        cli("evaluate", f"test.{kind}", *MODEL, *PLAN, "--target", "price", "--json")
    )
    expected = trained[1].evaluate(houses[0][700:], houses[1][700:]).to_dict()
    assert report["verdict"] == expected["verdict"] == "helps"
    assert report["change"]["estimate"] == pytest.approx(expected["change"]["estimate"])


def test_a_classifier_writes_its_labels_and_probabilities(job, cli, houses):
    X, y = houses
    labels = np.where(y > np.median(y), "01", "=low")
    joblib.dump(pipeline(DecisionTreeClassifier()).fit(X[:400], labels[:400]), "model.joblib")
    X.assign(band=labels)[400:700].to_csv("val.csv", index=False)
    report = json.loads(cli("tune", "val.csv", *MODEL, "--target", "band", "--json"))
    assert report["scores"]["accuracy"]["plain"] > 0.7
    out = pd.read_csv(
        io.StringIO(cli("predict", "test.csv", *MODEL, *PLAN)), dtype={"prediction": str}
    )
    assert list(out) == ["prediction", "uncertainty", "p_01", "p_=low"]
    assert set(out.prediction) == {"01", "'=low"}
    np.testing.assert_allclose(out.p_01 + out["p_=low"], 1)


def test_lightgbm_gets_its_categories_and_spaced_names(job, cli, houses):
    X, y = houses
    X = X.astype({"city": "category", "store": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(X[:400], y[:400])
    joblib.dump(model, "model.joblib")
    cli("tune", "val.csv", *MODEL, "--train", "train.csv", "--target", "price")
    report = json.loads(cli("evaluate", "test.csv", *MODEL, *PLAN, "--target", "price", "--json"))
    plain = np.mean((model.predict(X[700:]) - y[700:]) ** 2)
    assert report["scores"]["squared loss"]["plain"] == pytest.approx(plain)


def test_a_function_from_a_module_and_json_lines(cli, regression):
    Path("own_model.py").write_text("def predict(X):\n    return X['a'] - X['b']\n")
    pd.DataFrame(regression[0][0][:, :2], columns=["a", "b"]).to_csv("train.csv", index=False)
    Path("new.csv").write_text("b,key,a\n1,007,5\n")
    model = "-m", "own_model:predict"
    assert "not measured" in cli("tune", "train.csv", *model, "--task", "regression")
    row = json.loads(cli("predict", "new.csv", *model, *PLAN, "--id", "key", "--json"))
    assert row["key"] == "007"
    assert row["prediction"] == pytest.approx(4, abs=0.2)


def test_groups_and_folds_come_from_columns(job, cli, houses):
    X, y = houses
    folds = np.arange(len(y)) % 2
    for fold in (0, 1):
        model = pipeline(DecisionTreeRegressor()).fit(X[folds != fold], y[folds != fold])
        joblib.dump(model, f"{fold}.joblib")
    X.assign(price=y, fold=folds, street=np.arange(len(y)) % 30).to_csv("all.csv", index=False)
    options = "--target", "price", "--folds", "fold", "--groups", "street", "--json"
    report = json.loads(cli("tune", "all.csv", "-m", "0.joblib", "-m", "1.joblib", *options))
    assert report["scores"]["RMSE"]["plain"] > 20  # the noise in y, which no held-out model beats


def test_a_long_file_keeps_its_order_across_parts(job, cli):
    pd.concat([pd.read_csv("test.csv")] * 200).to_csv("long.csv", index=False)
    cli("predict", "long.csv", *MODEL, *PLAN, "-o", "out.csv.gz")
    np.testing.assert_allclose(pd.read_csv("out.csv.gz").prediction, np.tile(job.value, 200))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("predict", "none.csv", *MODEL, *PLAN), "none.csv does not exist"),
        (("predict", "test.csv", "-m", "none.joblib", *PLAN), "none.joblib does not exist"),
        (("predict", "test.csv", "-m", "test.csv", *PLAN), "names no model"),
        (("predict", "test.csv", *MODEL, "--plan", "val.csv"), "not a gtta plan"),
        (("predict", "model.joblib", *MODEL, *PLAN), "is not text"),
        (("predict", "test.csv", *MODEL, *PLAN, "-o", "test.csv"), "also an input"),
        (("predict", "test.csv", *MODEL, *PLAN, "-o", "no/out.csv"), "folder no does not exist"),
        (("tune", "val.csv", *MODEL, "-o", "model.joblib"), "also an input"),
        (("tune", "val.csv", *MODEL, "--target", "prize"), "Closest name here: 'price'"),
        (("tune", "val.csv", *MODEL, "--target", "city"), "must hold numbers"),
        (("tune", "val.csv", *MODEL, "--train", "val.csv", "--target", "price"), "memorised"),
        (("tune", "val.csv", *MODEL, "--budget", "99999"), "from 1 to 4,096"),
        (("evaluate", "test.csv", *MODEL, *PLAN, "--target", "price", "--metric", "f1"), "'rmse'"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(job, cli, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli(*arguments, code=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_bad_cell_late_in_the_file_leaves_the_old_output(job, cli):
    table = pd.concat([pd.read_csv("test.csv")] * 200, ignore_index=True).astype({"age": object})
    table.loc[39_000, "age"] = "old"
    table.to_csv("long.csv", index=False)
    Path("out.csv").write_text("earlier")
    error = cli("predict", "long.csv", *MODEL, *PLAN, "-o", "out.csv", code=1)
    assert "row 39001, column 'age': 'old' is not a number" in error
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".partial*"))


def test_version(cli):
    assert cli("--version") == f"gtta {gtta.__version__}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_bars_and_a_pipe_gets_none(job):
    command = [sys.executable, "-m", "gtta", "predict", "test.csv", *MODEL, *PLAN]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert piped.stderr == b""
    screen, terminal = os.openpty()
    shown = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Predicting" in os.read(screen, 2**16)
    assert shown.stdout == piped.stdout
    for end in (screen, terminal):
        os.close(end)


def test_the_demo_reports_every_split(cli):
    text = cli("demo")
    assert len(re.findall(r"^ +\d +\d+ +\d+ +[+-]", text, re.MULTILINE)) == 5
    assert re.search(r"^ +mean +\d+ +\d+ +-\d", text, re.MULTILINE)


def test_options_of_another_task_are_refused():
    assert task_from(tile=64, classes=["a", "b"]).name == "segmentation"
    assert task_from("regression", tile=None, classes=[], multilabel=False).name == "regression"
    for name, option in (("regression", "tile"), ("detection", "tile"), ("counting", "classes")):
        with pytest.raises(ValueError, match=f"{name} does not take --{option[:4]}"):
            task_from(name, **{option: 64})
