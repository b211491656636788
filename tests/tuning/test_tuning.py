import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gtta import GTTA, Classification, Regression, views
from gtta.tuning.comparison import Change, compare
from gtta.tuning.weights import sparse_weights


@pytest.fixture(scope="module")
def tuned(regression, tree):
    return GTTA(tree).fit(regression[0][0]).tune(*regression[1])


@pytest.fixture(scope="module")
def boosted(classification):
    return HistGradientBoostingClassifier(max_iter=40, learning_rate=0.3).fit(*classification[0])


def test_tuning_helps_a_tree_and_says_so(tuned, regression, tree):
    X, y = regression[2]
    report = tuned.evaluate(X, y)
    scores = report.scores["squared loss"]
    assert scores["plain"] == pytest.approx(metrics.mean_squared_error(y, tree.predict(X)))
    assert scores["tta"] == pytest.approx(metrics.mean_squared_error(y, tuned.predict(X).value))
    assert scores["tta"] < 0.75 * scores["plain"]
    assert report.verdict == tuned.report_.verdict == "helps"
    assert all(word in str(report) for word in ("TTA helps", "95%", "RMSE", "MAE", "passes"))
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["change"]["estimate"] < -0.25


def test_fit_alone_is_cautious(regression, tree):
    (X, _), _, (X_test, y_test) = regression
    tta, plain = GTTA(tree).fit(X), tree.predict(X_test)
    assert 0 < np.std(tta.predict(X_test).value - plain) < 0.15 * plain.std()
    assert tta.evaluate(X_test, y_test).change.difference < 0
    assert tta.report_.verdict == GTTA(tree).tune(X_test).report_.verdict == "not measured"


@pytest.mark.parametrize("budget", [1, 2, 7, 64])
def test_the_budget_holds(regression, tree, budget):
    (X, _), validation, (X_test, _) = regression
    for chosen in ("auto", views.Rank(n=100)):
        tta = GTTA(tree, budget=budget, views=chosen).fit(X)
        assert tta.predict(X_test).passes.max() <= budget
        assert tta.tune(*validation).predict(X_test).passes.max() <= budget
        weights = [step.weight for step in tta.plan_.mixture.steps]
        assert min(weights) > 0 and sum(weights) == pytest.approx(1)


def test_a_model_that_is_right_stays_plain(rng):
    X = rng.normal(size=(600, 4))
    y = X @ [1, 2, 3, 4]
    tta = GTTA(LinearRegression().fit(X[:300], y[:300])).fit(X[:300]).tune(X[300:], y[300:])
    assert tta.predict(X).passes.max() == 1
    assert "plain model stays" in str(tta.report_)


def test_the_reported_gain_is_not_that_of_the_inputs_that_chose():
    """Here the model is the true function, so any gain is luck."""
    reported, in_sample = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 5))
        y = np.sin(X).sum(axis=1) + rng.normal(0, 2, 150)
        tta = GTTA(lambda X: np.sin(X).sum(axis=1), "regression").tune(X, y)
        reported.append(tta.report_.change.difference)
        in_sample.append(tta.evaluate(X, y).change.difference)
        assert tta.report_.verdict != "helps"
    assert np.sum(in_sample) < np.sum(reported) <= 0


def test_the_gain_is_split_into_temperature_and_passes(classification, boosted):
    train, validation, (X, y) = classification
    report = GTTA(boosted).fit(train[0]).tune(*validation).evaluate(X, y)
    loss, plain = report.scores["squared loss"], boosted.predict_proba(X)
    assert loss["tta"] < loss["temperature"] < loss["plain"]
    assert "A temperature alone" in report.summary
    assert {label: row["plain"] for label, row in report.scores.items()} == pytest.approx(
        {
            "squared loss": ((plain - np.eye(3)[y]) ** 2).sum(axis=1).mean(),
            "accuracy": metrics.accuracy_score(y, plain.argmax(axis=1)),
            "AUC": metrics.roc_auc_score(y, plain, multi_class="ovr"),
            "log loss": metrics.log_loss(y, plain),
        }
    )


