"""What a scikit-learn model was trained for, through any pipelines, searches and wrappers."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from gtta.core.objective import Objective
from gtta.models.adapter import comes_from
from gtta.tabular.models import booster_objectives
from gtta.tabular.models.sklearn_parts import has_threshold, inner_step, members, steps_with_columns

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# By an estimator's `loss`, or else its `criterion`. Any other is judged by squared loss: that is
# the Gini criterion, and a margin or a leaf of one class has no probability for log loss to score.
_BY_SETTING = {
    **{"absolute_error": "absolute", "epsilon_insensitive": "absolute"},
    **{name: name for name in ("quantile", "huber", "poisson", "gamma", "log_loss")},
}
_BY_CLASS = {
    **{"QuantileRegressor": "quantile", "HuberRegressor": "huber", "TweedieRegressor": "tweedie"},
    **{"PoissonRegressor": "poisson", "GammaRegressor": "gamma"},
    **dict.fromkeys(["SVR", "NuSVR"], "absolute"),
    **dict.fromkeys(["LogisticRegression", "LogisticRegressionCV", "MLPClassifier"], "log_loss"),
}
_BINARY_PARTS = ("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier")
_ENCODING = ("VotingClassifier", "BaggingClassifier", "StackingClassifier", *_BINARY_PARTS)


def objective_of(model: "BaseEstimator", columns: list[Hashable]) -> Objective:
    """`columns` are those that the model takes."""
    monotone, missing = list[Hashable](), dict[Hashable, float]()
    for step, own in steps_with_columns(model, columns):
        monotone += [own[place] for place in _monotone(step) if place < len(own)]
        if (marker := _marker(step)) is not None:
            missing |= dict.fromkeys(own, marker)
    # None stands for a column that a step has made.
    missing.pop(None, None)
    monotone = [column for column in monotone if column is not None]
    return replace(_of(model), monotone=monotone or None, missing=missing or None)


def threshold_of(wrapper: "BaseEstimator") -> tuple[Objective, bool]:
    """With the class that it is for, and whether it was set on the decision function."""
    asked = wrapper.response_method
    names = ["predict_proba", "decision_function"] if asked == "auto" else np.ravel(asked).tolist()
    on_logits = next(filter(partial(hasattr, wrapper), names)) == "decision_function"
    if hasattr(wrapper, "best_threshold_"):
        threshold, positive = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        threshold, positive = wrapper.threshold, wrapper.pos_label
    threshold = 0.5 if isinstance(threshold, str) else expit(threshold) if on_logits else threshold
    is_first = positive is not None and positive == wrapper.classes_[0]
    return Objective(threshold=float(threshold), positive=positive if is_first else None), on_logits


def _of(model: "BaseEstimator") -> Objective:
    if (own := booster_objectives.objective_of(model)) is not None:
        return own
    if (inner := inner_step(model)) is not None:
        found = _of(inner)
        if has_threshold(model):
            return replace(found, positive=None).updated(threshold_of(model)[0])
        return _linked(found, model.transformer_) if hasattr(model, "regressor_") else found
    if hasattr(model, "final_estimator_"):
        return _decoded(model, _of(model.final_estimator_))
    if hasattr(model, "calibrated_classifiers_"):  # which undoes any class weights
        return Objective("log_loss" if model.method == "sigmoid" else "squared")
    if parts := list(map(_of, members(model))):
        return _of_members(model, [_decoded(model, part) for part in parts])
    if not comes_from(model, "sklearn") or not any(_sklearn_classes(model)):
        return Objective()
    weights = getattr(model, "class_weight", None)
    weights = "balanced" if isinstance(weights, str) else weights
    return replace(_loss(model), class_weights=None if isinstance(weights, list) else weights)


def _sklearn_classes(model: "BaseEstimator") -> Iterator[str]:
    """The names of the estimators of scikit-learn that it derives from, without mere bases."""
    for kind in type(model).__mro__:
        if kind.__module__.startswith("sklearn.") and hasattr(kind, "fit"):
            yield kind.__name__


def _decoded(model: "BaseEstimator", part: Objective) -> Objective:
    """Most ensembles give their members each label's place, and not the label."""
    if not set(_ENCODING) & set(_sklearn_classes(model)):
        return part
    weights, labels = part.class_weights, model.classes_.tolist()
    if isinstance(weights, dict):
        weights = {labels[int(place)]: weight for place, weight in weights.items()}
    return replace(part, class_weights=weights, positive=None)


