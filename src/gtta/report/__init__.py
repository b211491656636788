"""Presents what `tune`, `evaluate` and `distill` found."""

from gtta.report.student import DistillReport
from gtta.report.summary import Report, measured, unmeasured

__all__ = ["DistillReport", "Report", "measured", "unmeasured"]
