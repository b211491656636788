"""LightGBM, XGBoost and CatBoost: their own boosters, and what their estimators know."""

import re
from abc import abstractmethod
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gtta.core.objective import Objective
from gtta.core.specs import OutputSpec
from gtta.models.adapter import Adapter, Refitter, Save, comes_from
from gtta.tabular.containers import Table
from gtta.tabular.models.booster_objectives import (
    Model,
    catboost_loss,
    objective_of,
    xgboost_booster,
    xgboost_config,
    xgboost_signs,
)
from gtta.tabular.models.student_settings import MORE_TREES, NEUTRAL, enlarged
from gtta.tabular.spec import TableSpec

if TYPE_CHECKING:
    import catboost
    import lightgbm
    import xgboost

_RAW, _CATBOOST_THRESHOLD = "RawFormulaVal", "binclass_probability_threshold"
# The `prediction_type` for each loss whose raw score is not the prediction.
_CATBOOST_FORMS = {
    **dict.fromkeys(["Poisson", "Tweedie"], "Exponent"),
    "RMSEWithUncertainty": "RMSEWithUncertainty",
}


def input_spec_of(model: Model) -> TableSpec | None:
    """What a booster, or a scikit-learn estimator around one, takes. None for any other model."""
    if comes_from(model, "lightgbm"):
        return _lightgbm_spec(getattr(model, "booster_", model))
    if comes_from(model, "xgboost"):
        return _xgboost_spec(xgboost_booster(model))
    if comes_from(model, "catboost"):
        return _spec(model.feature_names_, "{}", model.get_cat_feature_indices())
    return None


def has_several_targets(model: Model) -> bool:
    if not comes_from(model, "xgboost"):
        return False
    return int(xgboost_config(xgboost_booster(model))["learner_model_param"]["num_target"]) > 1


def defaults_of(model: Model) -> dict[str, float]:
    """Of the settings that a student changes, where the model leaves them unset."""
    if comes_from(model, "xgboost"):
        return {"max_depth": 6, "learning_rate": 0.3, "reg_lambda": 1, "n_estimators": 100}
    own = {"num_leaves": 31, "learning_rate": 0.1, "reg_lambda": 0}
    return own if comes_from(model, "lightgbm") else {}


def trees_of(model: Model) -> dict[str, int]:
    """As a setting, for an estimator that stopped early."""
    if comes_from(model, "xgboost") and hasattr(model, "best_iteration"):
        return {"n_estimators": model.best_iteration + 1}
    best = comes_from(model, "lightgbm") and getattr(model, "best_iteration_", None)
    return {"n_estimators": best} if best else {}


def fit_options_of(model: Model) -> dict[str, object]:
    spec: Any = hasattr(model, "booster_") and input_spec_of(model)
    return {"categorical_feature": sorted(spec.categorical)} if spec and spec.categorical else {}


def formats_of(model: Model) -> dict[str, Save]:
    def save(model: Model, path: str) -> None:
        getattr(model, "booster_", model).save_model(path)

    suffixes = {"lightgbm": [".txt"], "xgboost": [".json", ".ubj"], "catboost": [".cbm"]}
    return {x: save for name, own in suffixes.items() if comes_from(model, name) for x in own}


def _spec(names: list[str], unnamed: str, categorical: list[int]) -> TableSpec:
    has_names = names != [unnamed.format(place) for place in range(len(names))]
    spec = TableSpec(shape=(len(names),), categorical=frozenset(categorical))
    return replace(spec, container="frame", columns=tuple(names)) if has_names else spec


def _lightgbm_spec(booster: "lightgbm.Booster") -> TableSpec:
    text = booster.model_to_string(num_iteration=1)
    listed = re.search(r"^\[categorical_feature: ([\d,]*)\]$", text, re.MULTILINE)
    ranges = re.search(r"^feature_infos=(.*)$", text, re.MULTILINE)
    categorical = {int(place) for place in listed[1].split(",") if place} if listed else set()
    # A numeric feature is stored as "[least:most]", a categorical one as its levels.
    infos = ranges[1].split() if ranges else []
    categorical |= {place for place, info in enumerate(infos) if info[0] not in "[n"}
    # It lists the levels of every pandas category, but not whose they are: an ordered one is read
    # as a number, and a column of numbers may be declared categorical.
    known = tuple(booster.pandas_categorical or ())
    input_spec = _spec(booster.feature_name(), "Column_{}", sorted(categorical))
    is_plain = len(known) == len(categorical) and not any(
        f"[0:{len(levels) - 1}]" in infos for levels in known if len(levels) > 2
    )
    pairs = zip(sorted(categorical), known, strict=True) if is_plain else ()
    text = {place: own for place, own in pairs if _has_codes(infos[place], len(own))}
    container: Literal["array", "frame"] | None = "frame" if known else input_spec.container
    return replace(input_spec, unplaced_levels=known, text=text, container=container)


