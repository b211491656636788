import json
from contextlib import redirect_stdout

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from gtta import GTTA, Coco, Detection, load_model, views
from gtta.core.errors import GTTAWarning
from gtta.vision.detection.boxes import Boxes, fuse
from gtta.vision.geometry import Route

BOTH = [views.Plain(), views.Flip()]


def bright(images):
    """Boxes each bright patch. Its class is its colour."""
    found = []
    for image in np.asarray(images):
        spans = ndimage.find_objects(ndimage.label(image.max(axis=0) > 0.5)[0])
        found.append(
            {
                "boxes": [[x.start, y.start, x.stop, y.stop] for y, x in spans],
                "scores": [0.9] * len(spans),
                "labels": [image[:, y, x].sum(axis=(1, 2)).argmax() for y, x in spans],
            }
        )
    return found


def shaky(images):
    """Its corners are off by an amount that depends on where they lie."""
    found = bright(images)
    for one in found:
        corners = np.reshape(one["boxes"], (-1, 4))
        one["boxes"] = corners + 2 * np.sin(corners @ np.arange(1, 17).reshape(4, 4) ** 1.5)
    return found


def scene(*boxes, size=(60, 100)):
    image = np.zeros((3, *size), np.float32)
    for place, (left, top, right, bottom) in enumerate(boxes):
        image[place % 3, top:bottom, left:right] = 1
    return image


def scenes(count, seed):
    corners = np.random.default_rng(seed).integers(5, 25, (count, 2, 2)) + np.array(
        [[0, 0], [45, 0]]
    )
    boxes = np.concatenate([corners, corners + 22], axis=2)
    labels = [{"boxes": own, "labels": [0, 1]} for own in boxes]
    return np.array([scene(*own) for own in boxes]), labels


def predict(model, X, own=BOTH, task=None):
    return GTTA(model, task, views=own).fit(X).predict(X)


def test_each_image_has_its_own_boxes_in_order():
    X = np.array([scene((10, 20, 30, 40)), scene((5, 5, 20, 20), (50, 30, 80, 50))])
    assert [one["boxes"].shape for one in predict(bright, X).value] == [(1, 4), (2, 4)]


def test_no_view_finds_anything():
    found = predict(bright, scene()[None])
    assert {key: x.shape for key, x in found.value[0].items()} == {
        "boxes": (0, 4),
        "scores": (0,),
        "labels": (0,),
    }
    assert found.uncertainty[0] == 0


def test_a_box_found_twice_by_one_of_two_views_scores_half():
    def model(images):
        count = [2 * int(image[0, 25, 15] > 0) for image in images]
        return [([[10, 20, 30, 40]] * n, [0.8] * n, [1] * n) for n in count]

    found = predict(model, scene((10, 20, 30, 40))[None])
    assert found.value[0]["boxes"].tolist() == [[10, 20, 30, 40]]
    assert found.value[0]["scores"] == pytest.approx([0.4])
    assert found.details["agreement"][0] == pytest.approx([0.5])


def test_a_flipped_box_comes_back(record):
    model, X = record(bright), scene((10, 20, 30, 40))[None]
    tta = GTTA(model, views=BOTH).fit(X)
    seen = np.concatenate(model.during(lambda: tta.predict(X)))
    assert [one["boxes"] for one in bright(seen)] == [[[10, 20, 30, 40]], [[70, 20, 90, 40]]]
    assert tta.predict(X).value[0]["boxes"].tolist() == [[10, 20, 30, 40]]


@pytest.mark.parametrize(
    "view",
    [
        *views.symmetries(),
        views.Shift(7, -4),
        views.Scale(1.3, x=-0.5),
        views.Scale(0.9),
        views.Scale(1.5, keep_size=False),
        views.Chain(views.Turn(), views.Shift(3, 5), views.Scale(2, keep_size=False)),
    ],
    ids=str,
)
def test_every_move_is_undone(view):
    found = predict(bright, scene((25, 20, 50, 36))[None], [views.Plain(), view])
    assert found.value[0]["boxes"] == pytest.approx(np.array([[25, 20, 50, 36]]), abs=0.6)
    assert found.value[0]["scores"] == pytest.approx([0.9])


def test_a_crop_has_no_say_on_what_it_cut_and_padding_adds_no_box():
    X = scene((2, 20, 20, 40))[None]
    for view in (views.Scale(1.25), views.Scale(0.6)):
        found = predict(bright, X, [views.Plain(), view]).value[0]
        assert found["boxes"] == pytest.approx(np.array([[2, 20, 20, 40]]), abs=1)
        assert found["scores"] == pytest.approx([0.9])


