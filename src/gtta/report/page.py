"""A report as one HTML page that needs no other file."""

import base64
import io
import math
import warnings
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from gtta.registry import PLOTS
from gtta.report.plot import Plot

if TYPE_CHECKING:
    from gtta.report.evidence import Evidence
    from gtta.report.summary import Report

_LISTED, _MOST_WORDS = 8, 120  # of the least sure inputs, and of each one's transcript
_DOUBTFUL = 0.4  # a word with less confidence is marked


def suitable(evidence: "Evidence") -> dict[str, Plot]:
    found: dict[str, Plot] = {}
    for plot in PLOTS.latest_first():
        if plot.name not in found and plot.suits(evidence):
            found[plot.name] = plot
    return dict(sorted(found.items(), key=lambda pair: pair[1].place))


def render(report: "Report") -> str:
    evidence = report.evidence
    facts: dict[str, Any] = {"report": report, "figures": [], "least_sure": [], "latency": None}
    if evidence:
        facts["figures"] = [(x, *_embedded(x.draw(evidence))) for x in suitable(evidence).values()]
        facts["least_sure"] = _least_sure(evidence)
        facts["latency"] = evidence.latency.agg(["median", "max"]).map(_duration).to_dict()
    template = files("gtta.report").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = lambda x: f"{x:.5g}" if math.isfinite(x) else "-"
    return environment.from_string(template).render(facts, doubtful=_DOUBTFUL)


def _embedded(figure: Figure) -> tuple[str, bool]:
    """As an address that holds the picture, and whether it is a wide one."""
    file, kind = io.BytesIO(), "jpeg" if any(axes.images for axes in figure.axes) else "png"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them all
        options: Any = {"pil_kwargs": {"quality": 90, "subsampling": 0}} if kind == "jpeg" else {}
        figure.savefig(file, format=kind, dpi=150, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}", kind == "jpeg"


def _least_sure(evidence: "Evidence") -> list[dict[str, object]]:
    found, rows = evidence.tta, []
    for row in found.least_sure(_LISTED):
        if found.uncertainty[row] > 0:
            is_shown = evidence.y is not None and not evidence.is_condensed
            true = evidence.plan.scoring.label_in_brief(evidence.y[row]) if is_shown else None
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
