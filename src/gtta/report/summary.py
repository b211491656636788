"""The report itself."""

import html
import math
import textwrap
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gtta.core.errors import check_choice, require, some
from gtta.core.plan import Plan
from gtta.core.types import FilePath
from gtta.files.atomic import writing
from gtta.report.evidence import Evidence
from gtta.tuning.comparison import Change
from gtta.tuning.planner import UNCHECKED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ADVICE = {
    "helps": "Use TTA",
    "hurts": "Do not use this plan",
    "unclear": "TTA's gain is not proven",
    "no effect": "Use the plain model",
    "not measured": "The gain was not measured",
}
_OPENINGS = {
    "helps": "TTA helps",
    "hurts": "TTA hurts here, so use the plain model or tune again",
    "unclear": "These inputs cannot tell whether TTA helps",
    "no effect": "TTA makes no difference",
}


@dataclass(frozen=True, repr=False)
class Report:
    """The plain model against TTA on the same inputs. Print it, or call `to_html` or `to_dict`.

    Attributes:
        plan: The plan that it is about.
        inputs: How many inputs it was measured on.
        metric: The name of the metric that decides.
        change: From the plain model, with its 95% interval. None without labels.
        beyond_temperature: The same from one pass with temperature scaling and class biases.
        trades: The other metrics that are clearly worse, although the deciding one gains.
        scores: By metric, and then by "plain" or "tta".
        passes: The mean number of passes for an input.
        notes: Whatever else you should know.

    Examples:
        The examples of the methods go on from this one.

        >>> from sklearn.datasets import make_friedman1
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = make_friedman1(600, noise=1, random_state=0)
        >>> model = DecisionTreeRegressor(random_state=0).fit(X[:300], y[:300])
        >>> report = gtta.GTTA(model, budget=4).fit(X[:300]).tune(X[300:], y[300:]).report_
        >>> report.verdict, report.metric
        ('helps', 'squared loss')
    """

    heads: ClassVar[dict[str, str]] = {"plain": "plain", "tta": "TTA"}  # of the scores' columns

    plan: Plan
    inputs: int
    notes: tuple[str, ...] = ()
    metric: str | None = None
    change: Change | None = None
    beyond_temperature: Change | None = None
    trades: dict[str, Change] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    # As `scores`, for each input, where a metric is a mean over inputs.
    cases: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    passes: float | None = None
    seconds: tuple[float, float] | None = None  # of the plain model and of TTA
    cross_fitted: bool = False
    student: Change | None = None  # a student's change from the plain model
    evidence: Evidence | None = field(default=None, compare=False)  # for the plots

    @property
    def advice(self) -> str:
        """What to do, in a few words."""
        if self.trades:
            return f"A trade: better {self.metric}, but worse {' and '.join(self.trades)}"
        if self.change and self.plan.mixture.is_plain and self.verdict != "hurts":
            made = " and ".join(self.plan.mixture.adjustments)
            return f"Use one pass, with {made}" if made else _ADVICE["no effect"]
        return _ADVICE[self.verdict]

    @property
    def usual_passes(self) -> float:
        return self.passes or self.plan.mixture.passes

    @property
    def verdict(self) -> str:
        """One of "helps", "hurts", "unclear", "no effect" and "not measured"."""
        return self.change.verdict if self.change else "not measured"

    @property
    def summary(self) -> str:
        """The verdict in sentences, with the gain and any trade."""
        if self.change is None:
            return "The gain was not measured."
        if self.plan.mixture.is_plain:
            stays = "The plain model stays, at one pass"
            if not (made := " and ".join(self.plan.mixture.adjustments)):
                return f"{stays}."
            return (
                f"{stays}, with {made}: its {self.metric} changes by {self.change}.{self._traded}"
            )
        text = f"{_OPENINGS[self.verdict]}: the {self.metric} changes by {self.change}."
        text += self._traded
        if self.verdict == "unclear":
            text += " More labelled inputs would settle it."
        if beyond := self.beyond_temperature:
            free = Change(self.change.before, beyond.before, beyond.higher_is_better)
            biases = ", with a bias for each class," * bool(self.plan.rival.scaling)
            lacks_bias = biases and not self.plan.mixture.scaling
            ours = "this plan has no bias, and differs by" if lacks_bias else "the views add"
            text += f" A temperature alone{biases} gives {free}; {ours} {beyond}."
        return text

    @property
    def _traded(self) -> str:
        if not self.trades:
            return ""
        who = "student" if self.student else "tta"
        costs = (
            f"the {name} goes from {self.scores[name]['plain']:.3g} to {self.scores[name][who]:.3g}"
            for name in self.trades
        )
        return f" But that has a clear cost: {', and '.join(costs)}."

    @property
    def objective(self) -> str:
        """What the model was trained for, or is assumed to have been."""
        task = self.plan.task
        if task.objective.given():
            return f"The model's objective is {task.objective}."
        return task.assumption and (
            f"The model does not say its objective, so gtta assumed {task.assumption}. To state "
            "another, pass objective=, or --objective."
        )

    @property
    def remarks(self) -> list[str]:
        """What stands right after the summary."""
        unchecked = [UNCHECKED] * (self.plan.fingerprint is None)
        return list(filter(None, (self.objective, *self.notes, *unchecked)))

    def to_dict(self) -> dict[str, object]:
        """The report as plain data.

        Returns:
            A dict of types that JSON can hold, as `--json` prints it.

        Examples:
            >>> report.to_dict()["verdict"]
            'helps'
        """
        mixture = self.plan.mixture
        steps = [
            s.view.to_dict() | {"weight": s.weight, "temperature": s.temperature}
            for s in mixture.steps
        ]
        beyond = self.beyond_temperature
        dice = self.cases.get(getattr(self.plan.task, "listed_metric", ""), {})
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
                "trades": {name: cost.to_dict() for name, cost in self.trades.items()},
                "objective": self.plan.task.objective.to_dict() or None,
                "scores": self.scores,
                "dice_by_case": {who: x.tolist() for who, x in dice.items()} or None,
                "passes": {"mean": self.passes, "most": mixture.passes},
                "seconds": dict(zip(("plain", "tta"), self.seconds, strict=True))
                if self.seconds
                else None,
                "steps": steps,
                "scaling": mixture.scaling and vars(mixture.scaling),
                "options": dict(mixture.options),
                "exits": [{"steps": n, "margin": margin} for n, margin in mixture.exits],
                **self.plan.schema.describe(),
                "restores": [{"damage": kind, "share": share} for kind, share in self._damage()],
                "notes": self.remarks,
            }
        )

    def __str__(self) -> str:
        parts = [
            "\n".join(map(_wrap, [self.summary, *self.remarks])),
            self._table(),
            _wrap(self.cost),
            self._steps(),
            "\n".join(map(_wrap, self.about_inputs)),
        ]
        return "\n\n".join(part for part in parts if part)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        try:
            page = html.escape(self.to_html())
        except ImportError:
            return f"<pre>{html.escape(str(self))}</pre>"
        style = "width: 100%; height: 42rem; border: 0"
        return f'<iframe sandbox title="gtta report" style="{style}" srcdoc="{page}"></iframe>'

    def to_html(self, path: FilePath | None = None) -> str:
        """One page that needs no other file. Its plots run the model on a sample of the inputs.

        Args:
            path: Where to write it, if anywhere.

        Returns:
            The page's text.

        Raises:
            ImportError: If the extra `report` is not installed.

        Examples:
            >>> "<h1>Use TTA</h1>" in report.to_html("report.html")
            True
        """
        if "_page" not in vars(self):
            vars(self)["_page"] = _page().render(self)
        if path is not None:
            with writing(path) as partial:
                partial.write_text(vars(self)["_page"], "utf-8", errors="replace")
        return vars(self)["_page"]

    @property
    def plots(self) -> list[str]:
        """The names of those that suit this report."""
        return list(_page().suitable(self.evidence)) if self.evidence else []

    def plot(self, name: str) -> "Figure":
        """Draw one of the page's plots.

        Args:
            name: One of `plots`.

        Returns:
            A Matplotlib figure that belongs to no window.

        Raises:
            ValueError: If that plot does not suit this report.

        Examples:
            >>> report.plot("calibration").savefig("calibration.png")
        """
        check_choice("name", name, self.plots)
        return _page().suitable(self.evidence)[name].draw(self.evidence)

    def __getstate__(self) -> dict[str, object]:
        """A pickled model must not carry inputs along."""
        return {key: x for key, x in vars(self).items() if key != "_page"} | {"evidence": None}

    def _table(self) -> str:
        if not self.scores:
            return ""
        columns = list(next(iter(self.scores.values())))
        width = max(map(len, self.scores))
        lines = [
            " " * (width + 2)
            + "".join(f"{self.heads.get(column, column):>14}" for column in columns)
        ]
        for label, row in self.scores.items():
            cells = (f"{row[c]:>14.5g}" if math.isfinite(row[c]) else f"{'-':>14}" for c in columns)
            lines.append(f"  {label:<{width}}" + "".join(cells))
        how = ", each by a plan that it did not help to choose" if self.cross_fitted else ""
        return "\n".join([f"Measured on {self.inputs:,} inputs{how}:", *lines])

    @property
    def cost(self) -> str:
        """The passes and the time, in a sentence."""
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

    @property
    def about_inputs(self) -> list[str]:
        facts: Any = self.plan.schema.describe()
        lines = []
        if facts.get("perturbed") and not self.plan.mixture.is_plain:
            lines.append(f"Perturbed columns: {some(facts['perturbed'], 40)}.")
            by_reason: dict[str, list[str]] = {}
            for name, reason in facts["left_alone"].items():
                by_reason.setdefault(reason, []).append(name)
            lines += [f"Left alone ({why}): {some(names, 8)}." for why, names in by_reason.items()]
        lines += [f"Uses {value} {name}." for name, value in self.plan.mixture.options]
        lines += [
            f"Restores {kind} in {share:.0%} of the images." for kind, share in self._damage()
        ]
        return lines

    def _damage(self) -> list[tuple[str, float]]:
        parts = (part for step in self.plan.mixture.steps for part in step.view.parts)
        return next(filter(None, (part.findings(self.plan.statistics) for part in parts)), [])


def _page() -> ModuleType:
    for module in ("jinja2", "matplotlib"):
        require(module, "report")
    from gtta.report import page

    return page


def _wrap(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
