"""One contract for every view, and the mathematics of each."""

import numpy as np
import pytest
from scipy.stats import mode
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from gtta import GTTA, Classification, Regression, views
from gtta.core.components import noise_bank, principal_components
from gtta.views.subspace import AUTO_SIGMAS


def jitter(batch, rng):
    return batch + rng.normal(0, 0.1, batch.shape)


VIEWS = [
    views.Plain(),
    views.Subspace(0.3, n=5, schedule="incremental"),
    views.Subspace(0.3, n=5, keep_residual=False, noise="independent"),
    views.Subspace("auto", n=4),
    views.Subspace("auto", n=4, per_input=True),
    views.Feature(0.3, n=5, distribution="uniform", noise="independent"),
    views.Rank(0.3, n=5),
    views.Clip(0.1),
    views.Local(0.5, n=5, pull=0.2),
    views.Focus(0.5, n=5, space="rank", regions=3),
    views.Focus(0, stretch=0.2),
    views.Custom(jitter, n=3),
    views.Chain(views.Clip(0.1), views.Rank(0.3, n=4), jitter),
]


def candidates(view, X, record, rows=None):
    model = record(lambda X: X[:, 0])
    tta = GTTA(model, "regression", views=view).fit(X)
    rows = X if rows is None else rows
    return np.concatenate(model.during(lambda: tta.predict(rows))).reshape(-1, *rows.shape)


def test_every_view_for_tables_is_under_contract():
    for_tables = {view for view in views.VIEWS.values() if "table" in (view.kinds or ["table"])}
    assert for_tables <= {type(view) for view in VIEWS}


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_a_view_depends_on_the_input_and_the_plan_alone(view, regression, tree, tmp_path):
    (X, _), _, (X_test, _) = regression
    X_test = X_test[:40].copy()
    X_test.setflags(write=False)
    tta = GTTA(tree, views=view).fit(X)
    expected = tta.predict(X_test)
    assert (view == views.Plain()) == np.array_equal(expected.value, tree.predict(X_test))
    for size in (1, 7):
        small = (
            GTTA(tree, views=view, batch_size=size).fit(X[:400]) if view.n < 5 and size > 1 else tta
        )
        result = small.predict(X_test[::-size])
        np.testing.assert_allclose(result.value, expected.value[::-size], rtol=1e-12)
        np.testing.assert_allclose(result.std, expected.std[::-size], atol=1e-6)
    tta.save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", tree, views=[jitter])
    np.testing.assert_array_equal(loaded.predict(X_test).value, expected.value)


@pytest.mark.parametrize("seed", range(8))
def test_streaming_pca_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(5, 60, 2)
    X = (rng.normal(size=(rows, columns)) * rng.uniform(0.5, 5, columns) + 1e4).astype(np.float32)
    found = principal_components(np.array_split(X, rng.integers(1, 5)))
    reference = PCA(min(rows - 1, columns), svd_solver="full").fit(X.astype(float))
    np.testing.assert_allclose(found.variances, reference.explained_variance_, rtol=1e-6)
    np.testing.assert_allclose(
        np.abs((found.axes * reference.components_).sum(axis=1)), 1, atol=1e-5
    )


@pytest.mark.parametrize("schedule", ["constant", "incremental"])
def test_algorithm_1(rng, record, schedule):
    X = rng.lognormal(size=(3000, 3)) @ rng.random((3, 5)) + rng.normal(0, 0.02, (3000, 5)) + 1
    view = views.Subspace(
        0.7, n=4, schedule=schedule, variance=0.98, keep_residual=False, noise="independent"
    )
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    pca = PCA(0.98).fit(standard)
    made = (candidates(view, X, record) - X.mean(axis=0)) / X.std(axis=0)
    for j, copy in enumerate(made):
        np.testing.assert_allclose(pca.inverse_transform(pca.transform(copy)), copy, atol=1e-9)
        noise = pca.transform(copy) - pca.transform(standard)
        sigma = 0.7 * j / 4 if schedule == "incremental" else 0.7
        np.testing.assert_allclose(
            noise.std(axis=0), sigma * pca.explained_variance_**0.5, 0.06, 1e-9
        )


def test_the_default_keeps_the_residual(rng, record):
    X = rng.normal(size=(200, 5))
    np.testing.assert_allclose(candidates(views.Subspace(variance=0.5), X, record).mean(axis=0), X)


