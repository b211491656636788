"""COCO files as annotation tools write them."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps
from pycocotools.mask import encode
from test_detection import bright

from gtta import GTTA, Coco, Detection
from gtta.jobs.sources import Sources
from gtta.vision.reader import ImageReader

BOX = {"bbox": [8, 4, 24, 12], "segmentation": [[8, 4, 32, 4, 32, 16, 8, 16]]}
SEEDED = {
    "derandomize": True,
    "database": None,
    "deadline": None,
    "suppress_health_check": list(HealthCheck),
}


def photos(folder, orientations, suffix=".png"):
    """Each is stored as 96×48, with a red patch at `BOX`. Gives the file's contents."""
    (folder / "images").mkdir(exist_ok=True)
    pixels = np.zeros((48, 96, 3), np.uint8)
    pixels[4:16, 8:32, 0] = 255
    listed = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "Red "}]}
    for n, orientation in enumerate(orientations):
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(pixels).save(folder / "images" / f"{n}{suffix}", exif=exif)
        listed["images"].append({"id": n, "file_name": f"{n}{suffix}", "width": 96, "height": 48})
        listed["annotations"].append({"id": n, "image_id": n, "category_id": 7} | BOX)
    return listed


def opened(folder, listed):
    (folder / "coco.json").write_text(json.dumps(listed))
    return Coco(folder / "coco.json", folder / "images")


def patch_in(file):
    with Image.open(file) as image:
        return ImageOps.exif_transpose(image).getchannel("R")


def test_categories_are_matched_by_name_in_python_and_on_the_command_line(cli, tmp_path):
    X, y = opened(tmp_path, photos(tmp_path, [1] * 3)).boxes()
    assert y[0]["labels"].tolist() == [7]
    tta = GTTA(bright, Detection(classes=["red", "green"]), budget=1).inspect(X)
    assert tta.evaluate(X, y).scores["mAP"]["plain"] == pytest.approx(1)
    tta.save("plan.gtta")
    shared = "images", "-m", "test_detection:bright", "--plan", "plan.gtta"
    found = json.loads(cli("evaluate", *shared, "--annotations", "coco.json", "--json"))
    assert found["scores"]["mAP"]["plain"] == pytest.approx(1)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_annotations_of_the_stored_frame_are_turned_with_the_photo(tmp_path, suffix):
    coco = opened(tmp_path, photos(tmp_path, range(1, 9), suffix))
    for file, label, mask in zip(*coco.boxes(), coco.masks()[1], strict=True):
        assert label["boxes"].tolist() == [list(patch_in(file).getbbox())]
        assert np.array_equal(np.asarray(mask), np.asarray(patch_in(file)) > 0)
        row = {"file": file.name, "boxes": label["boxes"], "spread": [[1, 1, 1, 1]]}
        assert coco.as_annotated(row) == row | {"boxes": [[8, 4, 32, 16]]}


def test_results_lie_in_the_frame_of_the_annotations(cli, tmp_path):
    X = opened(tmp_path, photos(tmp_path, range(1, 9))).boxes()[0]
    GTTA(bright, Detection(classes=["red"]), budget=1).inspect(X).save("plan.gtta")
    shared = "images", "-m", "test_detection:bright", "--plan", "plan.gtta"
    cli("predict", *shared, "--annotations", "coco.json", "-o", "found.json")
    found = json.loads(Path("found.json").read_bytes())
    assert [(x["category_id"], x["bbox"]) for x in found] == [(7, BOX["bbox"])] * 8


def test_annotations_of_the_upright_photo_stay(tmp_path, capsys):
    listed = photos(tmp_path, [3, 6])
    listed["images"][1] |= {"width": 48, "height": 96}
    assert [x["boxes"].tolist() for x in opened(tmp_path, listed).boxes()[1]] == [
        [[8, 4, 32, 16]]
    ] * 2
    assert not capsys.readouterr().err
    alone = opened(tmp_path, photos(tmp_path, [3]))
    assert alone.boxes()[1][0]["boxes"].tolist() == [[8, 4, 32, 16]]
    assert "EXIF turns 1 of the images" in capsys.readouterr().err


