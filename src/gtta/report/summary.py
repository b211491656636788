"""The report itself."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtta.comparison import Change, Tally, compare
from gtta.errors import some
from gtta.plan import Plan
from gtta.tasks.mask_metrics import DICE
from gtta.views import Restore

_OPENINGS = {
    "helps": "TTA helps",
    "hurts": "TTA hurts here, so use the plain model or tune again",
    "unclear": "These inputs cannot tell whether TTA helps",
    "no effect": "TTA makes no difference",
}


@dataclass(frozen=True, repr=False)
class Report:
    """The plain model against TTA on the same inputs. Print it, or call `to_dict`."""

    plan: Plan
    inputs: int
    notes: tuple[str, ...] = ()
    metric: str | None = None
    change: Change | None = None  # from the plain model
    beyond_temperature: Change | None = None  # from the plain model with a fitted temperature
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    # As `scores`, for each input, where a metric is a mean over inputs.
    cases: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    passes: float | None = None  # the mean for an input
    seconds: tuple[float, float] | None = None  # of the plain model and of TTA
    cross_fitted: bool = False

    @property
    def verdict(self) -> str:
        """One of "helps", "hurts", "unclear", "no effect" and "not measured"."""
        return self.change.verdict if self.change else "not measured"

    @property
    def summary(self) -> str:
        if self.change is None:
            return "The gain was not measured."
        if self.plan.mixture.is_plain:
            stays = "The plain model stays, at one pass"
            if self.plan.mixture.steps[0].temperature == 1:
                return f"{stays}."
            return f"{stays}, with a temperature that changes its {self.metric} by {self.change}."
        text = f"{_OPENINGS[self.verdict]}: the {self.metric} changes by {self.change}."
        if beyond := self.beyond_temperature:
            free = Change(self.change.before, beyond.before, beyond.higher_is_better)
            text += f" A temperature alone gives {free}; the views add {beyond}."
        return text

    def to_dict(self) -> dict[str, Any]:
        """The report in types that JSON can hold."""
        mixture = self.plan.mixture
        steps = [
            s.view.to_dict() | {"weight": s.weight, "temperature": s.temperature}
            for s in mixture.steps
        ]
        beyond, dice = self.beyond_temperature, self.cases.get(DICE, {})
        return _without_nan(
            {
                "verdict": self.verdict,
                "summary": self.summary,
                "task": self.plan.task.name,
                "inputs": self.inputs,
                "cross_fitted": self.cross_fitted,
                "metric": self.metric,
                "change": self.change.to_dict() if self.change else None,
                "beyond_temperature": beyond.to_dict() if beyond else None,
                "scores": self.scores,
                "dice_by_case": {who: x.tolist() for who, x in dice.items()} or None,
                "passes": {"mean": self.passes, "most": mixture.passes},
                "seconds": dict(zip(("plain", "tta"), self.seconds, strict=True))
                if self.seconds
                else None,
                "steps": steps,
                "exits": [{"steps": n, "margin": margin} for n, margin in mixture.exits],
                **self.plan.schema.describe(),
                "restores": [{"damage": kind, "share": share} for kind, share in self._damage()],
                "notes": list(self.notes),
            }
        )

    def __str__(self) -> str:
        opening = " ".join([self.summary, *self.notes])
        parts = [_wrap(opening), self._table(), _wrap(self._cost()), self._steps(), self._inputs()]
        return "\n\n".join(part for part in parts if part)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _table(self) -> str:
        if not self.scores:
            return ""
        heads = {"plain": "plain", "temperature": "temperature", "tta": "TTA"}
        columns = list(next(iter(self.scores.values())))
        width = max(map(len, self.scores))
        lines = [" " * (width + 2) + "".join(f"{heads[column]:>14}" for column in columns)]
        for label, row in self.scores.items():
            cells = (f"{row[c]:>14.5g}" if math.isfinite(row[c]) else f"{'-':>14}" for c in columns)
            lines.append(f"  {label:<{width}}" + "".join(cells))
        how = ", each by a plan that it did not help to choose" if self.cross_fitted else ""
        return "\n".join([f"Measured on {self.inputs:,} inputs{how}:", *lines])

    def _cost(self) -> str:
        most = self.plan.mixture.passes
        text = f"Cost: {most} pass{'es' if most > 1 else ''} for each input"
        if self.plan.mixture.exits and self.passes:
            text = f"Cost: {self.passes:.1f} passes for an input on average, {most} at most"
        if self.seconds and most > 1:
            text += (
                f"; {self.seconds[1]:.2g} s here, against the plain model's {self.seconds[0]:.2g} s"
            )
        return f"{text}."

    def _steps(self) -> str:
        if self.plan.mixture.is_plain:
            return ""
        steps = sorted(self.plan.mixture.steps, key=lambda step: -step.weight)
        return "\n".join(["Views:", *(f"  {step.weight:4.0%}  {step.view}" for step in steps)])

    def _inputs(self) -> str:
        facts = self.plan.schema.describe()
        lines = []
        if facts.get("perturbed") and not self.plan.mixture.is_plain:
            lines.append(f"Perturbed columns: {some(facts['perturbed'], 40)}.")
            by_reason: dict[str, list[str]] = {}
            for name, reason in facts["left_alone"].items():
                by_reason.setdefault(reason, []).append(name)
            lines += [f"Left alone ({why}): {some(names, 8)}." for why, names in by_reason.items()]
        lines += [
            f"Restores {kind} in {share:.0%} of the images." for kind, share in self._damage()
        ]
        return "\n".join(map(_wrap, lines))

    def _damage(self) -> list[tuple[str, float]]:
        parts = (part for step in self.plan.mixture.steps for part in step.view.parts)
        restore = next((part for part in parts if isinstance(part, Restore)), None)
        return restore.findings(self.plan.statistics) if restore else []


def unmeasured(plan: Plan, inputs: int, notes: Sequence[str]) -> Report:
    return Report(plan, inputs, tuple(notes))


def measured(plan: Plan, tally: Tally, groups: np.ndarray, **facts: Any) -> Report:
    """The tally is of "plain" and "tta", and of "temperature" where one was fitted."""
    metric, records = tally.metrics[0], {m: tally.records(m) for m in tally.metrics}
    scores = {m.label: {who: m.of(x) for who, x in own.items()} for m, own in records.items()}
    change, beyond = (
        compare(metric, records[metric][who], records[metric]["tta"], groups)
        if who in records[metric]
        else None
        for who in ("plain", "temperature")
    )
    return Report(
        plan,
        len(groups),
        metric=metric.label,
        change=change,
        beyond_temperature=beyond,
        scores=scores,
        cases={m.label: own for m, own in records.items() if m.power == 1},
        **facts,
    )


def _wrap(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
