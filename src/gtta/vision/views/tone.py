"""Views that change how an image looks, and leave every pixel in its place."""

from dataclasses import dataclass

from gtta.core.arrays import namespace
from gtta.core.data import Values
from gtta.core.errors import check_range
from gtta.core.resampling import padded
from gtta.core.types import Array
from gtta.core.view import Sampler, Statistics, View


@dataclass(frozen=True)
class Sharpen(View):
    """Adds a multiple of each pixel's difference from its 3×3 mean.

    Args:
        amount: The multiple, from -1 to 10. Below 0 it blurs, and -1 gives that mean.

    Raises:
        ValueError: If `amount` is outside its range.

    Examples:
        >>> X = np.array([[[[0.0, 0.6, 0.0]]]])  # one grey image
        >>> def model(images):  # reads the middle pixel
        ...     return images[:, 0, 0, 1]
        >>> views = [gtta.views.Plain(), gtta.views.Sharpen(0.5)]
        >>> tta = gtta.GTTA(model, "regression", views=views, layout="CHW").fit(X)
        >>> tta.predict(X).value.round(2).tolist()  # the mean of the two passes
        [0.7]
    """

    kinds = ("image",)

    amount: float = 0.5

    def __post_init__(self) -> None:
        check_range("amount", self.amount, -1, 10)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            x = padded(batch.values, [(1, 1), (1, 1)])
            x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
            x = x[..., :-2] + x[..., 1:-1] + x[..., 2:]
            return (batch.values * (1 + self.amount) - x * (self.amount / 9))[None]

        return sample


@dataclass(frozen=True)
class Contrast(View):
    """Multiplies each pixel's difference from its channel's mean.

    Args:
        factor: From 0 to 10. Below 1 it lowers the contrast.

    Raises:
        ValueError: If `factor` is outside its range.

    Examples:
        >>> X = np.array([[[[0.2, 0.6]]]])  # one grey image
        >>> def model(images):  # reads the right pixel
        ...     return images[:, 0, 0, 1]
        >>> views = [gtta.views.Plain(), gtta.views.Contrast(2)]
        >>> tta = gtta.GTTA(model, "regression", views=views, layout="CHW").fit(X)
        >>> tta.predict(X).value.round(2).tolist()  # the mean of the two passes
        [0.7]
    """

    kinds = ("image",)

    factor: float = 1.25

    def __post_init__(self) -> None:
        check_range("factor", self.factor, high=10)

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        def sample(batch: Values, draws: range) -> Array:
            x = batch.values
            mean = namespace(x).mean(x, axis=tuple(range(2, x.ndim)), keepdims=True)
            return (x * self.factor + mean * (1 - self.factor))[None]

        return sample
