"""The views that are tried when the user names none."""

from gtta.views import Clip, Focus, Local, Rank, Subspace, View

DEFAULT_BUDGET = 32


def candidates(budget: int) -> list[View]:
    """Many kinds of view with few passes each: a mixture of them beats many passes of one."""
    n = _passes(budget)
    return [
        Subspace(0.3, n=n),
        Rank(0.1, n=n),
        Rank(0.3, n=n),
        Local(0.7, n=n, regions=48),
        Local(0.6, n=n, pull=0.2, regions=48),
        Local(0.4, n=n, space="rank", regions=48),
        Local(0.6, n=n, pull=0.2, space="rank", regions=48),
        Local(0, pull=0.4, regions=48),
        Local(0, pull=-0.3, regions=48),
        Local(0, pull=0.6, space="rank", regions=48),
        Local(0, pull=0.2, space="rank", regions=1),
        Local(0.4, n=n, pull=-0.2, space="rank", regions=1),
        Local(0, pull=-0.2, space="rank", regions=1),
        Clip(0.01),
        Clip(0.04),
        *(
            view
            for space in ("standard", "rank")
            for view in (
                Focus(0, threshold=0.1, space=space, regions=1),
                Focus(0, threshold=0.6, space=space, regions=1),
                Focus(0, threshold=1.5, stretch=0.2, space=space, regions=1),
                Focus(0, threshold=0.01, stretch=0.2, space=space, regions=1),
                Focus(0.7, n=n, threshold=0.05, space=space, regions=1),
                Focus(0.4, n=n, threshold=0.3, stretch=0.15, space=space, regions=1),
                Focus(0, threshold=0.2, space=space, regions=6),
                Focus(0.7, n=n, threshold=0.5, space=space, regions=6),
                Focus(0, threshold=0.2, space=space, regions=24),
                Focus(0, threshold=1.5, space=space, regions=24),
                Focus(0.8, n=n, threshold=0.2, space=space, regions=24),
            )
        ),
    ]


def cautious_candidates(budget: int) -> list[View]:
    """Gentle views, for a plan without labels. None of them cuts off a trend beyond the data."""
    n = _passes(budget)
    return [
        Focus(0, threshold=0.2),
        Focus(0, threshold=0.2, space="rank"),
        Focus(0, threshold=0.01, stretch=0.2, regions=1),
        Focus(0, threshold=1.5),
        Rank(0.1, n=n),
        Focus(0.8, n=n, threshold=0.2),
    ]


# An outlier can wreck a network's output, yet few validation sets hold one to show it. So
# tuning starts with this much weight on clipping, and takes it away where clipping does harm.
OUTLIER_GUARD: dict[View, float] = {Clip(0.01): 0.3}


def _passes(budget: int) -> int:
    return max(2 * (budget // 16), 2)
