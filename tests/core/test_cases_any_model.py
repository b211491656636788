"""Inputs that must come out right, whatever the model."""

import copy
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from gtta import GTTA, Classification, views
from gtta.core.errors import GTTAWarning


@pytest.fixture
def X(rng):
    return rng.normal(size=(120, 3))


def constant(row):
    return lambda X: np.tile(row, (len(X), 1))


def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.5)
    return torch.nn.Sequential(*layers, torch.nn.Linear(8, 2)).train()


def test_probabilities_get_no_second_softmax(X):
    prediction = GTTA(constant([0.9, 0.1]), views=views.Rank()).fit(X).predict(X[:2])
    np.testing.assert_allclose(prediction.mean, [[0.9, 0.1]] * 2)
    assert not prediction.std.any()


def test_logits_become_probabilities(X):
    prediction = GTTA(constant([2.0, -1.0]), "classification").fit(X).predict(X[:1])
    np.testing.assert_allclose(prediction.mean, [[0.953, 0.047]], atol=5e-4)


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_single_logit(X, shape):
    tta = GTTA(lambda X: np.full((len(X), *shape), 2.0), "classification").fit(X)
    np.testing.assert_allclose(tta.predict(X[:3]).mean[:, 1], 0.881, atol=5e-4)


def test_logits_or_probabilities_is_decided_once(X):
    tta = GTTA(lambda X: 3 * X[:, :2], "classification", views=views.Plain()).fit(X)
    looks_like_probabilities = np.array([[0.3, 0.1 / 3, 0]])
    np.testing.assert_allclose(tta.predict(looks_like_probabilities).mean[0, 0], 0.69, atol=1e-3)


def test_ambiguous_outputs_name_the_keyword(X):
    with pytest.raises(ValueError, match="output='logits'"):
        GTTA(constant([0.9, 0.8]), "classification").fit(X)
    with pytest.raises(ValueError, match="task='regression'"):
        GTTA(lambda X: X[:, 0]).fit(X)


@pytest.mark.parametrize(
    "wrap", [lambda x: (x, None), lambda x: {"out": x}, lambda x: SimpleNamespace(logits=x), list]
)
def test_the_output_is_found_in_its_wrapper(X, wrap):
    tta = GTTA(lambda X: wrap(X[:, 0]), "regression", views=views.Plain()).fit(X)
    np.testing.assert_array_equal(tta.predict(X[:2]).value, X[:2, 0])


def test_several_outputs_are_listed(X):
    def model(X):
        return {"out": X[:, 0], "aux": X[:, 1]}

    with pytest.raises(ValueError, match=r"'out', 'aux'.*select='out'"):
        GTTA(model, "regression").fit(X)
    chosen = GTTA(model, "regression", select="aux", views=views.Plain()).fit(X)
    np.testing.assert_array_equal(chosen.predict(X).value, X[:, 1])


def test_a_module_in_train_mode_is_run_in_eval_mode_and_restored(X):
    model, X = network(), torch.tensor(X, dtype=torch.float32, requires_grad=True)
    model[2].eval()
    before, graphs = copy.deepcopy(model.state_dict()), []
    expected = copy.deepcopy(model).eval()(X).softmax(1).detach()
    model.register_forward_hook(lambda module, inputs, output: graphs.append(output.grad_fn))
    prediction = GTTA(model, "classification", views=views.Plain()).fit(X).predict(X)
    np.testing.assert_allclose(prediction.mean, expected, atol=1e-6)
    assert [layer.training for layer in model.modules()] == [True, True, True, False, True]
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert set(graphs) == {None}


def test_threads_share_a_module_in_train_mode(X):
    model = network()
    tta = GTTA(model, "classification", batch_size=16).fit(X)
    alone = tta.predict(X).mean
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda _: tta.predict(X).mean, range(16)):
            np.testing.assert_array_equal(result, alone)
    assert all(layer.training for layer in model.modules())


@pytest.mark.parametrize("chosen", ["auto", views.Subspace(0.3, noise="independent")])
def test_batch_order_and_global_seed_do_not_matter(regression, tree, chosen):
    train, validation, (X, _) = regression
    tta = GTTA(tree, views=chosen).fit(train[0]).tune(*validation)
    together = tta.predict(X[:20]).value
    np.random.seed(5)  # noqa: NPY002
    np.testing.assert_allclose(tta.predict(X[:20][::-1]).value[::-1], together)
    np.testing.assert_allclose([tta.predict(X[i : i + 1]).value[0] for i in range(20)], together)


