"""Presents what `tune`, `evaluate` and `distill` found."""

from gtta.registry import register

for _name in ("PASSES", "SPREAD", "CALIBRATION", "PRECISION_RECALL", "SIGMA", "CHANGES"):
    register(f"gtta.report.plots:{_name}", "plot")
register("gtta.report.galleries:VIEW_GALLERY", "plot")
