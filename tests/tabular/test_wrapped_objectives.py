"""An objective is read right through wrappers that reorder columns, recode labels or rescale."""

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, metrics
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LogisticRegression, RANSACRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from gtta import GTTA, Objective, load_model
from gtta.models.adapter import adapt

LIGHT = {"n_estimators": 20, "verbose": -1, "n_jobs": 1}
X = pd.DataFrame(np.random.default_rng(0).normal(size=(900, 3)), columns=["a", "b", "hh__income"])
SCORE = (X.a + X.hh__income + np.random.default_rng(1).logistic(0, 0.5, len(X))).to_numpy()
IS_RARE, PRICE = (SCORE > 1.2) * 1, np.exp(SCORE / 2)
NAMES = np.where(IS_RARE, "fraud", "ok")


def tuned(model, y, metric=None, **options):
    return GTTA(model, budget=4, **options).fit(X[:400]).tune(X[400:], y[400:], metric=metric)


def income_first():
    nameless = FunctionTransformer(np.tanh)
    return make_column_transformer((nameless, ["hh__income"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("steps", "signs"),
    [
        ([income_first()], [1, 0, 0]),
        ([make_pipeline(income_first(), StandardScaler())], [1, 0, 0]),
        ([StandardScaler()], [0, 0, 1]),
        ([FunctionTransformer(lambda X: X.iloc[:, ::-1])], [1, 0, 0]),
        ([make_union(income_first(), StandardScaler())], [1, 0, 0, 0, 0, 1]),
    ],
)
def test_a_monotone_column_is_traced_through_a_pipeline(steps, signs):
    model = make_pipeline(*steps, LGBMRegressor(monotone_constraints=signs, **LIGHT))
    assert set(adapt(model.fit(X, PRICE)).output_spec.objective.monotone) == {2}


def test_a_marker_is_traced_through_a_pipeline():
    imputer = make_column_transformer((SimpleImputer(missing_values=-999), [0]))
    model = make_pipeline(income_first(), imputer, LGBMRegressor(**LIGHT)).fit(X, PRICE)
    assert adapt(model).output_spec.objective.missing == {2: -999}


def test_a_marker_is_traced_through_a_selection():
    model = RFE(xgboost.XGBRegressor(missing=-999, n_estimators=5), n_features_to_select=2)
    assert adapt(model.fit(X, PRICE)).output_spec.objective.missing == {0: -999, 2: -999}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: ensemble.AdaBoostRegressor(inner, n_estimators=2),
        lambda inner: RANSACRegressor(inner, min_samples=0.9, max_trials=2, residual_threshold=1e7),
    ],
)
def test_a_quantile_is_read_within_a_wrapper(wrap):
    model = wrap(LGBMRegressor(objective="quantile", alpha=0.9, **LIGHT)).fit(X.to_numpy(), PRICE)
    assert adapt(model).output_spec.objective.quantiles == (0.9,)


@pytest.mark.parametrize("labels", [IS_RARE + 1, np.where(IS_RARE, "yes", "no")])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: ensemble.VotingClassifier([("a", inner), ("b", inner)], voting="soft"),
        lambda inner: ensemble.BaggingClassifier(inner, 2),
        lambda inner: ensemble.StackingClassifier([("a", LogisticRegression())], inner),
        OneVsRestClassifier,
    ],
)
def test_class_weights_follow_the_labels_that_an_ensemble_recodes(wrap, labels):
    model = wrap(LogisticRegression(class_weight={1: 5})).fit(X, labels)
    assert GTTA(model).fit(X).plan_.task.objective.class_weights == (1, 5)


def test_a_list_keeps_class_weights_however_each_spells_them():
    models = [
        xgboost.XGBClassifier(scale_pos_weight=5, n_estimators=5).fit(X, IS_RARE),
        LGBMClassifier(class_weight={0: 1, 1: 5}, **LIGHT).fit(X, IS_RARE),
    ]
    assert GTTA(models).fit(X).plan_.task.objective.class_weights == (1, 5)


