"""One plain pass equals the framework's own pipeline, however the model was loaded."""

import json
import warnings
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
import transformers as hf
from devices import Simulated
from pictures import as_bytes, classifier, lively, scenes
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from gtta import GTTA, Detection, Segmentation, load_model, views

NAMES = {0: "cat", 1: "dog", 2: "eel"}
SQUARE = {"height": 32, "width": 32}
LOGITS = Segmentation(output="logits")


@pytest.fixture(scope="module")
def photos():
    sizes = [(200, 151), (90, 173), (64, 64)]
    pairs = zip(scenes(3, 200), sizes, strict=True)
    return [Image.fromarray(as_bytes(x)[:height, :width]) for x, (height, width) in pairs]


def plain(model, X, task=None):
    return GTTA(model, task, views=views.Plain()).inspect(X).predict(X)


def linear_onnx(path, shape, dtype="float32"):
    """Three scores that feel every pixel. Gives ONNX Runtime's own probabilities of a batch."""
    make, count = onnx.helper, int(np.prod(shape))
    scale = count**-0.5 / (1 if dtype == "float32" else 200)
    weights = np.random.default_rng(0).normal(0, scale, (count, 3)).astype(np.float32)
    kind, floats = make.np_dtype_to_tensor_dtype(np.dtype(dtype)), onnx.TensorProto.FLOAT
    graph = make.make_graph(
        [
            make.make_node("Cast", ["pixels"], ["floats"], to=floats),
            make.make_node("Flatten", ["floats"], ["flat"]),
            make.make_node("MatMul", ["flat", "weights"], ["logits"]),
        ],
        "linear",
        [make.make_tensor_value_info("pixels", kind, ["batch", *shape])],
        [make.make_tensor_value_info("logits", floats, ["batch", 3])],
        [onnx.numpy_helper.from_array(weights - weights.mean(0), "weights")],
    )
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)]), path)
    session = onnxruntime.InferenceSession(path)
    return lambda X: torch.tensor(session.run(None, {"pixels": np.asarray(X)})[0]).softmax(1)


