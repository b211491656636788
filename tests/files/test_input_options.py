"""`--sheet` and `--track` reach the inputs that are no tables."""

import json
import shutil
from pathlib import Path

from media import SPOKEN, WHISPER
from PIL import Image
from test_table_rows import workbook

from gtta import GTTA


def brightness(images):
    return images.mean((1, 2, 3))


def test_the_sheet_of_an_image_folders_labels(cli):
    Path("images").mkdir()
    rows = [[f"{n}.png", n / 25] for n in range(12)]
    for number, (name, _) in enumerate(rows):
        Image.new("L", (16, 16), 10 * number).save(f"images/{name}")
    workbook("t.xlsx", Jan=[["file", "label"], *rows], Feb=[["file", "label"], *rows[:9]])
    GTTA(brightness, "regression", budget=1).inspect(["images/0.png"]).save("plan.gtta")
    command = f"evaluate images -m {__name__}:brightness --plan plan.gtta --labels t.xlsx".split()
    assert "--sheet" in cli(*command, code=1)
    assert cli(*command, "--sheet", "Feb").splitlines()[-2:] == [
        "In t.xlsx, 1 sheet ('Jan') was left out.",
        "3 images were left out as not in t.xlsx.",
    ]
    assert "--track is for speech" in cli(*command, "--track", 1, code=1)


@WHISPER
def test_the_track_and_the_sheet_of_recordings(cli):
    shutil.copy(SPOKEN / "1-1.ogg", "a.ogg")
    workbook("t.xlsx", **{name: [["file", "text"], ["a", name]] for name in ("Jan", "Feb")})
    command = "evaluate a.ogg -m test_speech:BRIEF --labels t.xlsx --sheet Feb --json".split()
    assert "no audio track 2" in cli(*command, "--track", 2, code=1)
    left_out = json.loads(cli(*command, "--track", 1))["left_out"]
    assert left_out == ["In t.xlsx, 1 sheet ('Jan') was left out."]
