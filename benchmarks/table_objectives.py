"""Models that were trained for something other than squared error, judged by just that.

Each objective is scored here by scikit-learn, with no help from gtta.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from common import show
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.class_weight import compute_sample_weight
from table_models import HOUSE_PRICES, Table

from gtta import GTTA

# The search was developed on the first three of each, and the rest were set aside.
REGRESSION = ("house8l", "abalone", "cpu_act", "cal_housing", "wine_quality_white", HOUSE_PRICES)
BINARY = ("adult", "phoneme", "german_credit", "mammography", "spambase", "credit_a")
DEVELOPMENT = {*REGRESSION[:3], *BINARY[:3]}
_QUERY, _RESAMPLES, _LEVELS = 10, 200, (0.1, 0.5, 0.9)

Score = Callable[[np.ndarray, np.ndarray], float]  # of labels and outputs; lower is better


@dataclass(frozen=True)
class Kind:
    tables: tuple[str, ...]
    train: Callable[[pd.DataFrame, np.ndarray, int], Any]
    score: Score


def _regressor(**settings: Any) -> Callable[..., Any]:
    return lambda X, y, seed: _light(lightgbm.LGBMRegressor, seed, **settings).fit(X, y)


def _classifier(**settings: Any) -> Callable[..., Any]:
    return lambda X, y, seed: _light(lightgbm.LGBMClassifier, seed, **settings).fit(X, y)


def _light(kind: type, seed: int, **settings: Any) -> Any:
    return kind(random_state=seed, verbose=-1, n_jobs=1, **settings)


def _quantiles(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    from xgboost import XGBRegressor

    settings = {"learning_rate": 0.1, "enable_categorical": True, "n_jobs": 1}
    return XGBRegressor(objective="reg:quantileerror", quantile_alpha=_LEVELS, **settings).fit(X, y)


def _monotone(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    """In the column that goes most with the target."""
    correlations = X.select_dtypes("number").corrwith(pd.Series(y, X.index))
    column = correlations.abs().idxmax()
    signs = [int(np.sign(correlations[column])) * (name == column) for name in X]
    return _regressor(monotone_constraints=signs)(X, y, seed)


def _with_marker(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(missing=-999, enable_categorical=True, n_jobs=1).fit(X, y)


def _of_logs(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    inner = _light(lightgbm.LGBMRegressor, seed)
    return TransformedTargetRegressor(inner, func=np.log1p, inverse_func=np.expm1).fit(X, y)


def _ranker(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    return _light(lightgbm.LGBMRanker, seed).fit(X, y, group=[_QUERY] * (len(y) // _QUERY))


def _thresholded(X: pd.DataFrame, y: np.ndarray, seed: int) -> Any:
    return FixedThresholdClassifier(_light(lightgbm.LGBMClassifier, seed), threshold=0.15).fit(X, y)


def _pinball(y: np.ndarray, outputs: np.ndarray) -> float:
    each = zip(outputs.T, _LEVELS, strict=True)
    return np.mean([metrics.mean_pinball_loss(y, own, alpha=level) for own, level in each])


def _balanced(y: np.ndarray, outputs: np.ndarray) -> float:
    return metrics.log_loss(y, outputs, sample_weight=compute_sample_weight("balanced", y))


def _misranked(y: np.ndarray, outputs: np.ndarray) -> float:
    return 1 - metrics.ndcg_score(y.reshape(-1, _QUERY), outputs.reshape(-1, _QUERY))


KINDS = {
    "squared": Kind(REGRESSION, _regressor(), metrics.mean_squared_error),
    "absolute": Kind(REGRESSION, _regressor(objective="l1"), metrics.mean_absolute_error),
    "quantile 0.9": Kind(
        REGRESSION,
        _regressor(objective="quantile", alpha=0.9),
        lambda y, outputs: metrics.mean_pinball_loss(y, outputs, alpha=0.9),
    ),
    "three quantiles": Kind(REGRESSION, _quantiles, _pinball),
    "Poisson": Kind(REGRESSION, _regressor(objective="poisson"), metrics.mean_poisson_deviance),
    "Tweedie": Kind(
        REGRESSION,
        _regressor(objective="tweedie"),
        lambda y, outputs: metrics.mean_tweedie_deviance(y, outputs, power=1.5),
    ),
    "log link": Kind(REGRESSION, _of_logs, metrics.mean_squared_log_error),
    "monotone": Kind(REGRESSION, _monotone, metrics.mean_squared_error),
    "marker": Kind(REGRESSION, _with_marker, metrics.mean_squared_error),
    "ranking": Kind(REGRESSION, _ranker, _misranked),
    "log loss": Kind(BINARY, _classifier(), metrics.log_loss),
    "class weights": Kind(BINARY, _classifier(class_weight="balanced"), _balanced),
    "threshold": Kind(BINARY, _thresholded, metrics.log_loss),
}


def _prepared(table: Table, kind: str, seed: int) -> Table:
    X, y = table.X, np.exp(table.y) if table.name == HOUSE_PRICES else table.y
    if table.task == "classification":
        y = (y == pd.Series(y).value_counts().index[-1]).astype(int)  # the rarer class is positive
    elif kind == "ranking":
        y = pd.qcut(y, 5, labels=False, duplicates="drop")
    elif kind == "marker":
        numbers = X.select_dtypes("number")
        gaps = np.random.default_rng(seed).random(numbers.shape) < 0.1
        X = X.assign(**numbers.mask(gaps, -999))
    return Table(table.name, table.task, X, y)


def jobs(tables: Sequence[Table], seeds: Sequence[int], quick: bool) -> list[tuple[Any, ...]]:
    if quick:
        framed = [replace(table, X=pd.DataFrame(table.X).add_prefix("x")) for table in tables]
        return [(framed[0], "class weights", seeds[0]), (framed[1], "quantile 0.9", seeds[0])]
    each = product(KINDS.items(), tables, seeds)
    return [(table, name, seed) for (name, kind), table, seed in each if table.name in kind.tables]


def score_objective(table: Table, name: str, seed: int) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")
    kind, unit = KINDS[name], _QUERY if name == "ranking" else 1
    parts = _prepared(table, name, seed).split(seed)
    # The rows are in a random order, so each run of ten makes a query.
    train, (X_val, y_val), (X, y) = ([x[: len(x) // unit * unit] for x in part] for part in parts)
    model = kind.train(*train, seed)
    tta = GTTA(model, seed=seed).fit(train[0])
    report = tta.tune(X_val, y_val, groups=np.arange(len(y_val)) // unit).report_
    classify, found = table.task == "classification", tta.predict(X)
    plain = model.predict_proba(X) if classify else model.predict(X)

    def change(rows: np.ndarray) -> float:
        return 100 * (kind.score(y[rows], found.mean[rows]) / kind.score(y[rows], plain[rows]) - 1)

    units, rng = np.arange(len(y)).reshape(-1, unit), np.random.default_rng(seed)
    resamples = (rng.choice(units, len(units)).ravel() for _ in range(_RESAMPLES))
    row = {"kind": name, "set": table.name, "seed": seed, "verdict": report.verdict}
    row |= {"change": change(units.ravel()), "error": np.std(list(map(change, resamples)))}
    if classify:
        for label in ("recall", "precision"):
            score = getattr(metrics, f"{label}_score")
            row[label] = 100 * (score(y, found.value) - score(y, model.predict(X)))
    return [row | {"passes": found.passes.mean(), "trade": bool(report.trades)}]


def summarise(runs: pd.DataFrame) -> None:
    runs = runs.assign(helps=runs.verdict == "helps", worse=runs.change > 2 * runs.error)
    runs = runs.assign(wrong=runs.helps & runs.worse, aside=~runs.set.isin(DEVELOPMENT))
    by_kind = runs.groupby("kind", sort=False)
    medians = runs.pivot_table("change", "kind", "aside", "median", sort=False)
    table = pd.concat(
        [
            by_kind.change.agg(["size", "median", "max"]),
            medians.rename(columns={False: "development", True: "set aside"}),
            by_kind[["helps", "wrong", "worse", "trade"]].sum(),
            by_kind[["passes", *{"recall", "precision"} & set(runs)]].mean(),
        ],
        axis=1,
    )
    show("Change in the model's own objective on test data (%), and the verdicts", table)
