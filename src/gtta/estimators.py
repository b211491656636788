"""scikit-learn meta-estimators that train a model and tune TTA for it in one `fit`."""

from collections.abc import Hashable, Iterable, Sequence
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
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, check_cv
from sklearn.utils import Tags, _safe_indexing, get_tags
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
from gtta.core.objective import Objective
from gtta.core.prediction import Prediction
from gtta.core.splits import read_weights
from gtta.core.types import Inputs, Labels, MetricLike
from gtta.tuning.search import LEAST_INPUTS
from gtta.views.custom import ViewLike


class _GTTAEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    # So that scikit-learn's metadata routing can be asked to bring weights.
    __metadata_request__fit: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        estimator: BaseEstimator,
        cv: int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]] = 5,
        *,
        objective: str | Objective | None = None,
        views: str | ViewLike | Sequence[ViewLike] = "auto",
        budget: int | None = None,
        metric: MetricLike | None = None,
        keep: Hashable | Iterable[Hashable] = (),
        seed: int = 0,
    ) -> None:
        self.estimator, self.cv, self.objective, self.views = estimator, cv, objective, views
        self.budget, self.metric, self.keep, self.seed = budget, metric, keep, seed

    def fit(self, X: Inputs, y: Labels, groups: Labels | None = None, **params: Any) -> Self:
        """Train on all rows, and tune on each row through a fold model that did not see it.

        A `FrozenEstimator` is not trained, and X counts as held out from it.

        Args:
            X: The table: an array, or a pandas or Polars frame.
            y: The label or target of each row.
            groups: For each row, the group that folds must keep whole, such as a patient.
            **params: Passed to the estimator's `fit`, such as `sample_weight` or `eval_set`. Tuning
                follows `sample_weight` too.

        Returns:
            This estimator, fitted.

        Raises:
            ValueError: If X, y, groups and weights differ in length, or an option is invalid.

        Examples:
            >>> from sklearn.linear_model import Ridge
            >>> X = np.random.default_rng(0).normal(size=(100, 2))
            >>> model = gtta.GTTARegressor(Ridge(), cv=2, views=[gtta.views.Rank()])
            >>> model = model.fit(X, X @ [2, 1])
            >>> model.estimator_.coef_.round()
            array([2., 1.])
        """
        validate_data(self, X, y, skip_check_array=True)
        X, y, groups = indexable(X, self._checked_labels(y), groups)
        given = (x for key, x in params.items() if key.rpartition("__")[2] == "sample_weight")
        weights = read_weights(next(given, None), len(y))
        if isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator
            tta = self._around(self.estimator)
            self.tta_ = tta.tune(X, y, metric=self.metric, groups=groups, sample_weight=weights)
        else:
            params = {self._routed(key): x for key, x in params.items()}
            self.estimator_ = clone(self.estimator).fit(X, y, **params)
            self.tta_ = self._cross_tuned(X, np.asarray(y), groups, weights, params)
        self.report_ = self.tta_.report_
        return self

    def _routed(self, name: str) -> str:
        """A pipeline wants each parameter under its step's name, unless metadata is routed."""
        step, steps = self.estimator, list[str]()
        while hasattr(step, "steps") and "__" not in name:
            steps, step = [*steps, step.steps[-1][0]], step.steps[-1][1]
        return name if get_config()["enable_metadata_routing"] else "__".join([*steps, name])

    def _cross_tuned(
        self,
        X: Inputs,
        y: np.ndarray,
        groups: Labels | None,
        weights: np.ndarray | None,
        params: dict[str, object],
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

    def _splitter(self, y: np.ndarray, groups: Labels | None) -> BaseCrossValidator:
        if not isinstance(self.cv, int):
            return check_cv(self.cv, y, classifier=is_classifier(self))
        if groups is not None:
            return GroupKFold(self.cv)
        common = is_classifier(self) and np.unique(y, return_counts=True)[1].min() >= self.cv
        splitter = type(check_cv(self.cv, y, classifier=True)) if common else KFold
        return splitter(self.cv, shuffle=True, random_state=self.seed)

    def _checked_labels(self, y: Labels) -> np.ndarray:
        array = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if array.shape[1:] == (1,) and not get_tags(self).target_tags.multi_output:
            return column_or_1d(array, warn=True)
        return array

    def _around(self, model: BaseEstimator) -> GTTA:
        task = "classification" if is_classifier(self) else "regression"
        names = ("objective", "views", "budget", "keep", "seed")
        return GTTA(model, task, **{name: getattr(self, name) for name in names})

    def _prediction(self, X: Inputs) -> Prediction:
        check_is_fitted(self)
        # Frames are matched by name further in, so only arrays need counting here.
        is_array = not hasattr(X, "columns") and len(getattr(X, "shape", ())) == 2
        if is_array and not hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self.tta_.predict(X)

    def predict(self, X: Inputs) -> np.ndarray:
        """Predict with the tuned views.

        Args:
            X: A table with the columns that `fit` saw.

        Returns:
            The class or the value for each row.

        Raises:
            sklearn.exceptions.NotFittedError: Before `fit`.
            ValueError: If X lacks a column.

        Examples:
            >>> from sklearn.linear_model import Ridge
            >>> X = np.random.default_rng(0).normal(size=(100, 2))
            >>> model = gtta.GTTARegressor(Ridge(), cv=2, views=[gtta.views.Rank()])
            >>> model = model.fit(X, X @ [2, 1])
            >>> model.predict([[1.0, 1.0]]).round()
            array([3.])
        """
        return self._prediction(X).value

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = replace(inner.input_tags, sparse=False)
        tags.target_tags = replace(inner.target_tags, required=True)
        if tags.classifier_tags and inner.classifier_tags:
            tags.classifier_tags = deepcopy(inner.classifier_tags)
        return tags


def _for_rows(params: dict[str, object], rows: np.ndarray, count: int) -> dict[str, object]:
    """What has an item for each row is cut to these. Data to stop early on stays whole."""

    def is_by_row(name: str, x: Any) -> bool:
        is_held_out = name.rpartition("__")[2].startswith("eval_") or name.endswith("_val")
        is_listed = isinstance(x, list | tuple) or len(getattr(x, "shape", ())) > 0
        return is_listed and not is_held_out and len(x) == count

    return {k: _safe_indexing(x, rows) if is_by_row(k, x) else x for k, x in params.items()}


class GTTAClassifier(ClassifierMixin, _GTTAEstimator):  # type: ignore[misc]
    """Trains a classifier, and tunes test-time augmentation for it by cross-validation.

    It works wherever a scikit-learn estimator does, such as in a pipeline or a grid search.

    Args:
        estimator: An unfitted estimator or pipeline, which is cloned. To use one that is trained
            already, wrap it in scikit-learn's `FrozenEstimator`.
        cv: The number of folds, a splitter, or pairs of training and test rows. A number gives
            shuffled folds, stratified where the classes allow, or
            `GroupKFold` if `fit` gets groups.
        objective: What the estimator is trained for, where it does not say: an `Objective`, or
            the name of a loss.
        views: "auto", or the views that tuning chooses among.
        budget: The most passes that any one row gets.
        metric: What tuning optimises: a name, or a function of (y_true, y_predicted). By
            default, the estimator's own objective.
        keep: Columns to leave alone, by name or position.
        seed: Fixes all noise, and the shuffling of folds.

    Attributes:
        estimator_: The model, trained on all rows.
        tta_: The `GTTA` around it, which also gives the spread and can be saved.
        report_: What tuning found.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> model = gtta.GTTAClassifier(LogisticRegression(), cv=2, views=[gtta.views.Rank()])
        >>> model = model.fit(X, np.where(X[:, 0] > 0, "high", "low"))
        >>> model.predict([[2.0, 0.0], [-2.0, 0.0]]).tolist()
        ['high', 'low']
    """

    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        """The estimator's classes, or a list of them for each of several targets."""
        return self.estimator_.classes_

    def _checked_labels(self, y: Labels) -> np.ndarray:
        y = super()._checked_labels(y)
        check_classification_targets(y)
        return y

    def predict_proba(self, X: Inputs) -> np.ndarray | list[np.ndarray]:
        """Each class's probability, averaged over the tuned views.

        Args:
            X: A table with the columns that `fit` saw.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`. With several targets,
            a list of such arrays.

        Raises:
            sklearn.exceptions.NotFittedError: Before `fit`.
            ValueError: If X lacks a column.

        Examples:
            >>> from sklearn.linear_model import LogisticRegression
            >>> X = np.random.default_rng(0).normal(size=(100, 2))
            >>> model = gtta.GTTAClassifier(LogisticRegression(), cv=2, views=[gtta.views.Rank()])
            >>> model = model.fit(X, np.where(X[:, 0] > 0, "high", "low"))
            >>> model.predict_proba([[2.0, 0.0]]).round()
            array([[1., 0.]])
        """
        prediction = self._prediction(X)
        mean, classes = prediction.mean, self.classes_
        if not isinstance(classes, list):
            return mean
        # Several targets get an array each, as they do from scikit-learn's own classifiers.
        known = np.asarray(prediction.classes) if mean.ndim == 3 else np.arange(2)
        mean = mean if mean.ndim == 3 else np.stack([1 - mean, mean], axis=1)
        return [mean[:, :, target][:, np.isin(known, own)] for target, own in enumerate(classes)]


class GTTARegressor(RegressorMixin, _GTTAEstimator):  # type: ignore[misc]
    """Trains a regressor, and tunes test-time augmentation for it by cross-validation.

    It works wherever a scikit-learn estimator does, such as in a pipeline or a grid search.

    Args:
        estimator: An unfitted estimator or pipeline, which is cloned. To use one that is trained
            already, wrap it in scikit-learn's `FrozenEstimator`.
        cv: The number of folds, a splitter, or pairs of training and test rows. A number gives
            shuffled folds, or `GroupKFold` if `fit` gets groups.
        objective: What the estimator is trained for, where it does not say: an `Objective`, or
            the name of a loss.
        views: "auto", or the views that tuning chooses among.
        budget: The most passes that any one row gets.
        metric: What tuning optimises: a name, or a function of (y_true, y_predicted). By
            default, the estimator's own objective.
        keep: Columns to leave alone, by name or position.
        seed: Fixes all noise, and the shuffling of folds.

    Attributes:
        estimator_: The model, trained on all rows.
        tta_: The `GTTA` around it, which also gives the spread and can be saved.
        report_: What tuning found.

    Examples:
        >>> from sklearn.linear_model import Ridge
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> model = gtta.GTTARegressor(Ridge(), cv=2, views=[gtta.views.Rank()])
        >>> model = model.fit(X, X @ [2, 1])
        >>> model.predict([[1.0, 1.0]]).round()
        array([3.])
    """
