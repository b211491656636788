"""What a model was trained for. An adapter reads it or the user states it, and all follows it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from gtta.core.errors import check_choice, check_range, some

# Each loss that gtta knows, with the field that holds its parameter.
LOSSES = {
    **dict.fromkeys(["squared", "absolute", "poisson", "gamma", "log_loss", "ranking"]),
    **{"quantile": "quantiles", "tweedie": "power", "huber": "delta"},
}
MEAN_LOSSES = (None, "squared", "log_loss", "poisson", "gamma", "tweedie")  # least at the mean
LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": lambda y: np.log(np.where(y < 0, np.nan, np.maximum(y, 1e-300))),
    "log1p": np.log1p,
    "sqrt": lambda y: np.sign(y) * np.sqrt(np.abs(y)),
}


@dataclass(frozen=True)
class Objective:
    """What a model was trained for. What is left as None is read from the model, if it says.

    Args:
        loss: "squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie", "log_loss"
            or "ranking".
        quantiles: Of a quantile model: one level, or one for each output.
        power: Of the Tweedie loss, from 1 to 2.
        delta: The error at which the Huber loss turns from squared to absolute.
        link: "log", "log1p", "sqrt" or a function, for a model that was trained on targets so
            transformed, and gives its outputs transformed back.
        class_weights: "balanced", a weight for each class in order, or a dict of them by label.
        threshold: The probability from which a binary classifier answers with its positive class.
        positive: The label of that class, which recall, precision and F1 are of. By default the
            second.
        monotone: The columns in which the output only rises or only falls.
        missing: The number that marks a missing value, or a dict of them by column.

    Examples:
        >>> print(gtta.Objective("log_loss", class_weights=[1, 5], threshold=0.3))
        log loss, with class weights 1, 5 and a threshold of 0.3
    """

    loss: str | None = None
    _: KW_ONLY
    quantiles: Any = None
    power: float | None = None
    delta: float | None = None
    link: str | Callable[[np.ndarray], np.ndarray] | None = None
    class_weights: Any = field(default=None, hash=False)
    threshold: float | None = None
    positive: Any = None
    monotone: Any = None
    missing: Any = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.quantiles is not None:
            levels = tuple(np.ravel(self.quantiles).tolist())
            for level in levels or [None]:
                check_range("quantiles", level, 1e-9, 1 - 1e-9)
            object.__setattr__(self, "quantiles", levels)
            object.__setattr__(self, "loss", self.loss or "quantile")
        if self.monotone is not None:
            several = isinstance(self.monotone, Iterable) and not isinstance(self.monotone, str)
            columns = self.monotone if several else [self.monotone]
            if isinstance(columns, Mapping):  # of signs, as the boosters take them
                columns = [column for column, sign in columns.items() if sign]
            object.__setattr__(self, "monotone", tuple(columns))
        if isinstance(self.positive, np.generic):
            object.__setattr__(self, "positive", self.positive.item())
        if isinstance(self.class_weights, list | np.ndarray):
            object.__setattr__(self, "class_weights", tuple(map(float, self.class_weights)))

    @classmethod
    def stated(cls, given: "str | Objective | None") -> Self:
        """The user's, checked. Text is a loss with any parameter, such as "quantile:0.1,0.9"."""
        if isinstance(given, str):
            name, _, listed = given.partition(":")
            check_choice("objective", name, LOSSES)
            try:
                numbers = [float(number) for number in listed.split(",") if listed]
                own: Any = numbers if name == "quantile" else numbers and float(listed)
                given = cls(name, **{LOSSES[name] or "": own} if numbers else {})
            except TypeError:
                raise ValueError(f"The objective {name!r} takes no parameter.") from None
        if not isinstance(given := given or cls(), cls):
            raise TypeError(f"objective must be a name or a gtta.Objective, not {given!r}.")
        given._check()
        return given

    def _check(self) -> None:
        check_choice("loss", self.loss, (None, *LOSSES))
        for loss, name in LOSSES.items():
            if name and (getattr(self, name) is None) == (self.loss == loss):
                raise ValueError(
                    f"The {loss} loss and {name}= go together: pass gtta.Objective({loss!r}, "
                    f"{name}=NUMBER), or '{loss}:NUMBER'."
                )
        for name, low, high in (("power", 1, 2), ("delta", 1e-300, 1e300), ("threshold", 0, 1)):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), low, high)
        if not callable(self.link):
            check_choice("link", self.link, (None, *LINKS))
        if (weights := self.class_weights) not in (None, "balanced"):
            if not isinstance(weights, tuple | Mapping):
                raise ValueError(f"class_weights={weights!r} is not 'balanced', a list or a dict.")
            for weight in weights.values() if isinstance(weights, Mapping) else weights:
                check_range("Each of class_weights", weight, 0, 1e12)
        for marker in self.markers().values():
            if not isinstance(marker, Real):
                raise ValueError(f"missing must be a number, not {marker!r}.")

    def given(self) -> dict[str, object]:
        """The fields that are not None."""
        found = {own.name: getattr(self, own.name) for own in fields(self)}
        return {name: value for name, value in found.items() if value is not None}

    def updated(self, other: "Objective") -> Self:
        """With what the other says. A loss brings its own parameter."""
        cleared: Any = dict.fromkeys(filter(None, LOSSES.values())) if other.loss else {}
        return replace(self, **cleared | other.given())

    @classmethod
    def common(cls, parts: Sequence["Objective"]) -> "Objective":
        """That of an average of models. A column that is special to one is so to all."""
        first, found = parts[0], dict[str, Any]()
        for name, own in first.given().items():
            each = [getattr(part, name) for part in parts]
            if all(x == own for x in each) or (name == "link" and all(map(callable, each))):
                found[name] = own
            elif name in ("threshold", "delta") and None not in each:  # as fold models differ
                found[name] = float(np.mean(each))
            elif name == "class_weights" and all(each):  # which each library spells its own way
                found[name] = own
        losses = {part._loss_in_words() for part in parts}
        if len(losses) > 1 and {part.loss for part in parts} != {"huber"}:
            found = {name: x for name, x in found.items() if name not in ("loss", *LOSSES.values())}
            if any(part.loss not in (*MEAN_LOSSES, "huber", "absolute") for part in parts):
                found["loss"] = f"a mixture of {some(sorted(losses))}"
        found["monotone"] = [column for part in parts for column in part.monotone or ()] or None
        found["missing"] = {k: x for part in parts for k, x in part.markers().items()} or None
        return cls(**found)

    def markers(self) -> dict[Hashable, float]:
        """By column, where None stands for every column."""
        if isinstance(self.missing, Mapping):
            return dict(self.missing)
        return {} if self.missing is None else {None: self.missing}

    @property
    def is_known(self) -> bool:
        return self.loss is None or self.loss in LOSSES

    @property
    def predicts_mean(self) -> bool:
        return self.loss in MEAN_LOSSES and self.link is None and not self.class_weights

    def _loss_in_words(self) -> str:
        if self.loss not in LOSSES:
            return self.loss or "squared loss"
        name, parameter = self.loss.removesuffix("_loss"), LOSSES[self.loss]
        name = name.title() if name in ("poisson", "tweedie", "huber") else name
        if parameter is None:
            return f"{name} loss"
        return f"{name} loss at {', '.join(f'{x:g}' for x in np.ravel(getattr(self, parameter)))}"

    def __str__(self) -> str:
        parts = [self._loss_in_words()]
        if self.link:
            parts[0] += f" on the {'transformed' if callable(self.link) else self.link} target"
        if isinstance(self.class_weights, tuple):
            parts.append(f"class weights {', '.join(f'{x:.3g}' for x in self.class_weights)}")
        elif self.class_weights:
            parts.append(f"{self.class_weights} class weights")
        if self.threshold is not None:
            parts.append(f"a threshold of {self.threshold:.3g}")
        if self.positive is not None:
            parts.append(f"{self.positive!r} as the positive class")
        return ", with ".join(filter(None, (parts[0], " and ".join(parts[1:]))))

    def to_dict(self) -> dict[str, object]:
        """For JSON, whose keys are text alone. A function is left out: a plan holds no code."""
        return {
            name: {"pairs": list(x.items())} if isinstance(x, Mapping) else x
            for name, x in self.given().items()
            if not callable(x)
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        own: Any = {k: dict(x["pairs"]) if isinstance(x, dict) else x for k, x in saved.items()}
        return cls(**own)