@pytest.mark.parametrize(
    "settings",
    [
        {"crop_pct": 0.875},
        {"crop_pct": 1.15},
        {"crop_pct": 1.15, "crop_mode": "squash", "interpolation": "bilinear"},
        {"crop_pct": 0.9, "input_size": (3, 40, 64)},
        {"crop_pct": 1.3, "input_size": (3, 41, 64)},
    ],
    ids=str,
)
def test_timm_from_a_folder_and_as_onnx(tmp_path, photos, settings):
    settings = {"input_size": (3, 48, 48)} | settings
    network = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=settings)
    timm.models.save_for_hf(lively(network), tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    theirs, model = torch.stack(list(map(transform, photos))), load_model(f"timm:{tmp_path}")
    expected = network(theirs).softmax(1).detach()
    np.testing.assert_allclose(plain(model, photos).mean, expected, atol=1e-5)
    expected = linear_onnx(tmp_path / "model.onnx", settings["input_size"])(theirs)
    exported = load_model(tmp_path / "model.onnx")
    np.testing.assert_allclose(plain(exported, photos).mean, expected, atol=1e-5)
    assert GTTA(exported).predict(photos).std.all()


def test_a_checkpoint_with_no_head_is_refused(tmp_path):
    network = timm.create_model("test_resnet", num_classes=0)
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    save_file(network.state_dict(), tmp_path / "weights")
    linear_onnx(tmp_path / "model.onnx", (3, 8, 8))
    body = hf.PoolFormerModel(CLASSIFIERS["PoolFormer"][0]())
    body.save_pretrained(tmp_path / "hf")
    body.config.architectures = ["PoolFormerForImageClassification"]
    body.config.save_pretrained(tmp_path / "hf")
    for spec, weights in [
        (f"timm:{tmp_path}", None),
        ("timm:test_resnet", tmp_path / "weights"),
        (tmp_path / "model.onnx", None),
        (f"hf:{tmp_path}/hf", None),
    ]:
        with pytest.raises(ValueError, match="no classes"):
            load_model(spec, weights)


MOBILEVIT = partial(
    hf.MobileViTConfig,
    hidden_sizes=[8, 8, 8],
    neck_hidden_sizes=[8] * 7,
    num_attention_heads=1,
    aspp_out_channels=8,
)
CLASSIFIERS = {
    "ResNet": (
        partial(hf.ResNetConfig, embedding_size=8, hidden_sizes=[8], depths=[1]),
        partial(hf.ConvNextImageProcessor, size={"shortest_edge": 32}, crop_pct=0.875),
    ),
    "EfficientNet": (
        partial(
            hf.EfficientNetConfig, width_coefficient=0.05, depth_coefficient=0.1, hidden_dim=64
        ),
        partial(hf.EfficientNetImageProcessor, size=SQUARE, resample=0, image_std=[0.4, 0.5, 0.6]),
    ),
    "Levit": (
        partial(hf.LevitConfig, image_size=32, hidden_sizes=[16] * 3, depths=[1] * 3),
        partial(hf.LevitImageProcessor, size={"shortest_edge": 32}, crop_size=SQUARE),
    ),
    "PoolFormer": (
        partial(hf.PoolFormerConfig, hidden_sizes=[8] * 4, depths=[1] * 4),
        partial(hf.PoolFormerImageProcessor, size={"shortest_edge": 32}, crop_size=SQUARE),
    ),
    "MobileViT": (
        MOBILEVIT,
        partial(hf.MobileViTImageProcessor, size={"shortest_edge": 72}, crop_size=64),
    ),
}


def saved(folder, network, processor):
    """The model as gtta loads it, and a list of what its network is fed."""
    lively(network).save_pretrained(folder)
    processor.save_pretrained(folder)
    model, fed = load_model(f"hf:{folder}"), []
    model.model.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[0]))
    return model, fed


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, {}) for family in CLASSIFIERS),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("PoolFormer", {"size": SQUARE}),
        ("MobileViT", {"size": {"shortest_edge": 55}}),  # less than its crop, as by default
    ],
    ids=str,
)
def test_a_transformers_classifier_from_a_folder_and_as_onnx(tmp_path, photos, family, settings):
    config, processor = CLASSIFIERS[family][0](id2label=NAMES), CLASSIFIERS[family][1](**settings)
    network = getattr(hf, f"{family}ForImageClassification")(config)
    model, fed = saved(tmp_path, network, processor)
    found, theirs = plain(model, photos), processor(photos, return_tensors="pt")["pixel_values"]
    # Pillow and torchvision round apart by a level or so.
    assert (torch.cat(fed)[-3:] - theirs).abs().max() < 0.02 * (theirs.max() - theirs.min())
    np.testing.assert_allclose(found.mean, network(theirs).logits.softmax(1).detach(), atol=3e-3)
    expected = linear_onnx(tmp_path / "model.onnx", theirs.shape[1:])(theirs)
    found = plain(load_model(tmp_path / "model.onnx"), photos)
    np.testing.assert_allclose(found.mean, expected, atol=3e-3)
    assert found.classes.tolist() == list(NAMES.values())