def test_two_classes_on_one_spot_stay_two():
    def model(images):
        return [{"boxes": [[40, 5, 60, 9]] * 2, "scores": [0.9, 0.7], "labels": [1, 2]}] * len(
            images
        )

    assert predict(model, scene()[None]).value[0]["labels"].tolist() == [1, 2]


def test_corners_are_weighted_by_score_and_have_a_spread():
    one, other = ([[left, 0, 100, 100]] for left in (0, 10))
    found = fuse([Boxes.of((one, [0.9], [1])), Boxes.of((other, [0.3], [1]))], np.full(2, 0.5), 0.6)
    assert found.boxes[0] == pytest.approx([2.5, 0, 100, 100])
    assert found.spread[0] == pytest.approx([np.sqrt(18.75), 0, 0, 0])
    assert found.scores == pytest.approx([0.6])


@pytest.mark.parametrize("seed", range(10))
def test_fusing_a_view_with_itself_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (40, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 60, (40, 2))])
    view = Boxes(boxes, np.sort(rng.random(40))[::-1], np.arange(40) % 20)
    found = fuse([view, view.moved_back(Route((9, 9), [])), view], np.full(3, 1 / 3), 0.65)
    assert found.boxes == pytest.approx(boxes)
    assert found.scores == pytest.approx(view.scores)


@pytest.mark.parametrize("extra", ["masks", "keypoints"])
def test_masks_and_key_points_are_never_dropped_silently(extra):
    def model(images):
        return [one | {extra: np.zeros((len(one["boxes"]), 3))} for one in bright(images)]

    X = scene((10, 20, 30, 40))[None]
    with pytest.raises(ValueError, match=f"{extra}.*boxes_only"):
        predict(model, X)
    assert len(predict(model, X, task=Detection(boxes_only=True)).value[0]["boxes"]) == 1


@pytest.mark.parametrize("form", ["dict", "tuple"])
@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_result_may_come_key_by_key(form, count):
    def model(images):
        parts = {key: [one[key] for one in bright(images)] for key in ("boxes", "scores", "labels")}
        return parts if form == "dict" else tuple(parts.values())

    X, y = scenes(count, 0)
    found = predict(model, X).value
    assert [sorted(one["boxes"].tolist()) for one in found] == [one["boxes"].tolist() for one in y]


@pytest.mark.parametrize("box", [[50, 40, 10, 10], [0.1, 0.2, 0.5, 0.6]])
def test_boxes_in_another_form_are_refused(box):
    with pytest.raises(ValueError, match="in pixels"):
        predict(lambda images: [([box], [0.9], [1])] * len(images), scene()[None])


def test_categories_match_by_name_or_by_number_but_not_by_half(coco):
    listed = Coco(coco, coco.parent / "images")
    assert listed.ids_of(["other", "C1", "c0"]) == {1: 1, 2: 0}
    assert listed.ids_of(["c0", "other"]) == {}
    with pytest.raises(ValueError, match="but for 'c0'"):
        listed.ids_of(["c1", "other"])


def test_a_view_that_gives_nan_is_left_out():
    def model(images):
        return [x | {"scores": [0.9 if x["boxes"][0][0] < 50 else np.nan]} for x in bright(images)]

    with pytest.warns(GTTAWarning, match="NaN"):
        assert predict(model, scene((10, 20, 30, 40))[None]).value[0]["scores"].tolist() == [0.9]


def test_tuning_raises_the_map_and_survives_saving(tmp_path):
    tta = GTTA(shaky).tune(*scenes(30, 0))
    assert tta.report_.metric == "mAP"
    tta.save(tmp_path / "plan")
    report = GTTA.load(tmp_path / "plan", shaky).evaluate(*scenes(30, 1))
    assert report.verdict == "helps"
    assert {"objects", "precision_recall"} <= set(report.plots)
    assert "Use TTA" in report.to_html()


def test_a_list_of_detectors_is_fused():
    X, y = scenes(20, 0)
    alone, both = (GTTA(m, budget=1).fit(X).evaluate(X, y) for m in (shaky, [shaky, bright]))
    assert both.scores["mAP"]["plain"] > alone.scores["mAP"]["plain"] + 0.05


@pytest.fixture
def coco(tmp_path):
    (tmp_path / "images").mkdir()
    listed = {
        "images": [],
        "annotations": [],
        "categories": [{"id": n, "name": f"c{n}"} for n in (0, 1)],
    }
    for number, (image, label) in enumerate(zip(*scenes(24, 2), strict=True)):
        Image.fromarray(np.uint8(255 * image.transpose(1, 2, 0))).save(
            tmp_path / "images" / f"a{number}.png"
        )
        listed["images"].append({"id": 100 + number, "file_name": f"a{number}.png"})
        for (x, y, *_), category in zip(label["boxes"].tolist(), label["labels"], strict=True):
            entry = {"id": len(listed["annotations"]) + 1, "image_id": 100 + number, "area": 484}
            crowd = int(number % 7 == category)
            listed["annotations"].append(
                entry | {"bbox": [x, y, 22, 22], "category_id": category, "iscrowd": crowd}
            )
    (tmp_path / "coco.json").write_text(json.dumps(listed))
    return tmp_path / "coco.json"


