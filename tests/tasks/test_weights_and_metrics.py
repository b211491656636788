"""Metrics equal scikit-learn's, and `sample_weight` counts wherever labels are taken."""

from functools import partial

import lightgbm
import numpy as np
import pytest
import sklearn
import torch
from pictures import segmenter, with_masks
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from gtta import GTTA, GTTARegressor, Regression, views
from gtta.tasks.ranking_metrics import ndcg
from gtta.tuning.comparison import compare

WEIGHTS = np.random.default_rng(0).integers(0, 4, 400)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("rmsle", metrics.root_mean_squared_log_error),
        ("r2", metrics.r2_score),
        ("pinball", metrics.mean_pinball_loss),
        ("deviance", metrics.mean_poisson_deviance),
    ],
)
def test_metrics_on_numbers(regression, tree, name, function, weights):
    X, y = regression[2]
    tta = GTTA(tree, views=views.Rank(n=2)).fit(regression[0][0])
    expected = [
        function(y, x, sample_weight=weights) for x in (tree.predict(X), tta.predict(X).value)
    ]
    for metric in (name, function):
        change = tta.evaluate(X, y, metric=metric, sample_weight=weights).change
        assert [change.before, change.after] == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_on_classes(classification, classes):
    train, _, (X, y) = ((X, y % classes) for X, y in classification)
    model, average = LogisticRegression().fit(*train), "binary" if classes == 2 else "macro"
    chosen, chances = model.predict(X), model.predict_proba(X)
    tta = GTTA(model, views=views.Plain()).fit(train[0])
    for name, function, outputs in [
        ("recall", partial(metrics.recall_score, average=average), chosen),
        ("precision", partial(metrics.precision_score, average=average), chosen),
        ("f1", partial(metrics.f1_score, average=average), chosen),
        ("accuracy", metrics.accuracy_score, chosen),
        ("balanced_accuracy", metrics.balanced_accuracy_score, chosen),
        ("log_loss", metrics.log_loss, chances),
        (
            "roc_auc",
            partial(metrics.roc_auc_score, multi_class="ovr"),
            chances[:, 1] if classes == 2 else chances,
        ),
    ]:
        for weights in (None, WEIGHTS):
            found = tta.evaluate(X, y, metric=name, sample_weight=weights).change.before
            assert found == pytest.approx(function(y, outputs, sample_weight=weights)), name


@pytest.mark.parametrize("seed", range(5))
def test_ndcg_on_groups_of_any_size_with_ties(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(12), rng.integers(2, 9, 12)))
    y, scores = rng.integers(0, 3, (2, len(groups))) * 1.0
    for most in (None, 3):
        each = [
            metrics.ndcg_score([y[groups == g]], [scores[groups == g]], k=most) for g in range(12)
        ]
        assert ndcg(most)(y, scores, groups) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("name", ["squared_loss", "r2"])
def test_a_weighted_interval_is_that_of_repeated_inputs(name, rng):
    metric, (y, errors, other) = Regression(spread=1).metrics[name], rng.normal(size=(3, 400))
    weights, groups = WEIGHTS**2 + 1, np.arange(400)
    old, new = (metric.measure(y, y + x) for x in (errors, 0.8 * errors + 0.3 * other))
    weighted = compare(metric, old, new, groups, weights)
    repeated = compare(metric, *(x.repeat(weights, axis=0) for x in (old, new, groups)))
    assert vars(weighted) == pytest.approx(vars(repeated))


def test_tuning_follows_the_weights(rng):
    X = rng.normal(size=(1000, 1))
    is_higher = np.arange(1000) % 2
    y = X[:, 0] + 2 * is_higher - 1 + rng.normal(0, 0.1, 1000)
    shifts = [views.Custom(lambda x, rng, by=by: x + by, name=str(by)) for by in (-1, 1)]
    tta = GTTA(lambda X: X[:, 0], "regression", views=shifts)
    for weights, shift in ((1 + 8 * is_higher, 0.8), (1 - is_higher, -1), (None, 0)):
        found = tta.tune(X, y, sample_weight=weights).predict(np.zeros((1, 1))).value
        assert found == pytest.approx(shift, abs=0.15)
        expected = np.average((X[:, 0] - y) ** 2, weights=weights)
        assert tta.report_.change.before == pytest.approx(expected)


