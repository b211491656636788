"""Chooses a plan's mixture, with labels or without. Knows nothing of frameworks."""

from gtta.tuning.images import ImageStrategy
from gtta.tuning.strategy import Strategy
from gtta.tuning.tables import TableStrategy

__all__ = ["STRATEGIES", "Strategy"]

STRATEGIES: dict[str, type[Strategy]] = {"table": TableStrategy, "image": ImageStrategy}
