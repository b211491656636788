"""Intervals and label sets hold their coverage."""

import io
import json

import joblib
import numpy as np
import pandas as pd
import pytest
from pictures import segmenter, with_masks
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gtta import GTTA, views
from gtta.core.conformal import Calibration, Widths


def noisy_on_the_right(rng, count):
    X = rng.uniform(0, 1, (count, 2))
    return X, 10 * X[:, 0] + rng.normal(size=count) * np.exp(3 * X[:, 0] - 3)


@pytest.mark.parametrize(("count", "level"), [(9, 0.9), (25, 0.9), (40, 0.5), (200, 0.99)])
def test_mean_coverage_is_the_level_or_just_above(rng, count, level):
    held = []
    for _ in range(1500):
        mean, std = np.zeros(count + 50), rng.exponential(size=count + 50).round()
        y = rng.standard_t(3, len(std)) * (1 + std)
        widths = Widths.fit(mean[:count], std[:count])
        calibration = Calibration.of_numbers(y[:count], mean[:count], std[:count], widths)
        held.append(
            np.abs(y[count:]) <= calibration.interval(mean[count:], std[count:], level)[:, 1]
        )
    assert np.mean(held) == pytest.approx(np.ceil((count + 1) * level) / (count + 1), abs=0.008)


def test_intervals_are_wider_where_errors_are_larger_and_survive_saving(rng, tmp_path):
    train, validation, fresh, (X, y) = (noisy_on_the_right(rng, n) for n in (400, 400, 800, 3000))
    model = DecisionTreeRegressor(random_state=0).fit(*train)
    tta = GTTA(model).fit(train[0]).tune(*validation).calibrate(*fresh)
    low, high = tta.predict(X).interval(0.9)
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(0.9, abs=0.03)
    assert (high - low)[X[:, 0] > 0.8].mean() > 3 * (high - low)[X[:, 0] < 0.2].mean()
    constant = 2 * np.quantile(np.abs(model.predict(fresh[0]) - fresh[1]), 0.9)
    assert (high - low).mean() < 0.85 * constant
    tta.save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", model)
    np.testing.assert_array_equal(loaded.predict(X).interval(0.9), (low, high))
    for change in (lambda: loaded.tune(*validation), lambda: tta.fit(train[0])):
        with pytest.raises(ValueError, match="not calibrated"):
            change().predict(X).interval()


def test_each_target_gets_its_own_interval_even_with_no_spread(rng):
    X = rng.normal(size=(3000, 2))
    y = X * [1, 1000] + rng.normal(size=X.shape) * [1, 1000]
    tta = GTTA(LinearRegression().fit(X[:200], y[:200]), views=views.Plain()).fit(X[:200])
    low, high = tta.calibrate(X[200:1200], y[200:1200]).predict(X[1200:]).interval(0.8)
    np.testing.assert_allclose(((low < y[1200:]) & (y[1200:] < high)).mean(axis=0), 0.8, atol=0.04)


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(random_state=0)])
@pytest.mark.parametrize("level", [0.3, 0.9])
def test_label_sets_cover_and_are_never_empty(classification, model, level):
    train, fresh, (X, y) = classification
    prediction = GTTA(model.fit(*train)).fit(train[0]).calibrate(*fresh).predict(X)
    sets = prediction.label_set(level)
    assert sets[np.arange(len(y)), y].mean() > level - 0.04
    assert sets[np.arange(len(y)), prediction.value].all()
    assert (sets.sum(axis=1).mean() < 1.01) == (level == 0.3)


def test_a_multi_label_set_holds_all_true_labels(rng):
    X = rng.normal(size=(2000, 3))
    y = (X + rng.normal(size=X.shape) > 0.5).astype(int)
    tta = GTTA(MultiOutputClassifier(LogisticRegression()).fit(X[:200], y[:200])).fit(X[:200])
    sets = tta.calibrate(X[200:1000], y[200:1000]).predict(X[1000:]).label_set(0.9)
    assert (sets >= y[1000:]).all(axis=1).mean() == pytest.approx(0.9, abs=0.04)


def test_each_pixel_of_any_size_gets_a_label_set():
    tta = GTTA(segmenter(), "segmentation").fit(with_masks(3, 0)[0]).calibrate(*with_masks(150, 1))
    images, masks = zip(
        *((x[0] for x in with_masks(1, s, 24 + s % 2 * 2)) for s in range(2, 40)), strict=True
    )
    sets = tta.predict(images).label_set(0.97)
    held = [
        np.take_along_axis(s, m.numpy()[None], 0).mean() for s, m in zip(sets, masks, strict=True)
    ]
    assert np.mean(held) == pytest.approx(0.977, abs=0.012)


def test_mistakes_are_named(regression, tree):
    train, validation, (X, y) = regression
    tta = GTTA(tree).fit(train[0]).tune(*validation)
    for stage, seen in (("fit", train), ("tune", validation)):
        with pytest.raises(ValueError, match=f"given to {stage}"):
            tta.calibrate(*seen)
    prediction = tta.calibrate(X[:18], y[:18]).predict(X)
    with pytest.raises(ValueError, match="needs 19 calibration inputs, and there were 18"):
        prediction.interval(0.95)
    with pytest.raises(ValueError, match="between 0 and 1"):
        prediction.interval(90)
    with pytest.raises(ValueError, match="call interval"):
        prediction.label_set()


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_command_line_writes_them_and_lists_the_least_sure(cli, request, task):
    train, fresh, (X, _) = request.getfixturevalue(task)
    model = (DecisionTreeRegressor() if task == "regression" else LogisticRegression()).fit(*train)
    tta = GTTA(model).fit(train[0])
    tta.save("plan")
    joblib.dump(model, "model.joblib")
    pd.DataFrame(fresh[0]).assign(y=fresh[1]).to_csv("fresh.csv", index=False)
    pd.DataFrame(X).to_csv("new.csv", index=False)
    options = "-m", "model.joblib", "--plan"
    assert "not calibrated" in cli("predict", "new.csv", *options, "plan", "--level", 0.9, code=1)
    done = cli("calibrate", "fresh.csv", *options, "plan", "--target", "y", "-o", "sized", "--json")
    assert json.loads(done)["inputs"] == 400
    text = cli("predict", "new.csv", *options, "sized", "--review", 5)
    out, expected = pd.read_csv(io.StringIO(text)), tta.calibrate(*fresh).predict(X)
    rows = expected.least_sure(5)
    assert (out.review_row - 1).tolist() == rows.tolist()
    if task == "regression":
        np.testing.assert_allclose([out.low, out.high], np.array(expected.interval())[:, rows])
    else:
        sets = ["|".join(map(str, np.flatnonzero(row))) for row in expected.label_set()[rows]]
        assert out.label_set.astype(str).tolist() == sets
