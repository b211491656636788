"""One plain pass is what the framework itself gives, for each objective and way of loading."""

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gtta import GTTA, load_model, views

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 3)), columns=["a", "b", "c"])
AMOUNTS = np.exp(X.a + RNG.normal(0, 0.3, 400)).to_numpy() * 10
LABELS = {"amounts": AMOUNTS, "two": (AMOUNTS > 20) * 1, "grades": np.digitize(AMOUNTS, [7, 20])}
QUERIES = np.arange(400) // 10


def light(kind, **settings):
    return getattr(lightgbm, f"LGBM{kind}")(n_estimators=8, verbose=-1, n_jobs=1, **settings)


def extreme(kind, **settings):
    return getattr(xgboost, f"XGB{kind}")(**{"n_estimators": 8, "n_jobs": 1} | settings)


def cat(kind, **settings):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, f"CatBoost{kind}")(iterations=8, **quiet, **settings)


def plain_pass(model, rows=X):
    """And the objective that was read, in words."""
    tta = GTTA(model, views=views.Plain()).fit(rows)
    return tta.predict(rows), str(tta.plan_.task.objective)


def check(model, loaded, rows=X):
    found, objective = plain_pass(loaded, rows)
    expected = np.squeeze(model.predict(rows))
    np.testing.assert_allclose(found.value, expected, rtol=1e-6)
    if hasattr(model, "predict_proba") and model.get_params().get("objective") != "binary:hinge":
        np.testing.assert_allclose(found.mean, model.predict_proba(rows), atol=1e-6)
    return objective


def each_way(model, folder):
    joblib.dump(model, folder / "model.joblib")
    yield from (model, load_model(folder / "model.joblib"))
    library = type(model).__module__.partition(".")[0]
    booster = getattr(model, "booster_", model)
    for suffix in {"lightgbm": ["txt"], "xgboost": ["json", "ubj"], "catboost": ["cbm"]}[library]:
        booster.save_model(str(folder / f"model.{suffix}"))
        yield load_model(folder / f"model.{suffix}")
    yield model.get_booster() if library == "xgboost" else booster


BOOSTERS = [
    (light("Regressor"), "amounts", "squared loss"),
    (light("Regressor", reg_sqrt=True), "amounts", "squared loss on the sqrt target"),
    (light("Regressor", objective="mae"), "amounts", "absolute loss"),
    (light("Regressor", objective="huber", alpha=2.0), "amounts", "Huber loss at 2"),
    (light("Regressor", objective="quantile", alpha=0.8), "amounts", "quantile loss at 0.8"),
    (light("Regressor", objective="poisson"), "amounts", "Poisson loss"),
    (light("Regressor", objective="gamma"), "amounts", "gamma loss"),
    (light("Regressor", objective="tweedie"), "amounts", "Tweedie loss at 1.5"),
    (light("Regressor", objective="mape"), "amounts", "mape"),
    (light("Classifier"), "grades", "log loss"),
    (light("Classifier", is_unbalance=True), "two", "log loss, with balanced class weights"),
    (light("Classifier", scale_pos_weight=3), "two", "log loss, with class weights 1, 3"),
    (light("Ranker"), "grades", "ranking loss"),
    (extreme("Regressor"), "amounts", "squared loss"),
    (extreme("Regressor", booster="gblinear"), "amounts", "squared loss"),
    (extreme("Regressor", booster="dart"), "amounts", "squared loss"),
    (extreme("Regressor", objective="reg:absoluteerror"), "amounts", "absolute loss"),
    (
        extreme("Regressor", objective="reg:squaredlogerror"),
        "amounts",
        "squared loss on the log1p target",
    ),
    (
        extreme("Regressor", objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]),
        "amounts",
        "quantile loss at 0.1, 0.9",
    ),
    (extreme("Regressor", objective="count:poisson"), "amounts", "Poisson loss"),
    (extreme("Regressor", objective="reg:gamma"), "amounts", "gamma loss"),
    (
        extreme("Regressor", objective="reg:tweedie", tweedie_variance_power=1.2),
        "amounts",
        "Tweedie loss at 1.2",
    ),
    (extreme("Regressor", objective="survival:cox"), "amounts", "survival:cox"),
    (extreme("Classifier", scale_pos_weight=3), "two", "log loss, with class weights 1, 3"),
    (extreme("Classifier", objective="binary:hinge"), "two", "squared loss"),
    (extreme("Classifier", objective="multi:softmax"), "grades", "log loss"),
    (extreme("Ranker"), "grades", "ranking loss"),
    (cat("Regressor"), "amounts", "squared loss"),
    (cat("Regressor", loss_function="MAE"), "amounts", "absolute loss"),
    (cat("Regressor", loss_function="Quantile:alpha=0.9"), "amounts", "quantile loss at 0.9"),
    (
        cat("Regressor", loss_function="MultiQuantile:alpha=0.2,0.8"),
        "amounts",
        "quantile loss at 0.2, 0.8",
    ),
    (cat("Regressor", loss_function="Poisson"), "amounts", "Poisson loss"),
    (
        cat("Regressor", loss_function="Tweedie:variance_power=1.3"),
        "amounts",
        "Tweedie loss at 1.3",
    ),
    (cat("Regressor", loss_function="RMSEWithUncertainty"), "amounts", "RMSEWithUncertainty"),
    (cat("Classifier", class_weights=[1, 4]), "two", "log loss, with class weights 1, 4"),
    (cat("Classifier"), "grades", "log loss"),
    (cat("Ranker"), "grades", "ranking loss"),
]


