"""Counting. An output is one image's `CoreMap`. The maps are averaged, and then counted."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Self, SupportsFloat, cast

import numpy as np

from gtta.core.arrays import like, namespace, objects, to_numpy
from gtta.core.conformal import Calibration, Widths
from gtta.core.metrics import Metric
from gtta.core.pending import on_host
from gtta.core.prediction import Prediction
from gtta.core.reducers import Outcome
from gtta.core.resampling import resize
from gtta.core.scoring import Calibrating, Teaching
from gtta.core.types import Array, ArrayEach, Labels, Taught
from gtta.tasks.objects import ObjectTask, Votes, each_label, split_votes
from gtta.vision.counting import instances
from gtta.vision.counting.cores import CROWD, CoreMap, target_map
from gtta.vision.counting.instances import count_instances, read_instances

# Averaging lowers a small core's peak, on which views never quite agree. So much of their standard
# deviation is added back, since the counter's threshold was chosen for single passes.
_LIFT = 0.5
_GROWTH = 0.5  # of an interval with the count, as the errors of separate objects add up


@dataclass(frozen=True, eq=False)
class Counted:
    count: int
    spread: float  # of the views' own counts
    positions: np.ndarray
    sketch: np.ndarray
    maps: tuple[np.ndarray, np.ndarray] | None  # the mean map, and their standard deviation


@dataclass(frozen=True, eq=False)
class TrueCount:
    count: float
    mask: object = None  # as the user gave it
    has_crowd: bool = False

    def error(self, found: Counted) -> float:
        """What lies in a crowd is neither right nor wrong."""
        if not self.has_crowd:
            return found.count - self.count
        columns, rows = found.positions.astype(int).T
        return np.sum(read_instances(self.mask)[rows, columns] != CROWD) - self.count


def _errors(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.array(list(map(TrueCount.error, targets, outputs)), float)


METRICS = {
    "mae": Metric("MAE", lambda targets, outputs: np.abs(_errors(targets, outputs)), power=1),
    "rmse": Metric("RMSE", lambda targets, outputs: _errors(targets, outputs) ** 2, power=0.5),
    "bias": Metric("bias", _errors, total=np.mean, toward_zero=True),
}


@dataclass(frozen=True)
class Counting(ObjectTask[CoreMap, Counted], Calibrating, Teaching):
    """Options for a counter. Labels are instance masks or plain counts.

    A prediction's `value` holds the counts, and `details["positions"]` holds each object's (x, y).

    Args:
        maps: Keep each image's mean map, in `details["map"]`.

    Examples:
        >>> import torch
        >>> mask = np.zeros((32, 32), int)
        >>> mask[4:12, 4:12], mask[18:26, 16:24] = 1, 2  # two objects
        >>> image = np.uint8(255) * (mask > 0)
        >>> network = torch.nn.Conv2d(3, 1, 1)  # set to mark whatever is bright
        >>> network.weight.data[:], network.bias.data[:] = 4, -6
        >>> counter = gtta.SegCount(network, steps=1).fit([image] * 5, [mask] * 5)
        >>> tta = gtta.GTTA(counter, gtta.Counting(maps=True), views=gtta.views.Flip())
        >>> found = tta.predict([image])
        >>> found.value.tolist(), found.details["map"][0].shape
        ([2], (32, 32))
    """

    name = "counting"
    models = "a SegCount"
    shown = watched = ("mae", "rmse", "bias")

    _: KW_ONLY
    maps: bool = False

    @staticmethod
    def recognises(output: object) -> bool:
        return isinstance(output, CoreMap)

    @property
    def metrics(self) -> dict[str, Metric]:
        return METRICS

    def can_cache(self, pixels: int) -> bool:
        return pixels <= 2**25

    def pooled(self, outputs: Sequence[Array]) -> Array:
        def mean(first: CoreMap, *others: CoreMap) -> CoreMap:
            size = first.probabilities.shape
            rest = (resize(x.probabilities[None, None], size)[0, 0] for x in others)
            return replace(first, probabilities=sum(rest, first.probabilities) / len(outputs))

        return objects(map(mean, *on_host(outputs)))

    def fuse(self, votes: Votes[CoreMap]) -> Counted:
        views, weights = split_votes(votes)
        shown = [1 if view.covered is None else view.covered for view in views]
        shares = [np.float32(w) * x for x, w in zip(shown, weights, strict=True)]
        total, rule = np.maximum(sum(shares), 1e-12), views[0].rule
        own = [to_numpy(view.probabilities) for view in views]
        mean = sum(s * x for s, x in zip(shares, own, strict=True)) / total
        pairs = zip(views, own, strict=True)
        whole = [x if v.covered is None else np.where(v.covered, x, mean) for v, x in pairs]
        counts = np.array([rule.count(x) for x in whole] if len(views) > 1 else [0])
        spread = float(np.sqrt(weights @ (counts - weights @ counts) ** 2))
        squares = sum(s * (x - mean) ** 2 for s, x in zip(shares, whole, strict=True))
        std = np.sqrt(squares / total)
        probabilities = np.minimum(mean + _LIFT * std, 1)
        places = np.ix_(*(np.linspace(0, length - 1, 24).astype(int) for length in mean.shape))
        positions = rule.positions(probabilities, views[0].size)
        maps = (probabilities, std) if self.maps else None
        return Counted(len(positions), spread, positions, mean[places].ravel(), maps)

    def targets(self, y: Labels) -> np.ndarray:
        found, several_parts = [], []
        for place, label in enumerate(each_label(y, "a count or an instance mask")):
            if isinstance(label, Real) or getattr(label, "shape", None) == ():
                if not 0 <= (count := float(cast(SupportsFloat, label))) < np.inf:
                    raise ValueError(f"The count of input {place} is {label}.")
                found.append(TrueCount(count))
                several_parts.append(False)
            else:
                ids = read_instances(label)
                found.append(TrueCount(count_instances(ids), label, bool((ids == CROWD).any())))
                several_parts.append(instances.is_black_and_white(ids))
        if len(found) > 4:
            instances.check_ids([int(truth.count) for truth in found], several_parts)
        return objects(found)

    def value(self, result: Counted | TrueCount) -> float:
        return result.count

    def sketch(self, result: Counted) -> np.ndarray:
        return result.sketch

    def finish(self, outcome: Outcome) -> Prediction:
        counts, std = (np.array([getattr(x, k) for x in outcome.mean]) for k in ("count", "spread"))
        details = {"positions": [found.positions for found in outcome.mean]}
        if self.maps:
            details["map"] = [found.maps[0] for found in outcome.mean]
        return Prediction(counts, counts.astype(float), std, std, outcome.passes, details=details)

    def widths(self, outcome: Outcome, targets: np.ndarray) -> Widths:
        found = self.finish(outcome)
        true = found.mean - _errors(targets, outcome.mean)
        return Widths.fit(found.mean, found.std, true, _GROWTH)

    def calibration(
        self, outcome: Outcome, targets: np.ndarray, widths: Widths | None
    ) -> Calibration:
        found = self.finish(outcome)
        true = found.mean - _errors(targets, outcome.mean)
        widths = widths or Widths.fit(found.mean, found.std, growth=_GROWTH)
        return replace(Calibration.of_numbers(true, found.mean, found.std, widths), counts=True)

    def for_teaching(self) -> Self:
        return replace(self, maps=True)

    def distance(self, ours: Counted, theirs: Counted) -> float:
        """In objects. Their maps tell equal counts apart, by less than 1."""
        return float(abs(ours.count - theirs.count) + np.abs(ours.sketch - theirs.sketch).mean())

    def teach(self, outcome: Outcome) -> Taught:
        return [x.maps[0] for x in outcome.mean], [1 - x.maps[1] for x in outcome.mean]

    def teach_truth(self, targets: np.ndarray, outputs: Array) -> Taught:
        if any(truth.mask is None for truth in targets):
            raise ValueError("A counter learns from instance masks, so `labelled` must hold those.")
        pairs = zip(targets, outputs, strict=True)
        maps = [target_map(read_instances(t.mask), x.scale, x.erosion) for t, x in pairs]
        return tuple(zip(*maps, strict=True))

    def student_loss(
        self, outputs: Array, targets: ArrayEach, weights: ArrayEach, covered: Array | None
    ) -> Array:
        maps: list[CoreMap] = list(outputs)
        xp, covered = namespace(maps[0].probabilities), maps[0].covered
        probabilities = xp.stack([found.probabilities for found in maps])
        mass = like(np.stack(list(weights)) * (1.0 if covered is None else covered), probabilities)
        true = like(np.stack(list(targets)) * 1.0, probabilities)
        logs = true * xp.log(probabilities + 1e-7) + (1 - true) * xp.log(1 - probabilities + 1e-7)
        return -(mass * logs).mean()
