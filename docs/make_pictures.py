"""Remakes the manual's pictures: python docs/make_pictures.py

It needs the `dev` extra, and Chromium for the report. benchmarks/ makes gain-and-time.png.
"""

import re
import subprocess
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from skimage import data, filters, util

import gtta
from gtta.vision.counting.overlays import marked

DOCS = Path(__file__).resolve().parent


def first_example(page):
    """Runs it, so that a picture shows what the page prints."""
    names = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1], names)
    return names


def in_a_row(pictures):
    padded = [np.pad(x, ((0, 0), (4, 4), (0, 0)), constant_values=255) for x in pictures]
    return Image.fromarray(np.hstack(padded))


def report():
    first_example("reports.md")
    options = "--headless --no-sandbox --hide-scrollbars --window-size=1000,1070 --screenshot"
    subprocess.run(["chromium", *options.split(), "report.html"], check=True, capture_output=True)
    Image.open("screenshot.png").save(DOCS / "report.png", optimize=True)


def counting():
    names, zoom, overlays = first_example("counting.md"), 3, []
    for image, places in zip(
        names["images"][30:], names["found"].details["positions"], strict=True
    ):
        pixels = np.kron(util.img_as_ubyte(image)[..., None], np.ones((zoom, zoom, 3), np.uint8))
        overlays.append(marked(pixels, places * zoom, str(len(places))))
    in_a_row(overlays).save(DOCS / "counting.png")


def restored():
    rng = np.random.default_rng(0)

    def crops(*photos):
        windows = [util.view_as_windows(x / 255, (256, 256, 3), 40) for x in photos]
        return rng.permutation(np.concatenate([x.reshape(-1, 256, 256, 3) for x in windows]))[:40]

    def damage(image):
        murky = 0.3 + 0.45 * filters.gaussian(image, 1.5, channel_axis=-1)
        return (murky + rng.normal(0, 0.005, image.shape)).astype(np.float32)

    photos = data.astronaut(), data.chelsea(), data.coffee(), data.rocket()
    clean = data.astronaut()[10:266, 100:356] / 255
    # A model that returns its input shows what Restore gives to a real one.
    tta = gtta.GTTA(lambda x: x, "regression", views=gtta.views.Restore(cautious=False))
    tta.fit(crops(*photos).astype(np.float32)).tune(np.stack([damage(x) for x in crops(*photos)]))
    damaged = damage(clean)
    pictures = clean, damaged, tta.predict(damaged[None]).value[0].transpose(1, 2, 0)
    row = in_a_row(util.img_as_ubyte(x.clip(0, 1)) for x in pictures)
    row.save(DOCS / "restored.jpg", quality=92)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        report()
        counting()
        restored()
