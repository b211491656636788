import json
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from media import RESNET, counter, discs, small_network, write_video
from PIL import Image
from scipy import ndimage

from gtta import GTTA, Coco, Counting, SegCount, Video, views
from gtta.core.splits import hold_out
from gtta.vision.counting.cores import CROWD, Rule, cores, target_map
from gtta.vision.counting.instances import count_instances, read_instances
from gtta.vision.counting.training import train_counter

NETWORK = "--network", "media:small_network"


def parts(mask):
    return ndimage.label(mask, np.ones((3, 3)))[1]


def true_counts(masks):
    return np.array([mask.max() for mask in masks])


@pytest.mark.parametrize("erosion", [0, 1, 2])
def test_empty_full_and_two_blobs(erosion):
    blobs = np.zeros((20, 20))
    blobs[2:8, 2:8] = blobs[11:18, 11:18] = 1
    maps = np.zeros((20, 20)), np.ones((20, 20)), blobs
    assert [Rule(erosion=erosion).count(chances) for chances in maps] == [0, 1, 2]


@pytest.mark.parametrize("erosion", ["auto", 1, 5])
@pytest.mark.parametrize("side", [2, 3, 12])
def test_touching_and_tiny_instances_each_keep_one_core(erosion, side):
    mask = np.zeros((30, 30), int)
    mask[3 : 3 + side, 3 : 3 + side], mask[3 : 3 + side, 3 + side : 3 + 2 * side] = 1, 2
    target = cores(mask, erosion)
    assert parts(target) == 2
    assert set(mask[target]) == {1, 2}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("scale", [1, 0.6])
def test_a_target_has_as_many_parts_as_there_are_objects(seed, scale):
    for mask in discs(5, seed)[1]:
        mask[0, 0] = 99  # which shrinking could lose
        assert parts(target_map(mask, scale, "auto")[0]) == count_instances(mask)


