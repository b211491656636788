"""What a release saved must open in every later one, and give the same results.

The files under saved/ are never written again. For a new format version, run this file once with
that number, which adds a folder.
"""

import json
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from media import WHISPER, spoken
from scipy import ndimage
from test_speech import brief

from gtta import GTTA, Objective, SegCount, Segmentation, views
from gtta.cli.commands import app
from gtta.tabular import reader
from gtta.vision.counting.cores import Rule

SAVED = Path(__file__).parent / "saved"
VERSIONS = sorted(SAVED.glob("version-*"))


def waves(*shape, seed=0):
    """Irregular numbers from 0 to 1, by a formula that no library's generator can change."""
    return (np.sin(np.arange(np.prod(shape)) ** 1.3 + seed) * 437.5 % 1).round(3).reshape(shape)


def rows(count, seed):
    X = pd.DataFrame(waves(count, 3, seed=seed), columns=["größe", "age", "rooms"])
    X = X.assign(rooms=(1 + 5 * X.rooms).astype(int), city=["Köln", "Lyon"] * (count // 2))
    return X, X.größe + X.age + 0.1 * X.rooms


def price(X):
    return (np.floor(4 * X.größe) / 4 + np.floor(3 * X.age) / 3 + 0.1 * X.rooms).to_numpy()


def overconfident(X):
    dear = 1 / (1 + np.exp(9 * (0.8 - price(X))))
    return np.stack([1 - dear, dear], 1)


def scenes(count, seed, murky=True):
    images = ndimage.gaussian_filter(waves(count, 3, 24, 24, seed=seed), (0, 1, 1.5, 1.5))
    images = (0.5 + 4 * (images - 0.5)).clip(0, 1)
    return (0.3 * images + 0.3 if murky else images).astype(np.float32), images.mean(1) > 0.5


def bright_pixels(images):
    chances = 1 / (1 + np.exp(20 * (0.5 - images.mean(1))))
    return np.stack([1 - chances, chances], 1)


def bright_scene(images):
    return bright_pixels(images).mean((2, 3))


def bright_boxes(images):
    found = (ndimage.find_objects(ndimage.label(x.mean(0) > 0.6)[0]) for x in images)
    boxes = [[(x.start, y.start, x.stop, y.stop) for y, x in own] for own in found]
    return [{"boxes": b, "scores": [0.9] * len(b), "labels": [1] * len(b)} for b in boxes]


def network():
    return torch.nn.Conv2d(3, 1, 3, padding=1)


def pictures():
    return list((255 * scenes(4, 3, murky=False)[0]).astype(np.uint8).transpose(0, 2, 3, 1))


def results(name, folder):
    """The numbers or words that a saved plan gives."""
    if name == "counting":
        model, X = SegCount.load(folder / "counter.safetensors", network()), pictures()
    elif name.startswith("speech"):
        tta = GTTA.load(folder / f"{name}.gtta", brief())
        return [tta.predict(spoken("2-1")).value[0][:28], str(tta.plan_.mixture.options)]
    else:
        model, X = {
            "weighted-table": (overconfident, rows(6, 3)[0]),
            "tuned-table": (price, rows(6, 3)[0]),
            "table-views": (price, rows(6, 3)[0]),
            "classification": (bright_scene, scenes(3, 3)[0]),
            "segmentation": (bright_pixels, scenes(1, 3)[0]),
            "detection": (bright_boxes, scenes(1, 3, murky=False)[0]),
        }[name]
    found = GTTA.load(folder / f"{name}.gtta", model).predict(X)
    numbers = [np.ravel(found.mean)[:60], found.uncertainty]
    if found.calibration:
        numbers.append(found.interval() if found.classes is None else found.label_set())
    return np.concatenate([np.ravel(x) for x in numbers]).astype(float).round(6).tolist()


PLANS = "tuned-table table-views classification segmentation detection counting speech".split()
PLANS += ["speech-views", "weighted-table"]
EXPECTED = {path.parent: json.loads(path.read_bytes()) for path in SAVED.glob("*/expected.json")}
COMMAND = "predict new.csv -m test_saved:price --plan tuned-table.gtta -o out.csv".split()


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, marks=[WHISPER] * name.startswith("speech"))
        for folder, own in sorted(EXPECTED.items())
        for name in own
    ],
    ids=lambda x: Path(x).name,
)
def test_a_saved_plan_gives_the_same_results(folder, name):
    assert results(name, folder) == pytest.approx(EXPECTED[folder][name], abs=1e-3)


