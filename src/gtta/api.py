"""`GTTA`, the class that users call."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from gtta.core.data import Data
from gtta.core.engine import Engine
from gtta.core.errors import GTTAWarning, check_count, check_range, require
from gtta.core.labels import labelled_parts
from gtta.core.loaders import check_order
from gtta.core.objective import Objective
from gtta.core.plan import Plan
from gtta.core.prediction import Prediction
from gtta.core.seen import Seen
from gtta.core.task import Task
from gtta.core.types import FilePath, Inputs, LabelledPart, Labels, MetricLike, OutputKind
from gtta.core.view import USERS_OWN, View
from gtta.files.plans import load_plan, save_plan
from gtta.jobs.job import Runner
from gtta.registry import VIEWS
from gtta.report.student import DistillReport
from gtta.report.summary import Report
from gtta.stages.arguments import LabelledSet, Weighted, as_labelled, as_tuple
from gtta.stages.calibrate import calibrate
from gtta.stages.evaluate import OpenedPart, check_labels, evaluate
from gtta.stages.fit import built_in, start
from gtta.stages.setup import OPTIONS, Setup, describe
from gtta.stages.sweep import sweep
from gtta.stages.tune import Tuner
from gtta.tasks.inference import stand_ins
from gtta.tuning.planner import Planner
from gtta.views.custom import ViewLike

if TYPE_CHECKING:
    import torch


class GTTA:
    """Test-time augmentation around a trained model, which is never changed.

    The options are plain attributes. After a change to any but `batch_size`, call `fit` again.

    Args:
        model: A trained model, or a list of them to average, such as fold models.
        task: "classification", "regression", "segmentation", "detection", "counting", "speech",
            or an object that holds a task's options. It is inferred where the model makes it plain.
        objective: What the model was trained for, where it does not say: an `Objective`, or a loss
            such as "poisson" or "quantile:0.9". Tuning, the verdict and the student follow it.
        views: "auto", or views to use as given until `tune` chooses among them.
        budget: The most passes that any one input gets.
        seed: Fixes all noise.
        batch_size: The most candidates in one call of the model.
        output: "probabilities", "logits" or "labels", where a classifier leaves it unclear.
        select: Which output to use, by key or position, where the model returns several.
        layout: "channels_first", "channels_last" or letters such as "CHWD", where an image's
            shape leaves it unclear.
        keep: Columns to leave alone, by name or position.

    Attributes:
        plan_: What `fit` and `tune` learned and chose.
        report_: What the last of them found.
        distill_report_: The original, the teacher and the student of the last `distill`.

    Raises:
        TypeError: If `model` is no model, or a view is none.
        ValueError: If an option is out of range, or the models of a list do not fit together.

    Examples:
        The examples of the methods go on from this one.

        >>> from sklearn.datasets import make_friedman1
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = make_friedman1(1200, noise=1, random_state=0)
        >>> X_train, X_val, X_new = np.split(X, 3)
        >>> y_train, y_val, y_new = np.split(y, 3)
        >>> model = DecisionTreeRegressor(random_state=0).fit(X_train, y_train)
        >>> tta = gtta.GTTA(model, budget=8).fit(X_train).tune(X_val, y_val)
        >>> tta
        GTTA(DecisionTreeRegressor, budget=8): regression of tables, ... passes, tuned
    """

    plan_: Plan
    report_: Report
    distill_report_: DistillReport

    def __init__(
        self,
        model: object,
        task: str | Task | None = None,
        *,
        objective: str | Objective | None = None,
        views: str | ViewLike | Sequence[ViewLike] = "auto",
        budget: int | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        output: OutputKind | None = None,
        select: str | int | None = None,
        layout: str | None = None,
        keep: Hashable | Iterable[Hashable] = (),
    ) -> None:
        self.model, self.task, self.objective, self.views = model, task, objective, views
        self.budget, self.seed, self.batch_size, self.output = budget, seed, batch_size, output
        self.select, self.layout, self.keep = select, layout, keep
        self._setup = Setup.of(self._options())
        self._engine: Engine | None = None

    def _options(self) -> dict[str, object]:
        """With lists as tuples, so that a change in place shows too."""
        if isinstance(self.keep, Iterable) and not isinstance(self.keep, str | list | tuple):
            self.keep = tuple(self.keep)  # a generator could be read only once
        found = {name: getattr(self, name) for name in OPTIONS}
        return {name: tuple(x) if isinstance(x, list) else x for name, x in found.items()}

    @property
    def planner(self) -> Planner:
        """The models and options as every stage gets them. It is for gtta's own use."""
        self._setup = self._setup.updated(self._options())
        return self._setup.planner

    def __repr__(self) -> str:
        return describe(self._options(), getattr(self, "plan_", None))

    def fit(self, X: Inputs) -> Self:
        """Learn how the data varies, and make a cautious plan. It needs no labels.

        Args:
            X: The model's training inputs, or a sample of them, in any form that `predict` takes.

        Returns:
            This object, with a new `plan_` and `report_`.

        Raises:
            ValueError: If X does not suit the model, or its outputs do not show the task.

        Examples:
            >>> gtta.GTTA(model).fit(X_train).report_.verdict
            'not measured'
        """
        plan, data = self._learn(X)
        plan = replace(plan, seen={"fit": Seen.of(data.hashes())})
        plan = self.planner.with_statistics(plan, data, training=True)
        return self._adopt(start(self.planner, plan, data))

    def inspect(self, X: Inputs | None = None) -> Self:
        """Find the task and the form of the inputs, and take the built-in plan, with no learning.

        Args:
            X: A few inputs. A model that brings its own preprocessing needs none.

        Returns:
            This object, with a new `plan_` and `report_`.

        Raises:
            ValueError: If X is needed and missing, or a view has to learn from inputs.

        Examples:
            >>> gtta.GTTA(model).inspect(X_val).plan_.task.name
            'regression'
        """
        X = stand_ins(self.planner.ensemble.input_spec) if X is None else X
        if X is None:
            raise ValueError(
                "There is no plan yet. Call fit(X_train), tune(X_val, y_val) or inspect(X) first, "
                "or on the command line pass --plan."
            )
        return self._adopt(built_in(self.planner, *self._learn(X)))

    def tune(
        self,
        X: Inputs,
        y: Labels | None = None,
        *,
        metric: MetricLike | None = None,
        groups: Labels | None = None,
        folds: Labels | None = None,
        sample_weight: Labels | None = None,
        max_passes: int | None = None,
    ) -> Self:
        """Choose views and weights on validation data, and measure the gain.

        Args:
            X: Inputs that the model was not trained on.
            y: Their labels. Without labels, the plan is a cautious one and no gain is measured.
            metric: A name, or a function of (y_true, y_predicted). By default, the objective.
            groups: For each input, the patient, video or query that splits must keep whole.
            folds: For each input, the place in the list of the model that held it out.
            sample_weight: How much each input counts.
            max_passes: A cap on the passes that trying views takes. Fewer inputs are then used.

        Returns:
            This object, with a new `plan_` and `report_`.

        Raises:
            ValueError: If X was given to `fit`, or the labels do not fit the model's outputs.

        Examples:
            >>> tta.tune(X_val, y_val, metric="mae").report_.summary
            'TTA helps: the MAE changes by ...'
        """
        check_order(X, y=y, groups=groups, folds=folds, sample_weight=sample_weight)
        old, planner = getattr(self, "plan_", None), self.planner
        if old and "fit" in old.seen:
            self._setup.check_unchanged()
            plan, data = old, planner.open(old, X)
        else:
            old = None if self._setup.changed else old
            plan, data = self._learn(X)
            # What came from a view's own inputs cannot be learned from X.
            learned = old.statistics if old else {}
            plan.statistics.update({k: v for k, v in learned.items() if k.endswith(USERS_OWN)})
        tuner = Tuner(planner, plan, data, max_passes, old)
        y = data.labels if y is None else y
        if y is not None:
            return self._adopt(tuner.with_labels(y, metric, groups, folds, sample_weight))
        if metric is not None or sample_weight is not None:
            raise ValueError(f"{'A metric' if metric else 'sample_weight'} needs labels. Pass y.")
        return self._adopt(tuner.without_labels())

    def tune_through(
        self,
        models: Sequence[object],
        X: Inputs,
        y: Labels,
        *,
        folds: Labels,
        metric: MetricLike | None = None,
        groups: Labels | None = None,
        sample_weight: Labels | None = None,
    ) -> Self:
        """Tune for a model that was trained on all rows, through fold models that stand in for it.

        Call `fit` first. Predictions still come from the one model.

        Args:
            models: The models of a cross-validation.
            X: Inputs that one of them held out.
            y: Their labels.
            folds: For each input, the place in `models` of the one that held it out.
            metric: As in `tune`.
            groups: As in `tune`.
            sample_weight: How much each input counts.

        Returns:
            This object, with a new `plan_` and `report_`.

        Raises:
            ValueError: If `folds` names no model of the list.

        Examples:
            >>> folds = np.arange(400) % 2
            >>> parts = [(X_train[folds != k], y_train[folds != k]) for k in (0, 1)]
            >>> models = [DecisionTreeRegressor(random_state=0).fit(*part) for part in parts]
            >>> tta.tune_through(models, X_train, y_train, folds=folds).report_.verdict
            'helps'
        """
        plan = self._ready().plan
        planner = replace(self.planner, ensemble=self.planner.ensemble.of_others(models))
        tuner = Tuner(planner, plan, planner.open(plan, X), None, plan, False)
        return self._adopt(tuner.with_labels(y, metric, groups, folds, sample_weight))

    def calibrate(
        self, X: Inputs, y: Labels | None = None, *, sample_weight: Labels | None = None
    ) -> Self:
        """Size prediction intervals and label sets, by split conformal prediction.

        Args:
            X: Inputs that neither the model, `fit` nor `tune` has seen.
            y: Their labels, unless X brings its own.
            sample_weight: How much each input counts.

        Returns:
            This object. Its predictions now have `interval` or `label_set`.

        Raises:
            ValueError: If the inputs were used before, or the task has no intervals.

        Examples:
            >>> low, high = tta.calibrate(X_new[:200], y_new[:200]).predict(X_new[200:]).interval()
            >>> print(np.mean((low <= y_new[200:]) & (y_new[200:] <= high)) > 0.8)
            True
        """
        check_order(X, y=y, sample_weight=sample_weight)
        self.plan_ = calibrate(self._ready(), *self._labelled(X, y), sample_weight)
        return self

    def predict(self, X: Inputs) -> Prediction:
        """Run the plan.

        Args:
            X: For tables, a pandas or Polars frame, an array or a tensor. For images, an array or a
                tensor, a list of arrays, paths or Pillow images, or a `Video`. For speech, paths or
                16 kHz waveforms. A DataLoader of rows or images will do too.

        Returns:
            The result for each input, with its spread over the views.

        Raises:
            ValueError: If there is no plan, X does not suit it, or the model returns NaN.

        Examples:
            >>> tta.predict(X_new).value.shape
            (400,)
        """
        parts = self._ready().plan.schema.parts(X) or [(X, None)]
        return Prediction.join(list(self.predict_parts(inputs for inputs, _ in parts)))

    def predict_parts(self, parts: Iterable[Inputs], *, start: int = 0) -> Iterator[Prediction]:
        """As `predict`, on data too large to hold at once.

        Args:
            parts: Each is an X.
            start: The number from which messages count the inputs.

        Yields:
            The result for each part.

        Examples:
            >>> [len(found) for found in tta.predict_parts(np.split(X_new, 2))]
            [200, 200]
        """
        engine = self._ready()
        plan = engine.plan
        for X in parts:
            data = self.planner.open(plan, X)
            data.positions, start = data.positions + start, start + len(data)
            prediction = plan.task.predicted(engine.run(data, plan.mixture))
            details = prediction.details | data.details()
            yield replace(prediction, details=details, calibration=plan.mixture.calibration)

    def evaluate(
        self,
        X: Inputs,
        y: Labels | None = None,
        *,
        metric: MetricLike | None = None,
        groups: Labels | None = None,
        sample_weight: Labels | None = None,
    ) -> Report:
        """Compare the plain model with the plan on test data. The plan stays as it is.

        Args:
            X: Inputs that played no part in training or tuning.
            y: Their labels, unless X brings its own.
            metric: As in `tune`.
            groups: As in `tune`. The interval of the gain allows for them.
            sample_weight: How much each input counts.

        Returns:
            The scores of both, the gain with its 95% interval, and the cost.

        Raises:
            ValueError: If the labels are missing, or do not fit the model's outputs.

        Examples:
            >>> tta.evaluate(X_new, y_new).verdict
            'helps'
        """
        return self.evaluate_parts(self._parts(X, y, groups, sample_weight), metric=metric)

    def evaluate_parts(
        self, parts: Iterable[LabelledPart | Weighted], *, metric: MetricLike | None = None
    ) -> Report:
        """As `evaluate`, on data too large to hold at once.

        Args:
            parts: Each is (X, y, groups or None), and perhaps sample weights as a fourth.
            metric: As in `tune`.

        Returns:
            One report on them all.

        Examples:
            >>> tta.evaluate_parts(zip(np.split(X_new, 2), np.split(y_new, 2), [None] * 2)).inputs
            400
        """
        return evaluate(self.planner, self._ready(), self._opened(parts), metric)

    def distill(
        self,
        X: Inputs,
        *,
        labelled: LabelledSet | None = None,
        validation: LabelledSet | None = None,
        sample_weight: Labels | None = None,
        student: object = None,
        metric: MetricLike | None = None,
        weighted: bool = True,
        epochs: int | None = None,
        rate: float | None = None,
        folder: FilePath | None = None,
        runner: Runner | None = None,
        out: FilePath | None = None,
    ) -> Any:
        """Teach the plan's gain to a student that takes one pass, by knowledge distillation.

        Args:
            X: Unlabelled inputs, on which the student learns the plan's outputs.
            labelled: The training inputs and labels, as (X, y), (X, y, weights) or a DataLoader.
            validation: The same, held out. If the student is no better on them by `metric`, you
                get a copy of the original.
            sample_weight: How much each input of `labelled` counts or, without those, each of X.
            student: The model to train instead: a torch module, or a scikit-learn estimator.
            metric: As in `tune`.
            weighted: Trust each of the teacher's outputs by 1 − its standard deviation.
            epochs: Over X, for a torch model. By default 3 to 12, more where X is small.
            rate: The largest step of a torch model, as a share of each layer's weights.
            folder: Keeps the work, so that another process can resume it. It is removed at the end.
            runner: Where the teacher's pass runs, such as a `gtta.cluster.Cluster`.
            out: Where to save the result, in its framework's own safe format, unless it is refused.

        Returns:
            A new model of the original's kind. If it is no better, a copy of the original, with a
                `GTTAWarning`. `distill_report_` compares them.

        Raises:
            TypeError: If the model cannot be trained, and no `student` is given.
            ValueError: For a detector or a ranker.

        Examples:
            >>> student = tta.distill(X_new, labelled=(X_train, y_train), validation=(X_val, y_val))
            >>> print(student.score(X_new, y_new) > model.score(X_new, y_new))
            True
        """
        from gtta.distillation.distiller import Distiller
        from gtta.distillation.stage import distill

        plan = self._ready().plan
        if epochs is not None:
            check_count("epochs", epochs, 10_000)
        if rate is not None:
            check_range("rate", rate, 1e-9, 1)
        known = as_labelled("labelled", labelled, sample_weight)
        new = X, None, None if known else sample_weight
        check_order(X, sample_weight=new[2])
        held = as_labelled("validation", validation)

        def parts() -> Iterator[OpenedPart]:
            assert held
            return self._opened(self._parts(*held[:2], None, held[2]))

        if held:  # labels that cannot be used fail before the work
            check_labels(plan, *next(parts())[:2], metric)
        distiller = Distiller(
            self.planner, plan, self._setup.input_options, student, weighted, epochs, rate
        )
        model, self.distill_report_ = distill(
            distiller,
            new,
            known,
            held and parts(),
            metric,
            folder,
            runner,
            Path(out) if out else None,
        )
        if self.distill_report_.refusal:
            warnings.warn(self.distill_report_.summary, GTTAWarning, 2)
        return model

    def sweep(
        self,
        X: Inputs,
        y: Labels | None = None,
        *,
        view: View | None = None,
        n: Iterable[int] = (2, 4, 8, 16, 32),
        sigma: Iterable[float] = (0.05, 0.1, 0.2, 0.4),
    ) -> pd.DataFrame:
        """Score the plain input together with `n` copies of a view at each `sigma`.

        Args:
            X: Validation inputs.
            y: Their labels, one for each input.
            view: One that has a `sigma`. By default `Feature`.
            n: The numbers of copies.
            sigma: The sizes of the noise.

        Returns:
            A row for each pair. The first, with n = 0, is the plain model. The plan stays.

        Raises:
            ValueError: If the view does not suit the inputs, or the model gives maps.

        Examples:
            >>> tta.sweep(X_val, y_val, n=[4], sigma=[0.1, 0.3])[["n", "sigma"]].values.tolist()
            [[0.0, 0.0], [4.0, 0.1], [4.0, 0.3]]
        """
        plan = self._ready().plan
        return sweep(
            self.planner, plan, *self._labelled(X, y), view or VIEWS["Feature"](), n, sigma
        )

    def as_module(self) -> "torch.nn.Module":
        """The plan as a torch module, for an evaluation loop that was written for the model.

        Returns:
            A module that answers in the model's own form. Logits come as log-probabilities.

        Raises:
            ImportError: If torch is not installed.

        Examples:
            >>> import torch
            >>> rows = torch.rand(50, 4)
            >>> gtta.GTTA(torch.nn.Linear(4, 3), output="logits").fit(rows).as_module()(rows).shape
            torch.Size([50, 3])
        """
        self._ready()
        require("torch", "images")
        from gtta.stages.module import TTAModule

        return TTAModule(self, self.planner.ensemble)

    def save(self, path: FilePath) -> None:
        """Write the plan. It holds neither the model nor any code.

        Args:
            path: The file, which is replaced whole or not at all.

        Raises:
            ValueError: If views of your own cannot be told apart by name, or are no plain data.

        Examples:
            >>> tta.save("plan.gtta")
        """
        plan, planner = self._ready().plan, self.planner
        views = planner.named_views(plan, planner.open(plan, plan.schema.probe())) or None
        settings = {
            "views": views,
            "budget": planner.budget,
            "batch_size": planner.batch_size,
            "select": planner.ensemble.select,
            "layout": self.layout,
            "keep": self._setup.input_options.keep,
            "objective": planner.ensemble.stated.to_dict(),
        }
        save_plan(path, plan, settings)

    @classmethod
    def load(
        cls,
        path: FilePath,
        model: object,
        *,
        views: Sequence[ViewLike] = (),
        task: Task | type[Task] | None = None,
    ) -> Self:
        """Read a saved plan.

        Args:
            path: The plan's file.
            model: The model that it was made for.
            views: Any views of your own that it uses, and that are not registered.
            task: The same for a task of your own.

        Returns:
            A `GTTA` that is ready to predict.

        Raises:
            ValueError: If the file is damaged, is for another model, or needs a missing plug-in.

        Examples:
            >>> tta.save("plan.gtta")
            >>> loaded = gtta.GTTA.load("plan.gtta", model)
            >>> np.array_equal(loaded.predict(X_new).value, tta.predict(X_new).value)
            True
        """
        plan, settings = load_plan(path, as_tuple(views), task)
        settings["views"] = settings["views"] or "auto"
        tta = cls(model, plan.task, seed=plan.seed, **settings)
        planner, tta.plan_ = tta.planner.for_saved(plan, path)
        tta._setup = replace(tta._setup, planner=planner, loaded_task=plan.task)
        return tta

    def _learn(self, X: Inputs) -> tuple[Plan, Data]:
        planner, setup = self.planner, self._setup
        return planner.learn(X, setup.task, self.output, setup.input_options, int(self.seed))

    def _adopt(self, report: Report) -> Self:
        self.plan_, self.report_ = report.plan, report
        self._setup = replace(self._setup, changed=())
        return self

    def _ready(self) -> Engine:
        if not hasattr(self, "plan_"):
            self.inspect()
        planner = self.planner
        self._setup.check_unchanged()
        if self._engine is None or self._engine.plan is not self.plan_:
            self._engine = planner.engine(self.plan_)
        return self._engine

    def _parts(
        self, X: Inputs, y: Labels | None, groups: Labels | None, weights: Labels | None
    ) -> Iterable[LabelledPart]:
        check_order(X, y=y, groups=groups, sample_weight=weights)
        stream = self._ready().plan.schema.parts(X)
        return labelled_parts(stream, y, groups, weights) if stream else [(X, y, groups, weights)]

    def _opened(self, parts: Iterable[LabelledPart | Weighted]) -> Iterator[OpenedPart]:
        for X, y, groups, *weights in parts:
            yield *self._labelled(X, y), groups, weights[0] if weights else None

    def _labelled(self, X: Inputs, y: Labels | None) -> tuple[Data, Labels]:
        data = self.planner.open(self.plan_, X)
        if y is None and data.labels is None:
            raise ValueError("This needs labels. Pass y.")
        return data, data.labels if y is None else y

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_engine": None}  # it holds closures, and is made again on demand
