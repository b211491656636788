"""The paper's view: noise along the principal components of the training data."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np

from gtta.core.arrays import Constant, to_numpy
from gtta.core.components import principal_components
from gtta.core.data import Values
from gtta.core.errors import check_choice, check_count, check_range
from gtta.core.types import Array
from gtta.core.view import FitContext, Sampler, Statistics, View, check_noise
from gtta.registry import VECTORS
from gtta.views.items import item_by_item
from gtta.views.vectors import Vectors

AUTO_SIGMAS = (0.025, 0.05, 0.1, 0.2, 0.4)  # among which sigma="auto" chooses
_CHUNK_NUMBERS = 2**22  # held at once while components are learned


@dataclass(frozen=True)
class Subspace(View):
    """Noise of σ√λ on each principal component.

    The paper's Algorithm 1 is `keep_residual=False, noise="independent"`. For speech, the
    components are those of the log-mel spectrogram's frames.

    Args:
        sigma: σ, or "auto" to choose it without labels by the paper's Eq. 11.
        n: The number of passes.
        schedule: "constant", or "incremental" for σ·j/n in pass j, counted from 0.
        variance: The share of the variance that the components must explain.
        keep_residual: Add the noise to the input. Otherwise add it to the input's projection.
        noise: "orthogonal" shares one bank of ± pairs; "independent" draws for each input.
        per_input: With "auto", run every σ and choose one for each input.
        patch: For images, use the components of patches this wide, which suit any size of image.
            By default they are those of whole images, which must all have one size.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> view = gtta.views.Subspace(0.1, n=4)
        >>> tta = gtta.GTTA(lambda rows: rows.sum(axis=1), "regression", views=view).fit(X)
        >>> tta.predict(X[:1]).passes
        array([4])
    """

    needs_inputs = True

    sigma: float | Literal["auto"] = 0.2
    _: KW_ONLY
    n: int = 16
    schedule: Literal["constant", "incremental"] = "constant"
    variance: float = 0.99
    keep_residual: bool = True
    noise: Literal["orthogonal", "independent"] = "orthogonal"
    per_input: bool = False
    patch: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma != "auto":
            check_range("sigma", self.sigma)
            if self.per_input:
                raise ValueError("per_input=True chooses σ, so it needs sigma='auto'.")
        check_choice("schedule", self.schedule, ("constant", "incremental"))
        check_range("variance", self.variance, 1e-6, 1)
        check_noise(self.noise)
        object.__setattr__(self, "bounded", self.keep_residual)  # Algorithm 1 has no bounds
        if self.patch is not None:
            check_count("patch", self.patch, 64)
            object.__setattr__(self, "kinds", ("image",))

    def variants(self) -> tuple[View, ...]:
        if self.sigma != "auto":
            return (self,)
        return tuple(replace(self, sigma=sigma, per_input=False) for sigma in AUTO_SIGMAS)

    @property
    def _name(self) -> str:
        return f"components/{self.patch}" if self.patch else "components"

    def _vectors(self, statistics: Statistics) -> Vectors:
        found = (kind.found(statistics, self.patch) for kind in VECTORS.latest_first())
        return next(filter(None, found))

    def learn(self, context: FitContext) -> None:
        if context.schema.kind not in VECTORS:
            raise ValueError(f"{self} is not a view for {context.schema.kind}s.")
        VECTORS[context.schema.kind].learn(context, self.patch)
        vectors = self._vectors(context.statistics)

        def chunks() -> Iterator[np.ndarray]:
            data, waiting = context.data.sample(vectors.most_inputs, context.seed), []
            for batch in data.batches(max(data.batch_size, 16)):
                waiting.append(to_numpy(vectors.examples(batch)))
                if sum(part.size for part in waiting) >= _CHUNK_NUMBERS:
                    yield np.concatenate(waiting)
                    waiting = []
            yield from [np.concatenate(waiting)] if waiting else []

        def compute() -> dict[str, np.ndarray]:
            found = principal_components(chunks())
            total = np.array([found.total_variance])
            return {
                "mean": found.mean,
                "axes": found.axes,
                "variances": found.variances,
                "total": total,
            }

        context.learn(self._name, compute)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        vectors, found = self._vectors(statistics), statistics[self._name]
        explained = np.cumsum(found["variances"]) / found["total"]
        count = np.searchsorted(explained, self.variance - 1e-12) + 1
        axes, roots = found["axes"][:count], np.sqrt(found["variances"][:count])

        def along_axes(z: np.ndarray) -> np.ndarray:
            return (z.reshape(*z.shape[:2], vectors.draws, -1) * roots) @ axes * vectors.scale

        noise = self.noise_source(self.noise, seed, vectors.draws * len(axes), along_axes)
        rising = np.arange(self.n) / self.n if self.schedule == "incremental" else np.ones(self.n)
        sigmas = Constant(float(self.sigma) * rising[:, None, None, None])
        mean, basis = Constant(found["mean"]), Constant(axes)

        def algorithm_1(batch: Values, draws: range) -> Array:
            start = batch.values
            if not self.keep_residual:
                centred = vectors.of(batch) - mean.beside(start)
                projected = centred @ basis.beside(start).T @ basis.beside(start)
                start = vectors.back(projected + mean.beside(start), batch)
            steps = sigmas.beside(start)[draws.start : draws.stop] * noise(batch, draws)
            return start + vectors.laid_over(steps, batch)

        return item_by_item(algorithm_1, vectors.as_array)
