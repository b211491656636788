"""The view that undoes blur, noise and loss of colour."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np

from gtta.core.arrays import like, namespace
from gtta.core.data import Data, Values
from gtta.core.errors import check_count, check_range
from gtta.core.limits import LEAST_GROUP
from gtta.core.types import Array, Inputs
from gtta.core.view import FitContext, Plain, Sampler, Statistics, View
from gtta.registry import VIEWS
from gtta.vision.restoration.damage import Damage
from gtta.vision.restoration.groups import TMixture, assign, find_groups
from gtta.vision.restoration.reference import Reference
from gtta.vision.restoration.repair import Repair
from gtta.vision.restoration.spectra import PATCH, Measures
from gtta.vision.views.unit import Unit

MEASURED, CHECKED = 1000, 96  # images: for statistics, and through the model
_MOST_CHANNELS = 8  # images with more are not measured


@dataclass(frozen=True)
class Restore(View):
    """Gives damaged images the statistics of clean ones, in one pass.

    `tune` sorts its images into groups by their look, and finds each group's blur, noise and
    change of colour. An image that looks clean is left as it is, and so is every image until then.

    Args:
        reference: Clean images, or "photos" for ordinary photos. By default the images of `fit`,
            or ordinary photos if there was no `fit`.
        denoise: How hard noise is removed, from 0 to 4, where 1 suits its measured size.
        groups: The most kinds of damage to tell apart, up to 32.
        cautious: Leave a group alone unless restoring it makes the model's outputs more distinct.

    Raises:
        ValueError: If `denoise` or `groups` is outside its range.

    Examples:
        Hazy images have a quarter of the clean ones' contrast, and get it back.

        >>> clean = np.random.default_rng(0).random((100, 3, 32, 32))
        >>> hazy = 0.5 + clean / 4
        >>> def contrast(images):
        ...     return images.std(axis=(1, 2, 3)) / clean.std()
        >>> tta = gtta.GTTA(contrast, "regression", views=gtta.views.Restore())
        >>> found = tta.fit(clean).tune(hazy).predict(hazy)
        >>> round(float(contrast(hazy).mean()), 2), round(float(found.value.mean()), 1)
        (0.25, 1.0)
    """

    kinds = ("image",)
    repairs = True

    _: KW_ONLY
    reference: Inputs | None = field(default=None, compare=False, repr=False)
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

    def to_dict(self) -> dict[str, object]:
        settings = {key: value for key, value in super().to_dict().items() if key != "source"}
        return settings | {"reference": None if self.source == "fit" else self.source}

    def suited_to(self, kind: str) -> View:
        for_speech: Any = VIEWS["RestoreBands"]
        return for_speech(self.denoise) if kind in for_speech.kinds else self

    def learn(self, context: FitContext) -> None:
        Unit.learn(context)
        name = f"reference/{self.source}"
        if self.source == "own" and not isinstance(self.reference, str):
            if context.memo(name, lambda: self.reference) is not self.reference:
                raise ValueError("The Restore views of one plan must share their reference images.")
            context.learn(name, lambda: _reference(context, context.open(self.reference)))
        elif self.source == "fit" and context.is_training and _measurable(context, context.data):
            context.learn(name, lambda: _reference(context, context.data))
        if name not in context.statistics:
            shape = context.sample(1).values.shape
            if shape[1] == 3 and Unit(context.statistics).known:
                side = np.sqrt(shape[-2] * shape[-1])
                context.learn("reference/photos", lambda: vars(Reference.of_photos(side)))
            elif self.source != "fit":
                raise ValueError(
                    "These images cannot be compared with photos: that takes 3 channels and a "
                    "usual scale, such as 0 to 1. Pass Restore(reference=clean_images)."
                )

    def adapt(self, context: FitContext) -> None:
        context.memo(self._name, lambda: self._diagnose(context))

    @property
    def _name(self) -> str:
        return f"restore/{self.source}/{self.groups}"

    def _reference(self, statistics: Statistics) -> Reference | None:
        saved = statistics.get(f"reference/{self.source}") or statistics.get("reference/photos")
        return Reference(**saved) if saved else None

    def _diagnose(self, context: FitContext) -> None:
        context.statistics.pop(self._name, None)
        reference = self._reference(context.statistics)
        if reference is None or not (measured := _measurable(context, context.data)):
            return
        images, data = measured
        points = images.features(reference.floor)
        mixture = find_groups(points, reference.mixture, reference.within, self.groups)
        if mixture is None:
            return
        assignments, count = assign(points, reference.mixture, mixture), len(mixture.weights)
        damages = [Damage.of(images.take(assignments == g), reference) for g in range(count)]
        if not (suspects := [group for group, damage in enumerate(damages) if str(damage)]):
            return
        own = self.source != "photos" and f"reference/{self.source}" in context.statistics
        trusted = np.zeros(count, bool)

        def store() -> None:
            found = {f.name: np.array([vars(d)[f.name] for d in damages]) for f in fields(Damage)}
            context.statistics[self._name] = vars(mixture) | found | {"trusted": trusted}

        def outputs(sample: Data, group: int, damage: Damage) -> np.ndarray:
            damages[group] = damage
            store()
            return context.outputs(sample, replace(self, denoise=1.0, cautious=False))

        for group in suspects:
            if own and damages[group].is_murky:
                trusted[group] = True  # a model that has gone wild can look distinct, too
                continue
            members = data.take(np.flatnonzero(assignments == group))
            sample = members.sample(CHECKED // len(suspects), context.seed)
            whole, before = damages[group], context.outputs(sample, Plain())
            after = outputs(sample, group, whole)
            if whole.is_recoloured and str(partly := whole.without_colour()):
                # Colours also differ by what the images show, so that part must prove itself.
                if _spreading(other := outputs(sample, group, partly), after) > 1:
                    damages[group] = whole
                else:
                    after = other
            # The model may never have seen photos, so against those the doubt counts against us.
            surer = _spreading(before, after) > 1 and (after**2).sum() > (before**2).sum()
            trusted[group] = surer or (own and _spreading(before, after) > -1)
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
        repairs = {g: Repair(x, self.denoise) for g, x in self.damages(statistics).items()}
        reference, unit = self._reference(statistics), Unit(statistics)
        if not repairs or reference is None:
            return Plain().sampler(statistics, seed)
        mixture = TMixture(*(statistics[self._name][f.name] for f in fields(TMixture)))

        def restore(batch: Values) -> Array:
            restored: Any = batch.values + 0
            if min(restored.shape[-2:]) <= PATCH:
                return restored
            images = unit.of(batch.values)
            points = Measures.of(images).features(reference.floor)
            assignments = assign(points, reference.mixture, mixture)
            for group in repairs.keys() & set(assignments.tolist()):
                rows = np.flatnonzero(assignments == group)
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


def _measurable(context: FitContext, data: Data) -> tuple[Measures, Data] | None:
    """The measures of a sample, and that sample. None if too few images are large enough."""

    def compute() -> tuple[Measures, Data] | None:
        sample, unit = data.sample(MEASURED, context.seed), Unit(context.statistics)
        parts, positions = [], []
        for batch in sample.batches(sample.batch_size):
            if min(batch.values.shape[-2:]) > PATCH and batch.values.shape[1] <= _MOST_CHANNELS:
                parts.append(Measures.of(unit.of(batch.values)))
                positions += batch.positions.tolist()
        if len(positions) < LEAST_GROUP:
            return None
        rows = np.flatnonzero(np.isin(sample.positions, positions))
        return Measures.join(parts).take(np.argsort(positions)), sample.take(rows)

    return context.memo(data, compute)


def _reference(context: FitContext, data: Data) -> dict[str, np.ndarray]:
    if not (measured := _measurable(context, data)):
        raise ValueError(
            f"Restore needs {LEAST_GROUP} reference images or more, each over {PATCH} pixels a "
            f"side and with at most {_MOST_CHANNELS} channels."
        )
    return vars(Reference.of(measured[0]))
