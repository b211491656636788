"""From annotated frames to a counter with a tuned and calibrated plan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gtta.api import GTTA
from gtta.core import limits, progress
from gtta.core.conformal import inputs_needed
from gtta.core.errors import check_count
from gtta.core.splits import hold_out
from gtta.core.types import FilePath, Labels
from gtta.files.atomic import check_new_folder, writing_folder
from gtta.files.bundles import PLAN_FILE
from gtta.vision.counting.counter import SegCount
from gtta.vision.counting.loader import COUNTER_FILE

_HELD_OUT = (0.15, 0.15)  # to choose the rule and tune, and to calibrate


def train_counter(
    counter: SegCount,
    images: Sequence[object],
    masks: Sequence[object],
    videos: Labels | None,
    out: FilePath,
    budget: int | None = None,
) -> GTTA:
    """`videos`, if not None, names each image's. `out` is a new folder for the counter and plan."""
    check_new_folder(Path(out))
    if budget is not None:
        check_count("budget", budget, limits.PASSES)
    parts = hold_out(len(images), videos, _HELD_OUT, counter.seed)
    if videos is not None and not all(map(len, parts)):
        raise ValueError(
            "Training, tuning and calibration each need a video of their own, and training needs "
            "half of the frames. Annotate frames of more videos, or leave the groups out."
        )
    training, tuning, fresh = (([images[i] for i in x], [masks[i] for i in x]) for x in parts)
    with progress.shown():
        counter.fit(*training, validation=tuning if tuning[0] else training)
        with writing_folder(out) as folder:  # now, so that no later failure loses the training
            counter.save(folder / COUNTER_FILE)
        tta = GTTA(counter, budget=budget, seed=counter.seed).fit(training[0])
        tta = tta.tune(*tuning) if tuning[0] else tta
        tta = tta.calibrate(*fresh) if fresh[0] else tta
    tta.save(Path(out, PLAN_FILE))
    report = tta.report_
    if report.change is None and fresh[0]:  # too few to tune on can still show the error
        report = tta.evaluate(*fresh)
    sizes = "Trained on {:,} images, tuned on {:,} and calibrated on {:,}."
    notes = [*report.notes, sizes.format(*map(len, parts))]
    if len(fresh[0]) < (needed := inputs_needed(0.9)):
        least = round(needed / _HELD_OUT[1])
        notes.append(f"Intervals at 90% need {needed} of the last, so annotate {least} or more.")
    if videos is None:
        notes.append(
            "The images were split at random. If they are frames, keep each video's in a folder of "
            "its own or pass --groups, or the figures and intervals will be too good."
        )
    tta.report_ = replace(report, notes=tuple(notes))
    return tta