@pytest.mark.parametrize(("orientation", "size"), [(1, (48, 96)), (6, (192, 96))])
@pytest.mark.parametrize("read", [Coco.boxes, Coco.masks])
def test_any_other_size_is_an_error(tmp_path, orientation, size, read):
    listed = photos(tmp_path, [orientation])
    listed["images"][0] |= {"width": size[0], "height": size[1]}
    with pytest.raises(ValueError, match=f"0.png is {size[0]}×{size[1]}, but it is"):
        read(opened(tmp_path, listed))


def test_cvats_brush_masks_are_objects_and_crowds_are_counted(tmp_path, capsys):
    listed = photos(tmp_path, [1])
    listed["categories"].append({"id": 8, "name": "other"})
    for start, more in ((0, {"attributes": {"occluded": False}}), (4000, {}), (4200, {})):
        runs = {"size": [48, 96], "counts": [start, 20, 4588 - start]}
        listed["annotations"].append(
            listed["annotations"][0] | {"iscrowd": 1, "segmentation": runs} | more
        )
    listed["annotations"].append(listed["annotations"][0] | {"category_id": 8})
    coco = opened(tmp_path, listed)
    assert coco.boxes()[1][0]["iscrowd"].tolist() == [False, False, True, True, False]
    assert capsys.readouterr().err == "2 annotations were left out as crowds.\n"
    assert np.unique(np.asarray(coco.masks("red")[1][0])).tolist() == [-1, 0, 1, 2]
    Image.new("RGB", (9, 9)).save(tmp_path / "images" / "spare.png")
    sources = Sources(annotations=Path(coco.path), category="red")
    source = ImageReader(coco.folder, sources, counts=True)
    source.with_any_labels()
    assert source.left_out == [
        f"1 image was left out as not in {coco.path}.",
        "1 annotation was left out as of another category.",
        "2 annotations were left out as crowds.",
    ]


def test_an_annotated_image_that_is_a_dangling_link_is_skipped(tmp_path):
    coco = opened(tmp_path, photos(tmp_path, [1, 1]))
    (link := coco.folder / "0.png").unlink(), link.symlink_to("gone")
    source = ImageReader(coco.folder, Sources(annotations=Path(coco.path)))
    assert source.with_any_labels()[0] == [coco.folder / "1.png"]
    assert source.skipped == [str(link)]


@settings(max_examples=30, **SEEDED)
@given(mask=arrays(bool, (48, 96)))
def test_compressed_runs_read_as_pycocotools_wrote_them(tmp_path, mask):
    listed, counts = photos(tmp_path, [1]), encode(np.asfortranarray(mask, np.uint8))["counts"]
    listed["annotations"][0]["segmentation"] = {"size": [48, 96], "counts": counts.decode()}
    assert np.array_equal(np.asarray(opened(tmp_path, listed).masks()[1][0]), mask)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just(10**400),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        yield from places(node[key]) if isinstance(node[key], dict | list) else ()


@settings(max_examples=300, **SEEDED)
@given(data=st.data())
def test_a_malformed_file_is_read_rightly_or_gets_a_value_error(tmp_path, data):
    listed = deepcopy(photos(tmp_path, [1, 6, 3]))
    for entry, counts in zip(listed["annotations"], ([8, 4600], "8h_4"), strict=False):
        entry |= {"segmentation": {"size": [48, 96], "counts": counts}, "iscrowd": 0}
    whole = [listed]
    node, key = list(places(whole))[data.draw(st.integers(0, len(list(places(whole))) - 1))]
    node[key] = data.draw(JSON)
    if node is not whole and data.draw(st.booleans()):
        del node[key]
    for read in (lambda x: Detection().targets(x.boxes()[1]), lambda x: x.masks()[1]):
        try:
            found = read(opened(tmp_path, whole[0]))
        except ValueError as error:
            assert any(x in str(error) for x in ("coco.json", "annotation", "true boxes")), error
        else:
            for one in found:
                boxes = getattr(one, "boxes", None)
                assert (
                    np.asarray(one).size == 48 * 96 if boxes is None else np.isfinite(boxes).all()
                )