def test_weights_for_masks_and_in_parts():
    (X, y), weights = with_masks(6, 1), np.array([0, 3, 0, 1, 0, 0])
    tta = GTTA(segmenter(), "segmentation", views=views.Flip()).inspect(X)
    expected = tta.evaluate(X[[1, 1, 1, 3]], y[[1, 1, 1, 3]]).scores["IoU"]
    assert tta.evaluate(X, y, sample_weight=weights).scores["IoU"] == pytest.approx(expected)
    parts = [(X[rows], y[rows], None, weights[rows]) for rows in (np.s_[:2], np.s_[2:])]
    assert tta.evaluate_parts(parts).scores["IoU"] == pytest.approx(expected)


@pytest.mark.parametrize("start", [LinearRegression(), torch.nn.Linear(1, 1)], ids=str)
def test_a_student_ignores_labels_that_have_no_weight(start, rng):
    X = rng.normal(size=(600, 1))
    is_right = np.arange(600) % 2
    y = np.where(is_right, X[:, 0], 40)
    tta = GTTA(lambda X: X[:, 0] + np.sin(40 * X[:, 0]), "regression", views=views.Feature()).fit(X)
    for options in (
        {"labelled": (X, y), "sample_weight": is_right},
        {"labelled": (X, y, is_right)},
    ):
        student = tta.distill(X, student=start, validation=(X, y, is_right), epochs=6, **options)
        assert type(student) is type(start)
        assert tta.distill_report_.scores["RMSE"]["student"] < 0.25


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 3, "shape"),
        ([-1] * 400, "negative"),
        ([np.nan] * 400, "missing"),
        ([0] * 400, "zero"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(regression, tree, weights, message):
    tta = GTTA(tree, budget=2).fit(regression[0][0])
    for stage in (tta.tune, tta.evaluate):
        with pytest.raises(ValueError, match=message):
            stage(*regression[1], sample_weight=weights)


def test_a_function_must_take_the_weights(regression, tree):
    tta = GTTA(tree, budget=2).fit(regression[0][0])
    with pytest.raises(ValueError, match="must take sample_weight"):
        tta.evaluate(
            *regression[1], metric=lambda a, b: np.abs(a - b).mean(), sample_weight=WEIGHTS
        )


@pytest.mark.parametrize("name", ["sample_weight", "ridge__sample_weight"])
def test_the_wrapper_passes_weights_to_every_model(regression, name):
    (X, y), pipeline = regression[0], make_pipeline(StandardScaler(), Ridge())
    y = np.where(WEIGHTS, y, 1000)
    wrapped = GTTARegressor(pipeline, cv=3, budget=2).fit(X, y, **{name: WEIGHTS})
    expected = pipeline.fit(X, y, ridge__sample_weight=WEIGHTS)[-1].coef_
    assert wrapped.estimator_[-1].coef_ == pytest.approx(expected)
    assert wrapped.report_.change.before < 10


def test_the_wrapper_passes_an_eval_set_and_takes_routed_weights(regression):
    train, validation, _ = regression
    model = lightgbm.LGBMRegressor(n_estimators=500, learning_rate=0.5, verbose=-1, n_jobs=1)
    stopping = {"eval_set": [validation], "callbacks": [lightgbm.early_stopping(3, verbose=False)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)  # LightGBM is renaming eval_set
        wrapped = GTTARegressor(model, cv=2, budget=2).fit(*train, **stopping)
    assert wrapped.estimator_.best_iteration_ < 100
    with sklearn.config_context(enable_metadata_routing=True):
        wrapped = GTTARegressor(DecisionTreeRegressor(), cv=2, budget=2)
        wrapped.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        y, params = np.where(WEIGHTS, train[1], 1000), {"sample_weight": WEIGHTS}
        found = cross_validate(wrapped, train[0], y, params=params, cv=2, return_estimator=True)
    assert found["estimator"][0].predict(train[0]).max() < 100
