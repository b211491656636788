"""One contract for every kind of model: a plain pass is the model's own, and a plan survives."""

import catboost
import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from gtta import GTTA, Classification, views

LIGHT = {"n_estimators": 10, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 10, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
CLASSIFIERS = [
    LinearSVC(),
    SVC(decision_function_shape="ovo"),
    RidgeClassifier(),
    OutputCodeClassifier(LogisticRegression(), random_state=0),
    GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [3, 6]}),
    lightgbm.LGBMClassifier(**LIGHT),
    xgboost.XGBClassifier(n_estimators=10, n_jobs=1),
    catboost.CatBoostClassifier(**CAT),
]


def check_contract(model, train, validation, expected, path, task=None):
    plain = GTTA(model, task, views=views.Plain()).fit(train[0]).predict(validation[0])
    np.testing.assert_allclose(plain.value, expected, rtol=1e-5, atol=1e-6)
    tta = GTTA(model, task, budget=8).fit(train[0]).tune(*validation)
    assert tta.report_.change.difference <= 0
    tta.save(path / "plan")
    loaded, original = (t.predict(validation[0]) for t in (GTTA.load(path / "plan", model), tta))
    np.testing.assert_array_equal(loaded.mean, original.mean)
    return plain


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_classifiers(model, classes, classification, tmp_path):
    train, validation = ((X, y % classes) for X, y in classification[:2])
    model = (model.copy() if hasattr(model, "copy") else model).fit(*train)
    check_contract(model, train, validation, model.predict(validation[0]).ravel(), tmp_path)


def test_a_models_own_threshold_is_respected(classification, tmp_path):
    train, validation = ((X, y % 2) for X, y in classification[:2])
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(*train)
    check_contract(model, train, validation, model.predict(validation[0]), tmp_path)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters_on_frames_with_categories(library, houses, tmp_path):
    X, y = houses[0].astype({"city": "category"}), houses[1]
    train, validation = (X[:500], y[:500]), (houses[0][500:], y[500:])
    model = {
        "lightgbm": lightgbm.LGBMRegressor(**LIGHT),
        "xgboost": xgboost.XGBRegressor(n_estimators=10, n_jobs=1, enable_categorical=True),
        "catboost": catboost.CatBoostRegressor(**CAT, cat_features=["city"]),
    }[library].fit(*train)
    booster = getattr(model, "get_booster", lambda: getattr(model, "booster_", model))()
    for one in (model, booster):
        check_contract(one, train, validation, model.predict(X[500:]), tmp_path)
        assert GTTA.load(tmp_path / "plan", model).plan_.fingerprint is not None


@pytest.mark.parametrize("classes", [2, 3])
def test_classifying_boosters(classes, classification, tmp_path):
    train, validation = ((X, y % classes) for X, y in classification[:2])
    light = lightgbm.LGBMClassifier(**LIGHT).fit(*train)
    extreme = xgboost.XGBClassifier(n_estimators=10, n_jobs=1).fit(*train)
    for model, booster in [(light, light.booster_), (extreme, extreme.get_booster())]:
        plain = check_contract(booster, train, validation, model.predict(validation[0]), tmp_path)
        np.testing.assert_allclose(plain.mean, model.predict_proba(validation[0]), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, lambda X: torch.tensor(X).float()])
def test_a_torch_module_on_rows(regression, container, tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.ReLU(), torch.nn.Linear(9, 1))
    train, validation = ((container(X), y / 50) for X, y in regression[:2])  # on its own scale
    expected = model(torch.as_tensor(validation[0]).float()).detach()[:, 0]
    check_contract(model, train, validation, expected, tmp_path, "regression")


def test_a_shuffling_loader_keeps_rows_with_their_labels(regression, tree):
    X, y = regression[1]
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y))
    loader = torch.utils.data.DataLoader(pairs, 64, shuffle=True)
    report = GTTA(lambda X: tree.predict(X.numpy()), "regression").tune(loader).report_
    assert report.change.before == pytest.approx(np.mean((tree.predict(X) - y) ** 2))


def test_several_regression_targets_count_alike(regression, tmp_path):
    train, validation, test = ((X, np.c_[1e6 * X[:, 0], y]) for X, y in regression)
    model = DecisionTreeRegressor(random_state=0).fit(*train)
    plain = check_contract(model, train, validation, model.predict(validation[0]), tmp_path)
    assert plain.uncertainty.shape == (400,)
    value = GTTA.load(tmp_path / "plan", model).predict(test[0]).value
    errors = [((v - test[1]) ** 2).mean(axis=0) for v in (value, model.predict(test[0]))]
    assert errors[0][1] < 0.9 * errors[1][1]


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(8, random_state=0),
        OneVsRestClassifier(LinearSVC()),
        RidgeClassifier(),
        DecisionTreeClassifier(random_state=0),
        ClassifierChain(LogisticRegression()),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_multilabel_classifiers(model, classification, tmp_path):
    train, validation = (
        (X, np.c_[y == 0, y == 1, X[:, 0] > 0].astype(int)) for X, y in classification[:2]
    )
    plain = check_contract(
        model.fit(*train), train, validation, model.predict(validation[0]), tmp_path
    )
    assert plain.mean.shape == plain.value.shape == (400, 3)


def test_several_targets_with_classes_of_their_own(classification, tmp_path):
    train, validation = ((X, np.c_[y, 5 + (X[:, 0] > 0)]) for X, y in classification[:2])
    model = MultiOutputClassifier(LogisticRegression()).fit(*train)
    plain = check_contract(model, train, validation, model.predict(validation[0]), tmp_path)
    assert plain.classes.tolist() == [0, 1, 2, 5, 6] and plain.mean.shape == (400, 5, 2)


def test_a_list_is_averaged_even_if_a_model_lacks_a_class(classification):
    X, y = classification[0]
    full, partial = LogisticRegression().fit(X, y), LinearSVC().fit(X[y > 0], y[y > 0])
    second = 1 / (1 + np.exp(-partial.decision_function(X)))
    expected = (full.predict_proba(X) + np.c_[0 * second, 1 - second, second]) / 2
    np.testing.assert_allclose(
        GTTA([full, partial], views=views.Plain()).fit(X).predict(X).mean, expected
    )


def test_a_function_that_returns_labels(classification):
    X = classification[0][0]
    tta = GTTA(lambda X: np.where(X[:, 0] > 0, "up", "down"), views=views.Feature()).fit(X)
    prediction = tta.predict(np.array([[2.0] * 6, [0.01] * 6]))
    assert prediction.value[0] == "up" and prediction.mean.tolist() == [[0, 1], [0.5, 0.5]]


def test_independent_logits_get_a_sigmoid_each(rng):
    X = rng.normal(size=(30, 3))
    tta = GTTA(lambda X: X, Classification(multilabel=True), views=views.Plain()).fit(X)
    np.testing.assert_allclose(tta.predict(X).mean, 1 / (1 + np.exp(-X)))


def test_what_is_no_trained_model_is_refused(regression, tree):
    with pytest.raises(NotFittedError):
        GTTA(Ridge())
    with pytest.raises(TypeError, match="load_model"):
        GTTA("model.joblib")
    with pytest.raises(ValueError, match="one output for each input"):
        GTTA(lambda X: X[:1, 0], "regression").fit(regression[0][0])
