"""The stages behind `tune`: from a plan and held-out inputs to a better plan and its report."""

import time
from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gtta.core import progress
from gtta.core.data import Data
from gtta.core.errors import check_count
from gtta.core.labels import check_shapes, read_folds
from gtta.core.limits import LEAST_GROUP
from gtta.core.metrics import GroundTruth, take_weights
from gtta.core.plan import Mixture, Plan
from gtta.core.scoring import Calibrating
from gtta.core.seen import Seen
from gtta.core.splits import check_some_weight, read_groups, read_weights
from gtta.core.types import Labels, MetricLike
from gtta.report.evidence import Evidence
from gtta.report.summary import Report
from gtta.stages.evaluate import measured, tallied_metrics
from gtta.stages.fit import cautious, start
from gtta.tuning.cache import Cache
from gtta.tuning.comparison import Tally
from gtta.tuning.planner import NOTHING_TO_PERTURB, Planner
from gtta.tuning.search import LEAST_GROUPS, LEAST_INPUTS

_LEAST_CACHED = 500  # inputs, however large their outputs
_TIMED_INPUTS = 4  # run first, to tell the user how long tuning will take


@dataclass(frozen=True)
class Tuner:
    planner: Planner
    plan: Plan
    data: Data
    max_passes: int | None
    earlier: Plan | None  # which stays if the inputs are too few
    checks_set_up: bool = True

    def without_labels(self) -> Report:
        if self.earlier and len(self.data) < LEAST_GROUP:
            return self._too_few(f"{len(self.data)} inputs", f"{LEAST_GROUP} inputs")
        data = self.data.take(self._rows(len(self.data), with_labels=False))
        self._state_cost(data, with_labels=False)
        plan = self.planner.with_statistics(self.plan, data, training=False, adapt=True)
        report = cautious(self.planner, plan, data)
        evidence = Evidence.of(self.planner, report.plan, data, None, None)
        return replace(report, inputs=len(self.data), evidence=evidence)

    def with_labels(
        self,
        y: Labels,
        metric: MetricLike | None,
        groups: Labels | None,
        folds: Labels | None,
        weights: Labels | None,
    ) -> Report:
        plan, planner, hashes = self.plan, self.planner, self.data.hashes()
        codes, models = read_groups(groups, len(self.data)), len(planner.ensemble.members)
        members = None if folds is None else read_folds(folds, len(self.data), models)
        check_some_weight(weights := read_weights(weights, len(self.data)))
        rows, data, targets = self._labelled(y, weights)
        if (
            folds is None
            and "fit" in plan.seen
            and (share := plan.seen["fit"].reused_share(hashes))
        ):
            raise ValueError(
                f"{share:.0%} of these inputs were given to fit, so the model has memorised them. "
                "Tune on held-out inputs, or pass a list of fold models and folds=."
            )
        codes = pd.factorize(codes[rows])[0]
        if len(data) < LEAST_INPUTS or codes.max() + 1 < LEAST_GROUPS:
            few = f"{len(data)} inputs" if len(data) < LEAST_INPUTS else f"{codes.max() + 1} groups"
            return self._too_few(few, f"{LEAST_INPUTS} inputs in {LEAST_GROUPS} groups")

        truth = GroundTruth(targets, codes, take_weights(weights, rows))
        deciding = plan.scoring.metric(metric, targets)
        self._state_cost(data, with_labels=True)
        plan = planner.with_statistics(plan, data, training=False, adapt=True)
        if members is None:
            cache = Cache([planner.engine(plan)], data)
        else:
            cache = Cache([planner.engine(plan, m) for m in range(models)], data, members[rows])
        plain = cache.result(Mixture()).mean
        check_shapes(targets, plain)
        # A function of the user's own may well compare numbers that lie on two scales.
        if self.checks_set_up and not callable(metric):
            plan.check_set_up(truth, plain)
        if not np.isfinite(deciding.loss(truth, plain)):
            raise ValueError(f"The {deciding.label} is not defined on these labels.")
        strategy = planner.strategy(plan, data)
        choice = strategy.choose(cache, truth, deciding)
        winner, rival = choice.winner, choice.rival

        notes = [*cache.notes(), *choice.notes] if plan.schema.can_vary else [NOTHING_TO_PERTURB]
        if winner.mixture.is_plain and plan.schema.can_vary:
            notes.insert(
                0, f"No mixture of views improved the {deciding.label} on held-out inputs."
            )
        notes += plan.labels.notes
        outcome = cache.result(winner.mixture)
        widths = plan.task.widths(outcome, targets) if isinstance(plan.task, Calibrating) else None
        plan = replace(
            plan,
            mixture=replace(winner.mixture, widths=widths),
            rival=rival.mixture if plan.task.choices is not None else Mixture(),
            seen=plan.seen | {"tune": Seen.of(hashes)},
        )
        outputs = {"plain": plain, "temperature": rival.outputs, "tta": winner.outputs}
        if plan.rival == Mixture():
            del outputs["temperature"]
        judges = np.setdiff1d(np.arange(len(data)), choice.spent)
        tally, judged = Tally(tallied_metrics(plan, deciding)), truth.take(judges)
        tally.add(judged.targets, {who: soft[judges] for who, soft in outputs.items()})
        facts = {"passes": float(winner.passes.mean()), "notes": tuple(notes), "cross_fitted": True}
        # The models of a list have each memorised most of these inputs.
        evidence = None if folds is not None else Evidence.of(planner, plan, self.data, y, deciding)
        return measured(plan, tally, judged.groups, judged.weights, evidence=evidence, **facts)

    def _too_few(self, few: str, needed: str) -> Report:
        planner, data, plan = self.planner, self.data, self.earlier
        if plan is None:
            plan = planner.with_statistics(self.plan, data, training=False)
            plan = start(planner, plan, data).plan
        note = (
            f"{few} are too few to tell, so the plan stays as it was. Tuning needs {needed}, and "
            "does better with hundreds."
        )
        return Report(plan, len(data), (note,))

    def _labelled(
        self, y: Labels, weights: np.ndarray | None
    ) -> tuple[np.ndarray, Data, np.ndarray]:
        """As many of the rows as memory and the cap allow, their inputs and their targets."""
        plan = self.plan
        passes = self.planner.strategy(plan, self.data).cost(1000, True) / 1000
        most = max(plan.labels.most_cached(self.data, y, passes), _LEAST_CACHED)
        rows = self._rows(most, with_labels=True)
        return plan.labels.sample(
            self.data, y, rows if weights is None else rows[weights[rows] > 0]
        )

    def _rows(self, most: int, with_labels: bool) -> np.ndarray:
        strategy = self.planner.strategy(self.plan, self.data)
        most = min(most, len(self.data), strategy.most_inputs)
        if self.max_passes is not None:
            least = self._cost(min(most, LEAST_INPUTS), with_labels)
            check_count("max_passes", self.max_passes, 2**63, least=least)
            counts = range(1, most + 1)
            most = bisect_right(counts, self.max_passes, key=lambda n: self._cost(n, with_labels))
        return self.data.sample_rows(most, self.plan.seed)

    def _cost(self, inputs: int, with_labels: bool) -> int:
        strategy = self.planner.strategy(self.plan, self.data)
        return strategy.cost(inputs, with_labels) + _TIMED_INPUTS * strategy.states_cost

    def _state_cost(self, data: Data, with_labels: bool) -> None:
        if self.planner.strategy(self.plan, data).states_cost:
            sample, began = data.sample(_TIMED_INPUTS, 0), time.perf_counter()
            Cache([self.planner.engine(self.plan)], sample).result(Mixture())
            passes = self._cost(len(data), with_labels)
            seconds = passes * (time.perf_counter() - began) / len(sample)
            progress.say(
                f"Tuning on {len(data):,} inputs takes at most {passes:,} passes of the model, "
                f"about {progress.span(seconds)}. max_passes sets a cap."
            )
