"""What a LightGBM, XGBoost or CatBoost model was trained for. Columns are given by position."""

import json
import re
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy.special import expit

from gtta.core.objective import LOSSES, Objective
from gtta.models.adapter import comes_from

if TYPE_CHECKING:
    import catboost
    import lightgbm
    import xgboost
    from sklearn.base import BaseEstimator

Model: TypeAlias = "BaseEstimator | lightgbm.Booster | xgboost.Booster | catboost.CatBoost"
_LIGHTGBM = {
    **{"regression": "squared", "regression_l1": "absolute"},
    **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie")},
    **dict.fromkeys(["binary", "cross_entropy", "multiclass", "multiclassova"], "log_loss"),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], "ranking"),
}
_XGBOOST = {
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror"], "squared"),
    **{"reg:absoluteerror": "absolute", "reg:pseudohubererror": "huber", "binary:hinge": "squared"},
    **{"reg:quantileerror": "quantile", "count:poisson": "poisson"},
    **{"reg:gamma": "gamma", "reg:tweedie": "tweedie"},
    **dict.fromkeys(["binary:logistic", "binary:logitraw", "reg:logistic"], "log_loss"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "log_loss"),
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], "ranking"),
}
_CATBOOST = {
    **dict.fromkeys(["RMSE", "MultiRMSE", "MultiRMSEWithMissingValues"], "squared"),
    **{"MAE": "absolute", "Huber": "huber", "Poisson": "poisson", "Tweedie": "tweedie"},
    **dict.fromkeys(["Quantile", "MultiQuantile"], "quantile"),
    **dict.fromkeys(["Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"], "log_loss"),
    **dict.fromkeys(["MultiLogloss", "MultiCrossEntropy", "Focal"], "log_loss"),
    **dict.fromkeys(["YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise"], "ranking"),
    **dict.fromkeys(["LambdaMart", "StochasticRank", "StochasticFilter"], "ranking"),
    **dict.fromkeys(["QueryRMSE", "QuerySoftMax", "QueryCrossEntropy"], "ranking"),
}
_CUSTOM = "a function of your own"
_LEAST_SPLITS = 8  # so many agree by chance about once in a hundred
_SCREENED_ROUNDS = 10  # read first, since they may already show that no column is monotone


