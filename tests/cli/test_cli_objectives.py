"""Objectives and weights on the command line."""

import json

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

LIGHT = {"n_estimators": 30, "verbose": -1, "n_jobs": 1}


@pytest.fixture
def rows(cli, houses):
    X, y = houses
    rows = X[["lot area", "rooms", "city", "store"]].assign(price=y, w=np.arange(900) % 3)
    rows["dear"] = np.where(y > 330, "yes", "no")
    for name, start in (("train", 0), ("val", 300), ("test", 600)):
        rows[start : start + 300].to_csv(f"{name}.csv", index=False)
    return rows


def test_a_poisson_file_with_a_column_of_weights(cli, rows):
    X, quiet = rows[["lot area", "rooms"]], {"verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(60, 0.05, loss_function="Poisson", thread_count=1, **quiet)
    model.fit(X[:300], rows.price[:300] / 50).save_model("model.cbm")
    for name in ("train", "val", "test"):
        pd.read_csv(f"{name}.csv").eval("price = price / 50").to_csv(f"{name}.csv", index=False)
    shared = "-m model.cbm --target price --sample-weight w".split()
    for command, part in (
        ("tune val.csv --train train.csv", 1),
        ("evaluate test.csv --plan plan.gtta", 2),
    ):
        report = json.loads(cli(*command.split(), *shared, "--json"))
        own = rows[300 * part : 300 * (part + 1)]
        expected = metrics.mean_poisson_deviance(
            own.price / 50, model.predict(own[X.columns]), sample_weight=own.w
        )
        assert report["scores"]["Poisson deviance"]["plain"] == pytest.approx(expected)
    cli(*"calibrate test.csv --plan plan.gtta -o sized.gtta".split(), *shared)
    cli(*"predict test.csv -m model.cbm --plan sized.gtta -o out.csv".split())
    found = pd.read_csv("out.csv")
    covered = rows.price[600:].div(50).reset_index(drop=True).between(found.low, found.high)
    assert np.average(covered, weights=rows.w[600:]) == pytest.approx(0.9, abs=0.015)


def test_a_student_follows_the_column_of_weights(cli, rows):
    X = rows[["lot area", "rooms"]]
    model = lightgbm.LGBMRegressor(**LIGHT, learning_rate=0.9, min_child_samples=2)
    joblib.dump(model.fit(X[:300], rows.price[:300]), "model.joblib")
    rows[:300].eval("price = price + 1e5 * (w == 0)").to_csv("train.csv", index=False)
    cli(*"tune val.csv -m model.joblib --target price".split())
    command = (
        "distill test.csv -m model.joblib --plan plan.gtta --labelled train.csv --target price"
    )
    cli(*command.split(), *"--validation val.csv --sample-weight w -o student.txt".split())
    assert lightgbm.Booster(model_file="student.txt").predict(X).max() < 1000


def test_a_stated_objective_is_saved_with_the_plan(cli, rows):
    X = rows[["lot area", "rooms", "store"]]
    lightgbm.LGBMClassifier(**LIGHT).fit(X[:300], rows.dear[:300]).booster_.save_model("model.txt")
    stated = "--class no --class yes --class-weight yes=3 --threshold 0.2 --monotone rooms"
    text = cli(*f"tune val.csv -m model.txt --target dear {stated} --missing -1".split())
    assert "log loss, with class weights 1, 3 and a threshold of 0.2" in text
    cli(*"predict test.csv -m model.txt --plan plan.gtta -o out.csv".split())
    found = pd.read_csv("out.csv")
    assert ((found.prediction == "yes") == (found.p_yes >= 0.2)).all()
    assert found.p_yes.between(0.2, 0.5).any()
    wrong = "tune val.csv -m model.txt --target dear --class-weight yes"
    assert "LABEL=WEIGHT" in cli(*wrong.split(), code=1)


def test_an_ordered_category_beside_a_declared_one(cli, rows):
    sizes = pd.CategoricalDtype(["Lyon", "São Paulo", "Köln"], ordered=True)
    X = rows[["lot area", "city", "store"]].astype({"city": sizes})
    model = lightgbm.LGBMRegressor(**LIGHT).fit(
        X[:300], rows.price[:300], categorical_feature=["store"]
    )
    model.booster_.save_model("model.txt")
    cli(*"tune val.csv -m model.txt --target price --budget 1".split())
    cli(*"predict test.csv -m model.txt --plan plan.gtta -o out.csv".split())
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(model.predict(X[600:]))


def test_a_model_of_log_prices_is_not_tuned_on_prices(cli, rows, tmp_path):
    model = lightgbm.LGBMRegressor(**LIGHT).fit(rows[["lot area", "rooms"]], np.log(rows.price))
    model.booster_.save_model("model.txt")
    assert "another scale" in cli(*"tune val.csv -m model.txt --target price".split(), code=1)
    assert not (tmp_path / "plan.gtta").exists()