@pytest.mark.parametrize(("n", "dimensions"), [(2, 1), (16, 4), (16, 40), (64, 8)])
def test_the_bank_is_balanced_and_near_orthogonal(n, dimensions, rng):
    bank = noise_bank(n, dimensions, rng)
    np.testing.assert_array_equal(bank[::2], -bank[1::2])
    np.testing.assert_allclose(bank.std(axis=0), 1)
    lengths = np.linalg.svd(bank[::2], compute_uv=False)
    assert lengths.max() / lengths.min() < 1.6


def test_equation_11_chooses_the_largest_rescaled_agreement(classification):
    (X, y), _, (X_test, _) = classification
    model = LogisticRegression().fit(X, y)
    task = Classification(combine="vote")
    fixed = [GTTA(model, task, views=views.Subspace(sigma)).fit(X) for sigma in AUTO_SIGMAS]
    peaks = np.array([tta.predict(X).mean.max(axis=1) for tta in fixed])
    for_all = GTTA(model, task, views=views.Subspace("auto")).fit(X)
    assert for_all.plan_.mixture == fixed[np.argmax(peaks.mean(1) * peaks.std(1))].plan_.mixture

    each = GTTA(model, task, views=views.Subspace("auto", per_input=True)).fit(X)
    votes = np.array([tta.predict(X_test).mean for tta in fixed])
    chosen = (votes.max(axis=2) * peaks.std(axis=1)[:, None]).argmax(axis=0)
    assert len(set(chosen)) > 1
    np.testing.assert_allclose(each.predict(X_test).mean, votes[chosen, np.arange(400)], atol=1e-12)


def test_the_tutorials_vote_mean_and_median(classification, record):
    (X, y), _, _ = classification
    classifier = LogisticRegression().fit(X, y)
    tutorial = [views.Plain(), views.Feature(0.8, n=3, scale="absolute", noise="independent")]
    for task, function, summary in [
        (
            Classification(combine="vote"),
            classifier.predict_proba,
            lambda o: mode(o.argmax(2)).mode,
        ),
        (Regression(), lambda X: X[:, 0] ** 3, lambda outputs: outputs.mean(axis=0)),
        (Regression(combine="median"), lambda X: X[:, 0] ** 3, lambda o: np.median(o, axis=0)),
    ]:
        model = record(function)
        tta = GTTA(model, task, views=tutorial).fit(X)
        copies = model.during(lambda tta=tta: tta.predict(X))[0].reshape(4, *X.shape)
        np.testing.assert_array_equal(copies[0], X)
        assert (copies[1:] - X).std() == pytest.approx(0.8, rel=0.05)
        expected = summary(np.array([function(copy) for copy in copies]))
        np.testing.assert_allclose(tta.predict(X).value, expected, atol=1e-12)


def test_uniform_noise_is_bounded(rng, record):
    X = np.column_stack([rng.normal(size=500), rng.uniform(100, 101, 500)])
    noise = candidates(views.Feature(1, distribution="uniform", noise="independent"), X, record) - X
    assert np.abs(noise / X.std(axis=0)).max() == pytest.approx(3**0.5, abs=0.01)


def test_local_noise_has_the_shape_of_the_nearby_rows(rng, record):
    X = np.vstack(
        [rng.normal(size=(400, 2)) * [1, 0.01], rng.normal(size=(400, 2)) * [0.01, 1] + 3]
    )
    spread = candidates(views.Local(1, regions=2), X, record, np.array([[0.0, 0], [3, 3]])).std(
        axis=0
    )
    assert spread[0, 0] > 5 * spread[0, 1] and spread[1, 1] > 5 * spread[1, 0]


def test_focus_fades_only_what_the_model_ignores(rng, record):
    X = rng.normal(size=(2000, 4))
    (focused,) = candidates(views.Focus(0, threshold=0.05, regions=1), X, record)
    assert np.abs(focused[:, 0] - X[:, 0]).max() < 0.1 and focused[:, 1:].std() < 0.1


def test_a_bare_function_gets_passes_only_if_it_draws(regression, tree):
    X = regression[0][0]
    tta = GTTA(tree, views=[lambda batch, rng: batch * 1.01, jitter]).fit(X)
    assert [step.view.n for step in tta.plan_.mixture.steps] == [1, 8]
    with pytest.raises(ValueError, match="must keep the shape"):
        GTTA(tree, views=lambda batch, rng: batch[:, 1:]).fit(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: views.Subspace(-1),
        lambda: views.Subspace(float("nan")),
        lambda: views.Subspace(0.1, schedule="linear"),
        lambda: views.Rank(n=10**9),
        lambda: views.Local(space="log"),
        lambda: GTTA(abs, budget=0),
        lambda: GTTA(abs, task="ranking"),
    ],
)
def test_bad_settings_are_refused_at_once(make):
    with pytest.raises(ValueError, match=r"must be|not known"):
        make()
