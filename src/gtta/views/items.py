"""Views of inputs that are no array of one shape, such as recordings or texts."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gtta.core.arrays import objects
from gtta.core.data import Values
from gtta.core.types import Array
from gtta.core.view import Sampler, Statistics, View


class ItemView(View):
    """A view that changes one input at a time. Subclasses are frozen dataclasses.

    Examples:
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Shouted(gtta.views.ItemView):
        ...     def change(self, item, statistics, rng):
        ...         return item.upper()
        >>> Shouted().change("fine", {}, np.random.default_rng(0))
        'FINE'
    """

    @abstractmethod
    def change(self, item: Any, statistics: Statistics, rng: np.random.Generator) -> Any:
        """A changed copy. `rng` starts alike for every input, so no result depends on its batch."""

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def one(item: object, draw: int) -> object:
            return self.change(item, statistics, self.rng(seed).spawn(draw + 1)[-1])

        return lambda batch, draws: np.stack(
            [objects(one(item, draw) for item in batch.values) for draw in draws]
        )


def item_by_item(sampler: Sampler, form: Callable[[np.ndarray], np.ndarray]) -> Sampler:
    """Where inputs differ in length, each goes through `sampler` as a batch of its own."""

    def sample(batch: Values, draws: range) -> Array:
        if batch.values.dtype != object:
            return sampler(batch, draws)
        each = [objects(sampler(Values(form(item)[None]), draws)[:, 0]) for item in batch.values]
        return np.stack(each, axis=1)

    return sample
