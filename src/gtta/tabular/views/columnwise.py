"""Views that change each column of a table on its own."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from gtta.core.errors import check_choice, check_range
from gtta.core.view import FitContext, Sampler, Statistics, View, check_noise
from gtta.tabular.views.spaces import Ranks, Standard


@dataclass(frozen=True)
class Feature(View):
    """Adds noise to each numeric column of a table, independently of the other columns.

    Args:
        sigma: The noise's standard deviation.
        n: The number of passes.
        scale: "spread" measures `sigma` in each column's standard deviations; "absolute", in the
            column's own units.
        distribution: "normal" or "uniform".
        noise: "orthogonal" gives all rows the same noise, in ± pairs. "independent" draws it
            anew for each row.

    Raises:
        ValueError: If a setting is out of range, or none of its choices.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = LinearRegression().fit(X, X @ [2, 1])
        >>> tta = gtta.GTTA(model, views=[gtta.views.Feature(0.1, n=8)]).fit(X)
        >>> result = tta.predict([[-1.0, -1.0]])
        >>> result.value.round(2)  # the ± pairs cancel in a linear model
        array([-3.])
        >>> bool(result.std[0] > 0)
        True
    """

    kinds = ("table",)

    sigma: float = 0.2
    _: KW_ONLY
    n: int = 16
    scale: Literal["spread", "absolute"] = "spread"
    distribution: Literal["normal", "uniform"] = "normal"
    noise: Literal["orthogonal", "independent"] = "orthogonal"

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
    """Adds noise to each column's normal rank. It follows skew and ties, and makes no outliers.

    Args:
        sigma: The noise's standard deviation, where a column's ranks have 1.
        n: The number of passes.

    Raises:
        ValueError: If `sigma` or `n` is out of range.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = LinearRegression().fit(X, X @ [2, 1])
        >>> tta = gtta.GTTA(model, views=[gtta.views.Rank(0.1, n=8)]).fit(X)
        >>> tta.predict([[1.0, 1.0]]).value.round()
        array([3.])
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
        return lambda batch, draws: space.move(batch, np.asarray(steps(batch, draws)))


@dataclass(frozen=True)
class Clip(View):
    """Brings extreme values in to their column's quantiles, in one pass.

    Args:
        tail: The share of training values that lie beyond each limit, from 0 to 0.5.

    Raises:
        ValueError: If `tail` is out of range.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = LinearRegression().fit(X, X @ [2, 1])
        >>> tta = gtta.GTTA(model, views=[gtta.views.Clip(0.05)]).fit(X)
        >>> outlier = [[100.0, 0.0]]
        >>> model.predict(outlier).round(), tta.predict(outlier).value.round()
        (array([200.]), array([3.]))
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