def test_ids_in_a_16_bit_or_colour_mask(tmp_path):
    mask = np.zeros((9, 9), np.uint16)
    mask[1, 1], mask[4, 4], mask[7, 7] = 3, 300, 40_000
    Image.fromarray(mask).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([mask % 256, mask // 256, 0 * mask]).astype("u1")).save(
        tmp_path / "rgb.png"
    )
    for name in ("deep.png", "rgb.png"):
        assert parts(cores(read_instances(tmp_path / name))) == 3


def test_it_counts_touching_objects_at_any_size():
    for size in ((64, 64), (45, 101)):
        images, masks = discs(20, 1, size)
        assert sum(parts(mask > 0) for mask in masks) < true_counts(masks).sum()
        assert np.abs(counter().predict(images) - true_counts(masks)).mean() < 0.15


@RESNET
def test_the_default_network_learns_large_objects_and_loads_without_code(tmp_path):
    images, masks = discs(12, 0, (120, 120), radius=20)
    fitted = SegCount(steps=25).fit(images, masks)
    assert fitted.scale_ == pytest.approx(0.6, abs=0.05)
    fitted.save(tmp_path / "counter.safetensors")
    images, masks = discs(8, 1, (120, 160), radius=20)
    found = GTTA(SegCount.load(tmp_path / "counter.safetensors"), budget=1).predict(images)
    assert found.value.tolist() == fitted.predict(images).tolist()
    assert np.abs(found.value - true_counts(masks)).mean() < 0.7
    columns, rows = found.details["positions"][0].astype(int).T
    assert masks[0][rows, columns].all()


def test_a_network_of_ones_own_is_left_alone_and_needed_again(tmp_path):
    before = small_network().state_dict()
    assert all(torch.equal(x, before[name]) for name, x in counter().network.state_dict().items())
    counter().save(tmp_path / "own")
    with pytest.raises(ValueError, match="your own network"):
        SegCount.load(tmp_path / "own")
    images = discs(4, 1)[0]
    loaded = SegCount.load(tmp_path / "own", small_network())
    assert (loaded.erosion, loaded.rule_) == ("auto", counter().rule_)
    assert loaded.predict(images).tolist() == counter().predict(images).tolist()


def test_segformer_as_the_network():
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    torch.manual_seed(0)
    lists = {
        "depths": 1,
        "hidden_sizes": 8,
        "num_attention_heads": 1,
        "sr_ratios": 8,
        "strides": 2,
        "patch_sizes": 5,
        "mlp_ratios": 1,
    }
    config = SegformerConfig(
        num_encoder_blocks=1,
        num_labels=2,
        decoder_hidden_size=8,
        **{key: [x] for key, x in lists.items()},
    )
    fitted = SegCount(SegformerForSemanticSegmentation(config), steps=250).fit(*discs(20, 0))
    images, masks = discs(10, 1)
    assert np.abs(fitted.predict(images) - true_counts(masks)).mean() < 1


@pytest.mark.parametrize(
    "view", [views.Turn(), views.Shift(9, 9), views.Scale(1.3, keep_size=False)], ids=str
)
def test_maps_are_moved_back_before_they_are_averaged(view):
    images, masks = discs(6, 2, (48, 80))
    tta = GTTA(counter(), Counting(maps=True), views=[views.Plain(), view])
    found = tta.predict(images)
    assert np.abs(found.value - true_counts(masks)).sum() <= 1
    for mask, places, chances in zip(masks, *found.details.values(), strict=True):
        assert mask[*places.astype(int).T[::-1]].all()
        assert chances[mask == 0].max() < 0.5


def noisy(count, seed):
    images, masks = discs(count, seed)
    noise = np.random.default_rng(seed).normal(0, 75, np.shape(images))
    return list((images + noise).clip(0, 255).astype(np.uint8)), masks


def test_counts_or_masks_tune_and_calibrate_alike(tmp_path):
    (X, masks), own = noisy(24, 3), views.symmetries()[:4]
    tta, by_count = (GTTA(counter(), views=own).tune(X, y) for y in (masks, true_counts(masks)))
    assert tta.report_.scores == by_count.report_.scores
    assert tta.report_.scores["MAE"]["plain"] > 0
    tta.calibrate(*noisy(60, 4)).save(tmp_path / "plan")
    X, masks = noisy(100, 5)
    low, high = GTTA.load(tmp_path / "plan", counter()).predict(X).interval(0.9)
    assert low.dtype.kind == "i"
    assert 0 <= low.min() < high.max() < 30
    assert np.mean((low <= true_counts(masks)) & (true_counts(masks) <= high)) > 0.8


@pytest.mark.parametrize("cached", [True, False])
def test_each_image_is_scored_by_the_counter_that_held_it_out(monkeypatch, cached):
    monkeypatch.setattr(Counting, "can_cache", lambda self, pixels: cached)
    blind, (X, masks), folds = copy(counter()), discs(20, 3), np.arange(20) % 2
    blind.rule_ = Rule(least_area=10**6)
    counts = np.where(folds, 0, counter().predict(X))
    y = pd.DataFrame({"count": true_counts(masks)})
    report = GTTA([counter(), blind], budget=1).tune(X, y, folds=folds).report_
    assert report.scores["MAE"]["plain"] == pytest.approx(np.abs(counts - y["count"]).mean())


def test_a_failure_after_training_keeps_the_counter(tmp_path, monkeypatch):
    fresh = SegCount(counter().network, steps=2)
    with pytest.raises(ValueError, match="budget"):
        train_counter(fresh, *discs(12, 0), None, tmp_path / "out", budget=0)
    assert not hasattr(fresh, "rule_")
    monkeypatch.setattr(GTTA, "tune", None)
    with pytest.raises(TypeError):
        train_counter(fresh, *discs(12, 0), None, tmp_path / "out")
    assert SegCount.load(tmp_path / "out/counter.safetensors", fresh.network).rule_ == fresh.rule_


def test_what_lies_in_a_crowd_is_not_wrong():
    images, masks = discs(6, 6)
    masks = [np.where(mask == 1, CROWD, mask) for mask in masks]
    assert GTTA(counter(), budget=1).evaluate(images, masks).scores["MAE"]["plain"] == 0


def test_a_student_counts_restored_images_in_one_pass():
    def murky(count, seed):
        images, masks = discs(count, seed)
        return [image // 6 + 90 for image in images], masks

    tta = GTTA(counter(), budget=2).fit(discs(40, 0)[0]).tune(*murky(30, 7))
    student = tta.distill(
        murky(60, 8)[0], labelled=discs(8, 0), validation=murky(12, 9), rate=0.05, epochs=4
    )
    images, masks = murky(20, 10)
    before, after = (
        np.abs(x.predict(images) - true_counts(masks)).mean() for x in (counter(), student)
    )
    assert isinstance(student, SegCount)
    assert after < before / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda masks: masks[:-1], "6 images but 5 masks"),
        (lambda masks: [mask[1:] for mask in masks], "its image"),
        (lambda masks: [0 * mask for mask in masks], "no object"),
        (lambda masks: [255 * (mask > 0) for mask in masks], "an id for each object"),
        (lambda masks: [{"boxes": [[1, 2, 3, 4]]}] * 6, "needs masks"),
    ],
)
def test_bad_masks_are_named(change, message):
    images, masks = discs(6, 0)
    with pytest.raises(ValueError, match=message):
        SegCount(small_network(), steps=1).fit(images, change(masks))


@pytest.mark.parametrize("seed", range(10))
def test_splits_keep_a_video_whole(seed):
    groups = np.random.default_rng(seed).integers(8, size=140)
    split = hold_out(140, groups, [0.15, 0.15], seed)
    assert sorted(np.concatenate(split)) == list(range(140))
    assert sum(len(set(groups[rows])) for rows in split) == 8
    assert len(split[0]) >= 70
    assert min(map(len, split)) > 0