def test_onnx_beside_the_json_files_of_resnet_50(tmp_path, photos):
    """They are in an old form, where a size is one number, and no crop is named."""
    settings = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "resample": 3}
    settings |= {"crop_pct": 0.875, "do_normalize": True, "do_resize": True}
    settings |= {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    config = hf.ResNetConfig(architectures=["ResNetForImageClassification"], id2label=NAMES)
    config.save_pretrained(tmp_path)
    theirs = hf.AutoImageProcessor.from_pretrained(tmp_path)(photos, return_tensors="pt")
    expected = linear_onnx(tmp_path / "model.onnx", (3, 224, 224))(theirs["pixel_values"])
    found = plain(load_model(tmp_path / "model.onnx"), photos)
    np.testing.assert_allclose(found.mean, expected, atol=3e-3)


def test_yolos_gives_its_processors_boxes(tmp_path, photos):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hf.YolosConfig(
        **sizes, intermediate_size=16, image_size=[64, 64], num_detection_tokens=4, id2label=NAMES
    )
    network = hf.YolosForObjectDetection(config)
    processor = hf.YolosImageProcessor(size={"shortest_edge": 70, "longest_edge": 120})
    model, fed = saved(tmp_path, network, processor)
    for photo in photos:
        (found,) = plain(model, [photo], Detection()).value
        theirs = processor(photo, return_tensors="pt")["pixel_values"]
        torch.testing.assert_close(fed[-1], theirs, atol=0.02, rtol=0)  # one level of 255
        with torch.no_grad():  # on our pixels, since the processor rounds its own
            result = network(fed[-1])
        (expected,) = processor.post_process_object_detection(result, 0, [photo.size[::-1]])
        order = expected["scores"].argsort(descending=True)
        own = np.argsort(-found["scores"])
        np.testing.assert_allclose(found["scores"][own], expected["scores"][order], atol=1e-5)
        np.testing.assert_allclose(found["boxes"][own], expected["boxes"][order], atol=1e-3)


def test_a_segmenter_whose_processor_crops_sees_the_whole_picture(tmp_path, photos):
    network = hf.MobileViTForSemanticSegmentation(MOBILEVIT(id2label=NAMES, output_stride=16))
    processor = CLASSIFIERS["MobileViT"][1]()
    model, fed = saved(tmp_path, network, processor)
    theirs = processor(photos[0], do_center_crop=False, return_tensors="pt")["pixel_values"]
    with torch.no_grad():  # untrained logits are too near each other for a softmax to part them
        head = model.model.segmentation_head.classifier.convolution
        head.weight /= network(theirs).logits.std()
    (mask,) = plain(model, photos[:1]).value
    assert (fed[-1] - theirs).abs().max() < 0.01
    with torch.no_grad():
        (expected,) = processor.post_process_semantic_segmentation(network(theirs), [(200, 151)])
    assert (mask == expected.numpy()).mean() > 0.98


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "float32"])
@pytest.mark.parametrize("shape", [(3, 24, 24), (24, 24, 3)])
def test_bare_onnx_gets_pictures_in_its_own_number_type(tmp_path, dtype, shape):
    pixels = np.stack([as_bytes(x) for x in scenes(3)]).astype(int)
    files = [tmp_path / f"{number}.png" for number in range(3)]
    for file, own in zip(files, pixels, strict=True):
        Image.fromarray(own.astype(np.uint8)).save(file)
    scaled = {"int8": pixels - 128, "uint16": pixels * 257, "float32": pixels / 255}
    X = scaled.get(dtype, pixels).astype(dtype)
    X = X.transpose(0, 3, 1, 2) if shape[0] == 3 else X
    expected = linear_onnx(path := tmp_path / "model.onnx", shape, dtype)(X)
    for model in (load_model(path), onnxruntime.InferenceSession(path)):
        for inputs in (X, files):
            tta = GTTA(model, "classification", views=views.Plain(), output="logits").fit(inputs)
            tta.save(tmp_path / "plan")
            found = GTTA.load(tmp_path / "plan", model).predict(inputs)
            np.testing.assert_allclose(found.mean, expected, atol=1e-5)


def test_onnx_that_takes_bytes_is_not_normalised_by_the_settings_beside_it(tmp_path, photos):
    settings = {"input_size": (3, 48, 48)}
    network = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=settings)
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    config = timm.data.resolve_model_data_config(network)
    theirs = torch.stack(list(map(timm.data.create_transform(**config, normalize=False), photos)))
    expected = linear_onnx(tmp_path / "model.onnx", (48, 48, 3), "uint8")(theirs.movedim(1, -1))
    found = plain(load_model(tmp_path / "model.onnx"), photos)
    np.testing.assert_allclose(found.mean, expected, atol=1e-5)


def free_batch(network, X):
    return torch.export.export(network, (X,), dynamic_shapes=[{0: torch.export.Dim("batch")}])


