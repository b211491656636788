"""The paper's view: noise along the principal components of the training data."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from gtta.arrays import Array, like
from gtta.errors import check_choice
from gtta.inputs import Values
from gtta.subspace import principal_components
from gtta.views.base import Lesson, Sampler, Statistics, View, check_noise, check_range
from gtta.views.spaces import Standard

AUTO_SIGMAS = (0.025, 0.05, 0.1, 0.2, 0.4)


@dataclass(frozen=True)
class Subspace(View):
    """Noise of σ√λ on each principal component.

    The paper's Algorithm 1 is `keep_residual=False, noise="independent"`.

    Args:
        sigma: σ, or "auto" to choose it without labels by the paper's Eq. 11.
        schedule: "constant", or "incremental" for σ·j/n in pass j, counted from 0.
        variance: The share of the variance that the components must explain.
        keep_residual: Add the noise to the input. Otherwise add it to the input's projection.
        noise: "orthogonal" shares one bank of ± pairs; "independent" draws for each input.
        per_input: With "auto", run every σ and choose one for each input.
    """

    sigma: float | str = 0.2
    _: KW_ONLY
    n: int = 16
    schedule: str = "constant"
    variance: float = 0.99
    keep_residual: bool = True
    noise: str = "orthogonal"
    per_input: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma != "auto":
            check_range("sigma", self.sigma)
            if self.per_input:
                raise ValueError("per_input=True chooses σ, so it needs sigma='auto'.")
        check_choice("schedule", self.schedule, ("constant", "incremental"))
        check_range("variance", self.variance, 1e-6, 1)
        check_noise(self.noise)

    @property
    def bounded(self) -> bool:
        return self.keep_residual  # Algorithm 1 has no bounds

    def variants(self) -> tuple[View, ...]:
        if self.sigma != "auto":
            return (self,)
        return tuple(replace(self, sigma=sigma, per_input=False) for sigma in AUTO_SIGMAS)

    def learn(self, lesson: Lesson) -> None:
        Standard.learn(lesson)

        def compute() -> dict[str, np.ndarray]:
            space = Standard(lesson.statistics)
            batches = lesson.data.batches(max(lesson.data.batch_size, 256))
            found = principal_components(space.coordinates(batch) for batch in batches)
            total = np.array([found.total_variance])
            return {"axes": found.axes, "variances": found.variances, "total": total}

        lesson.learn("components", compute)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        space, found = Standard(statistics), statistics["components"]
        explained = np.cumsum(found["variances"]) / found["total"]
        count = np.searchsorted(explained, self.variance - 1e-12) + 1
        axes, roots = found["axes"][:count], np.sqrt(found["variances"][:count])
        back = axes * space.scale
        noise = self.noise_source(self.noise, seed, len(axes), lambda z: (z * roots) @ back)
        sigmas = np.full((self.n, 1, 1), float(self.sigma))
        if self.schedule == "incremental":
            sigmas[:, 0, 0] *= np.arange(self.n) / self.n

        def algorithm_1(batch: Values, draws: range) -> Array:
            start = batch.values
            if not self.keep_residual:
                start = space.mean + space.coordinates(batch) @ axes.T @ back
            return start + like(sigmas[draws], start) * noise(batch, draws)

        return algorithm_1