def export(folder, annotations, frames=10):
    """COCO JSON for frames of 20×30, of which only the first two exist."""
    (folder / "frames").mkdir(exist_ok=True)
    for number in range(2):
        Image.new("RGB", (30, 20)).save(folder / "frames" / f"{number}.png")
    listed = {
        "images": [
            {"id": n, "file_name": f"C:\\out\\{n}.png", "height": 20, "width": 30}
            for n in range(frames)
        ],
        "categories": [{"id": 1, "name": "fish"}, {"id": 2, "name": "crab"}],
        "annotations": [{"image_id": 0, "category_id": 1} | entry for entry in annotations],
    }
    (folder / "coco.json").write_text(json.dumps(listed))
    return Coco(folder / "coco.json", folder / "frames")


SQUARE = {"segmentation": [[2, 2, 8, 2, 8, 8, 2, 8]]}


def test_polygons_rle_and_crowds_of_the_chosen_class(tmp_path):
    from pycocotools.mask import encode

    stripe = np.zeros((20, 30), np.uint8, order="F")
    stripe[10:13, 5:15] = 1
    coded = {"size": [20, 30], "counts": encode(stripe)["counts"].decode()}
    crowd = {"iscrowd": 1, "segmentation": {"size": [20, 30], "counts": [560, 40]}}
    crab = {"category_id": 2, "segmentation": [[20, 2, 25, 2, 25, 8]]}
    coco = export(tmp_path, [SQUARE, {"segmentation": coded}, crowd, crab])
    mask = read_instances(coco.masks("Fish")[1][0])
    assert dict(zip(*np.unique(mask, return_counts=True), strict=True)) == {
        -1: 40,
        0: 494,
        1: 36,
        2: 30,
    }
    assert (mask[:, 28:] == CROWD).all()
    with pytest.raises(ValueError, match=r"--class.*'fish', 'crab'"):
        coco.masks()


def test_frames_with_no_annotation_are_left_out_unless_declared_empty(tmp_path, capsys):
    assert len(export(tmp_path, [SQUARE], frames=1000).masks()[0]) == 1
    assert "1,000 images, of which the 1 with annotations" in capsys.readouterr().err
    masks = export(tmp_path, [SQUARE], frames=2).masks(rest_empty=True)[1]
    assert [count_instances(read_instances(mask)) for mask in masks] == [1, 0]


@pytest.mark.parametrize(
    "entry", [{"bbox": [1, 2, 3, 4], "segmentation": []}, {"keypoints": [3, 4, 2]}]
)
def test_boxes_or_points_will_not_do(tmp_path, entry):
    with pytest.raises(ValueError, match="needs masks"):
        export(tmp_path, [entry]).masks()


def test_two_commands_lead_from_frames_to_counts(cli):
    for number, pair in enumerate(zip(*discs(80, 0), strict=True)):
        for folder, pixels in zip(("frames", "masks"), pair, strict=True):
            (path := Path(folder, f"video {number % 8}", f"{number}.png")).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    text = cli(
        "count", "train", "frames", "--masks", "masks", *NETWORK, "--steps", 150, "--budget", 2
    )
    assert "MAE" in text
    assert SegCount.load("counter", counter().network).rule_
    assert "Trained on 60 images, tuned on 10 and calibrated on 10" in " ".join(text.split())
    frames, masks = discs(40, 1)
    write_video("fish.mp4", frames)
    outputs = "-o", "counts.csv", "--overlay", "marked.mp4", "--positions", "where.csv"
    cli("count", "run", "fish.mp4", *NETWORK, "--every", 2, *outputs)
    table = pd.read_csv("counts.csv")
    assert list(table) == ["file", "frame", "time", "count", "low", "high", "uncertainty"]
    assert table.time.tolist() == pytest.approx(np.arange(0, 4, 0.2))
    assert np.abs(table["count"] - true_counts(masks[::2])).mean() < 0.3
    assert pd.read_csv("where.csv").groupby("frame").size().tolist() == table["count"].tolist()
    assert [frame.time for frame in Video("marked.mp4")] == pytest.approx(table.time.tolist())
    assert Path("counts.csv.png").read_bytes().startswith(b"\x89PNG")
    assert not Path("counts.csv.job").exists()

    assert "MAE" in cli("evaluate", "frames", "--masks", "masks", "-m", "counter", *NETWORK)

    Path("frames", "broken.png").write_text("?")
    said = cli("count", "run", "frames", *NETWORK, "--overlay", "marked", "-o", "all.csv", code=3)
    assert "will take about" in said
    assert "Nothing is tracked" in said
    assert len(list(Path("marked").rglob("*.png"))) == 80
    assert "will take" not in cli("count", "run", "frames/video 0/0.png", *NETWORK)
    assert "no empty folder" in cli("count", "train", "frames", "--masks", "masks", code=1)
