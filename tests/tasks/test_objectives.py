"""Tuning, the verdict, intervals and the student keep what a model was built for."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

from gtta import GTTA, Classification, GTTARegressor, Objective, load_model, views

LIGHT = {"n_estimators": 60, "verbose": -1, "n_jobs": 1}


def parts(X, y, size):
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]


@pytest.fixture(scope="module")
def prices():
    """Training, validation, calibration and test parts, with skewed noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3200, 4)) @ (np.eye(4) + 0.4)
    X = pd.DataFrame(X, columns=["income", "rooms", "age", "noise"])
    y = np.exp(0.4 * X.income + 0.2 * X.rooms + rng.normal(0, 0.5, len(X)))
    return parts(X, y.to_numpy(), 800)


@pytest.fixture(scope="module")
def rare():
    """The same for a class that a fifth of the inputs have."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    return parts(X, (X[:, 0] + X[:, 1] + rng.logistic(0, 0.7, len(X)) > 1.6) * 1, 1500)


def tuned(model, data, *task, metric=None, **options):
    return GTTA(model, *task, **options).fit(data[0][0]).tune(*data[1], metric=metric)


def reloaded(tta, folder):
    tta.save(folder / "plan")
    return GTTA.load(folder / "plan", tta.model)


def log_error(y, outputs):
    return metrics.mean_squared_error(np.log(y), np.log(outputs))


@pytest.mark.parametrize(
    ("settings", "label", "score"),
    [
        ({"objective": "l1"}, "MAE", metrics.mean_absolute_error),
        (
            {"objective": "quantile", "alpha": 0.9},
            "pinball loss",
            lambda y, outputs: metrics.mean_pinball_loss(y, outputs, alpha=0.9),
        ),
        ({"objective": "poisson"}, "Poisson deviance", metrics.mean_poisson_deviance),
        ({"objective": "gamma"}, "Gamma deviance", metrics.mean_gamma_deviance),
        (
            {"objective": "tweedie"},
            "Tweedie deviance",
            lambda y, outputs: metrics.mean_tweedie_deviance(y, outputs, power=1.5),
        ),
        (None, "squared loss of the transformed target", log_error),
    ],
)
def test_a_regressor_is_judged_by_its_own_loss(prices, settings, label, score, tmp_path):
    model = lightgbm.LGBMRegressor(**LIGHT, **settings or {})
    if not settings:
        model = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    tta, (X, y) = reloaded(tuned(model.fit(*prices[0]), prices), tmp_path), prices[3]
    report = tta.evaluate(X, y)
    assert report.metric == label
    assert report.change.before == pytest.approx(score(y, model.predict(X)))
    assert report.change.after == pytest.approx(score(y, tta.predict(X).value))
    assert report.change.after < report.change.before
    student = tta.distill(prices[2][0], labelled=prices[0], validation=prices[1])
    assert score(y, student.predict(X)) < report.change.before


def test_several_quantiles_do_not_cross(prices, tmp_path):
    levels, (X, y) = [0.4, 0.5, 0.9], prices[3]
    settings = {"objective": "reg:quantileerror", "quantile_alpha": levels, "n_jobs": 1}
    model = xgboost.XGBRegressor(n_estimators=30, **settings).fit(*prices[0])
    own = model.predict(X)
    assert (np.diff(own) < 0).any()
    tta = reloaded(tuned(model, prices), tmp_path)
    for one in (tta, GTTA(model).fit(prices[0][0]), tuned(model, prices, budget=1)):
        assert (np.diff(one.predict(X).value) >= 0).all()
    losses = [metrics.mean_pinball_loss(y, own[:, i], alpha=a) for i, a in enumerate(levels)]
    assert tta.evaluate(X, y).change.before == pytest.approx(np.mean(losses))
    student = tta.distill(prices[2][0], labelled=prices[0], validation=prices[1])
    assert tta.distill_report_.student.gain > 0
    assert (y[:, None] <= student.predict(X)).mean(0) == pytest.approx(levels, abs=0.1)


def test_a_quantiles_interval_lies_where_the_truth_does(prices, tmp_path):
    model = lightgbm.LGBMRegressor(**LIGHT, objective="quantile", alpha=0.9).fit(*prices[0])
    tta, (X, y) = reloaded(tuned(model, prices).calibrate(*prices[2]), tmp_path), prices[3]
    low, high = tta.predict(X).interval(0.8)
    assert [np.mean(y < low), np.mean(y > high)] == pytest.approx([0.1, 0.1], abs=0.04)


def test_intervals_are_not_negative_where_nothing_ever_was(prices, tmp_path):
    counts = [(X, np.random.default_rng(0).poisson(y / 2)) for X, y in prices]
    model = lightgbm.LGBMRegressor(**LIGHT, objective="poisson").fit(*counts[0])
    tta, (X, y) = reloaded(tuned(model, counts).calibrate(*counts[2]), tmp_path), counts[3]
    low, high = tta.predict(X).interval(0.9)
    assert low.min() == 0 and np.mean((low <= y) & (y <= high)) > 0.87
    signed = GTTA(lambda X: X.income, "regression").fit(prices[0][0]).calibrate(X, X.income + X.age)
    assert signed.predict(X).interval(0.9)[0].min() < -3


def test_a_threshold_is_applied_to_the_mean(rare, tmp_path):
    model = FixedThresholdClassifier(lightgbm.LGBMClassifier(**LIGHT), threshold=0.15).fit(*rare[0])
    tta, (X, y) = tuned(model, rare, metric="roc_auc"), rare[3]
    found = reloaded(tta.calibrate(*rare[2]), tmp_path).predict(X)
    scores = tta.evaluate(X, y).scores
    assert scores["AUC"]["plain"] == metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
    assert scores["AUC"]["tta"] > scores["AUC"]["plain"]
    assert scores["recall"]["plain"] == pytest.approx(metrics.recall_score(y, model.predict(X)))
    assert (found.value == (found.mean[:, 1] >= 0.15)).all() and len(np.unique(found.mean)) > 1000
    assert found.label_set(0.8)[np.arange(len(y)), found.value].all()
    one_pass = tuned(model, rare, budget=1)
    assert one_pass.plan_.mixture.steps[0].temperature != 1
    assert (one_pass.predict(X).value == model.predict(X)).all()
    student = tta.distill(rare[2][0], labelled=rare[0], validation=rare[1])
    assert not tta.distill_report_.refusal
    assert (student.predict(X) == (student.predict_proba(X)[:, 1] >= 0.15)).all()


@pytest.mark.parametrize("way", ["live", "file", "function", "stated"])
def test_class_weights_are_not_undone(rare, way, tmp_path):
    model, (X, y) = lightgbm.LGBMClassifier(**LIGHT, class_weight="balanced").fit(*rare[0]), rare[3]
    model.booster_.save_model(tmp_path / "model.txt")  # which does not hold them
    given = {"live": model, "file": load_model(tmp_path / "model.txt")}.get(
        way, model.predict_proba
    )
    stated = Objective("log_loss", class_weights="balanced") if way == "stated" else None
    tta, recall = tuned(given, rare, objective=stated), metrics.recall_score(y, model.predict(X))
    assert metrics.recall_score(y, tta.predict(X).value) > recall - 0.02
    report = reloaded(tta, tmp_path).evaluate(X, y)
    if way in ("live", "stated"):
        weights = compute_sample_weight("balanced", y)
        assert report.metric == "weighted log loss" and report.verdict == "helps"
        assert report.change.before == pytest.approx(
            metrics.log_loss(y, model.predict_proba(X), sample_weight=weights)
        )
    else:
        assert "keeps the model's own balance" in " ".join(tta.report_.notes)
    if way != "function" and way != "stated":
        student = tta.distill(rare[2][0], labelled=rare[0], validation=rare[1])
        assert not tta.distill_report_.refusal
        assert metrics.recall_score(y, student.predict(X) > 0.5) > recall - 0.03


def test_a_trade_is_told_in_the_first_lines(rare):
    model = lightgbm.LGBMClassifier(**LIGHT, class_weight="balanced").fit(*rare[0])
    tta = tuned(model, rare, metric="accuracy")
    for report in (tta.report_, tta.evaluate(*rare[3], metric="accuracy")):
        assert report.change.gain > 0 and report.trades["recall"].verdict == "hurts"
        assert "the recall goes from" in report.summary and "worse recall" in report.advice
        assert "recall" in report.to_dict()["trades"]


def test_a_trade_of_bias_is_told(rng):
    X = rng.normal(size=(3000, 1))
    y = X[:, 0] + rng.exponential(size=3000) - 1
    tta = GTTA(lambda X: X[:, 0], "regression", views=lambda batch, rng: batch - 0.3)
    assert {"bias", "RMSE"} == tta.tune(X, y, metric="mae").report_.trades.keys()
    assert tta.report_.scores["bias"]["tta"] == pytest.approx(-0.3, abs=0.08)


def test_the_rival_has_a_temperature_and_a_bias_for_each_class(rng, tmp_path):
    X = rng.normal(size=(4000, 3))
    y = (2 * X + rng.gumbel(size=X.shape)).argmax(1)
    data = parts(X, y, 1000)
    tta = tuned(lambda X: 4 * X + [3, 0, -1], data, "classification", objective="log_loss")
    report, (X, y) = reloaded(tta, tmp_path).evaluate(*data[3]), data[3]
    best = metrics.log_loss(y, torch.tensor(2 * X).softmax(1).numpy())
    assert report.scores["log loss"]["temperature"] == pytest.approx(best, rel=0.02)
    assert report.change.after == pytest.approx(best, rel=0.02)
    assert report.change.estimate < -0.3 and "a bias for each class" in report.summary


def monotone_models(signs):
    scaled = make_column_transformer((StandardScaler(), ["noise", "age", "rooms", "income"]))
    yield lightgbm.LGBMRegressor(**LIGHT, monotone_constraints=signs)
    yield xgboost.XGBRegressor(n_estimators=30, n_jobs=1, monotone_constraints=tuple(signs))
    yield make_pipeline(
        scaled, HistGradientBoostingRegressor(max_iter=30, monotonic_cst=signs[::-1])
    )
    yield HistGradientBoostingClassifier(max_iter=30, monotonic_cst={"income": 1})


@pytest.mark.parametrize("model", [*monotone_models([1, 0, 0, 0])], ids=lambda x: type(x).__name__)
def test_a_monotone_model_stays_so(prices, model, tmp_path):
    classifies = "Classifier" in type(model).__name__
    data = [(X, y > 1 if classifies else y) for X, y in prices]
    model.fit(*data[0])
    if isinstance(model, xgboost.XGBRegressor):  # whose file does not list the constraints
        model.save_model(tmp_path / "model.json")
        model = load_model(tmp_path / "model.json")
    tta = reloaded(tuned(model, data), tmp_path)
    assert tta.plan_.schema.describe()["left_alone"] == {"income": "monotone"}
    grid = [data[3][0][:200].assign(income=income) for income in np.linspace(-3, 3, 25)]
    for plan in (tta, GTTA(model).fit(data[0][0])):
        assert plan.plan_.mixture.passes > 1
        outputs = np.array([plan.predict(rows).mean for rows in grid]).reshape(25, 200, -1)
        assert np.diff(outputs[..., -1], axis=0).min() > -1e-9
    if isinstance(model, xgboost.Booster):
        student = tta.distill(data[2][0], labelled=data[0], validation=data[1])
        assert not tta.distill_report_.refusal
        assert np.diff([student.inplace_predict(rows) for rows in grid], axis=0).min() >= 0


@pytest.mark.parametrize("kind", ["xgboost", "file", "imputer", "zero", "function"])
def test_a_marker_is_a_gap_and_stays_one(prices, kind, record, tmp_path):
    marker, rng = 0 if kind == "zero" else -999, np.random.default_rng(0)
    data = [(X.round(1).mask(rng.random(X.shape) < 0.15, marker), y) for X, y in prices]
    model = {
        "imputer": make_pipeline(SimpleImputer(missing_values=-999), DecisionTreeRegressor()),
        "zero": lightgbm.LGBMRegressor(**LIGHT, zero_as_missing=True),
    }.get(kind, xgboost.XGBRegressor(n_estimators=30, n_jobs=1, missing=-999))
    model.fit(*data[0])
    X, own, stated = data[3][0], record(model.predict), None
    if kind in ("file", "function"):
        model.save_model(tmp_path / "model.json")
        given = own if kind == "function" else load_model(tmp_path / "model.json")
        stated = Objective(missing=-999)
    else:
        given, model.predict = model, own
    tta = reloaded(tuned(given, data, "regression", objective=stated), tmp_path)
    if kind == "file":
        before = tta.evaluate(*data[3]).change.before
        assert before == pytest.approx(metrics.mean_squared_error(data[3][1], model.predict(X)))
        return
    seen = np.vstack(own.during(lambda: tta.predict(X))).reshape(-1, *X.shape)
    assert len(seen) > 1 and ((seen == marker) == (marker == X).to_numpy()).all()
    assert np.abs(seen[seen != marker]).max() < 15  # so the markers did not widen the noise


def test_a_ranker_is_judged_by_ndcg_within_groups(prices):
    data, queries = [(X, np.digitize(y, [0.6, 1.2, 2.5])) for X, y in prices], np.arange(800) // 8
    model = lightgbm.LGBMRanker(**LIGHT).fit(*data[0], group=[8] * 100)
    tta, (X, y) = GTTA(model).fit(data[0][0]), data[3]
    with pytest.raises(ValueError, match="Pass groups="):
        tta.tune(*data[1])
    report = tta.tune(*data[1], groups=queries).evaluate(X, y, groups=queries)
    for who, scores in (("plain", model.predict(X)), ("tta", tta.predict(X).value)):
        expected = metrics.ndcg_score(y.reshape(-1, 8), scores.reshape(-1, 8), k=5)
        assert report.scores["NDCG@5"][who] == pytest.approx(expected)
    assert report.metric == "NDCG" and report.change.gain > 0
    for refused in (lambda: tta.calibrate(X, y), lambda: tta.distill(X)):
        with pytest.raises(ValueError, match="ranker"):
            refused()


def test_an_unknown_objective_is_refused_by_name_unless_a_metric_is_given(prices):
    model = lightgbm.LGBMRegressor(**LIGHT, objective="fair").fit(*prices[0])
    with pytest.raises(ValueError, match=r"objective is fair.*metric="):
        tuned(model, prices)
    assert tuned(model, prices, metric="mae").report_.metric == "MAE"
    assert tuned(model, prices, objective="huber:1").report_.metric == "Huber loss"


def test_an_objective_is_stated_or_else_the_report_says_what_was_assumed(prices):
    model = lightgbm.LGBMRegressor(**LIGHT, objective="quantile", alpha=0.9).fit(*prices[0])
    assumed, stated, read = (
        tuned(model.predict, prices, "regression"),
        tuned(model.predict, prices, "regression", objective="quantile:0.9"),
        tuned(model, prices),
    )
    assert "assumed squared loss" in str(assumed.report_).partition("\n\n")[0]
    assert "quantile loss at 0.9" in stated.report_.objective
    assert stated.report_.change == read.report_.change


def test_a_network_student_of_a_quantile_is_not_pulled_to_the_mean(prices):
    data = [(X.to_numpy(), np.log(y)) for X, y in prices]
    model = lightgbm.LGBMRegressor(**LIGHT, objective="quantile", alpha=0.9).fit(*data[0])
    torch.manual_seed(0)
    tta, (X, y) = tuned(model, data), data[3]
    for start in (torch.nn.Linear(4, 1), LinearRegression()):
        student = tta.distill(data[2][0], labelled=data[0], student=start, validation=data[1])
        assert type(student) is type(start)
        found = GTTA(student, "regression", views=views.Plain()).fit(X).predict(X).value
        assert np.mean(y <= found) > 0.8


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("pinball", "is not known"),
        ("quantile", "quantile:NUMBER"),
        ("poisson:2", "takes no parameter"),
        ("tweedie:3", "from 1 to 2"),
        ("quantile:0.1,0.9", "a column for each"),
        (Objective(threshold=0.2), "The task is regression"),
        (Objective(monotone="incme"), "Closest name here: 'income'"),
        (Objective(missing="?"), "must be a number"),
    ],
)
def test_an_objective_that_cannot_hold_is_refused(prices, objective, message):
    with pytest.raises(ValueError, match=message):
        GTTA(lambda X: X.income, "regression", objective=objective).fit(prices[0][0])


def test_the_wrapper_follows_the_objective(prices):
    wrapped = GTTARegressor(lightgbm.LGBMRegressor(**LIGHT, objective="quantile", alpha=0.9), cv=2)
    assert wrapped.fit(*prices[0]).report_.metric == "pinball loss"


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (np.log, np.asarray),
        (np.asarray, np.log),
        (lambda y: y / 1000, np.asarray),
        (lambda y: (y - y.mean()) / y.std(), np.asarray),
    ],
)
def test_labels_on_another_scale_stop_tuning(prices, trained, given):
    data = [(X, 150_000 * y) for X, y in prices]
    model = lightgbm.LGBMRegressor(**LIGHT).fit(data[0][0], trained(data[0][1]))
    tta, (X, y) = GTTA(model).fit(data[0][0]), data[1]
    for stage in (tta.tune, tta.calibrate):
        with pytest.raises(ValueError, match=r"another scale.*labels lie from .*outputs from"):
            stage(X, given(y))
    assert "another scale" in tta.evaluate(X, given(y)).notes[0]


@pytest.mark.parametrize("model", [LinearRegression(), lightgbm.LGBMRegressor(**LIGHT)])
def test_a_model_that_is_poor_on_shifted_data_is_no_mistake(prices, model):
    train, (X, y) = prices[:2]
    tta = GTTA(model.fit(*train), budget=2).fit(train[0])
    for inputs, labels in [(X + 30, y), (30 * X, y), (X, y + 3), (X, 3 * y), (-X, y)]:
        scores = tta.tune(inputs, labels).report_.scores["squared loss"]
        assert scores["plain"] > 0.7 * labels.var()


def test_classes_in_another_order_stop_tuning(classification):
    train, (X, y), _ = classification
    model, names = (
        HistGradientBoostingClassifier(max_iter=20).fit(*train),
        np.array(["a", "b", "c"]),
    )
    tta = GTTA(model.predict_proba, Classification(classes=["b", "c", "a"]), budget=2)
    with pytest.raises(ValueError, match=r"other names.*b for a"):
        tta.tune(X, names[y])
    assert tta.tune(X[::-1], names[y]).report_.scores["accuracy"]["plain"] < 0.4


def test_no_pixel_moves_for_a_regressor_unless_labels_show_it_harmless(rng):
    points = rng.integers(6, 26, (200, 2))
    X = np.zeros((200, 1, 32, 32), np.float32)
    X[np.arange(200), 0, *points.T] = 1

    def key_point(images):
        return np.transpose(np.divmod(images.reshape(len(images), -1).argmax(1), 32)) * 1.0

    def moves(tta):
        return any(step.view.moves for step in tta.plan_.mixture.steps)

    tta, noisy = GTTA(key_point, "regression"), points + rng.normal(0, 4, points.shape)
    assert not moves(tta.inspect(X)) and not moves(tta.fit(X[:50]))
    assert not moves(tta.tune(X[50:])) and not moves(tta.tune(X[50:], noisy[50:]))
    # Here the answer is a brightness, and the model's error depends on where the spot lies.
    levels, errors = rng.uniform(0.4, 1, 200), rng.normal(1, 0.2, (32, 32))
    spots = (X * levels[:, None, None, None]).astype(np.float32)
    tta = GTTA(lambda images: (images * errors).max((1, 2, 3)), "regression")
    assert moves(tta.tune(spots, levels)) and tta.report_.verdict == "helps"


def test_a_class_that_validation_lacks_gets_no_bias(classification):
    train, (X, y), (X_test, _) = classification
    model = LogisticRegression().fit(*train)
    tta = GTTA(model, budget=1).tune(X[y > 0], y[y > 0])
    assert (tta.predict(X_test).value == model.predict(X_test)).all()