def test_the_commands_agree_with_pycocotools(cli, coco):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    shared = "images", "-m", "test_detection:shaky", "--annotations", coco
    cli("tune", *shared)
    ours = json.loads(cli("evaluate", *shared, "--plan", "plan.gtta", "--json"))["scores"]
    cli("predict", *shared, "--plan", "plan.gtta", "-o", "found.json")
    with redirect_stdout(None):
        truth = COCO(coco)
        truth.dataset["info"] = {}
        theirs = COCOeval(truth, truth.loadRes("found.json"), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert [row["tta"] for row in ours.values()] == pytest.approx(theirs.stats[:3], abs=0.005)
    assert ours["mAP"]["tta"] > ours["mAP"]["plain"]
    assert ".json" in cli("predict", *shared, "--plan", "plan.gtta", "-o", "found.csv", code=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "cannot be read as COCO"),
        (
            lambda text: text.replace(", 22, 22]", ", null, 22]", 1),
            "box of annotation 1 .*not numbers",
        ),
        (lambda text: "[]", "cannot be read as COCO"),
        (lambda text: text.replace('"categories"', '"x"'), "'categories' is missing"),
        (lambda text: text.replace("a3.png", "b3.png"), "b3.png.*no such image"),
    ],
)
def test_bad_annotations_are_named(coco, change, message):
    coco.write_text(change(coco.read_text()))
    with pytest.raises(ValueError, match=message):
        Coco(coco, coco.parent / "images").boxes()


def test_a_torchvision_detector():
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large as build

    torch.manual_seed(0)
    model, X = (
        build(weights_backbone=None, num_classes=3, detections_per_img=5),
        torch.rand(1, 3, 40, 50),
    )
    found = GTTA(model, budget=1).fit(X).predict(X).value[0]
    assert model.training
    assert found["boxes"] == pytest.approx(model.eval()(X)[0]["boxes"].detach().numpy())


def test_detr_gives_its_own_boxes_whatever_the_batch(tmp_path):
    import transformers as t

    torch.manual_seed(0)
    backbone = t.ResNetConfig(
        embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"]
    )
    sizes = dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 16)
    config = t.DetrConfig(
        backbone_config=backbone,
        **dict.fromkeys(("backbone", "use_timm_backbone", "use_pretrained_backbone")),
        encoder_layers=1,
        decoder_layers=1,
        num_queries=4,
        init_std=0.3,
        **sizes,
    )
    network, processor = (
        t.DetrForObjectDetection(config).eval(),
        t.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}),
    )
    network.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    wide, tall = (
        np.uint8(255 * scene((9, 9, 25, 25), size=s).transpose(1, 2, 0))
        for s in ((32, 48), (90, 40))
    )
    model = load_model(f"hf:{tmp_path}")
    with torch.no_grad():
        result = network(**processor(wide, return_tensors="pt"))
    theirs = processor.post_process_object_detection(result, 0, [(32, 48)])[0]
    ours = GTTA(model, budget=1).predict([wide, tall]).value[0]
    assert ours["boxes"] == pytest.approx(theirs["boxes"].numpy(), abs=0.2)
    tta, shapes = GTTA(model).inspect(), []
    model.model.register_forward_pre_hook(lambda net, given: shapes.append(given[0].shape[-1]))
    alone, together = tta.predict([wide]).value[0], tta.predict([tall, wide]).value[1]
    assert alone["boxes"] == pytest.approx(together["boxes"], abs=1e-3)
    assert len(set(shapes[:3])) == 3  # a view's change of size reaches the network


def test_what_does_not_apply_is_refused():
    X, y = scenes(12, 0)
    tta = GTTA(bright).fit(X[:2])
    with pytest.raises(ValueError, match="no intervals"):
        tta.calibrate(X[2:], y[2:])
    with pytest.raises(ValueError, match="no distillation"):
        tta.distill(X)
    with pytest.raises(ValueError, match="the model does detection"):
        GTTA(bright, "classification").fit(X)
    with pytest.raises(ValueError, match="left, top, right, bottom"):
        tta.evaluate(X[:1], [{"boxes": [[30, 30, 10, 10]], "labels": [0]}])