def test_the_recall_is_of_the_class_that_a_threshold_is_for(tmp_path):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.15, pos_label="fraud")
    tta = tuned(model.fit(X[:400], NAMES[:400]), NAMES)
    assert "a threshold of 0.15 and 'fraud' as the positive class" in tta.report_.objective
    expected = metrics.recall_score(NAMES[400:], model.predict(X[400:]), pos_label="fraud")
    tta.save(tmp_path / "plan")
    report = GTTA.load(tmp_path / "plan", model).evaluate(X[400:], NAMES[400:])
    assert report.scores["recall"]["plain"] == pytest.approx(expected)


def test_the_order_of_catboosts_classes_changes_no_score():
    options = {"iterations": 20, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(class_weights={"yes": 5, "no": 1}, **options)
    y = np.where(IS_RARE, "yes", "no")
    report = tuned(model.fit(X[:400], y[:400]), y).report_
    assert list(model.classes_) == ["yes", "no"]
    expected = metrics.recall_score(y[400:], model.predict(X[400:]), pos_label="yes")
    assert report.scores["recall"]["plain"] == pytest.approx(expected)


def test_weights_of_a_regressor_of_rates_are_not_undone():
    settings = {"objective": "reg:logistic", "scale_pos_weight": 5}
    model = xgboost.train(settings, xgboost.DMatrix(X[:400], IS_RARE[:400]), 20)
    tta, y = tuned(model, IS_RARE), IS_RARE[400:]
    plain, weights = model.predict(xgboost.DMatrix(X[400:])), np.where(y, 5, 1)
    expected = metrics.log_loss(y, plain.astype(float), sample_weight=weights) * weights.mean()
    assert tta.report_.metric == "weighted log loss"
    assert tta.report_.change.before == pytest.approx(expected, 1e-4)
    before, after = (metrics.recall_score(y, x > 0.5) for x in (plain, tta.predict(X[400:]).value))
    assert after > before - 0.03


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(objective="binary:logistic", n_estimators=10),
        LGBMRegressor(objective="cross_entropy", **LIGHT),
    ],
)
def test_a_regressor_of_rates_is_judged_by_log_loss(model):
    rates = PRICE / (1 + PRICE)
    assert tuned(model.fit(X[:400], rates[:400]), rates).report_.metric == "log loss"


def test_raw_margins_give_the_estimators_own_labels():
    model = xgboost.XGBClassifier(objective="binary:logitraw", n_estimators=10).fit(X, IS_RARE)
    assert np.array_equal(GTTA(model, budget=1).fit(X).predict(X).value, model.predict(X))


def test_an_xgboost_file_takes_no_marker_by_column(tmp_path):
    xgboost.XGBRegressor(n_estimators=2).fit(X, PRICE).save_model(tmp_path / "m.json")
    with pytest.raises(ValueError, match="one `missing` for all columns"):
        GTTA(load_model(tmp_path / "m.json"), objective=Objective(missing={"a": -999})).fit(X)


def test_hubers_delta_is_on_the_scale_that_the_model_learned():
    model = TransformedTargetRegressor(HuberRegressor(), transformer=StandardScaler())
    small, large = (
        tuned(model.fit(X[:400], size * PRICE[:400]), size * PRICE).report_.change.before
        for size in (1, 1000)
    )
    assert large == pytest.approx(small, 1e-3)


def test_a_quantile_of_the_negated_target_is_the_opposite_one():
    inner = LGBMRegressor(objective="quantile", alpha=0.9, **LIGHT)
    model = TransformedTargetRegressor(inner, func=np.negative, inverse_func=np.negative)
    assert adapt(model.fit(X, PRICE)).output_spec.objective.quantiles == (0.1,)


def test_a_far_quantile_is_on_no_other_scale():
    y = np.exp(0.3 * X.a + 1.5 * np.random.default_rng(2).normal(size=len(X))).to_numpy()
    model = LGBMRegressor(objective="quantile", alpha=0.99, **LIGHT).fit(X[:400], y[:400])
    assert tuned(model, y).report_.metric == "pinball loss"
    with pytest.raises(ValueError, match="another scale"):
        tuned(model, 1e5 * y)
