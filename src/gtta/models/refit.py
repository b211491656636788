"""Refits scikit-learn's estimators and the boosters, with nearly the settings that they had."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from gtta.models import boosters
from gtta.models.base import comes_from
from gtta.models.sklearn import unwrap

# The teacher's outputs hold their effect already. None of the rest has rows to stop early on.
_NEUTRAL = {
    **{"class_weight": None, "scale_pos_weight": 1, "is_unbalance": False, "warm_start": False},
    **dict.fromkeys(["early_stopping_rounds", "early_stopping_round", "callbacks"]),
}
_XGBOOST, _LIGHTGBM = (
    {"max_depth": 6, "learning_rate": 0.3},
    {"num_leaves": 31, "learning_rate": 0.1},
)
_LEVELS = 32  # to which the chances of several targets are rounded
_LEAST_CHANCE = 0.003  # of a class, for which a row is repeated


def can_refit(model: Any) -> bool:
    is_booster = any(comes_from(model, name) for name in ("lightgbm", "xgboost", "catboost"))
    return is_booster or (hasattr(model, "fit") and hasattr(model, "get_params"))


def refit(
    model: Any,
    table: Callable[[np.ndarray], Any],
    targets: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray | None,
    seed: int,
) -> Any:
    """A new model. `table` gives rows of the inputs. With `classes`, targets are probabilities."""
    fit, takes_weights = _fitter(model)
    rng, rows = np.random.default_rng(seed), np.arange(len(targets))
    if classes is not None and targets.ndim == 2:
        # A soft label becomes a row for each likely class, and no class is lost.
        rows, codes = np.nonzero((targets > _LEAST_CHANCE) | (targets == targets.max(axis=0)))
        y, mass = classes[codes], (targets * weights)[rows, codes] + 1e-9
    else:
        y, mass = targets, weights.reshape(len(rows), -1).mean(axis=1)
        if classes is not None:
            rows, codes, shares = _joint_labels(targets)
            y, mass = classes[codes], mass[rows] * shares
    if not takes_weights:
        # One draw from each equal stretch of the weight, which is more even than chance.
        places = (np.arange(len(targets)) + rng.random(len(targets))) / len(targets)
        ends = np.cumsum(mass) / mass.sum()
        times = np.bincount(np.searchsorted(ends[:-1], places), minlength=len(mass))
        if classes is not None and y.ndim == 1:
            times[[np.argmax(mass * (y == label)) for label in classes]] |= 1
        rows, y = rows.repeat(times), y.repeat(times, axis=0)
    return fit(table(rows), y, mass * len(targets) / mass.sum() if takes_weights else None)


def _joint_labels(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, labels for all targets at once, and shares that add up to each target's chances."""
    levels, below = (np.arange(_LEVELS) + 0.5) / _LEVELS, targets.cumsum(axis=1)[:, :-1]
    codes = np.stack([(below < level).sum(axis=1, dtype=np.uint16) for level in levels], axis=1)
    is_new = np.ones(codes.shape[:2], bool)
    is_new[:, 1:] = (codes[:, 1:] != codes[:, :-1]).any(axis=2)
    shares = np.diff(np.flatnonzero(is_new), append=is_new.size) / _LEVELS
    return np.nonzero(is_new)[0], codes[is_new], shares