def test_a_view_that_gives_nan_is_left_out_for_that_input():
    def model(X):
        return np.where(X[:, 0] > 10, np.nan, X[:, 0])

    X = np.array([[1.0], [9.5], [3.0]])
    tta = GTTA(model, "regression", views=[views.Plain(), lambda batch, rng: batch + 1]).fit(X)
    with pytest.warns(GTTAWarning, match="for input 1 "):
        np.testing.assert_allclose(tta.predict(X).value, [1.5, 9.5, 3.5])
    with pytest.raises(ValueError, match="NaN or infinity for input 2 "):
        tta.predict(np.array([[1.0], [2.0], [11.0]]))
    with pytest.raises(ValueError, match="for input 3 "):
        list(tta.predict_parts([X[:1], X[:1], np.array([[2.0], [11.0]])]))


@pytest.mark.parametrize("labels", [["pear", "apple", "fig"], [5, 1, 9]])
def test_own_labels_even_with_a_class_missing_from_validation(classification, labels):
    (X, y), (X_val, y_val), (X_test, _) = classification
    labels = np.array(labels)
    model = LogisticRegression().fit(X, labels[y])
    prediction = GTTA(model).fit(X).tune(X_val[y_val > 0], labels[y_val[y_val > 0]]).predict(X_test)
    assert prediction.classes.tolist() == model.classes_.tolist()
    assert prediction.value.dtype == model.classes_.dtype
    np.testing.assert_array_equal(prediction.value, model.classes_[prediction.mean.argmax(1)])
    assert (prediction.value == model.predict(X_test)).mean() > 0.8


def test_a_function_takes_its_labels_from_the_task(X):
    task = Classification(classes=["yes", "no"])
    assert GTTA(constant([0.9, 0.1]), task).fit(X).predict(X[:1]).value.tolist() == ["yes"]


def test_unknown_or_too_few_labels_are_named(classification):
    train, (X, y), _ = classification
    tta = GTTA(LogisticRegression().fit(*train)).fit(train[0])
    with pytest.raises(ValueError, match="not among the classes: 7"):
        tta.tune(X, np.where(y == 2, 7, y))
    with pytest.raises(ValueError, match="400 inputs but 399 labels"):
        tta.tune(X, y[1:])


def test_five_validation_inputs_are_too_few(regression, tree):
    train, (X, y), _ = regression
    tta = GTTA(tree).fit(train[0])
    cautious = tta.plan_.mixture
    assert tta.tune(X[:5], y[:5]).plan_.mixture == cautious
    assert "too few to tell" in str(tta.report_).replace("\n", " ")


def test_predict_before_fit_says_what_to_call(tree, regression):
    with pytest.raises(ValueError, match=r"Call fit\(X_train\), tune"):
        GTTA(tree).predict(regression[0][0])


def test_the_spread_of_large_float32_prices(X, record):
    model = record(lambda X: (180_000 + X[:, 0]).astype(np.float32))
    tta = GTTA(model, "regression", views=views.Feature(0.5, n=32)).fit(X)
    (candidates,) = model.during(lambda: tta.predict(X))
    expected = model.function(candidates).astype(float).reshape(32, -1).std(axis=0)
    np.testing.assert_allclose(tta.predict(X).std, expected, rtol=1e-9)
    assert expected.min() > 0.4


def test_a_model_that_writes_into_its_input_harms_nothing(X):
    def model(X):
        X *= 2
        return X[:, 0]

    before = X.copy()
    prediction = GTTA([model, model], "regression", views=views.Plain()).fit(X).predict(X)
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(prediction.value, 2 * X[:, 0])


def test_numbers_for_classes_that_are_named_by_digits():
    task = Classification(classes=np.array(sorted(map(str, range(12)))))
    with pytest.raises(ValueError, match=r"names of the classes .* or their places"):
        task.targets([2, 3, 10])
    assert task.targets(["2", "10"]).argmax(1).tolist() == [4, 2]
    years = Classification(classes=np.array(["1990", "2000"]))
    assert years.targets([2000, 1990]).argmax(1).tolist() == [1, 0]
    assert years.targets([1, 0]).argmax(1).tolist() == [1, 0]
