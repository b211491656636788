"""The plain model against a plan, on labelled inputs that may arrive in parts."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gtta.core.data import Data
from gtta.core.engine import Engine
from gtta.core.labels import check_shapes
from gtta.core.metrics import GroundTruth, Metric, Weights
from gtta.core.plan import Mixture, Plan
from gtta.core.reducers import Outcome
from gtta.core.splits import check_some_weight, one_for_each, read_groups, read_weights
from gtta.core.types import Labels, MetricLike
from gtta.report.evidence import Evidence
from gtta.report.summary import Report
from gtta.tuning.comparison import Tally, compare, worsening
from gtta.tuning.planner import NOTHING_TO_PERTURB, Planner

OpenedPart = tuple[Data, Labels, Labels | None, Labels | None]  # with groups and weights


def evaluate(
    planner: Planner,
    engine: Engine,
    parts: Iterable[OpenedPart],
    metric: MetricLike | None,
    student: Callable[[Data], Outcome] | None = None,
) -> Report:
    plan, task = engine.plan, engine.plan.scoring
    mixtures = {"plain": Mixture(), "tta": plan.mixture}
    runs: dict[str, Any] = {who: partial(engine.run, mixture=x) for who, x in mixtures.items()}
    runs |= {"student": student} if student else {}
    seconds = dict.fromkeys(runs, 0.0)

    def run(data: Data) -> dict[str, Outcome]:
        outcomes = {}
        for who, outcome_of in runs.items():
            began = time.perf_counter()
            outcomes[who] = outcome_of(data)
            seconds[who] += time.perf_counter() - began
        return outcomes

    tally, evidence, start = None, None, 0
    hashes, groups, weights, passes, notes = [], [], [], [], list[str]()
    for data, y, part_groups, part_weights in parts:
        data.positions, start = data.positions + start, start + len(data)
        together = data.positions
        if part_groups is not None:
            together = one_for_each("groups", part_groups, len(data))
        hashes.append(data.hashes())
        own_weights = read_weights(part_weights, len(data))
        for rows, targets, outcomes in plan.labels.scored(run, data, y):
            means = {who: outcome.mean for who, outcome in outcomes.items()}
            check_shapes(targets, plain := means["plain"])
            if tally is None:
                tally = Tally(tallied_metrics(plan, task.metric(metric, targets)))
                truth = GroundTruth(targets, np.arange(len(targets)))
                notes += filter(None, [task.mistake(truth, plain, plan.fingerprint)])
            tally.add(targets, {"plain": plain, **_rival(plan, plain), **means})
            evidence = evidence or Evidence.of(planner, plan, data, y, tally.metrics[0])
            groups.append(together[rows])
            weights += [] if own_weights is None else [own_weights[rows]]
            passes.append(outcomes["tta"].passes)
    if tally is None:
        raise ValueError("Every pixel of these masks is ignored.")
    if 0 < len(weights) < len(groups):
        raise ValueError("Some parts have a sample_weight, and some have none.")
    check_some_weight(all_weights := np.concatenate(weights) if weights else None)
    notes += [] if plan.schema.can_vary else [NOTHING_TO_PERTURB]
    notes += [
        f"{share:.0%} of these inputs were given to {stage}, so this is not a fair test. Inputs "
        "that were held out from it too would give fair figures."
        for stage, seen in plan.seen.items()
        if (share := seen.reused_share(np.concatenate(hashes)))
    ]
    return measured(
        plan,
        tally,
        read_groups(np.concatenate(groups), sum(map(len, groups))),
        all_weights,
        passes=float(np.concatenate(passes).mean()),
        seconds=(seconds["plain"], seconds["tta"]),
        notes=tuple(notes),
        evidence=evidence,
    )


def tallied_metrics(plan: Plan, deciding: Metric) -> list[Metric]:
    return [deciding, *plan.scoring.reported(), *plan.scoring.watched_metrics()]


def measured(
    plan: Plan, tally: Tally, groups: np.ndarray, weights: Weights, **facts: Any
) -> Report:
    """The tally is of "plain" and "tta", and of any "temperature" and "student"."""
    metric, records = tally.metrics[0], {m: tally.records(m) for m in tally.metrics}
    shown, own = dict.fromkeys([metric, *plan.scoring.reported()]), records[metric]
    change, beyond, student = (
        compare(metric, own[before], own[after], groups, weights)
        if {before, after} <= own.keys()
        else None
        for before, after in (("plain", "tta"), ("temperature", "tta"), ("plain", "student"))
    )
    trades, judged = {}, "student" if student else "tta"
    if (deciding := student or change) and deciding.gain > 0:
        for other in dict.fromkeys(plan.scoring.watched_metrics()):
            cost = worsening(
                other, records[other]["plain"], records[other][judged], groups, weights
            )
            if cost and cost.verdict == "hurts":
                trades[other.label], shown[other] = cost, None
    scores = {
        m.label: {who: m.of(x, groups, weights) for who, x in records[m].items()} for m in shown
    }
    if metric.higher_is_better and scores[metric.label]["plain"] == 0:
        note = (
            f"The plain model's {metric.label} is 0. Check its labels, and the form of its inputs."
        )
        facts["notes"] = (note, *facts.get("notes", ()))
    return Report(
        plan,
        len(groups),
        metric=metric.label,
        change=change,
        beyond_temperature=beyond,
        student=student,
        trades=trades,
        scores=scores,
        cases={
            m.label: {who: m.terms(x, groups)[0] for who, x in records[m].items()}
            for m in shown
            if m.power == 1
        },
        **facts,
    )


def check_labels(plan: Plan, data: Data, y: Labels, metric: MetricLike | None) -> None:
    rows = data.sample_rows(plan.labels.most_checked, 0)
    plan.scoring.metric(metric, plan.labels.sample(data, y, rows)[2])


def _rival(plan: Plan, plain: np.ndarray) -> dict[str, np.ndarray]:
    if plan.rival == Mixture():
        return {}
    task = plan.task.with_options(True, {})
    tempered = task.temper(plain[None], np.array([plan.rival.steps[0].temperature]))[0]
    return {"temperature": np.asarray(task.rescaled(tempered, plan.rival.scaling))}
