"""What `tune` and `evaluate` found, in plain words and as data."""

from gtta.report.summary import Report, measured, unmeasured

__all__ = ["Report", "measured", "unmeasured"]
