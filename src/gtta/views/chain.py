"""Views in a row."""

from collections.abc import Iterable
from dataclasses import dataclass

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.types import Array
from gtta.core.view import Plain, Sampler, Statistics, View
from gtta.views.custom import ViewLike, as_view


@dataclass(frozen=True, init=False)
class Chain(View):
    """Each view acts on the result of the one before. Pass k takes each view's draw k.

    Args:
        *views: Views or functions, in the order in which they act.
        links: The same as one sequence, as a plan saves them.

    Raises:
        ValueError: If there is none, or one has sigma="auto".

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> view = gtta.views.Chain(gtta.views.Clip(), gtta.views.Rank(n=4))
        >>> tta = gtta.GTTA(lambda rows: rows.sum(axis=1), "regression", views=view).fit(X)
        >>> tta.predict(X[:1]).passes
        array([4])
    """

    links: tuple[View, ...]

    def __init__(self, *views: ViewLike, links: Iterable[ViewLike] = ()) -> None:
        given = [as_view(view) for view in (*views, *links)]
        if not given or any(len(view.variants()) > 1 for view in given):
            raise ValueError("A Chain needs views, and none of them may have sigma='auto'.")
        object.__setattr__(self, "links", tuple(one for view in given for one in view.parts))
        object.__setattr__(self, "n", max(view.n for view in self.links))
        object.__setattr__(self, "moves", any(view.moves for view in self.links))
        object.__setattr__(self, "bounded", any(view.bounded for view in self.links))

    @property
    def parts(self) -> tuple[View, ...]:
        return self.links

    def suited_to(self, kind: str) -> View:
        return Chain(*(view.suited_to(kind) for view in self.links))

    def with_passes(self, n: int) -> "Chain":
        return Chain(*(view.with_passes(min(n, view.n)) for view in self.links))

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        samplers = [view.sampler(statistics, seed) for view in self.links]

        def one(batch: Values, draw: int) -> Array:
            for view, sampler in zip(self.links, samplers, strict=True):
                batch = Values(sampler(batch, range(draw % view.n, draw % view.n + 1))[0])
            return batch.values

        return lambda batch, draws: namespace(batch.values).stack([one(batch, d) for d in draws])

    def __str__(self) -> str:
        return f"Chain({', '.join(map(str, self.links))})"


def chained(*views: View) -> View:
    """The views in a row, in the simplest form."""
    links = [part for view in views for part in view.parts if part != Plain()]
    return Chain(*links) if len(links) > 1 else links[0] if links else Plain()