def test_early_exit_saves_passes_and_keeps_labels(rng, record):
    X = rng.normal(size=(3000, 3))
    y = (X[:, 0] + X[:, 1] + rng.normal(0, 0.3, 3000) > 0).astype(int)
    boosted = HistGradientBoostingClassifier(min_samples_leaf=2).fit(X[:500], y[:500])
    model = record(boosted.predict_proba)
    tta = GTTA(model).fit(X[:500]).tune(X[500:2000], y[500:2000])
    calls = model.during(lambda: tta.predict(X[2000:]))
    rows_run, prediction = sum(map(len, calls)), tta.predict(X[2000:])
    assert rows_run == prediction.passes.sum() < 0.8 * 1000 * tta.plan_.mixture.passes
    assert (prediction.value == y[2000:])[
        prediction.passes == prediction.passes.min()
    ].mean() > 0.97


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("accuracy", metrics.accuracy_score),
        ("accuracy", lambda true, predicted: np.mean(true == predicted)),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("f1", metrics.f1_score),
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("log_loss", metrics.log_loss),
        ("squared_loss", metrics.brier_score_loss),
    ],
)
def test_a_function_scores_as_its_named_metric(classification, name, function):
    (X, y), _, (X_test, y_test) = classification
    tta = GTTA(LogisticRegression().fit(X, y // 2), views=views.Rank(0.5, n=2)).fit(X)
    named, own = (tta.evaluate(X_test, y_test // 2, metric=m).change for m in (name, function))
    assert (own.before, own.after) == pytest.approx((named.before, named.after))
    assert own.higher_is_better == named.higher_is_better


def test_the_metric_decides_the_plan(rng):
    """The model gives the median of skewed targets: right for MAE, too low for squared loss."""
    X = rng.normal(size=(2000, 1))
    y = X[:, 0] + rng.exponential(size=2000) - np.log(2)
    tta = GTTA(lambda X: X[:, 0], "regression", views=lambda batch, rng: batch + 0.3)
    assert tta.tune(X, y).predict(X[:1]).value - X[0] > 0.2
    assert tta.tune(X, y, metric="mae").predict(X[:1]).value - X[0] < 0.08
    assert tta.report_.metric == "MAE"
    with pytest.raises(ValueError, match="'rmsle'"):
        tta.tune(X, y, metric="roc_auc")


@pytest.mark.parametrize("combine", ["vote", "median"])
def test_other_ways_to_combine_can_be_tuned(classification, regression, tree, combine):
    data = classification if combine == "vote" else regression
    model = DecisionTreeClassifier(random_state=0).fit(*data[0]) if combine == "vote" else tree
    task = (Classification if combine == "vote" else Regression)(combine=combine)
    assert GTTA(model, task).fit(data[0][0]).tune(*data[1]).evaluate(*data[2]).verdict == "helps"


def test_groups_widen_the_interval_for_repeated_inputs(tuned, regression):
    X, y = (np.repeat(part[:40], 10, axis=0) for part in regression[2])
    alone = tuned.evaluate(X, y).change
    grouped = tuned.evaluate(X, y, groups=[f"patient {i // 10}" for i in range(400)]).change
    assert grouped.reach / alone.reach == pytest.approx(3.3, abs=0.2)


def test_tuning_keeps_groups_whole(regression, tree):
    """Were a group's copies split over folds, the gain would be that of the inputs that chose."""
    X, y = (np.repeat(part[:25], 40, axis=0) for part in regression[1])
    tta = GTTA(tree).fit(regression[0][0])
    split = tta.tune(X, y).report_.change.after
    assert tta.tune(X, y, groups=np.arange(1000) // 40).report_.change.after > 1.05 * split
    assert "3 groups are too few" in tta.tune(X, y, groups=np.arange(1000) % 3).report_.notes[0]


@pytest.mark.parametrize("name", ["squared_loss", "rmse", "r2"])
def test_intervals_cover_the_true_change(name):
    metric, rng = Regression(spread=1).metrics[name], np.random.default_rng(0)

    def draw(n):
        y, error = rng.normal(0, 3, n), rng.normal(size=n)
        return y, y + error, y + 0.8 * error + rng.normal(0, 0.3, n), np.arange(n)

    y, before, after, _ = draw(10**6)
    truth = Change(metric(y, before), metric(y, after), metric.higher_is_better).estimate
    changes = [
        compare(metric, metric.measure(y, before), metric.measure(y, after), groups)
        for y, before, after, groups in map(draw, [200] * 60)
    ]
    assert np.mean([abs(c.estimate - truth) < c.reach for c in changes]) >= 0.88
    assert np.mean([c.reach for c in changes]) < 2.6 * np.std([c.estimate for c in changes])


def test_folds_use_the_model_that_held_each_row_out(regression):
    X, y = regression[0]
    splits = list(KFold(4).split(X))
    models = [DecisionTreeRegressor(random_state=0).fit(X[rows], y[rows]) for rows, _ in splits]
    held_out = np.concatenate(
        [m.predict(X[held]) for m, (_, held) in zip(models, splits, strict=True)]
    )
    tta = GTTA(models).fit(X).tune(X, y, folds=np.arange(400) // 100)
    assert tta.report_.change.before == pytest.approx(metrics.mean_squared_error(y, held_out))
    with pytest.raises(ValueError, match="numbered 0 to 3"):
        tta.tune(X, y, folds=np.arange(400) // 100 + 1)


def test_memorised_inputs_are_refused_and_the_plan_is_kept(tuned, regression):
    (X, y), (X_val, y_val), _ = regression
    plan = tuned.plan_
    for inputs, labels in [(X, y), (X[50:90], y[50:90]), (np.r_[X, X_val], np.r_[y, y_val])]:
        with pytest.raises(ValueError, match="given to fit"):
            tuned.tune(inputs, labels)
    assert tuned.plan_ is plan
    assert "not a fair test" in tuned.evaluate(X_val, y_val).notes[0]


@pytest.mark.parametrize("levels", [3, 8, 12])
def test_rows_that_merely_repeat_are_not_refused(rng, levels):
    X = rng.integers(0, levels, (1000, 3)).astype(float)
    y = X.sum(axis=1) + rng.normal(size=1000)
    tta = GTTA(LinearRegression().fit(X[:600], y[:600])).fit(X[:600])
    assert tta.tune(X[600:], y[600:]).report_.inputs == 400
    with pytest.raises(ValueError, match="given to fit"):
        tta.tune(X[:600], y[:600])


def test_a_view_that_breaks_the_model_is_dropped_with_a_note(regression, tree):
    def wild(batch, rng):
        return batch + 1e300

    tta = GTTA(tree, views=[wild, views.Rank()]).fit(regression[0][0])
    with np.errstate(all="ignore"):
        tta.tune(*regression[1])
    assert "name='wild') was not used" in tta.report_.notes[0]
    assert tta.report_.verdict == "helps"


def test_a_views_own_error_is_not_swallowed(regression, tree, monkeypatch):
    tta = GTTA(tree).fit(regression[0][0])
    monkeypatch.setattr(views.Clip, "sampler", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tta.tune(*regression[1])


@pytest.mark.parametrize("seed", range(20))
def test_weights_are_a_mixture_within_budget_and_never_worse(seed):
    rng = np.random.default_rng(seed)
    targets = rng.normal(size=(60, 2))
    means = targets + rng.normal(size=(9, 60, 2)) * rng.lognormal(0, 3, (9, 1, 1))
    costs, budget = np.r_[1, rng.integers(1, 6, 8)], rng.integers(1, 20)
    firmness = np.r_[0, np.full(8, 20)]
    weights = sparse_weights(means, targets, np.arange(60), np.zeros(9), firmness, costs, budget)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert costs[weights > 0].sum() <= budget
    assert ((np.tensordot(weights, means, 1) - targets) ** 2).sum() <= (
        (means[0] - targets) ** 2
    ).sum()


def test_a_sweep_matches_running_each_setting(tuned, regression, tree):
    table = tuned.sweep(*regression[2], n=[2, 8], sigma=[0.1, 0.3]).set_index(["n", "sigma"])
    alone = GTTA(tree, views=[views.Plain(), views.Feature(0.3, n=8)]).fit(regression[0][0])
    rmse = alone.evaluate(*regression[2]).scores["RMSE"]
    assert len(table) == 5
    assert [table.rmse[0, 0], table.rmse[8, 0.3]] == pytest.approx([rmse["plain"], rmse["tta"]])


def test_a_vote_is_compared_with_the_plain_models_own_probabilities(classification):
    train, _, (X, y) = classification
    model = LogisticRegression().fit(*train)
    tta = GTTA(model, Classification(combine="vote"), views=views.Feature()).fit(train[0])
    plain = tta.evaluate(X, y).scores["log loss"]["plain"]
    assert plain == pytest.approx(log_loss(y, model.predict_proba(X)))


def test_a_forest_stays_as_sure_without_labels(classification):
    train = classification[0]
    model = RandomForestClassifier(30, random_state=0).fit(*train)
    prediction = GTTA(model).fit(train[0]).predict(train[0])
    assert prediction.std.any()
    sure = (model.predict_proba(train[0]) ** 2).mean()
    assert (prediction.mean**2).mean() == pytest.approx(sure, rel=0.003)


def test_a_lone_row_takes_one_call_and_gets_the_same_result(classification, record):
    train, _, (X, _) = classification
    tree = DecisionTreeClassifier(min_samples_leaf=5, random_state=0).fit(*train)
    tta = GTTA(model := record(tree.predict_proba)).fit(train[0])
    tta.plan_ = replace(tta.plan_, mixture=replace(tta.plan_.mixture, exits=((1, 0.9),)))
    whole = tta.predict(X)
    assert len(set(whole.passes[:20])) == 2
    for row in range(20):
        assert len(model.during(partial(tta.predict, X[[row]]))) == 1
        alone = tta.predict(X[[row]])
        assert alone.mean[0] == pytest.approx(whole.mean[row])
        assert alone.passes[0] == whole.passes[row]
