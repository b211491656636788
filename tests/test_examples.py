import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from media import RESNET, SPOKEN, WHISPER, discs
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"
RUNS = {
    "lightgbm_on_a_csv": ([], "squared loss"),
    "distil_and_run_without_gtta": ([], "original       teacher       student"),
    "blurry_photos": (["few"], "0.png: "),
    "count_cells": (["images", "masks", "3"], "cells, at"),
    "long_recording": ([str(SPOKEN / "1-1.ogg")], "weather"),
}


MARKS = {"blurry_photos": [RESNET], "count_cells": [RESNET], "long_recording": [WHISPER]}


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(x, marks=MARKS.get(x.stem, []), id=x.stem)
        for x in sorted(EXAMPLES.glob("*.py"))
    ],
)
def test_it_runs(script, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    images, masks = discs(6, 0)
    for name, arrays in {"images": images, "masks": masks, "few": images[:1]}.items():
        Path(name).mkdir()
        for number, array in enumerate(arrays):
            Image.fromarray(array.astype(np.uint8)).save(f"{name}/{number}.png")
    arguments, expected = RUNS[script.stem]
    monkeypatch.setattr(sys, "argv", [script.name, *arguments])
    runpy.run_path(str(script))
    assert expected in capfd.readouterr().out
