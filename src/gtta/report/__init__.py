"""Presents what `tune`, `evaluate` and `distill` found."""

from gtta.report.student import DistillReport
from gtta.report.summary import Report

__all__ = ["DistillReport", "Report"]
