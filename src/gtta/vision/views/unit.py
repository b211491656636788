"""An image's values on one scale, whatever its model takes."""

import numpy as np

from gtta.core.arrays import Constant, spread_over
from gtta.core.types import Array
from gtta.core.view import FitContext, Statistics
from gtta.vision.schema import ImageSchema


class Unit:
    """An image's values, from 0 for black to 1 for white."""

    @staticmethod
    def learn(context: FitContext) -> None:
        schema = context.schema
        assert isinstance(schema, ImageSchema)
        levels = {"black": schema.black, "white": schema.white, "known": [schema.levels_known]}
        context.learn("levels", lambda: {name: np.array(value) for name, value in levels.items()})

    def __init__(self, statistics: Statistics) -> None:
        levels = statistics["levels"]
        self.known = bool(levels["known"][0])
        self._is_unit = not levels["black"].any() and (levels["white"] == 1).all()
        self._levels = Constant(levels["black"]), Constant(levels["white"] - levels["black"])

    def of(self, images: Array) -> Array:
        black, span = (spread_over(x.beside(images), images.ndim - 1) for x in self._levels)
        return images if self._is_unit else (images - black) / span

    def back(self, images: Array) -> Array:
        black, span = (spread_over(x.beside(images), images.ndim - 1) for x in self._levels)
        return images if self._is_unit else images * span + black
