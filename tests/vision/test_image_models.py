"""timm, transformers and ONNX models against their own pipelines. They are built from configs."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from pictures import as_bytes, lively, scenes
from PIL import Image
from safetensors.torch import save_file

from gtta import GTTA, load_model, views

NAMES = {0: "cat", 1: "dog, hound", 2: "eel"}


@pytest.fixture(scope="module")
def photos():
    images = scenes(3, 200)
    return [
        Image.fromarray(as_bytes(x)[:h, :w])
        for x, (h, w) in zip(images, [(200, 151), (90, 173), (64, 64)], strict=True)
    ]


def plain(model, photos):
    return GTTA(model, views=views.Plain()).predict(photos)


@pytest.fixture(scope="module")
def timm_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timm")
    network = lively(timm.create_model("test_resnet", num_classes=3))
    timm.models.save_for_hf(
        network, folder, {"label_names": list(NAMES.values())}, safe_serialization=True
    )
    return folder, network


def test_timm_matches_its_own_pipeline(timm_folder, photos, tmp_path):
    folder, network = timm_folder
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network(torch.stack([transform(photo) for photo in photos])).softmax(1).detach()
    prediction = plain(load_model(f"timm:{folder}"), photos)
    np.testing.assert_allclose(prediction.mean, expected, atol=1e-5)
    assert prediction.classes.tolist() == list(NAMES.values())
    save_file(network.state_dict(), tmp_path / "weights")
    by_weights = load_model("timm:test_resnet", tmp_path / "weights")
    np.testing.assert_allclose(plain(by_weights, photos).mean, expected, atol=1e-5)


def test_every_form_of_a_picture_gives_one_result(timm_folder, photos, tmp_path):
    tta, photo = GTTA(load_model(f"timm:{timm_folder[0]}")), photos[0]
    photo.save(tmp_path / "a.png")
    pixels, expected = np.array(photo), tta.predict(photo)
    assert expected.passes.tolist() == [4]
    assert expected.std.any()
    forms = [
        tmp_path / "a.png",
        str(tmp_path / "a.png"),
        pixels,
        pixels[None],
        [photo.convert("RGBA")],
    ]
    forms += [
        torch.tensor(pixels).permute(2, 0, 1)[None],
        pixels / 255,
        257 * pixels.astype(np.uint16),
    ]
    for form in forms:
        np.testing.assert_allclose(tta.predict(form).mean, expected.mean, atol=5e-3)
    with pytest.raises(ValueError, match="already normalised"):
        tta.predict(torch.randn(1, 3, 64, 64))


def test_tuning_takes_names_or_numbers_and_a_saved_plan_loads(timm_folder, tmp_path):
    model, X = load_model(f"timm:{timm_folder[0]}"), [as_bytes(x) for x in scenes(24, 40)]
    tta, numbers = GTTA(model, budget=2), np.arange(24) % 3
    by_number = tta.tune(X, numbers).report_.scores
    assert tta.tune(X, [NAMES[n] for n in numbers]).report_.scores == by_number
    tta.save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", model)
    np.testing.assert_array_equal(loaded.predict(X).mean, tta.predict(X).mean)


def saved(folder, network, processor):
    lively(network).save_pretrained(folder)
    processor.save_pretrained(folder)
    return load_model(f"hf:{folder}")


def vit(**settings):
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    return hf.ViTForImageClassification(
        hf.ViTConfig(**sizes, image_size=32, patch_size=8, id2label=NAMES, **settings)
    )


@pytest.mark.parametrize(
    "processor",
    [
        lambda: hf.ViTImageProcessor(size={"height": 32, "width": 32}),
        lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875),
        lambda: hf.BitImageProcessor(
            size={"shortest_edge": 37}, crop_size={"height": 32, "width": 32}
        ),
    ],
)
def test_a_transformers_classifier_matches_its_own_pipeline(tmp_path, photos, processor):
    network, processor = vit(), processor()
    prediction = plain(saved(tmp_path, network, processor), photos)
    expected = network(**processor(photos, return_tensors="pt")).logits.softmax(1).detach()
    np.testing.assert_allclose(prediction.mean, expected, atol=3e-3)
    assert expected.std(0).max() > 0.02
    assert prediction.value.tolist() == [NAMES[n] for n in expected.argmax(1).tolist()]


def test_a_multi_label_config_gets_sigmoids(tmp_path, photos):
    network = vit(problem_type="multi_label_classification")
    processor = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    prediction = plain(saved(tmp_path, network, processor), photos)
    expected = network(**processor(photos, return_tensors="pt")).logits.sigmoid().detach()
    np.testing.assert_allclose(prediction.mean, expected, atol=3e-3)


def segformer():
    sizes = {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = hf.SegformerConfig(**sizes, decoder_hidden_size=16, id2label=NAMES)
    return hf.SegformerForSemanticSegmentation(config), hf.SegformerImageProcessor(
        size={"height": 64, "width": 64}
    )


def mask2former():
    backbone = hf.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4]
    )
    widths = dict.fromkeys(
        [
            "feature_size",
            "mask_feature_size",
            "hidden_dim",
            "encoder_feedforward_dim",
            "dim_feedforward",
        ],
        32,
    )
    config = hf.Mask2FormerConfig(
        backbone_config=backbone,
        **widths,
        encoder_layers=1,
        decoder_layers=2,
        num_attention_heads=2,
        num_queries=5,
        id2label=NAMES,
    )
    return hf.Mask2FormerForUniversalSegmentation(config), hf.Mask2FormerImageProcessor(
        size={"shortest_edge": 64, "longest_edge": 128}
    )


@pytest.mark.parametrize("build", [segformer, mask2former])
def test_a_transformers_segmenter_matches_its_own_pipeline(tmp_path, photos, build):
    network, processor = build()
    model = saved(tmp_path, network, processor)
    fed = []
    model.model.register_forward_pre_hook(lambda network, inputs: fed.append(inputs[0]))
    for photo in photos:
        (mask,), theirs = plain(model, [photo]).value, processor(photo, return_tensors="pt")
        assert (fed[-1] - theirs["pixel_values"]).abs().mean() < 0.02
        with torch.no_grad():  # on our pixels, since untrained queries jump at the least change
            outputs = network(fed[-1])
        (expected,) = processor.post_process_semantic_segmentation(outputs, [photo.size[::-1]])
        assert (mask == expected.numpy()).mean() > 0.96
    prediction = GTTA(model).predict(photos[:1])
    assert prediction.mean.shape == prediction.std.shape == (1, 3, 200, 151)
    np.testing.assert_allclose(prediction.mean.sum(1), 1, atol=1e-4)


def test_onnx_takes_the_preprocessing_beside_it(timm_folder, photos, exported):
    folder, network = timm_folder
    path = exported(network, torch.zeros(1, *network.pretrained_cfg["input_size"]))
    bare = GTTA(load_model(path), "classification", views=views.Plain()).fit(photos)
    assert bare.predict(photos).value.dtype.kind == "i"
    path.with_name("config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()))
    )
    expected = plain(load_model(f"timm:{folder}"), photos)
    found = plain(load_model(path), photos)
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-4)
    assert found.value.tolist() == expected.value.tolist()


def test_a_model_of_another_kind_is_named(tmp_path):
    hf.BertConfig(architectures=["BertModel"]).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="is a BertModel"):
        load_model(f"hf:{tmp_path}")
    with pytest.raises(ValueError, match="Unknown model"):
        load_model("timm:nothing")
