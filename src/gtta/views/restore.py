"""The view that undoes blur, noise and loss of colour."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np

from gtta.arrays import Array, like, namespace
from gtta.errors import check_count, check_range
from gtta.inputs import Data, Values
from gtta.limits import LEAST_GROUP
from gtta.restoration.damage import Damage
from gtta.restoration.groups import Clouds, assign, find_groups
from gtta.restoration.reference import Reference
from gtta.restoration.repair import Repair
from gtta.restoration.spectra import PATCH, Measures
from gtta.views.base import Lesson, Plain, Sampler, Statistics, View
from gtta.views.sound import RestoreBands
from gtta.views.spaces import Unit

MEASURED, CHECKED = 1000, 96  # images: for statistics, and through the model
_MOST_CHANNELS = 8


@dataclass(frozen=True)
class Restore(View):
    """Gives damaged images the statistics of clean ones, in one pass.

    `tune` sorts its images into groups by their look, and finds each group's blur, noise and
    change of colour. An image that looks clean is left as it is, and so is every image until then.

    Args:
        reference: Clean images, or "photos" for ordinary photos. By default the images of `fit`,
            or ordinary photos if there was no `fit`.
        denoise: How hard noise is removed, where 1 suits its measured size.
        groups: The most kinds of damage to tell apart.
        cautious: Leave a group alone unless restoring it makes the model's outputs more distinct.
    """

    kinds = ("image",)
    repairs = True

    _: KW_ONLY
    reference: Any = field(default=None, compare=False, repr=False)
    denoise: float = 1.0
    groups: int = 6
    cautious: bool = True
    source: str = field(default="fit", init=False)

    def __post_init__(self) -> None:
        check_range("denoise", self.denoise, high=4)
        check_count("groups", self.groups, 32)
        if self.reference is not None:
            named = isinstance(self.reference, str) and self.reference in ("photos", "own")
            object.__setattr__(self, "source", self.reference if named else "own")

    def to_dict(self) -> dict[str, Any]:
        settings = {key: value for key, value in super().to_dict().items() if key != "source"}
        return settings | {"reference": None if self.source == "fit" else self.source}

    def suited_to(self, kind: str) -> View:
        return RestoreBands(self.denoise) if kind in RestoreBands.kinds else self

    def learn(self, lesson: Lesson) -> None:
        Unit.learn(lesson)
        name = f"reference/{self.source}"
        if self.source == "own" and not isinstance(self.reference, str):
            if lesson.memo(name, lambda: self.reference) is not self.reference:
                raise ValueError("The Restore views of one plan must share their reference images.")
            lesson.learn(name, lambda: _reference(lesson, lesson.open(self.reference)))
        elif self.source == "fit" and lesson.is_training and _measurable(lesson, lesson.data):
            lesson.learn(name, lambda: _reference(lesson, lesson.data))
        if name not in lesson.statistics:
            shape = lesson.sample(1).values.shape
            if shape[1] == 3 and Unit(lesson.statistics).known:
                side = np.sqrt(shape[-2] * shape[-1])
                lesson.learn("reference/photos", lambda: vars(Reference.of_photos(side)))
            elif self.source != "fit":
                raise ValueError(
                    "These images cannot be compared with photos: that takes 3 channels and a "
                    "usual scale, such as 0 to 1. Pass Restore(reference=clean_images)."
                )

    def adapt(self, lesson: Lesson) -> None:
        lesson.memo(self._name, lambda: self._diagnose(lesson))

    @property
    def _name(self) -> str:
        return f"restore/{self.source}/{self.groups}"

    def _reference(self, statistics: Statistics) -> Reference | None:
        saved = statistics.get(f"reference/{self.source}") or statistics.get("reference/photos")
        return Reference(**saved) if saved else None

    def _diagnose(self, lesson: Lesson) -> None:
        lesson.statistics.pop(self._name, None)
        reference = self._reference(lesson.statistics)
        if reference is None or not (measured := _measurable(lesson, lesson.data)):
            return
        images, data = measured
        points = images.features(reference.floor)
        clouds = find_groups(points, reference.clouds, reference.within, self.groups)
        if clouds is None:
            return
        homes, count = assign(points, reference.clouds, clouds), len(clouds.weights)
        damages = [Damage.of(images.take(homes == home), reference) for home in range(count)]
        if not (suspects := [home for home, damage in enumerate(damages) if str(damage)]):
            return
        own = self.source != "photos" and f"reference/{self.source}" in lesson.statistics
        trusted = np.zeros(count, bool)

        def store() -> None:
            found = {f.name: np.array([vars(d)[f.name] for d in damages]) for f in fields(Damage)}
            lesson.statistics[self._name] = vars(clouds) | found | {"trusted": trusted}

        def outputs(sample: Data, home: int, damage: Damage) -> np.ndarray:
            damages[home] = damage
            store()
            return lesson.outputs(sample, replace(self, denoise=1.0, cautious=False))

        for home in suspects:
            if own and damages[home].is_murky:
                trusted[home] = True  # a model that has gone wild can look distinct, too
                continue
            sample = data.take(np.flatnonzero(homes == home)).sample(
                CHECKED // len(suspects), lesson.seed
            )
            whole, before = damages[home], lesson.outputs(sample, Plain())
            after = outputs(sample, home, whole)
            if whole.is_recoloured and str(partly := whole.without_colour()):
                # Colours also differ by what the images show, so that part must prove itself.
                if _spreading(other := outputs(sample, home, partly), after) > 1:
                    damages[home] = whole
                else:
                    after = other
            # The model may never have seen photos, so against those the doubt counts against us.
            surer = _spreading(before, after) > 1 and (after**2).sum() > (before**2).sum()
            trusted[home] = surer or (own and _spreading(before, after) > -1)
        store()

    def damages(self, statistics: Statistics) -> dict[int, Damage]:
        """What this view undoes, by group."""
        if not (saved := statistics.get(self._name)):
            return {}
        groups = np.flatnonzero(saved["trusted"] | (not self.cautious)).tolist()
        found = {g: Damage(*(saved[f.name][g] for f in fields(Damage))) for g in groups}
        return {group: damage for group, damage in found.items() if str(damage)}

    def findings(self, statistics: Statistics) -> list[tuple[str, float]]:
        shares: dict[str, float] = {}
        for group, damage in self.damages(statistics).items():
            share = float(statistics[self._name]["weights"][group])
            shares[str(damage)] = shares.get(str(damage), 0) + share
        return list(shares.items())

    def sampler(self, statistics: Statistics, seed: int) -> Sampler:
        repairs = {
            g: Repair(damage, self.denoise) for g, damage in self.damages(statistics).items()
        }
        reference, unit = self._reference(statistics), Unit(statistics)
        if not repairs or reference is None:
            return Plain().sampler(statistics, seed)
        clouds = Clouds(*(statistics[self._name][f.name] for f in fields(Clouds)))

        def restore(batch: Values) -> Array:
            restored = batch.values + 0
            if min(restored.shape[-2:]) <= PATCH:
                return restored
            images = unit.of(batch.values)
            homes = assign(Measures.of(images).features(reference.floor), reference.clouds, clouds)
            for group in repairs.keys() & set(homes.tolist()):
                rows = np.flatnonzero(homes == group)
                restored[rows] = like(unit.back(repairs[group](images[rows])), restored)
            return restored

        return lambda batch, draws: namespace(batch.values).stack(
            [batch.each(self, lambda: restore(batch))]
        )


def checking_passes(views: Sequence[View], inputs: int) -> int:
    """The most passes that these views take to check their own repairs."""
    restores = {part.groups for view in views for part in view.parts if isinstance(part, Restore)}
    return 3 * len(restores) * min(inputs, CHECKED)


def _spreading(before: np.ndarray, after: np.ndarray) -> float:
    """Damage makes a model's outputs alike. This is their gain in variance, in standard errors."""
    gains = ((after - after.mean(0)) ** 2 - (before - before.mean(0)) ** 2).sum(axis=1)
    return float(gains.mean() / (gains.std() + 1e-30) * np.sqrt(len(gains)))


def _measurable(lesson: Lesson, data: Data) -> tuple[Measures, Data] | None:
    """The measures of a sample, and that sample. None if too few images are large enough."""

    def compute() -> tuple[Measures, Data] | None:
        sample, unit = data.sample(MEASURED, lesson.seed), Unit(lesson.statistics)
        parts, positions = [], []
        for batch in sample.batches(sample.batch_size):
            if min(batch.values.shape[-2:]) > PATCH and batch.values.shape[1] <= _MOST_CHANNELS:
                parts.append(Measures.of(unit.of(batch.values)))
                positions += batch.positions.tolist()
        if len(positions) < LEAST_GROUP:
            return None
        rows = np.flatnonzero(np.isin(sample.positions, positions))
        return Measures.join(parts).take(np.argsort(positions)), sample.take(rows)

    return lesson.memo(data, compute)


def _reference(lesson: Lesson, data: Data) -> dict[str, np.ndarray]:
    if not (measured := _measurable(lesson, data)):
        raise ValueError(
            f"Restore needs {LEAST_GROUP} reference images or more, each over {PATCH} pixels a "
            f"side and with at most {_MOST_CHANNELS} channels."
        )
    return vars(Reference.of(measured[0]))
