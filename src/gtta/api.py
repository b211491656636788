"""`GTTA`, the class that users call."""

import os
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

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
from gtta.core.types import Inputs, Labels, MetricLike
from gtta.core.view import USERS_OWN, View
from gtta.files.plans import load_plan, save_plan
from gtta.jobs.job import Runner
from gtta.registry import VIEWS
from gtta.report.student import DistillReport
from gtta.report.summary import Report
from gtta.stages.arguments import ViewLike, as_labelled, as_tuple
from gtta.stages.calibrate import calibrate
from gtta.stages.evaluate import check_labels, evaluate
from gtta.stages.fit import built_in, start
from gtta.stages.setup import OPTIONS, Setup, describe
from gtta.stages.sweep import sweep
from gtta.stages.tune import Tuner
from gtta.tasks.inference import stand_ins
from gtta.tuning.planner import Planner


class GTTA:
    """Test-time augmentation around a trained model, which is never changed.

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
    """

    plan_: Plan
    report_: Report
    distill_report_: DistillReport

    def __init__(
        self,
        model: Any,
        task: str | Task | None = None,
        *,
        objective: str | Objective | None = None,
        views: str | ViewLike | Sequence[ViewLike] = "auto",
        budget: int | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        output: str | None = None,
        select: str | int | None = None,
        layout: str | None = None,
        keep: Hashable | Iterable[Hashable] = (),
    ) -> None:
        self.model, self.task, self.objective, self.views = model, task, objective, views
        self.budget, self.seed, self.batch_size, self.output = budget, seed, batch_size, output
        self.select, self.layout, self.keep = select, layout, keep
        self._setup = Setup.of(self._options())
        self._engine: Engine | None = None

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    @property
    def planner(self) -> Planner:
        self._setup = self._setup.updated(self._options())
        return self._setup.planner

    def __repr__(self) -> str:
        return describe(self._options(), getattr(self, "plan_", None))

    def fit(self, X: Inputs) -> Self:
        """Learn how the data varies from the model's training inputs, or a sample of them."""
        plan, data = self._learn(X)
        plan = replace(plan, seen={"fit": Seen.of(data.hashes())})
        plan = self.planner.with_statistics(plan, data, training=True)
        return self._adopt(start(self.planner, plan, data))

    def inspect(self, X: Inputs | None = None) -> Self:
        """Settle the task and the form of the inputs, with the built-in plan and no learning.

        A model that brings its own preprocessing needs no X, and `predict` does this for it.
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
        """Choose views and weights on inputs that the model was not trained on.

        Args:
            y: Their labels. Without labels, the plan is a cautious one and no gain is measured.
            metric: A name, or a function of (y_true, y_predicted). By default, the model's own
                objective.
            groups: For each input, the patient, video or query that splits must keep whole.
            folds: For each input, the place in the list of the model that held it out.
            sample_weight: How much each input counts.
            max_passes: A cap on the passes that trying views takes. Fewer inputs are then used.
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
        models: Sequence[Any],
        X: Inputs,
        y: Labels,
        *,
        folds: Labels | None,
        metric: MetricLike | None = None,
        groups: Labels | None = None,
        sample_weight: Labels | None = None,
    ) -> Self:
        """Tune for a model that was trained on all rows, through fold models that stand in for it.

        Call `fit` first. `folds` gives, for each input, the place in `models` of the one that held
        it out. Predictions still come from the one model.
        """
        plan = self._ready().plan
        planner = replace(self.planner, ensemble=self.planner.ensemble.of_others(models))
        tuner = Tuner(planner, plan, planner.open(plan, X), None, plan, False)
        return self._adopt(tuner.with_labels(y, metric, groups, folds, sample_weight))

    def calibrate(
        self, X: Inputs, y: Labels | None = None, *, sample_weight: Labels | None = None
    ) -> Self:
        """Size intervals and label sets, on labelled inputs that neither `fit` nor `tune` saw."""
        check_order(X, y=y, sample_weight=sample_weight)
        self.plan_ = calibrate(self._ready(), *self._labelled(X, y), sample_weight)
        return self

    def predict(self, X: Inputs) -> Prediction:
        """The result for each input, with its spread over the views."""
        parts = self._ready().plan.schema.parts(X) or [(X, None)]
        return Prediction.join(list(self.predict_parts(inputs for inputs, _ in parts)))

    def predict_parts(self, parts: Iterable[Any], *, start: int = 0) -> Iterator[Prediction]:
        """As `predict`, on data too large to hold at once: a `Prediction` for each part.

        Messages count the inputs from `start`.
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
        """Compare the plain model with TTA. The keywords are as in `tune`."""
        return self.evaluate_parts(self._parts(X, y, groups, sample_weight), metric=metric)

    def evaluate_parts(
        self, parts: Iterable[tuple[Any, ...]], *, metric: MetricLike | None = None
    ) -> Report:
        """As `evaluate`, in parts: each is (X, y, groups or None), and perhaps sample weights."""
        return evaluate(self.planner, self._ready(), self._opened(parts), metric)

    def distill(
        self,
        X: Inputs,
        *,
        labelled: Any = None,
        validation: Any = None,
        sample_weight: Labels | None = None,
        student: Any = None,
        metric: MetricLike | None = None,
        weighted: bool = True,
        epochs: int | None = None,
        rate: float | None = None,
        folder: str | os.PathLike[str] | None = None,
        runner: Runner | None = None,
        out: str | os.PathLike[str] | None = None,
    ) -> Any:
        """A new model of the same kind, which has learned the plan's outputs on unlabelled `X`.

        Args:
            labelled: The training inputs and labels, as (X, y), (X, y, weights) or a DataLoader.
            validation: The same, held out. If the student is no better on them by `metric`, you
                get a copy of the original.
            sample_weight: How much each input of `labelled` counts or, without those, each of X.
            student: The model to train instead: a torch module, or a scikit-learn estimator.
            weighted: Trust each of the teacher's outputs by 1 − its standard deviation.
            epochs: Over X, for a torch model. By default 3 to 12, more where X is small.
            rate: The largest step of a torch model, as a share of each layer's weights.
            folder: Keeps the work, so that another process can resume it. It is removed at the end.
            runner: Where the teacher's pass runs, such as a `gtta.cluster.Cluster`.
            out: Where to save the result, in its framework's own safe format, unless it is refused.
        """
        from gtta.distillation.distiller import Distiller
        from gtta.distillation.stage import distill

        plan = self._ready().plan
        if epochs is not None:
            check_count("epochs", epochs, 10_000)
        if rate is not None:
            check_range("rate", rate, 1e-9, 1)
        known = as_labelled("labelled", labelled, sample_weight)
        new = as_labelled("X", (X, None), None if known else sample_weight)
        held = as_labelled("validation", validation)

        def parts() -> Iterator[tuple[Data, Any, Any, Any]]:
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
        """Scores of the plain input with `n` copies of a view at each `sigma`. The plan stays.

        The view is `Feature` by default. The first row, with n = 0, is the plain model.
        """
        plan = self._ready().plan
        return sweep(
            self.planner, plan, *self._labelled(X, y), view or VIEWS["Feature"](), n, sigma
        )

    def as_module(self) -> Any:
        """A `torch.nn.Module` that runs the plan, and is called as the model is."""
        self._ready()
        require("torch", "images")
        from gtta.stages.module import TTAModule

        return TTAModule(self, self.planner.ensemble)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan. It holds neither the model nor any code."""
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
        path: str | os.PathLike[str],
        model: Any,
        *,
        views: Sequence[ViewLike] = (),
        task: Task | type[Task] | None = None,
    ) -> Self:
        """Read a plan for its own model. `views` and `task` are any code of yours that it uses."""
        plan, settings = load_plan(path, as_tuple(views), task)
        settings["views"] = settings["views"] or "auto"
        tta = cls(model, plan.task, seed=plan.seed, **settings)
        planner, tta.plan_ = tta.planner.for_saved(plan, path)
        tta._setup = replace(tta._setup, planner=planner)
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
        self, X: Inputs, y: Labels, groups: Labels | None, weights: Labels | None
    ) -> Iterable[tuple[Any, ...]]:
        check_order(X, y=y, groups=groups, sample_weight=weights)
        stream = self._ready().plan.schema.parts(X)
        return labelled_parts(stream, y, groups, weights) if stream else [(X, y, groups, weights)]

    def _opened(self, parts: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Data, Any, Any, Any]]:
        for X, y, groups, *weights in parts:
            yield *self._labelled(X, y), groups, weights[0] if weights else None

    def _labelled(self, X: Inputs, y: Labels) -> tuple[Data, Any]:
        data = self.planner.open(self.plan_, X)
        if y is None and data.labels is None:
            raise ValueError("This needs labels. Pass y.")
        return data, data.labels if y is None else y

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_engine": None}  # it holds closures, and is made again on demand