def _of_members(model: "BaseEstimator", parts: list[Objective]) -> Objective:
    if not {"MultiOutputClassifier", "ClassifierChain"} & set(_sklearn_classes(model)):
        # Only their scores are used.
        parts = [replace(part, threshold=None, positive=None) for part in parts]
    elif len({(part.threshold, part.positive) for part in parts}) > 1:
        raise ValueError("This model has another threshold for each target. Wrap each on its own.")
    if set(_BINARY_PARTS) & set(_sklearn_classes(model)) and len(parts) > 1:
        # Weights of "one" and "the rest" are not the classes' own.
        parts = [replace(x, class_weights=x.class_weights and "balanced") for x in parts]
    return Objective.common(parts)


def _loss(model: "BaseEstimator") -> Objective:
    setting = getattr(model, "loss", None) or getattr(model, "criterion", None)
    is_tree = not hasattr(model, "loss") and hasattr(model, "classes_")
    by_setting = "squared" if is_tree else _BY_SETTING.get(str(setting), "squared")
    loss = next(filter(None, map(_BY_CLASS.get, _sklearn_classes(model))), by_setting)
    if loss == "quantile":
        return Objective(loss, quantiles=getattr(model, "quantile", None) or model.alpha)
    if loss == "huber":
        if hasattr(model, "_loss"):  # gradient boosting sets it anew in each round
            return Objective(loss, delta=float(model._loss.closs.delta) or 1e-9)
        return Objective(loss, delta=float(model.epsilon * getattr(model, "scale_", 1)) or 1e-9)
    if loss == "tweedie":
        if 1 <= model.power <= 2:
            return Objective(loss, power=float(model.power))
        return Objective(f"Tweedie with a power of {model.power:g}" if model.power else "squared")
    return Objective(loss)


def _linked(inner: Objective, transformer: "BaseEstimator") -> Objective:
    """The objective of a model whose targets were transformed."""
    grid = np.tile(np.linspace(0.1, 0.9, 5)[:, None], transformer.n_features_in_)
    steps = np.diff(np.reshape(transformer.inverse_transform(grid), grid.shape), axis=0)
    sign = -1 if inner.quantiles and (steps < 0).all() else 1
    if sign < 0:  # a high quantile of the negated target is a low one of the target
        inner = replace(inner, quantiles=np.round(1 - np.array(inner.quantiles), 12))
    has_no_scale = inner.loss in (None, "squared", "absolute", "quantile")
    if has_no_scale and np.allclose(steps, steps[0], 1e-6, 0):  # a straight line
        return inner
    return replace(inner, link=partial(_transformed, transformer, sign))


def _transformed(transformer: "BaseEstimator", sign: int, y: np.ndarray) -> np.ndarray:
    rows = y.reshape(-1, transformer.n_features_in_)
    return sign * np.reshape(transformer.transform(rows), y.shape)


def _monotone(step: "BaseEstimator") -> list[int]:
    if (own := booster_objectives.objective_of(step)) is not None:
        return list(own.monotone or ())
    signs = getattr(step, "monotonic_cst", None)
    if isinstance(signs, dict):
        signs = [signs.get(name, 0) for name in step.feature_names_in_]
    return [] if signs is None else np.flatnonzero(signs).tolist()


def _marker(step: "BaseEstimator") -> float | None:
    if (own := booster_objectives.objective_of(step)) is not None:
        return own.missing
    marker = getattr(step, "missing_values", None)
    return (
        float(marker) if isinstance(marker, int | float | np.number) and marker == marker else None
    )
