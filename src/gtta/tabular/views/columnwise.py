"""Views that change each column of a table on its own."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gtta.core.errors import check_choice, check_range
from gtta.core.view import FitContext, Sampler, Statistics, View, check_noise
from gtta.tabular.views.spaces import Ranks, Standard


@dataclass(frozen=True)
class Feature(View):
    """Noise on each column, as in the tutorial.

    Args:
        sigma: The noise's standard deviation.
        scale: "spread" measures `sigma` in each column's standard deviations; "absolute", in the
            column's own units.
        distribution: "normal" or "uniform".
        noise: "orthogonal" shares one bank of ± pairs; "independent" draws for each input.
    """

    kinds = ("table",)

    sigma: float = 0.2
    _: KW_ONLY
    n: int = 16
    scale: str = "spread"
    distribution: str = "normal"
    noise: str = "orthogonal"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("sigma", self.sigma)
        check_choice("scale", self.scale, ("spread", "absolute"))
        check_choice("distribution", self.distribution, ("normal", "uniform"))
        check_noise(self.noise)

    def learn(self, context: FitContext) -> None:
        Standard.learn(context)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        spread = Standard(statistics).scale

        def shape(noise: np.ndarray) -> np.ndarray:
            if self.distribution == "uniform":
                noise = np.sqrt(12) * (ndtr(noise) - 0.5)
            return self.sigma * noise * (spread if self.scale == "spread" else 1)

        offsets = self.noise_source(self.noise, seed, len(spread), shape)
        return lambda batch, draws: batch.values + offsets(batch, draws)


@dataclass(frozen=True)
class Rank(View):
    """Noise on each column's normal rank. It follows skew and ties, and makes no outliers.

    Args:
        sigma: The noise's standard deviation, where a column's ranks have 1.
    """

    kinds = ("table",)

    sigma: float = 0.2
    _: KW_ONLY
    n: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("sigma", self.sigma)

    def learn(self, context: FitContext) -> None:
        Ranks.learn(context)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        space = Ranks(statistics)
        steps = self.noise_source("orthogonal", seed, len(space.table), lambda z: self.sigma * z)
        return lambda batch, draws: space.move(batch, steps(batch, draws))


@dataclass(frozen=True)
class Clip(View):
    """Brings extreme values in to their column's quantiles, in one pass.

    Args:
        tail: The share of training values that lie beyond each limit.
    """

    kinds = ("table",)

    tail: float = 0.01

    def __post_init__(self) -> None:
        check_range("tail", self.tail, high=0.5)

    def learn(self, context: FitContext) -> None:
        Ranks.learn(context)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        low, high = Ranks(statistics).at(ndtri([[self.tail], [1 - self.tail]]))
        return lambda batch, draws: np.clip(batch.values[None], low, high)
