"""scikit-learn meta-estimators that train a model and tune TTA for it in one `fit`."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    clone,
    is_classifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    column_or_1d,
    indexable,
    validate_data,
)

from gtta.api import GTTA
from gtta.core.arrays import to_numpy
from gtta.core.prediction import Prediction
from gtta.core.splits import read_weights
from gtta.tuning.search import LEAST_INPUTS


class _GTTAEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    # So that scikit-learn's metadata routing can be asked to bring weights.
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        estimator: Any,
        cv: Any = 5,
        *,
        objective: Any = None,
        views: Any = "auto",
        budget: int | None = None,
        metric: Any = None,
        keep: Any = (),
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.objective = objective
        self.views = views
        self.budget = budget
        self.metric = metric
        self.keep = keep
        self.seed = seed

    def fit(self, X: Any, y: Any, groups: Any = None, **params: Any) -> Self:
        """Train on all rows, and tune on each row through a model that did not see it.

        `params`, such as `sample_weight` or `eval_set`, go to the estimator. Tuning follows the
        weights too. A `FrozenEstimator` is not trained, and X counts as held out from it.
        """
        validate_data(self, X, y, skip_check_array=True)
        X, y, groups = indexable(X, self._checked_labels(y), groups)
        weighing = (x for key, x in params.items() if key.rpartition("__")[2] == "sample_weight")
        weights = read_weights(next(weighing, None), len(y))
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator
            options = {"metric": self.metric, "groups": groups, "sample_weight": weights}
            self.tta_ = self._around(self.estimator).tune(X, y, **options)
        else:
            params = {self._routed(key): x for key, x in params.items()}
            self.estimator_ = clone(self.estimator).fit(X, y, **params)
            self.tta_ = self._cross_tuned(X, y, groups, weights, params)
        self.report_ = self.tta_.report_
        return self

    def _routed(self, name: str) -> str:
        """A pipeline wants each parameter under its step's name, unless metadata is routed."""
        step, steps = self.estimator, list[str]()
        while hasattr(step, "steps") and "__" not in name:
            steps, step = [*steps, step.steps[-1][0]], step.steps[-1][1]
        return name if get_config()["enable_metadata_routing"] else "__".join([*steps, name])

    def _cross_tuned(
        self, X: Any, y: np.ndarray, groups: Any, weights: Any, params: dict[str, Any]
    ) -> GTTA:
        final = self._around(self.estimator_)
        if len(y) < LEAST_INPUTS:
            return final.tune(X, y)  # which keeps the cautious plan, and says why
        splits = list(self._splitter(y, groups).split(X, y, groups))
        models = [
            clone(self.estimator).fit(
                _safe_indexing(X, train), y[train], **_for_rows(params, train, len(y))
            )
            for train, _ in splits
        ]
        held = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        # A row that several splits hold out is still one observation.
        together = held if groups is None else to_numpy(groups)[held]
        return final.fit(X).tune_through(
            models,
            _safe_indexing(X, held),
            y[held],
            metric=self.metric,
            groups=together,
            folds=folds,
            sample_weight=None if weights is None else weights[held],
        )

    def _splitter(self, y: np.ndarray, groups: Any) -> Any:
        from sklearn.model_selection import GroupKFold, KFold

        if not isinstance(self.cv, int):
            return check_cv(self.cv, y, classifier=is_classifier(self))
        if groups is not None:
            return GroupKFold(self.cv)
        common = is_classifier(self) and np.unique(y, return_counts=True)[1].min() >= self.cv
        splitter = type(check_cv(self.cv, y, classifier=True)) if common else KFold
        return splitter(self.cv, shuffle=True, random_state=self.seed)

    def _checked_labels(self, y: Any) -> np.ndarray:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if y.ndim == 2 and y.shape[1] == 1 and not get_tags(self).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        return y

    def _around(self, model: Any) -> GTTA:
        task = "classification" if is_classifier(self) else "regression"
        names = ("objective", "views", "budget", "keep", "seed")
        return GTTA(model, task, **{name: getattr(self, name) for name in names})

    def _prediction(self, X: Any) -> Prediction:
        check_is_fitted(self)
        # Frames are matched by name further in, so only arrays need counting here.
        if (
            not hasattr(X, "columns")
            and len(getattr(X, "shape", ())) == 2
            and not hasattr(self, "feature_names_in_")
        ):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.tta_.predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self._prediction(X).value

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = replace(inner.input_tags, sparse=False)
        tags.target_tags = replace(inner.target_tags, required=True)
        if tags.classifier_tags and inner.classifier_tags:
            tags.classifier_tags = deepcopy(inner.classifier_tags)
        return tags


def _for_rows(params: dict[str, Any], rows: np.ndarray, count: int) -> dict[str, Any]:
    """What has an item for each row is cut to these. Data to stop early on stays whole."""

    def is_by_row(name: str, x: Any) -> bool:
        is_held_out = name.rpartition("__")[2].startswith("eval_") or name.endswith("_val")
        is_listed = isinstance(x, list | tuple) or len(getattr(x, "shape", ())) > 0
        return is_listed and not is_held_out and len(x) == count

    return {k: _safe_indexing(x, rows) if is_by_row(k, x) else x for k, x in params.items()}


class GTTAClassifier(ClassifierMixin, _GTTAEstimator):  # type: ignore[misc]
    """A classifier with tuned TTA. The keywords are those of `GTTA` and its `tune`.

    Attributes:
        estimator_: The model, trained on all rows.
        tta_: The `GTTA` around it, which also gives the spread and can be saved.
        report_: What tuning found.
    """

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def _checked_labels(self, y: Any) -> np.ndarray:
        y = super()._checked_labels(y)
        check_classification_targets(y)
        return y

    def predict_proba(self, X: Any) -> Any:
        prediction = self._prediction(X)
        mean, classes = prediction.mean, self.classes_
        if not isinstance(classes, list):
            return mean
        # Several targets get an array each, as they do from scikit-learn's own classifiers.
        known = np.asarray(prediction.classes) if mean.ndim == 3 else np.arange(2)
        mean = mean if mean.ndim == 3 else np.stack([1 - mean, mean], axis=1)
        return [mean[:, :, target][:, np.isin(known, own)] for target, own in enumerate(classes)]


class GTTARegressor(RegressorMixin, _GTTAEstimator):  # type: ignore[misc]
    """A regressor with tuned TTA. Its keywords and attributes are those of `GTTAClassifier`."""
