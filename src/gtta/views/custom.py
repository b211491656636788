"""A user's own function as a view."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gtta.core.arrays import is_tensor, like, namespace, to_numpy
from gtta.core.data import Values
from gtta.core.types import Array
from gtta.core.view import Sampler, Statistics, View, input_keys
from gtta.views.items import item_by_item

ViewLike = View | Callable[[Array, np.random.Generator], Array]
_RANDOM_PASSES = 8  # for a function that draws from its generator


@dataclass(frozen=True)
class Custom(View):
    """`function(batch, rng)` returns the batch changed, in the same shape.

    For a table, the batch is a float array of the columns that take noise. For images it holds
    floats with channels first, in the model's library. For speech it is one waveform. A function
    that draws from `rng` is called for each input alone, so that no result depends on its batch.

    Args:
        function: The change.
        n: The number of passes.
        name: What a saved plan calls it. By default, the function's name.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> view = gtta.views.Custom(lambda x, rng: x + rng.normal(0, 0.1, x.shape), n=4)
        >>> tta = gtta.GTTA(lambda rows: rows.sum(axis=1), "regression", views=view).fit(X)
        >>> tta.predict(X[:1]).passes
        array([4])
    """

    function: Callable[[Any, np.random.Generator], Any]
    _: KW_ONLY
    n: int = 1
    name: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name:
            own = getattr(self.function, "__name__", type(self.function).__name__)
            object.__setattr__(self, "name", own)

    def to_dict(self) -> dict[str, object]:
        return {"view": "Custom", "name": self.name, "n": self.n}

    def draws_at_random(self, values: Array) -> bool:
        rng = np.random.default_rng(0)
        before = rng.bit_generator.state
        self.apply(values[0][None], rng)
        return rng.bit_generator.state != before

    def apply(self, values: Array, rng: np.random.Generator) -> Array:
        changed = like(self.function(values + 0, rng), values)
        if changed.shape != values.shape:
            raise ValueError(
                f"The view {self.name} turned a batch of shape {tuple(values.shape)} into "
                f"{tuple(changed.shape)}. It must keep the shape."
            )
        return changed

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            values, xp = batch.values, namespace(batch.values)
            if not self.draws_at_random(values):
                return xp.stack([self.apply(values, self.rng(seed))] * len(draws))
            changed = [
                self.apply(values[row : row + 1], np.random.default_rng([seed, draw, key]))
                for draw in draws
                for row, key in enumerate(input_keys(batch))
            ]
            return xp.concat(changed).reshape((len(draws), *values.shape))

        return item_by_item(sample, np.asarray)


def as_view(view: ViewLike, example: Array | None = None) -> View:
    """A function that draws at random on the example gets several passes."""
    if isinstance(view, View):
        return view
    if example is not None and not (is_tensor(example) or to_numpy(example[0]).dtype.kind == "f"):
        raise TypeError("A function is a view of numbers. For these inputs, subclass ItemView.")
    is_random = example is not None and Custom(view).draws_at_random(example)
    return Custom(view, n=_RANDOM_PASSES if is_random else 1)
