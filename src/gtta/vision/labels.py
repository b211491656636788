"""Labels for each pixel: masks, and maps of numbers. Tuning uses a sample of the pixels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gtta.core import progress
from gtta.core.arrays import by_row, is_tensor
from gtta.core.data import Data
from gtta.core.labels import Answers, LabelReader, Run, Scored, check_label_count
from gtta.core.reducers import Outcome
from gtta.core.scoring import Teaching
from gtta.core.types import Array, Labels, Taught
from gtta.vision.segmentation.task import Segmentation

if TYPE_CHECKING:
    from gtta.vision.batches import Images

_MOST_PIXELS, _PIXELS_IN_ALL = 2**14, 2**20  # sampled from one image; and times classes, from all
_MAPS_AT_ONCE = 8  # images, at least, whose whole maps are held while evaluating


class MapLabels(LabelReader):
    most_calibrated, most_plotted, most_checked = 1000, 24, 16
    notes = ("These figures come from a sample of each image's pixels.",)

    def targets(self, data: Data, y: Labels) -> np.ndarray:
        raise ValueError("This needs one label for each input, and the model gives maps.")

    def most_cached(self, data: Data, y: Labels, passes: float) -> int:
        return 0  # so tuning takes the least that it ever does

    def sample(
        self, data: Data, y: Labels, rows: np.ndarray
    ) -> tuple[np.ndarray, Data, np.ndarray]:
        outputs = np.size(getattr(self.task, "classes", 1))
        count = int(np.clip(_PIXELS_IN_ALL // (len(rows) * outputs), 128, _MOST_PIXELS))
        rng, found = np.random.default_rng(self.seed), []
        for row, labels, pixels in self._maps(data, y, rows):
            # One from each stretch of pixels, which is more even than chance.
            places = (np.arange(count) + rng.random(count)) * len(pixels) / count
            picks = pixels[places.astype(int)]
            found.append((row, picks, self.task.targets(labels[None][..., picks])[0]))
        if not found:
            raise ValueError("Every pixel of these masks is ignored.")
        kept, all_picks, targets = map(np.array, zip(*found, strict=True))
        if (np.ptp(targets, axis=(0, -1)) == 0).all():
            raise ValueError(
                "All labelled pixels of these masks are alike, so there is nothing to learn from. "
                "If the masks are black and white, do not ignore 255."
            )
        picked = cast("Images", data.take(kept))
        picked.picks = all_picks
        return kept, picked, targets

    def scored(self, run: Run, data: Data, y: Labels) -> Scored:
        """One image at a time, with its labelled pixels on the last axis."""
        task, step = self.task, max(data.batch_size, _MAPS_AT_ONCE)
        axes = cast("Images", data).schema.dense

        def picked(outcome: Outcome, place: int, pixels: np.ndarray) -> Outcome:
            maps = (outcome.mean[place], outcome.std[place])
            mean, std = (x.reshape(1, *x.shape[:-axes], -1).take(pixels, -1) for x in maps)
            return Outcome(mean, std, outcome.passes[[place]], outcome.failed[[place]])

        with progress.bar("Evaluating", len(data)) as advance:
            for start in range(0, len(data), step):
                rows = np.arange(start, min(start + step, len(data)))
                maps, outcomes = list(self._maps(data, y, rows)), run(data.take(rows))
                for row, labels, pixels in maps:
                    own = {who: picked(x, row - start, pixels) for who, x in outcomes.items()}
                    yield [row], task.targets(labels[None].take(pixels, -1)), own
                advance(len(rows))

    def answers(self, task: Teaching, data: Data, y: Labels) -> Answers:
        def maps(rows: np.ndarray, outputs: Array) -> Taught:
            shape = outputs.shape[1:]
            found = [self.whole_map(data, y, row) or np.zeros((2, *shape)) for row in rows]
            return [x[0].reshape(shape) for x in found], [x[1].reshape(shape) for x in found]

        self.whole_map(data, y, 0)  # so that labels of the wrong kind fail now
        return maps

    def whole_map(self, data: Data, y: Labels, row: int) -> tuple[np.ndarray, np.ndarray] | None:
        """A row's targets, with pixels on the last axis, and weights of 0 where unlabelled."""
        for _, labels, pixels in self._maps(data, y, np.array([row])):
            known = self.task.targets(labels[None][..., pixels])[0]
            targets, weights = np.zeros((2, *known.shape[:-1], labels.shape[-1]), np.float32)
            targets[..., pixels], weights[..., pixels] = known, 1
            return targets, weights
        return None

    def _maps(
        self, data: Data, y: Any, rows: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each row with labelled pixels: it, its (channels, pixels) labels, and those."""
        if isinstance(y, str) or not hasattr(y, "__len__"):
            raise TypeError(f"y is a {type(y).__name__}. Pass a mask, or its path, for each input.")
        y = y if is_tensor(y) or isinstance(y, np.ndarray | list) else list(by_row(y))
        check_label_count(data, y)
        for row in rows.tolist():
            labels = cast("Images", data).label_map(row, y[row])
            if len(pixels := np.flatnonzero(self._labelled(labels))):
                yield row, labels, pixels

    def _labelled(self, labels: np.ndarray) -> np.ndarray:
        if isinstance(self.task, Segmentation):
            return self.task.labelled(labels)
        return np.isfinite(labels).all(axis=0)