COMPILED = {
    "scripted": lambda network, X: torch.jit.script(network),
    "frozen": lambda network, X: torch.jit.freeze(torch.jit.trace(network, X)),
    "nested": lambda network, X: nn.Sequential(torch.jit.freeze(torch.jit.script(network))),
    "program": lambda network, X: torch.export.export(network, (X,)),
    "exported": lambda network, X: torch.export.export(network, (X,)).module(),
    "free batch": lambda network, X: free_batch(network, X).module(),
}


@pytest.mark.parametrize("way", COMPILED)
def test_a_compiled_module_runs(way):
    X = scenes(5)
    with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
        model = COMPILED[way](classifier(), X[:2])
    expected = classifier()(X).softmax(1).detach()
    for inputs in (X, X.double().numpy(), [Image.fromarray(as_bytes(x)) for x in X]):
        np.testing.assert_allclose(plain(model, inputs, "classification").mean, expected, atol=1e-5)
    ours, eager = (GTTA(m, "classification").fit(X).as_module() for m in (model, classifier()))
    torch.testing.assert_close(ours.eval()(X), eager(X), atol=1e-4, rtol=0)


def test_a_module_that_was_exported_in_training_mode_is_refused():
    network = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2))
    with pytest.raises(ValueError, match=r"Call eval\(\) before"):
        GTTA(torch.export.export(network, (scenes(2),)).module())


def test_an_exported_module_takes_a_table():
    network, X = nn.Linear(4, 1).eval(), torch.rand(7, 4)
    found = plain(torch.export.export(network, (X[:3],)).module(), X.numpy(), "regression")
    np.testing.assert_allclose(found.value, network(X)[:, 0].detach(), atol=1e-6)


def test_as_module_keeps_the_geometry_of_a_monai_tensor():
    from monai.data import MetaTensor, decollate_batch, list_data_collate

    affines = torch.diag(torch.tensor([0.8, 0.8, 3, 1], dtype=torch.float64)).repeat(2, 1, 1)
    affines[:, :3, 3] = torch.tensor([[10, -20, 5], [1, 2, 3]])
    X = list_data_collate([MetaTensor(torch.rand(1, 8, 8, 4), affine) for affine in affines])
    network = nn.Conv3d(1, 2, 1)
    module = GTTA(network, "segmentation", views=views.Flip(), output="logits").fit(X).as_module()
    found = module(X)
    torch.testing.assert_close(found.softmax(1), network(X).softmax(1))
    for one, affine in zip(decollate_batch(found), affines, strict=True):
        torch.testing.assert_close(one.affine, affine)
        assert one.pixdim.tolist() == pytest.approx([0.8, 0.8, 3])


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    return Simulated()


def test_a_function_on_images_on_a_device_gets_tensors_there(gpu, tmp_path):
    X, weights, files = scenes(3), torch.randn(2, 3, 1, 1), [tmp_path / "a.png"]
    Image.fromarray(as_bytes(X[0])).save(files[0])
    expected = GTTA(partial(torch.conv2d, weight=weights), LOGITS).fit(X).predict(X).mean
    with gpu:
        there, model = X.to("mps"), partial(torch.conv2d, weight=weights.to("mps"))
        GTTA(model, LOGITS).fit(there).save(tmp_path / "plan")
        tta = GTTA.load(tmp_path / "plan", model)
        assert tta.plan_.fingerprint is not None
        for inputs in (there, list(there), X.numpy(), files):
            np.testing.assert_allclose(tta.predict(inputs).mean[0], expected[0], atol=1e-5)


@pytest.mark.parametrize("library", [np.asarray, torch.as_tensor])
def test_doubles_reach_a_module_in_a_type_that_its_device_has(gpu, library):
    X, network = library(scenes(3).double().numpy()), nn.Conv2d(3, 2, 1)
    expected = GTTA(network, LOGITS).fit(X).predict(X).mean
    with gpu:
        tta = GTTA(gpu.put(network), LOGITS).fit(X)
        np.testing.assert_allclose(tta.predict(X).mean, expected, atol=1e-5)
