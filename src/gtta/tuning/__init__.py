"""Chooses a plan's mixture, with labels or without. Knows nothing of frameworks."""

from gtta.plan import Plan
from gtta.tuning.images import ImageStrategy
from gtta.tuning.objects import CountingStrategy, DetectionStrategy
from gtta.tuning.speech import SpeechStrategy
from gtta.tuning.strategy import Strategy
from gtta.tuning.tables import TableStrategy

__all__ = ["STRATEGIES", "Strategy", "strategy_for"]

# By a task's name, or else by the kind of input.
STRATEGIES: dict[str, type[Strategy]] = {
    "table": TableStrategy,
    "image": ImageStrategy,
    "detection": DetectionStrategy,
    "counting": CountingStrategy,
    "speech": SpeechStrategy,
}


def strategy_for(plan: Plan) -> type[Strategy]:
    return STRATEGIES.get(plan.task.name) or STRATEGIES[plan.schema.kind]
