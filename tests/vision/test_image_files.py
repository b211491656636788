"""Image files as people save them, and the command line on folders of them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pictures import as_bytes, classifier, scenes, segmenter, with_marks, with_masks
from PIL import Image

from gtta import GTTA
from gtta.core import limits
from gtta.core.errors import BrokenFile
from gtta.files.labels import as_classes
from gtta.vision.files.pictures import open_picture, prepare, read_mask
from gtta.vision.spec import Preparation

PHOTO = Image.fromarray(as_bytes(scenes(1)[0])[:, :20])
GREY = PHOTO.convert("L")
CLASSIFIER, SEGMENTER, PLAN = (
    ("-m", "models:classifier"),
    ("-m", "models:segmenter"),
    ("--plan", "plan.gtta"),
)


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return PHOTO.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "image", "options", "original", "tolerance"),
    [
        ("a.PNG", PHOTO.convert("RGBA"), {}, PHOTO, 0),
        ("a.png", *turned(), PHOTO, 0),
        ("a.tiff", *turned(), PHOTO, 0),
        ("a.tif", PHOTO.convert("CMYK"), {}, PHOTO, 0),
        ("a.jpg", PHOTO.convert("CMYK"), {"quality": 100}, PHOTO, 0.01),
        ("a.png", PHOTO.quantize(), {}, PHOTO.quantize(), 0),
        ("a.webp", PHOTO, {"lossless": True}, PHOTO, 0),
        ("a.png", GREY.convert("LA"), {}, GREY, 0),
        ("a.png", Image.fromarray(np.array(GREY).astype(np.uint16) * 257), {}, GREY, 0),
        ("a.tif", Image.fromarray(np.array(GREY).astype(">u2") * 257), {}, GREY, 0),
    ],
)
def test_a_picture_reads_as_it_looks(tmp_path, name, image, options, original, tolerance):
    image.save(tmp_path / name, **options)
    values = prepare(open_picture(tmp_path / name).pixels, Preparation())
    expected = np.array(original.convert("RGB")).transpose(2, 0, 1) / 255
    assert np.abs(values - expected).mean() <= tolerance + 1e-6


def test_what_cannot_be_used_is_named(tmp_path, monkeypatch):
    PHOTO.save(tmp_path / "a.gif", save_all=True, append_images=[GREY])
    PHOTO.save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    for name, message in [("a.gif", "2 frames"), ("cut.png", "truncated"), ("no.png", "No such")]:
        with pytest.raises(BrokenFile, match=f"{name}.*{message}"):
            open_picture(tmp_path / name)
    with pytest.raises(BrokenFile, match="is in colour"):
        read_mask(tmp_path / "a.png")
    monkeypatch.setattr(limits, "PIXELS", 100)
    with pytest.raises(BrokenFile, match="limit of 100 pixels"):
        open_picture(tmp_path / "cut.png")


def test_a_label_finds_its_class_by_name_synonym_or_number():
    classes = np.array(["tabby, tabby cat", "crane, bird", "crane, machine", "Eel"])
    labels = np.array(["Tabby_Cat", "eel", "2", "1.0", "bird"])
    assert as_classes(labels, classes).tolist() == classes[[0, 3, 2, 1, 1]].tolist()
    with pytest.raises(ValueError, match="'crane' is none"):
        as_classes(np.array(["crane"]), classes)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def marks(cli):
    """A folder for each class, and the images and labels in the order of their names."""
    Path("models.py").write_text(
        "import pictures\nclassifier, segmenter = pictures.classifier(), pictures.segmenter()\n"
    )
    X, y = with_marks(60, 1)
    X, y = X[y.argsort(stable=True)], y.sort().values
    for number, (image, label) in enumerate(zip(X, y, strict=True)):
        save(f"val/{['flat', 'upright'][label]}/é {number:03}.PNG", as_bytes(image))
    Path("val/.DS_Store").write_text("x")
    Path("val/flat/notes.txt").write_text("x")
    return X, y


def test_class_folders_give_what_python_gives(cli, marks):
    expected = GTTA(classifier(), "classification").tune(*marks)
    report = json.loads(cli("tune", "val", *CLASSIFIER, "--json"))
    assert report["scores"]["log loss"] == pytest.approx(expected.report_.scores["log loss"], 1e-3)
    out = pd.read_csv(io.StringIO(cli("predict", "val", *CLASSIFIER, *PLAN)))
    assert list(out) == ["file", "prediction", "uncertainty", "p_flat", "p_upright"]
    assert out.file[0] == "flat/é 000.PNG"
    np.testing.assert_allclose(out.p_upright, expected.predict(marks[0]).mean[:, 1], atol=1e-3)
    report = json.loads(cli("evaluate", "val", *CLASSIFIER, *PLAN, "--json"))
    assert report["scores"]["accuracy"]["tta"] == np.mean(
        out.prediction == out.file.str.split("/").str[0]
    )


@pytest.mark.parametrize("spelling", ["é {:03}.PNG", "e\u0301 {:03}", "C:\\data\\x\\é {:03}.png"])
def test_a_table_of_labels(cli, marks, spelling):
    rows = pd.DataFrame(
        {"Filename": map(spelling.format, range(60)), "kind": marks[1], "who": np.arange(60) // 2}
    )
    rows.sample(50, random_state=0).to_csv("labels.csv", sep=";", index=False)
    labels = "--labels", "labels.csv", "--target", "kind", "--groups", "who"
    cli("tune", "val", *CLASSIFIER, *labels, "--task", "classification")
    report = json.loads(cli("evaluate", "val", *CLASSIFIER, *PLAN, *labels, "--json"))
    assert report["inputs"] == 50
    assert report["scores"]["accuracy"]["plain"] > 0.75


def test_a_broken_image_is_named_and_the_others_are_done(cli, marks):
    Path("val/flat/cut.jpg").write_bytes(b"\xff\xd8\xff")
    Path("val/flat/phone.heic").write_bytes(b"ftypheic")
    for command in (("tune",), ("evaluate", *PLAN), ("predict", *PLAN, "-o", "out.csv")):
        errors = cli(*command, "val", *CLASSIFIER, code=3)
        assert "cut.jpg" in errors
        assert "phone.heic is damaged, or in a format other than" in errors
    assert len(pd.read_csv("out.csv")) == 60
    assert "None of the images" in cli("predict", "val/flat/cut.jpg", *CLASSIFIER, *PLAN, code=1)


def test_masks_of_mixed_sizes(cli, marks):
    for seed in range(24):
        (image,), (mask,) = with_masks(1, seed, 24 + 8 * (seed % 2))
        save(f"cells/{seed}.tif", as_bytes(image))
        save(f"cells/masks/{seed}.png", (255 * mask).byte().numpy())
    assert "TTA helps" in cli(
        "tune", "cells", *SEGMENTER, "--masks", "cells/masks", "--metric", "iou"
    )
    Path("cells/masks").rename("truth")
    cli("predict", "cells", *SEGMENTER, *PLAN, "-o", "out")
    expected = GTTA.load("plan.gtta", segmenter()).predict(["cells/3.tif"])
    np.testing.assert_array_equal(read_mask("out/masks/3.png"), expected.value[0])
    doubt = expected.details["uncertainty_map"][0]
    np.testing.assert_allclose(read_mask("out/uncertainty/3.png") / 255, doubt, atol=0.003)
    assert len(pd.read_csv("out/images.csv")) == 24
    assert "overlaps the input" in cli("predict", "cells", *SEGMENTER, *PLAN, "-o", "cells", code=1)
    Path("truth/5.png").unlink()
    assert "'5.tif'" in cli("evaluate", "cells", *SEGMENTER, *PLAN, "--masks", "truth", code=1)


def test_mistakes_are_named(cli, marks):
    assert "--plan" in cli("predict", "val", *CLASSIFIER, code=1)
    assert "not measured" in cli("tune", "val/flat", *CLASSIFIER, "--task", "classification")
    assert "needs labels" in cli("evaluate", "val/flat", *CLASSIFIER, *PLAN, code=1)
    assert "'flat' is none" in cli("evaluate", "val", *CLASSIFIER, *PLAN, code=1)
    assert "memorised" in cli("tune", "val", *CLASSIFIER, "--train", "val", code=1)
    image = "val/flat/é 000.PNG"
    assert "also an input" in cli("predict", "val", *CLASSIFIER, *PLAN, "-o", image, code=1)
    Path("rows.csv").write_text("a,b\n1,2\n")
    assert "plan is not for tables" in cli("predict", "rows.csv", *CLASSIFIER, *PLAN, code=1)


def test_masks_for_regions_are_read_and_never_overwritten(cli, marks):
    for number, (image, mask) in enumerate(zip(*with_masks(20, 1), strict=True)):
        save(f"set/images/{number}.png", as_bytes(image))
        for region in (0, 1):
            save(f"set/masks/{region}/{number}.png", (mask == region).numpy())
    options = "--masks", "set/masks", "--multilabel", "--budget", "2", "--json"
    assert json.loads(cli("tune", "set/images", *SEGMENTER, *options))["scores"]["IoU"]["tta"] > 0.7
    predict = "predict", "set/images", *SEGMENTER, *PLAN, "-o"
    assert "could be overwritten" in cli(*predict, "set", code=1)
    for _ in range(2):
        cli(*predict, "out")
    assert (read_mask("out/masks/1/3.png") == read_mask("set/masks/1/3.png")).mean() > 0.7