def fitted(model, labels):
    name = type(model).__name__
    groups = {"LGBM": {"group": [10] * 40}, "XGBR": {"qid": QUERIES}, "CatB": {"group_id": QUERIES}}
    return model.fit(X, LABELS[labels], **groups[name[:4]] if "Ranker" in name else {})


def named(case):
    return case if isinstance(case, str) else type(case).__name__


@pytest.mark.parametrize(("model", "labels", "objective"), BOOSTERS, ids=named)
def test_boosters_live_and_from_files(model, labels, objective, tmp_path):
    for loaded in each_way(fitted(model, labels), tmp_path):
        assert check(model, loaded) == objective


def test_catboosts_own_threshold(tmp_path):
    model = fitted(cat("Classifier"), "two")
    model.set_probability_threshold(0.2)
    assert (model.predict(X) != model.predict_proba(X).argmax(1)).any()
    for loaded in each_way(model, tmp_path):
        assert check(model, loaded) == "log loss, with a threshold of 0.2"


def test_a_file_stops_early_where_its_own_model_did(tmp_path):
    model = extreme("Regressor", n_estimators=60, early_stopping_rounds=20)
    model.fit(X[:300], AMOUNTS[:300], eval_set=[(X[300:], AMOUNTS[300:])], verbose=False)
    model.save_model(tmp_path / "estimator.json")
    check(model, load_model(tmp_path / "estimator.json"))
    model.get_booster().save_model(tmp_path / "booster.json")
    every_tree = model.get_booster().inplace_predict(X)
    assert not np.allclose(every_tree, model.predict(X))
    np.testing.assert_allclose(
        plain_pass(load_model(tmp_path / "booster.json"))[0].value, every_tree
    )


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("declared", [["zip"], ["zip", "city"], "auto"])
def test_lightgbm_with_ordered_and_declared_categories(declared, as_text, tmp_path):
    sizes = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    rows = X.assign(
        size=pd.Categorical.from_codes(LABELS["grades"], dtype=sizes),
        zip=RNG.choice([10, 20, 30], 400),
        city=pd.Categorical(np.where(X.b > 0, "Köln", "Lyon")),
    )
    y = AMOUNTS + 30 * (rows.zip == 20) + 20 * (rows.city == "Lyon")
    model = light("Regressor").fit(rows, y, categorical_feature=declared)
    given = rows.astype({"size": str, "city": str}) if as_text else rows
    for loaded in each_way(model, tmp_path):
        np.testing.assert_allclose(plain_pass(loaded, given)[0].value, model.predict(rows))
    student = GTTA(model).fit(given).distill(given, labelled=(given, y), validation=(given, y + 1))
    assert np.corrcoef(student.predict(rows), y)[0, 1] > 0.8


def quantile():
    return ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.8, n_estimators=5)


def weighted():
    return linear_model.LogisticRegression(class_weight={1: 4})


