"""Early exit: stop where, on the tuning inputs, further passes change next to nothing."""

from dataclasses import dataclass, replace

import numpy as np

from gtta.core.metrics import per_input
from gtta.core.plan import Mixture
from gtta.tuning.cache import Cache


@dataclass(frozen=True)
class Exits:
    after: tuple[int, ...]  # the numbers of steps after which an input may leave
    effect: float  # the share of the mixture's squared effect on the outputs that each gives up
    labels: float = 0.0  # the same for the labels that it changes

    def add_to(self, mixture: Mixture, cache: Cache, rows: np.ndarray) -> Mixture:
        task, stops = cache.task, [n for n in self.after if n < len(mixture.steps)]
        # An output would jump where inputs begin to leave, which a monotone model's must not.
        if (
            not stops
            or task.combine == "vote"
            or task.choices is None
            or cache.plan.schema.monotone
        ):
            return mixture
        final = cache.replay(mixture, rows).mean
        exits, staying, allowed = [], np.arange(len(rows)), None
        for count in stops:
            so_far = cache.replay(replace(mixture, steps=mixture.steps[:count]), rows[staying]).mean
            margins, ends = np.asarray(task.margin(so_far)), final[staying]
            order = np.argsort(-margins)
            margins = margins[order]
            effects = np.cumsum((task.scaled(ends - so_far) ** 2).sum(axis=1)[order])
            flips = np.cumsum(per_input(task.decide(ends) != task.decide(so_far))[order])
            allowed = allowed or (
                self.effect * effects[-1],
                max(0.001 * len(rows), self.labels * flips[-1]),
            )
            harmless = (effects <= allowed[0]) & (flips <= allowed[1])
            # The threshold lies between two margins, so that rounding cannot move an input across.
            cuts = np.flatnonzero(harmless[:-1] & (margins[:-1] - margins[1:] > 1e-7))
            if len(cuts) and cuts[-1] >= max(0.1 * len(rows), 30):
                exits.append((count, float(margins[cuts[-1] : cuts[-1] + 2].mean())))
                staying = staying[order[cuts[-1] + 1 :]]
        return replace(mixture, exits=tuple(exits))
