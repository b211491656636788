"""Tables that must come out right."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from gtta import GTTA, views

NOISE = views.Feature(0.5)


def candidates_of(model, X, **options):
    tta = GTTA(model, "regression", views=options.pop("views", NOISE), **options).fit(X)
    (candidates,) = model.during(lambda: tta.predict(X))
    return candidates


def test_columns_are_matched_by_name(frame, rng):
    def model(X):
        return X.to_numpy()[:, 0] - X.to_numpy()[:, 1]

    X = frame({"a": rng.uniform(0, 6, 200), "b": rng.uniform(0, 6, 200)})
    tta = GTTA(model, "regression").fit(X)
    assert tta.predict(frame({"extra": ["x"], "b": [1], "a": [5]})).value == pytest.approx(
        4, abs=0.2
    )


def test_lightgbm_gets_its_columns_in_order(houses):
    X, y = houses[0][["lot area", "rooms"]], houses[1]
    model = lightgbm.LGBMRegressor(verbose=-1).fit(X, y)
    reordered = X[["rooms", "lot area"]]
    prediction = GTTA(model, views=views.Plain()).fit(reordered).predict(reordered)
    np.testing.assert_allclose(prediction.value, model.predict(X))


def test_a_missing_column_is_named_with_its_nearest(frame, rng):
    tta = GTTA(lambda X: X["x"], "regression").fit(
        frame({"LotArea": rng.random(9), "x": rng.random(9)})
    )
    with pytest.raises(ValueError, match=r"'LotArea' is missing.*has 1 of them.*'Lot Area'"):
        tta.predict(frame({"Lot Area": [1.0], "x": [1.0]}))
    with pytest.raises(ValueError, match=r"column 'x' held numbers.*row 1 holds 'many'"):
        tta.predict(frame({"LotArea": [1.0, 2.0], "x": ["1", "many"]}))


def test_a_pipeline_that_selects_by_name(pipeline_frame, rng, record):
    X = pipeline_frame({"x": rng.normal(size=60), "city": ["Oslo", "Rome", "Bern"] * 20})
    encode = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["x"]))
    model = record(make_pipeline(encode, Ridge()).fit(X, rng.normal(size=60)).predict)
    candidates = candidates_of(model, X)
    assert type(candidates) is pipeline_frame and list(candidates.columns) == ["x", "city"]
    assert list(candidates["city"]) == list(X["city"]) * NOISE.n
    assert len(set(candidates["x"])) == 60 * NOISE.n


@pytest.mark.parametrize("trained", [pd.DataFrame, pl.DataFrame])
def test_the_model_gets_the_container_that_it_was_fitted_with(trained, frame, rng, record):
    columns = {"a": rng.normal(size=30), "b": rng.normal(size=30)}
    model = record(lambda X: X["a"].to_numpy())
    tta = GTTA(model, "regression").fit(trained(columns))
    for X in (frame(columns), np.column_stack(list(columns.values()))):
        (given,) = model.during(lambda X=X: tta.predict(X))
        assert type(given) is trained and list(given.columns) == ["a", "b"]


@pytest.mark.parametrize("view", [NOISE, views.Rank(), views.Subspace(keep_residual=False)])
def test_a_gap_stays_in_its_row(rng, record, view):
    X = np.column_stack([np.r_[1, np.nan, 3, rng.uniform(0, 4, 50)], rng.normal(size=53)])
    model = record(HistGradientBoostingRegressor(max_iter=5).fit(X, rng.normal(size=53)).predict)
    tta = GTTA(model, "regression", views=view).fit(X)
    (candidates,) = model.during(lambda: tta.predict(X[:3]))
    assert (np.isnan(candidates).reshape(-1, 3, 2) == np.isnan(X[:3])).all()
    assert np.isfinite(tta.predict(X[:3]).value).all()


def test_one_hot_columns_and_flags_stay_valid(rng, record):
    X = np.column_stack([rng.normal(size=90), np.eye(3)[np.arange(90) % 3], rng.random(90) < 0.3])
    candidates = candidates_of(record(lambda X: X.sum(axis=1)), X)
    np.testing.assert_array_equal(candidates[:, 1:], np.tile(X[:, 1:], (NOISE.n, 1)))


@pytest.mark.parametrize(
    "view", [NOISE, views.Subspace(0.5), views.Rank(0.5), views.Local(0.5, regions=1)]
)
def test_noise_follows_each_columns_spread(rng, record, view):
    X = rng.normal(size=(500, 2)) * [1e6, 1e-3]
    noise = candidates_of(record(lambda X: X[:, 0]), X, views=view).reshape(-1, 500, 2) - X
    np.testing.assert_allclose(noise.std(axis=(0, 1)) / X.std(axis=0), 0.5, rtol=0.15)


def test_integers_are_sent_as_floats(rng, record, frame):
    X = frame({"count": rng.integers(-20, 20, 200)})
    counts = np.asarray(candidates_of(record(lambda X: X["count"] * 1.0), X)["count"])
    assert (counts % 1 != 0).any()
    np.testing.assert_allclose(counts.reshape(-1, 200).mean(axis=0), X["count"], atol=1e-9)


@pytest.mark.parametrize("convert", [lambda column: column, lambda column: column.astype(int)])
def test_integers_are_rounded_for_a_model_that_needs_them(rng, convert):
    X = rng.integers(0, 100, (500, 1))
    lookup = np.arange(100.0)
    tta = GTTA(lambda X: lookup[convert(X[:, 0])], "regression", views=views.Feature(0.1)).fit(X)
    prediction = tta.predict(np.array([[50], [99]]))
    assert prediction.value[0] == pytest.approx(50) and prediction.std.min() > 1


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_codes_behind_a_function_are_found_by_trying(houses, unknown):
    X, y = houses[0][["lot area", "store"]], houses[1]
    encoder = OneHotEncoder(handle_unknown=unknown)
    model = make_pipeline(make_column_transformer((encoder, [1]), remainder="passthrough"), Ridge())
    tta = GTTA(model.fit(X, y).predict, "regression").fit(X)
    assert tta.report_.to_dict()["left_alone"] == {"store": "read as codes"}


@pytest.mark.parametrize(
    "name", ["lightgbm", "booster", "catboost", "encoder", "histogram", "pipeline"]
)
def test_an_integer_that_the_model_calls_categorical_is_untouched(houses, name):
    X, y = houses[0][["lot area", "rooms", "store"]], houses[1]
    light = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1)
    reorder = make_column_transformer(("passthrough", ["store", "rooms", "lot area"]))
    encode = make_column_transformer((OneHotEncoder(), ["store"]), remainder="passthrough")
    model = {
        "lightgbm": lambda: light.fit(X, y, categorical_feature=["store"]),
        "booster": lambda: light.fit(X, y, categorical_feature=["store"]).booster_,
        "catboost": lambda: catboost.CatBoostRegressor(5, verbose=0, allow_writing_files=False).fit(
            X, y, cat_features=["store"]
        ),
        "encoder": lambda: make_pipeline(encode, Ridge()).fit(X, y),
        "histogram": lambda: HistGradientBoostingRegressor(
            max_iter=5, categorical_features=[2]
        ).fit(X, y),
        "pipeline": lambda: make_pipeline(
            reorder, HistGradientBoostingRegressor(max_iter=5, categorical_features=[0])
        ).fit(X, y),
    }[name]()
    tta = GTTA(model).fit(X)
    assert tta.report_.to_dict()["left_alone"] == {"store": "declared categorical"}
    assert tta.predict(X).std.any()


def test_kept_and_identifier_columns_are_untouched(houses, record, rng):
    X = houses[0].assign(
        store_id=houses[0].store,
        serial=rng.permutation(900),
        day=pd.date_range("2020", periods=900),
    )
    candidates = candidates_of(record(lambda X: X["lot area"]), X, keep=["store"])
    others = X.columns.difference(["lot area", "rooms", "age"])
    pd.testing.assert_frame_equal(
        candidates[others], pd.concat([X[others]] * NOISE.n, ignore_index=True)
    )
    with pytest.raises(ValueError, match=r"keep names 'stor'.*'store'"):
        GTTA(lambda X: X.rooms, "regression", keep="stor").fit(X)


@pytest.mark.parametrize("as_frame", [False, True])
def test_only_text_gives_the_plain_result(as_frame):
    texts = [f"{word} number {i}" for i, word in enumerate(["good film", "bad film"] * 30)]
    X = pd.DataFrame({"review": texts}) if as_frame else texts
    encode = (
        make_column_transformer((CountVectorizer(), "review")) if as_frame else CountVectorizer()
    )
    model = make_pipeline(encode, LogisticRegression()).fit(X, [1, 0] * 30)
    tta = GTTA(model).fit(X)
    np.testing.assert_allclose(tta.predict(X).mean, model.predict_proba(X))
    assert "nothing to perturb" in str(tta.report_)


def test_results_follow_the_rows_not_the_index(houses):
    X = houses[0].set_axis([5, 5, 2] * 300)
    tta = GTTA(lambda X: X["lot area"], "regression", views=views.Feature(0.01), batch_size=100)
    np.testing.assert_allclose(tta.fit(X).predict(X).value, X["lot area"])


def test_what_was_never_negative_stays_so(rng):
    X = np.column_stack([rng.lognormal(size=300), rng.poisson(1, 300)])
    model = make_pipeline(
        FunctionTransformer(lambda X: np.log(X + np.array([0, 1e-9]))), Ridge()
    ).fit(X, X[:, 0])
    assert np.isfinite(GTTA(model, views=views.Feature(3)).fit(X).predict(X).value).all()


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(100, 400))
    y = X[:, 0] + rng.normal(size=100)
    model = Ridge().fit(X[:40], y[:40])
    prediction = GTTA(model).fit(X[:40]).tune(X[40:], y[40:]).predict(X[40:])
    assert np.corrcoef(prediction.value, model.predict(X[40:]))[0, 1] > 0.8


def test_categories_keep_the_codes_of_training(houses):
    X = houses[0][["lot area", "city"]].astype({"city": "category"})
    tta = GTTA(lambda X: X.city.cat.codes * 1.0, "regression").fit(X)
    new = pd.DataFrame({"lot area": [1.0, 2.0], "city": ["São Paulo", "Lyon"]})
    assert (
        tta.predict(new).value.tolist()
        == tta.predict(new.astype({"city": "category"})).value.tolist()
        == [2, 1]
    )


def test_nullable_columns_and_mixed_arrays(houses):
    def model(X):
        return np.nan_to_num(np.asarray(X)[:, 2].astype(float))

    for X in (houses[0].convert_dtypes(), houses[0].to_numpy()):
        tta = GTTA(model, "regression", views=views.Feature(0.001)).fit(X)
        np.testing.assert_allclose(tta.predict(X).value, houses[0].age.fillna(0), atol=0.02)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((0, 6)), "X is empty"),
        (np.zeros(6), r"one row is X\[None\]"),
        (np.zeros((2, 5)), "5 columns, but the model takes 6"),
        (scipy.sparse.eye(6).tocsr(), "sparse matrix"),
        (None, "X is a NoneType"),
    ],
)
def test_bad_inputs_say_what_is_wrong(tree, regression, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GTTA(tree).fit(X)
    with pytest.raises((ValueError, TypeError), match=message):
        GTTA(tree).fit(regression[0][0]).predict(X)