def _roomier(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A booster's trees, two levels deeper. A mean of passes has more detail, and no noise."""
    own = dict(defaults) | {name: x for name, x in settings.items() if x is not None}
    if not isinstance(own.get("learning_rate"), float):
        return {}
    leaves = {
        name: 4 * own[name]
        for name in ("num_leaves", "max_leaf_nodes", "max_leaves")
        if own.get(name)
    }
    depth = {"max_depth": own["max_depth"] + 2} if own.get("max_depth", 0) > 0 else {}
    rate = own["learning_rate"]
    return (leaves | depth) and leaves | depth | {"learning_rate": max(rate, min(1.5 * rate, 0.3))}


def _fitter(model: Any) -> tuple[Callable[[Any, Any, Any], Any], bool]:
    if comes_from(model, "catboost"):
        return lambda *data: _catboost(model, *data), True
    if not hasattr(model, "fit"):
        booster = _lightgbm if comes_from(model, "lightgbm") else _xgboost
        return lambda *data: booster(model, *data), True
    from sklearn.utils.validation import has_fit_parameter

    model = last = unwrap(model, targets=False)
    while (inner := _fitted_inner(last)) is not None:
        last = inner
    within = getattr(last, "estimator", None)
    within = within if hasattr(within, "fit") else last
    return lambda *data: _estimator(model, *data), all(
        has_fit_parameter(x, "sample_weight") for x in (last, within)
    )


def _fitted_inner(model: Any) -> Any:
    """The last step of a fitted pipeline, or the regressor behind a change of targets."""
    is_pipeline = hasattr(model, "steps") and model.__sklearn_is_fitted__()
    inner = model.steps[-1][1] if is_pipeline else getattr(model, "regressor_", None)
    return unwrap(inner, targets=False)


def _estimator(model: Any, X: Any, y: Any, weights: Any) -> Any:
    """Fitted steps before the last one stay, since rows that stand for soft labels mislead them."""
    from sklearn import clone

    if (inner := _fitted_inner(model)) is not None:
        fresh = deepcopy(model)
        if hasattr(model, "steps"):
            X = model[:-1].transform(X) if len(model) > 1 else X
            fresh.steps[-1] = model.steps[-1][0], _estimator(inner, X, y, weights)
        else:
            changed = np.reshape(model.transformer_.transform(y.reshape(len(y), -1)), y.shape)
            fresh.regressor_ = _estimator(inner, X, changed, weights)
        return fresh
    fresh, options = clone(model), {} if weights is None else {"sample_weight": weights}
    names = {key: key.rpartition("__")[2] for key, x in fresh.get_params().items() if x is not None}
    changes = {key: _NEUTRAL[name] for key, name in names.items() if name in _NEUTRAL}
    changes |= _roomier(fresh.get_params(), _XGBOOST if comes_from(model, "xgboost") else {})
    if isinstance(getattr(model, "max_samples", None), int):  # a count that suited fewer rows
        changes["max_samples"] = 1.0
    if rounds := _rounds(model):
        changes["n_estimators"] = rounds
    if hasattr(model, "booster_") and (needs := boosters.needs_of(model)) and needs.categorical:
        options["categorical_feature"] = sorted(needs.categorical)
    return fresh.set_params(**changes).fit(X, y, **options)


def _rounds(model: Any) -> int | None:
    """Of a booster that stopped early."""
    if comes_from(model, "xgboost") and hasattr(model, "best_iteration"):
        return model.best_iteration + 1
    return getattr(model, "best_iteration_", None) if comes_from(model, "lightgbm") else None


def _lightgbm(model: Any, X: Any, y: Any, weights: Any) -> Any:
    import lightgbm

    dropped = {*_NEUTRAL, "num_iterations", "categorical_feature", "categorical_column"}
    settings = {key: value for key, value in model.params.items() if key not in dropped}
    categorical = sorted(boosters.LightGBMBooster(model).needs.categorical)  # type: ignore[type-var]
    rows = lightgbm.Dataset(X, y, weight=weights, categorical_feature=categorical)
    rounds = model.best_iteration if model.best_iteration > 0 else model.current_iteration()
    return lightgbm.train(settings | _roomier(settings, _LIGHTGBM), rows, rounds)


def _xgboost(model: Any, X: Any, y: Any, weights: Any) -> Any:
    import xgboost

    kinds = model.feature_types if isinstance(X, np.ndarray) else None
    rows = xgboost.DMatrix(X, y, weight=weights, enable_categorical=True, feature_types=kinds)
    saved = json.loads(model.save_config())["learner"]
    booster, objective = saved["gradient_booster"], saved["objective"]
    settings = {"objective": objective.pop("name"), "booster": booster["name"], "verbosity": 0}
    for part in (*objective.values(), booster.get("gbtree", booster).get("tree_train_param", {})):
        settings |= part if isinstance(part, dict) else {}
    settings = {k: x for k, x in settings.items() if k not in _NEUTRAL and x not in ("()", "")}
    if "eta" in settings:
        own = {"max_depth": int(settings["max_depth"]), "learning_rate": float(settings.pop("eta"))}
        settings |= own | _roomier(own, {})
    return xgboost.train(settings, rows, model.num_boosted_rounds())


def _catboost(model: Any, X: Any, y: Any, weights: Any) -> Any:
    dropped = {*_NEUTRAL, "class_weights", "auto_class_weights", "use_best_model", "od_wait"}
    settings = {k: x for k, x in deepcopy(model.get_params()).items() if k not in dropped}
    fresh = type(model)(settings) if type(model).__name__ == "CatBoost" else type(model)(**settings)
    categorical = model.get_cat_feature_indices() if model.is_fitted() else None
    return fresh.set_params(allow_writing_files=False).fit(
        X, y, cat_features=settings.get("cat_features", categorical), sample_weight=weights
    )