def objective_of(model: Model) -> Objective | None:
    """Of a booster, or of a scikit-learn estimator around one. None for any other model."""
    readers = {"lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost}
    return next((read(model) for name, read in readers.items() if comes_from(model, name)), None)


def _with_loss(loss: str, parameters: dict[str, Any], **others: Any) -> Objective:
    """`parameters` holds that of each loss that has one. What is empty in `others` is left out."""
    own = {name: parameters[loss]} if (name := LOSSES.get(loss)) else {}
    return Objective(loss, **own, **{k: x for k, x in others.items() if x or x == 0})


def _scaled(weights: Any, positive: float, classes: Any = None) -> Any:
    """Class weights, with the second class's multiplied."""
    if positive == 1 or isinstance(weights, str):
        return weights
    first, second = [weights.get(label, 1) for label in classes] if weights else (1, 1)
    return float(first), float(second * positive)


def _lightgbm(model: Model) -> Objective:
    text = getattr(model, "booster_", model).model_to_string(num_iteration=1)
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    found = re.search(r"^objective=(.*)$", text, re.MULTILINE)
    name, *flags = found[1].split() if found else ["custom"]
    alpha, weights = float(settings.get("alpha", 0.9)), getattr(model, "class_weight", None)
    if name in ("binary", "multiclassova") and settings.get("is_unbalance") == "1":
        weights = "balanced"
    if name == "binary":
        positive = float(settings.get("scale_pos_weight", 1))
        weights = _scaled(weights, positive, getattr(model, "classes_", None))
    power, loss = float(settings.get("tweedie_variance_power", 1.5)), _LIGHTGBM.get(name, name)
    return _with_loss(
        _CUSTOM if name == "custom" else loss,
        {"quantile": alpha, "huber": alpha, "tweedie": power},
        link="sqrt" if "sqrt" in flags else None,
        class_weights=weights if loss == "log_loss" else None,
        monotone=list(_signs(settings.get("monotone_constraints", ""))),
        missing=0.0 if settings.get("zero_as_missing") == "1" else None,
    )


def _signs(listed: str) -> dict[int, int]:
    signs = enumerate(map(int, re.findall(r"-?\d+", listed)))
    return {place: sign for place, sign in signs if sign}


def xgboost_booster(model: Model) -> "xgboost.Booster":
    return model.get_booster() if hasattr(model, "get_booster") else model


def xgboost_config(booster: "xgboost.Booster") -> dict[str, Any]:
    return json.loads(booster.save_config())["learner"]


def _xgboost(model: Model) -> Objective:
    saved = xgboost_config(booster := xgboost_booster(model))["objective"]
    name = saved.pop("name")
    own = {k: x for part in saved.values() if isinstance(part, dict) for k, x in part.items()}
    # It prints single precision, in which 0.9 is 0.899999976.
    numbers = {
        key: [float(f"{float(x):.6g}") for x in re.findall(r"[\d.]+(?:E-?\d+)?", own.get(key, "1"))]
        for key in ("quantile_alpha", "huber_slope", "tweedie_variance_power", "scale_pos_weight")
    }
    marker, (positive,) = getattr(model, "missing", None), numbers["scale_pos_weight"]
    return _with_loss(
        _CUSTOM if callable(getattr(model, "objective", None)) else _XGBOOST.get(name, name),
        {
            "quantile": numbers["quantile_alpha"],
            "huber": numbers["huber_slope"][0],
            "tweedie": numbers["tweedie_variance_power"][0],
        },
        link="log1p" if name == "reg:squaredlogerror" else None,
        class_weights=_scaled(None, positive) if "logi" in name else None,
        threshold=float(expit(0.5)) if gives_margins(model) else None,  # it compares them with 0.5
        monotone=list(xgboost_signs(booster)),
        missing=None if marker is None or np.isnan(marker) else float(marker),
    )


def gives_margins(model: Model) -> bool:
    """Whether its `predict_proba` has logits in the second column."""
    is_classifier = comes_from(model, "xgboost") and hasattr(model, "predict_proba")
    return is_classifier and model.objective == "binary:logitraw"


def xgboost_signs(booster: "xgboost.Booster") -> dict[int, int]:
    """Its monotone constraints. A file does not hold those, so there the trees must show them."""
    saved = xgboost_config(booster)["gradient_booster"]
    if saved["name"] == "gblinear":
        return {}
    settings = saved.get("gbtree", saved)["tree_train_param"]
    if stated := _signs(settings["monotone_constraints"]):
        return stated
    if booster.num_boosted_rounds() > _SCREENED_ROUNDS:
        first = _directions(booster[:_SCREENED_ROUNDS])
        if len(first) == booster.num_features() and all(0 in own for own in first.values()):
            return {}
    found = _directions(booster).items()
    return {place: own[0] for place, own in found if abs(sum(own)) == len(own) >= _LEAST_SPLITS}


def _directions(booster: "xgboost.Booster") -> dict[int, list[int]]:
    """By column, at each split: 1 if all leaves on the right are higher, -1 if lower, or 0."""
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    found: dict[int, list[int]] = {}
    for tree in saved.get("gbtree", saved)["model"]["trees"]:
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            return {}
        low, high = list(tree["split_conditions"]), list(tree["split_conditions"])  # of leaves
        for node in reversed(range(len(low))):  # children come after their parent
            if (left := tree["left_children"][node]) > 0:
                right = tree["right_children"][node]
                sign = (high[left] <= low[right]) - (low[left] >= high[right])
                if sign or low[left] != high[right] or high[left] != low[right]:
                    found.setdefault(tree["split_indices"][node], []).append(sign)
                low[node], high[node] = min(low[left], low[right]), max(high[left], high[right])
    return found


def catboost_loss(model: "catboost.CatBoost") -> tuple[str, dict[str, str]]:
    name, _, listed = model.get_all_params()["loss_function"].partition(":")
    return name, dict(part.split("=") for part in listed.split(";") if part)


def _catboost(model: "catboost.CatBoost") -> Objective:
    settings, (name, own) = model.get_all_params(), catboost_loss(model)
    threshold = float(dict(model.get_metadata()).get("binclass_probability_threshold", 0.5))
    signs = settings.get("monotone_constraints") or {}
    # Its classes may be in any order, where those of other models are sorted.
    classes, weights = np.asarray(model.classes_).tolist(), settings.get("class_weights")
    is_reversed = len(classes) == 2 and classes != sorted(classes) and threshold == 0.5
    return _with_loss(
        _CUSTOM if name.startswith("PythonUserDefined") else _CATBOOST.get(name, name),
        {
            "quantile": [float(level) for level in own.get("alpha", "0.5").split(",")],
            "huber": float(own.get("delta", 1)),
            "tweedie": float(own.get("variance_power", 1.5)),
        },
        class_weights=dict(zip(classes, weights or (), strict=False)) or weights,
        positive=classes[0] if is_reversed else None,
        threshold=None if threshold == 0.5 else threshold,
        monotone=[int(place) for place, sign in signs.items() if sign],
    )