def _has_codes(info: str, count: int) -> bool:
    """Whether a feature's values could be the codes of so many levels."""
    return all(int(code) < count for code in re.findall(r"\d+", info))


def _xgboost_spec(booster: "xgboost.Booster") -> TableSpec:
    names = booster.feature_names or [f"f{place}" for place in range(booster.num_features())]
    categorical = [place for place, kind in enumerate(booster.feature_types or []) if kind == "c"]
    spec = _spec(names, "f{}", categorical)
    return replace(spec, levels=dict.fromkeys(categorical)) if booster.feature_names else spec


class Booster(Adapter):
    formats = staticmethod(formats_of)

    @classmethod
    def refitter(cls, model: Model, stated: Objective) -> Refitter:
        return Refitter(partial(cls.refitted, model), takes_weights=True)

    @staticmethod
    @abstractmethod
    def refitted(model: Model, X: Table, y: np.ndarray, weights: np.ndarray | None) -> Model: ...


class LightGBMBooster(Booster):
    @staticmethod
    def accepts(model: object) -> bool:
        return comes_from(model, "lightgbm") and hasattr(model, "model_to_string")

    def __init__(self, model: "lightgbm.Booster") -> None:
        super().__init__(model)
        self.input_spec = _lightgbm_spec(model)
        objective = objective_of(model) or Objective()
        if objective.loss == "log_loss":
            self.output_spec = OutputSpec("classification", "probabilities")
        elif model.dump_model(num_iteration=1).get("objective", "custom") != "custom":
            self.output_spec = OutputSpec("regression")
        self.output_spec = replace(self.output_spec, objective=objective)

    def __call__(self, X: Table) -> np.ndarray:
        return self.model.predict(X)

    @staticmethod
    def refitted(model: Model, X: Table, y: np.ndarray, weights: np.ndarray | None) -> Model:
        import lightgbm

        dropped = {*NEUTRAL, "num_iterations", "categorical_feature", "categorical_column"}
        settings = {key: value for key, value in model.params.items() if key not in dropped}
        categorical = sorted(_lightgbm_spec(model).categorical)  # type: ignore[type-var]
        rows = lightgbm.Dataset(X, y, weight=weights, categorical_feature=categorical)
        rounds = model.best_iteration if model.best_iteration > 0 else model.current_iteration()
        settings |= enlarged(settings, defaults_of(model))
        return lightgbm.train(settings, rows, MORE_TREES * rounds)


