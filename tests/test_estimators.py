import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gtta import GTTAClassifier, GTTARegressor


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [
        GTTAClassifier(LogisticRegression()),
        GTTAClassifier(DecisionTreeClassifier(random_state=0), budget=4),
        GTTARegressor(Ridge()),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_cross_validation_shows_the_gain(regression):
    tree = DecisionTreeRegressor(random_state=0)
    wrapped = make_pipeline(StandardScaler(), GTTARegressor(tree, cv=3))
    scores = [cross_val_score(model, *regression[0], cv=2).mean() for model in (tree, wrapped)]
    assert scores[1] > scores[0] + 0.05


def test_a_grid_search_reaches_both_levels(classification):
    grid = {"budget": [1, 16], "estimator__max_depth": [1, None]}
    wrapped = GTTAClassifier(DecisionTreeClassifier(random_state=0), cv=3)
    search = GridSearchCV(wrapped, grid, cv=2, scoring="neg_log_loss").fit(*classification[0])
    scores = search.cv_results_["mean_test_score"].reshape(2, 2)  # by budget, then by depth
    assert scores[1, 1] > scores[0, 1]
    assert len(set(search.cv_results_["mean_test_score"])) >= 3


def test_a_frozen_estimator_is_tuned_on_x_as_held_out(regression, tree):
    _, (X, y), test = regression
    wrapped = GTTARegressor(FrozenEstimator(tree)).fit(X, y)
    assert wrapped.report_.change.before == pytest.approx(np.mean((tree.predict(X) - y) ** 2))
    assert wrapped.score(*test) > tree.score(*test)


def test_the_gain_is_measured_out_of_fold(regression):
    for cv in (4, ShuffleSplit(4, random_state=0)):
        wrapped = GTTARegressor(DecisionTreeRegressor(random_state=0), cv=cv).fit(*regression[0])
        assert wrapped.report_.change.before > 5  # on its training rows a tree has no error
        assert wrapped.tta_.model is wrapped.estimator_


def test_frames_reach_the_estimator_whole(houses):
    import lightgbm

    X, y = houses[0].astype({"city": "category"}), houses[1]
    wrapped = GTTARegressor(lightgbm.LGBMRegressor(n_estimators=30, verbose=-1), cv=2)
    assert wrapped.fit(X, y, groups=np.arange(900) // 9).score(X[X.columns[::-1]], y) > 0.85