Q, WEIGHTED = "quantile loss at 0.8", "log loss, with class weights 1, 4"
ESTIMATORS = [
    (linear_model.Ridge(), "amounts", "squared loss"),
    (linear_model.QuantileRegressor(quantile=0.8, alpha=0), "amounts", Q),
    (linear_model.PoissonRegressor(), "amounts", "Poisson loss"),
    (linear_model.GammaRegressor(), "amounts", "gamma loss"),
    (linear_model.TweedieRegressor(power=1.5), "amounts", "Tweedie loss at 1.5"),
    (linear_model.TweedieRegressor(power=3), "amounts", "Tweedie with a power of 3"),
    (linear_model.SGDRegressor(loss="huber", epsilon=2), "amounts", "Huber loss at 2"),
    (svm.SVR(), "amounts", "absolute loss"),
    (tree.DecisionTreeRegressor(criterion="absolute_error"), "amounts", "absolute loss"),
    (ensemble.RandomForestRegressor(3, criterion="poisson"), "amounts", "Poisson loss"),
    (ensemble.HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=5), "amounts", Q),
    (make_pipeline(StandardScaler(), quantile()), "amounts", Q),
    (GridSearchCV(make_pipeline(quantile()), {}, cv=2), "amounts", Q),
    (ensemble.BaggingRegressor(quantile(), 2, max_features=2), "amounts", Q),
    (ensemble.VotingRegressor([("a", quantile()), ("b", quantile())]), "amounts", Q),
    (ensemble.StackingRegressor([("a", svm.SVR())], quantile(), cv=2), "amounts", Q),
    (
        ensemble.VotingRegressor([("a", quantile()), ("b", linear_model.Ridge())]),
        "amounts",
        f"a mixture of '{Q}', 'squared loss'",
    ),
    (TransformedTargetRegressor(quantile(), transformer=StandardScaler()), "amounts", Q),
    (
        TransformedTargetRegressor(func=np.log, inverse_func=np.exp),
        "amounts",
        "squared loss on the transformed target",
    ),
    (make_pipeline(StandardScaler(), cat("Regressor", loss_function="Poisson")), "amounts", None),
    (make_pipeline(StandardScaler(), weighted()), "two", WEIGHTED),
    (ensemble.VotingClassifier([("a", weighted())], voting="soft"), "two", WEIGHTED),
    (CalibratedClassifierCV(weighted(), cv=2), "two", "log loss"),
    (light("Classifier", class_weight={1: 2}, scale_pos_weight=2), "two", WEIGHTED),
    (
        ensemble.RandomForestClassifier(3, class_weight="balanced_subsample"),
        "grades",
        "squared loss, with balanced class weights",
    ),
]


@pytest.mark.parametrize(("model", "labels", "objective"), ESTIMATORS, ids=named)
def test_estimators_within_pipelines_searches_and_wrappers(model, labels, objective):
    if objective is None and not hasattr(catboost.CatBoost, "__sklearn_tags__"):
        pytest.skip("this CatBoost does not go in a pipeline")
    assert check(fitted(model, labels), model) == (objective or "Poisson loss")


def test_an_objective_for_each_of_several_targets():
    model = MultiOutputRegressor(quantile()).fit(X, np.c_[AMOUNTS, X.b])
    assert check(model, model) == Q


def logistic():
    return linear_model.LogisticRegression()


@pytest.mark.parametrize(
    "model",
    [
        FixedThresholdClassifier(logistic(), threshold=0.15),
        FixedThresholdClassifier(logistic()),
        FixedThresholdClassifier(logistic(), threshold=0.9, pos_label="no"),
        FixedThresholdClassifier(logistic(), threshold=-1, response_method="decision_function"),
        FixedThresholdClassifier(svm.LinearSVC(), threshold=0.5, pos_label="no"),
        # Five trees give many scores that lie just on the threshold.
        FixedThresholdClassifier(ensemble.RandomForestClassifier(5), threshold=0.2),
        FixedThresholdClassifier(ensemble.RandomForestClassifier(5), threshold=0.8, pos_label="no"),
        TunedThresholdClassifierCV(logistic(), cv=2),
        make_pipeline(StandardScaler(), FixedThresholdClassifier(logistic(), threshold=0.15)),
        GridSearchCV(FixedThresholdClassifier(light("Classifier")), {"threshold": [0.2]}, cv=2),
    ],
    ids=named,
)
def test_thresholds(model):
    model.fit(X, np.where(LABELS["two"], "yes", "no"))
    for one in (model, FrozenEstimator(model)):
        found, objective = plain_pass(one)
        assert found.value.tolist() == model.predict(X).tolist()
        assert "threshold" in objective
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(found.mean, model.predict_proba(X), atol=1e-9)
