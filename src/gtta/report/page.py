"""A report as one HTML page that needs no other file."""

import base64
import io
import math
import warnings
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from gtta.plan import Mixture
from gtta.report import galleries, plots

if TYPE_CHECKING:
    from gtta.evidence import Evidence
    from gtta.report.summary import Report

_LISTED, _DOUBTFUL, _MOST_WORDS = 8, 0.4, 120


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    draw: plots.Draw


PLOTS = {
    "passes": Plot(
        "Gain against passes",
        "The plan's views are added one after another, with no early exit.",
        plots.gain_by_passes,
    ),
    "spread": Plot(
        "Error against spread",
        "If the line rises, the inputs that the plan is unsure of are those that it gets wrong.",
        plots.error_by_spread,
    ),
    "calibration": Plot(
        "Calibration",
        "Each point is the mean of a bin. On the diagonal, predictions mean what they say.",
        plots.calibration,
    ),
    "precision_recall": Plot(
        "Precision and recall", "Over all thresholds. Higher is better.", plots.precision_recall
    ),
    "sigma": Plot(
        "Error against noise",
        "With noise along the principal components. It helps where the blue line lies below 1.",
        plots.bias_and_variance,
    ),
    "sweeps": Plot(
        "Copies and noise",
        "The simplest TTA, for comparison: the plain row, and copies with noise on each column.",
        plots.sweeps,
    ),
    "changes": Plot(
        "What TTA fixed and broke",
        "Blue is better than the plain model, and red is worse.",
        galleries.fixed_and_broken,
    ),
    "views": Plot(
        "The views",
        "Real inputs as the model sees them. For a table, a line leads from a row to each copy.",
        galleries.views,
    ),
    "objects": Plot("What was found", "Each mark is one object.", galleries.objects),
    "least_sure": Plot("The least sure", "The inputs most worth a look.", galleries.least_sure),
}


def suitable(evidence: "Evidence") -> list[str]:
    plan, labelled = evidence.plan, evidence.y is not None
    task, kind, dense = plan.task, plan.schema.kind, plan.schema.dense
    varies, numbers = not plan.mixture.is_plain, labelled and task.compares
    classes = task.choices is not None
    fits = {
        "passes": labelled and len(plan.mixture.steps) > 1,
        "spread": labelled and plan.mixture.passes > 1 and task.name != "detection",
        "calibration": numbers,
        "precision_recall": labelled and (classes or task.name == "detection"),
        "sigma": numbers and plan.schema.can_vary,
        "sweeps": numbers and plan.schema.can_vary and kind == "table",
        "changes": numbers
        and plan.mixture != Mixture()
        and (not dense or (classes and dense == 2)),
        "views": varies,
        "objects": plan.schema.located and not dense,
        "least_sure": kind == "image" and evidence.tta.uncertainty.any(),
    }
    return [name for name in PLOTS if fits[name]]


def render(report: "Report") -> str:
    evidence = report.evidence
    facts: dict[str, Any] = {"report": report, "figures": [], "least_sure": [], "latency": None}
    if evidence:
        facts["figures"] = [(PLOTS[name], *_embedded(report.plot(name))) for name in report.plots]
        facts["least_sure"] = _least_sure(evidence)
        facts["latency"] = evidence.latency.agg(["median", "max"]).map(_duration).to_dict()
    template = files("gtta.report").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda x: f"{x:.5g}" if math.isfinite(x) else "-"
    return environment.from_string(template).render(facts, doubtful=_DOUBTFUL)


def _embedded(figure: Any) -> tuple[str, bool]:
    """As an address that holds the picture, and whether it is a wide one."""
    file, kind = io.BytesIO(), "jpeg" if any(axes.images for axes in figure.axes) else "png"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them all
        options = {"pil_kwargs": {"quality": 90, "subsampling": 0}} if kind == "jpeg" else {}
        figure.savefig(file, format=kind, dpi=150, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}", kind == "jpeg"


def _least_sure(evidence: "Evidence") -> list[dict[str, Any]]:
    found, rows = evidence.tta, []
    for row in found.least_sure(_LISTED):
        if found.uncertainty[row] > 0:
            true = None if evidence.y is None else evidence.y[row]
            if "positions" in found.details and true is not None:
                true = evidence.targets[row].count
            elif evidence.plan.schema.located:
                true = None
            entry = {"name": evidence.names[row], "uncertainty": found.uncertainty[row]}
            words = found.details["words"][row][:_MOST_WORDS] if "words" in found.details else None
            rows.append(
                entry | {"value": _brief(found.value[row]), "truth": _brief(true), "words": words}
            )
    return rows


def _brief(value: Any) -> str:
    if value is None or isinstance(value, dict) or np.size(value) > 10:
        return ""
    items = np.ravel(value).tolist()
    return ", ".join(f"{x:.5g}" if isinstance(x, float) else str(x)[:1000] for x in items)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