class XGBoostBooster(Booster):
    @staticmethod
    def accepts(model: object) -> bool:
        return comes_from(model, "xgboost") and hasattr(model, "inplace_predict")

    def __init__(self, model: "xgboost.Booster") -> None:
        super().__init__(model)
        self.input_spec = _xgboost_spec(model)
        objective = xgboost_config(model)["objective"]["name"]
        self.margins = objective.startswith(("binary:", "multi:"))
        classifier = OutputSpec("classification", "logits", multilabel=has_several_targets(model))
        output_spec = classifier if self.margins else OutputSpec("regression")
        self.output_spec = replace(output_spec, objective=objective_of(model) or Objective())
        self.missing, self.rounds = np.nan, _best_rounds(model)

    def with_objective(self, stated: Objective) -> Adapter:
        if stated.markers().keys() - {None}:
            raise ValueError(
                "An XGBoost booster has one `missing` for all columns. If it was trained with one, "
                "state that number alone. If not, name the columns that have a marker in `keep`."
            )
        other = copy(self)
        other.missing = stated.markers().get(None, self.missing)
        return other

    def as_version_1(self) -> Adapter | None:
        """All trees were used."""
        other = copy(self)
        other.rounds = 0
        return other if self.rounds else None

    def __call__(self, X: Table) -> np.ndarray:
        from xgboost import DMatrix

        kinds = self.model.feature_types if isinstance(X, np.ndarray) else None
        matrix = DMatrix(X, missing=self.missing, enable_categorical=True, feature_types=kinds)
        options = {"iteration_range": (0, self.rounds), "validate_features": False}
        return self.model.predict(matrix, output_margin=self.margins, **options)

    @classmethod
    def refitter(cls, model: Model, stated: Objective) -> Refitter:
        missing = stated.markers().get(None, np.nan)
        return Refitter(partial(cls.refitted, model, missing=missing), takes_weights=True)

    @staticmethod
    def refitted(
        model: Model, X: Table, y: np.ndarray, weights: np.ndarray | None, missing: float = np.nan
    ) -> Model:
        import xgboost

        kinds = model.feature_types if isinstance(X, np.ndarray) else None
        options = {"missing": missing, "enable_categorical": True, "feature_types": kinds}
        rows = xgboost.DMatrix(X, y, weight=weights, **options)
        saved = xgboost_config(model)
        booster, objective = saved["gradient_booster"], saved["objective"]
        settings = {"objective": objective.pop("name"), "booster": booster["name"], "verbosity": 0}
        trees = booster.get("gbtree", booster).get("tree_train_param", {})
        for part in (*objective.values(), trees):
            settings |= part if isinstance(part, dict) else {}
        settings = {k: x for k, x in settings.items() if k not in NEUTRAL and x not in ("()", "")}
        if "eta" in settings:
            rate = float(settings.pop("eta"))
            own = {"max_depth": int(settings["max_depth"]), "learning_rate": rate}
            settings |= own | enlarged(own, {"lambda": settings["lambda"], "reg_lambda": 0})
        if signs := xgboost_signs(model):
            settings["monotone_constraints"] = tuple(signs.get(i, 0) for i in range(rows.num_col()))
        rounds = _best_rounds(model) or model.num_boosted_rounds()
        return xgboost.train(settings, rows, MORE_TREES * rounds)


def _best_rounds(booster: "xgboost.Booster") -> int:
    """An estimator stops at its best round, and so does its file. A booster does not: that is 0."""
    is_linear = xgboost_config(booster)["gradient_booster"]["name"] == "gblinear"
    best = None if is_linear or not booster.attr("scikit_learn") else booster.attr("best_iteration")
    return 0 if best is None else int(best) + 1


class CatBoost(Booster):
    @staticmethod
    def accepts(model: object) -> bool:
        return comes_from(model, "catboost")

    def __init__(self, model: "catboost.CatBoost") -> None:
        super().__init__(model)
        if not model.is_fitted():
            raise ValueError("This CatBoost model is not fitted yet. Train it first.")
        self.input_spec = input_spec_of(model) or TableSpec()
        loss, objective = catboost_loss(model)[0], objective_of(model) or Objective()
        classes = np.asarray(model.classes_)
        if objective.loss == "log_loss" or (len(classes) and objective.loss != "ranking"):
            multilabel = loss in ("MultiLogloss", "MultiCrossEntropy")
            known = classes if len(classes) else None
            self.output_spec = OutputSpec(
                "classification", "probabilities", known, multilabel, False, objective
            )
            self.form = "Probability"
        else:
            self.output_spec = OutputSpec("regression", objective=objective)
            # As CatBoostRegressor answers, where a model from a file would give logarithms.
            self.form = _CATBOOST_FORMS.get(loss, _RAW)

    def __call__(self, X: Table) -> np.ndarray:
        from catboost import CatBoost

        return CatBoost.predict(self.model, X, prediction_type=self.form)

    def as_version_1(self) -> Adapter | None:
        """A file gave its raw scores."""
        other = copy(self)
        other.form, other.output_spec = _RAW, OutputSpec("regression")
        return other if self.form in _CATBOOST_FORMS.values() else None

    @staticmethod
    def refitted(model: Model, X: Table, y: np.ndarray, weights: np.ndarray | None) -> Model:
        dropped = {*NEUTRAL, "class_weights", "auto_class_weights", "use_best_model", "od_wait"}
        settings = {k: x for k, x in deepcopy(model.get_params()).items() if k not in dropped}
        fresh = (
            type(model)(settings) if type(model).__name__ == "CatBoost" else type(model)(**settings)
        )
        categorical = model.get_cat_feature_indices() if model.is_fitted() else None
        fresh.set_params(allow_writing_files=False).fit(
            X, y, cat_features=settings.get("cat_features", categorical), sample_weight=weights
        )
        if model.is_fitted() and _CATBOOST_THRESHOLD in (facts := model.get_metadata()):
            fresh.get_metadata()[_CATBOOST_THRESHOLD] = facts[_CATBOOST_THRESHOLD]
        return fresh
