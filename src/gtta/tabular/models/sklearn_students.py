"""Refits scikit-learn's estimators and pipelines, with nearly the settings that they had."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gtta.models.adapter import Refitter
from gtta.tabular.containers import Table
from gtta.tabular.models import boosters
from gtta.tabular.models.sklearn_parts import has_threshold, unwrap
from gtta.tabular.models.student_settings import NEUTRAL, enlarged

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_STAGES, _STAGE_STEPS = (1, 0.5, 0.2, 0.05), 800  # shares of an MLP's own rate, and steps at each


def refitter(model: "BaseEstimator") -> Refitter:
    from sklearn.utils.validation import has_fit_parameter

    model = last = unwrap(model, fully=False)
    while (inner := _fitted_inner(last)) is not None:
        last = inner
    within = getattr(last, "estimator", None)
    within = within if hasattr(within, "fit") else last
    takes_weights = all(has_fit_parameter(x, "sample_weight") for x in (last, within))
    return Refitter(partial(_refitted, model), takes_weights)


def _fitted_inner(model: "BaseEstimator") -> "BaseEstimator | None":
    """The last step of a fitted pipeline, or the estimator behind a threshold or a link."""
    is_pipeline = hasattr(model, "steps") and model.__sklearn_is_fitted__()
    inner = model.steps[-1][1] if is_pipeline else getattr(model, "regressor_", None)
    if has_threshold(model) and hasattr(model, "classes_"):
        inner = getattr(model, "estimator_", model.estimator)
    return unwrap(inner, fully=False)


def _refitted(
    model: "BaseEstimator", X: Table, y: np.ndarray, weights: np.ndarray | None
) -> "BaseEstimator":
    """Fitted steps before the last one stay, since rows that stand for soft labels mislead them."""
    if (inner := _fitted_inner(model)) is not None:
        fresh = deepcopy(model)
        if hasattr(model, "steps"):
            X = model[:-1].transform(X) if len(model) > 1 else X
            fresh.steps[-1] = model.steps[-1][0], _refitted(inner, X, y, weights)
        elif has_threshold(model):
            fresh.estimator_ = _refitted(inner, X, y, weights)
        else:
            changed = np.reshape(model.transformer_.transform(y.reshape(len(y), -1)), y.shape)
            fresh.regressor_ = _refitted(inner, X, changed, weights)
        return fresh
    if boosters.CatBoost.accepts(model):
        return boosters.CatBoost.refitted(model, X, y, weights)
    options = {} if weights is None else {"sample_weight": weights}
    is_network = hasattr(model, "coefs_") and getattr(model, "solver", None) in ("adam", "sgd")
    return (_annealed if is_network else _anew)(model, X, y, options)


def _anew(
    model: "BaseEstimator", X: Table, y: np.ndarray, options: Mapping[str, object]
) -> "BaseEstimator":
    from sklearn import clone

    settings = (fresh := clone(model)).get_params()
    names = {key: key.rpartition("__")[2] for key, x in settings.items() if x is not None}
    changes = {key: NEUTRAL[name] for key, name in names.items() if name in NEUTRAL}
    changes |= enlarged(settings | boosters.trees_of(model), boosters.defaults_of(model))
    if isinstance(getattr(model, "max_samples", None), int):  # a count that suited fewer rows
        changes["max_samples"] = 1.0
    return fresh.set_params(**changes).fit(X, y, **options, **boosters.fit_options_of(model))


def _annealed(
    model: "BaseEstimator", X: Table, y: np.ndarray, options: Mapping[str, object]
) -> "BaseEstimator":
    """An MLP goes on from its own weights, at a falling rate. A new one would add its own noise."""
    from sklearn.exceptions import ConvergenceWarning

    fresh, batch = deepcopy(model), 200 if model.batch_size == "auto" else model.batch_size
    epochs = int(np.clip(_STAGE_STEPS * batch / len(y), 1, 25))
    fresh.set_params(warm_start=True, early_stopping=False, max_iter=epochs)
    fresh.set_params(n_iter_no_change=np.inf).best_loss_ = np.inf
    for stage, share in enumerate(_STAGES):
        fresh.set_params(learning_rate_init=share * model.learning_rate_init, random_state=stage)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fresh.fit(X, y, **options)
    return fresh.set_params(**model.get_params())
