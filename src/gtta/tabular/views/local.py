"""Views that follow the data, and the model, around each row."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

import numpy as np

from gtta.core.components import matrix_power, with_eigenvalues
from gtta.core.errors import check_choice, check_count, check_range
from gtta.core.view import FitContext, Sampler, Statistics, View
from gtta.tabular.views.regions import (
    Regions,
    learn_regions,
    regional_sampler,
    reliance,
    stored_regions,
)
from gtta.tabular.views.spaces import SPACES


@dataclass(frozen=True)
class _Regional(View):
    kinds = ("table",)
    by_model: ClassVar[bool]

    sigma: float = 0.5
    _: KW_ONLY
    n: int = 16
    space: Literal["standard", "rank"] = "standard"
    regions: int = 24

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("sigma", self.sigma)
        check_choice("space", self.space, SPACES)
        check_count("regions", self.regions, 1024)
        if not self.sigma:  # with no noise, more passes would repeat the first
            object.__setattr__(self, "n", 1)

    def learn(self, context: FitContext) -> None:
        learn_regions(context, self.space, self.regions, self.by_model)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        regions = stored_regions(statistics, self.space, self.regions, self.by_model)
        drift, noise = self._matrices(regions)
        used = (drift if drift.any() else None, self.sigma * noise if self.sigma else None)
        return regional_sampler(self, seed, self.space, statistics, regions, *used)

    def _matrices(self, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


@dataclass(frozen=True)
class Local(_Regional):
    """Adds noise with the covariance of the training rows near each row.

    Args:
        sigma: The size of the noise, where the nearby rows' own spread is 1. With 0, this is a
            single pass.
        n: The number of passes.
        space: Whether rows move in "standard" scores or in normal "rank".
        regions: The most clusters that the training rows are cut into, up to 1,024.
        pull: The share of the way that a row steps toward the centre of the nearby rows, from -1
            to 1. A negative share steps away from it.

    Raises:
        ValueError: If a setting is out of range, or none of its choices.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = LinearRegression().fit(X, X @ [2, 1])
        >>> halfway = gtta.views.Local(0, pull=0.5, regions=1)
        >>> tta = gtta.GTTA(model, views=[halfway]).fit(X)
        >>> row = [[2.0, 2.0]]
        >>> model.predict(row).round(), tta.predict(row).value.round()
        (array([6.]), array([3.]))
    """

    by_model = False

    _: KW_ONLY
    pull: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("pull", self.pull, -1, 1)

    def _matrices(self, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
        identity = np.broadcast_to(np.eye(len(regions.basis)), regions.covariances.shape)
        return -self.pull * identity, matrix_power(regions.covariances, 0.5)


@dataclass(frozen=True)
class Focus(_Regional):
    """Keeps the directions that the model relies on, and fades or redraws the others.

    What a model does along directions that hardly matter to it is mostly fitted noise.

    Args:
        sigma: How much noise takes the place of what fades. With 0, this is a single pass.
        n: The number of passes.
        space: Whether rows move in "standard" scores or in normal "rank".
        regions: The most clusters, each with directions of its own, up to 1,024.
        threshold: The reliance, where the average is 1, at which a direction half fades.
        stretch: How much the kept directions grow, from -1 to 1, to offset the flattening that
            averaging causes.

    Raises:
        ValueError: If a setting is out of range, or none of its choices.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = LinearRegression().fit(X, X @ [2, 1])
        >>> tta = gtta.GTTA(model, views=[gtta.views.Focus(0, regions=1)]).fit(X)
        >>> tta.predict([[1.0, 1.0]]).value.round(2)  # its one direction is kept
        array([3.])
    """

    by_model = True

    _: KW_ONLY
    threshold: float = 0.3
    stretch: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("threshold", self.threshold)
        check_range("stretch", self.stretch, -1, 1)

    def _matrices(self, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
        assert regions.sensitivities is not None
        root, vectors, shares = reliance(regions.covariances, regions.sensitivities)
        kept = shares / (shares + self.threshold)
        kept /= kept.max(axis=-1, keepdims=True)  # so a linear model's output stays as it is
        change = with_eigenvalues(vectors, kept * (1 + self.stretch) - 1)
        noise = with_eigenvalues(vectors, np.sqrt(1 - kept**2)) @ root
        return np.linalg.solve(root, change @ root), noise