def test_the_saved_plans_hold_every_view():
    text = b"".join(path.read_bytes() for path in SAVED.glob("*/*.gtta"))
    assert [name for name in views.VIEWS if f'\\"{name}\\"'.encode() not in text] == []


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda x: x.name)
def test_a_saved_job_resumes(folder, cli):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    rows(1500, 4)[0].to_csv("new.csv", index=False, lineterminator="\n")
    with patch.object(reader, "with_ids", wraps=reader.with_ids) as shard:
        cli(*COMMAND)
    assert shard.call_count == 1
    expected = GTTA.load("tuned-table.gtta", price).predict(rows(1500, 4)[0]).value
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(expected)


def write_plans():
    table = GTTA(price, "regression").fit(rows(200, 0)[0]).tune(*rows(200, 1))
    table.calibrate(*rows(40, 2)).save("tuned-table.gtta")
    own = [views.Feature(n=2), views.Rank(n=2), views.Clip(), views.Subspace(n=2)]
    own += [views.Local(n=2, regions=2), views.Focus(n=2, regions=2)]
    GTTA(price, "regression", views=own).fit(rows(200, 0)[0]).save("table-views.gtta")
    stated = Objective("log_loss", class_weights=[1, 2], positive=0, monotone="age", missing=-1)
    X, y = rows(600, 1)
    weighted = GTTA(overconfident, objective=stated).fit(rows(200, 0)[0])
    weighted.tune(X, (y + waves(600) > 1.9) * 1, metric="log_loss").save("weighted-table.gtta")

    own = [views.Chain(views.Restore(), x) for x in (views.Sharpen(), views.Contrast())]
    own += [views.Torchvision("colour_jitter", n=1)]
    tta = GTTA(bright_scene, views=own).fit(scenes(30, 0, murky=False)[0]).tune(scenes(30, 1)[0])
    X, masks = scenes(20, 2)
    tta.calibrate(X, (masks.mean((1, 2)) > 0.5) * 1).save("classification.gtta")
    own = [views.Flip(), views.Turn(), views.Shift(), views.Scale()]
    tta = GTTA(bright_pixels, Segmentation(ignore=255, tile=16), views=own)
    tta.fit(X).save("segmentation.gtta")
    GTTA(bright_boxes).inspect(scenes(2, 0, murky=False)[0]).save("detection.gtta")

    masks = [ndimage.label(image.mean(2) > 150)[0] for image in pictures()]
    counter = SegCount(network(), steps=1).fit(pictures(), masks)
    counter.network_.weight.data[:], counter.network_.bias.data[:] = 1, -15.5
    counter.rule_ = Rule(0.5, 0, 2)
    counter.save("counter.safetensors")
    GTTA(counter).inspect().save("counting.gtta")
    own = [views.Speed(), views.Delay(), views.Chain(views.Gain(), views.Mask(), views.Restore())]
    GTTA(brief(), views=own).inspect().save("speech-views.gtta")
    GTTA(brief()).inspect().save("speech.gtta")


def write_job():
    """One that was stopped after its first shard."""
    rows(1500, 4)[0].to_csv("new.csv", index=False, lineterminator="\n")
    whole = reader.result_columns

    def stopping(prediction, *options):
        if len(prediction) < 1000:
            raise KeyboardInterrupt
        return whole(prediction, *options)

    with patch.object(reader, "result_columns", stopping), suppress(SystemExit):
        app(COMMAND)
    Path("new.csv").unlink()


if __name__ == "__main__":
    (home := SAVED / f"version-{sys.argv[1]}").mkdir(parents=True)
    with chdir(home):
        write_plans()
        write_job()
        expected = {name: results(name, Path()) for name in PLANS}
        Path("expected.json").write_text(json.dumps(expected))
