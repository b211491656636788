"""Maps of numbers keep the model's own size and scale."""

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from pictures import as_bytes, scenes
from PIL import Image
from scipy import ndimage
from torch import nn

from gtta import GTTA, views

EXACT = [
    *views.symmetries(),
    views.Shift(3, -5),
    views.Shift(0.1, 0.1),
    views.Scale(0.8),
    views.Scale(1.3, x=0.3),
    views.Scale(1.5, keep_size=False),
    views.Scale(0.7, keep_size=False),
    views.Chain(views.Turn(), views.Scale(1.4, keep_size=False), views.Shift(5), views.Flip()),
    views.Contrast(),
]
WARPS = [views.Torchvision(name, n=2) for name in ("crop", "perspective", "elastic", "rotation")]


def three_dots(height=96, width=128):
    X = np.zeros((1, 1, height, width), np.float32)
    for down, across in [(-11, -17), (2, 9), (13, -4)]:
        X[0, 0, height // 2 + down :, width // 2 + across :][:4, :4] = 1
    return X


def density(X):
    """A mass of 1 for each dot, however large it is, in cells of 8 pixels."""
    X = np.asarray(X)
    maps = np.zeros((len(X), 1, X.shape[2] // 8, X.shape[3] // 8), np.float32)
    for image, cells in zip(X[:, 0], maps[:, 0], strict=True):
        parts, count = ndimage.label(image > 0.5)
        for place in ndimage.center_of_mass(image, parts, range(1, count + 1)):
            centre = np.minimum(np.floor_divide(place, 8).astype(int), np.array(cells.shape) - 1)
            cells[*centre] += 1
    return ndimage.gaussian_filter(maps, (0, 0, 0.6, 0.6))


def doubled(X):
    return F.interpolate(X, scale_factor=2, mode="bilinear")


@pytest.mark.parametrize("view", EXACT + WARPS, ids=str)
@pytest.mark.parametrize("size", [(96, 128), (101, 123)])
def test_a_density_map_keeps_its_size_and_its_sum_under_every_view(view, size):
    X = three_dots(*size)
    found = GTTA(density, "regression", views=view).fit(X).predict(X)
    assert found.value.shape == found.std.shape == density(X).shape
    assert found.value.sum() == pytest.approx(3, abs=0.1 if view in WARPS else 0.005)
    centres = (ndimage.center_of_mass(x[0, 0]) for x in (found.value, density(X)))
    np.testing.assert_allclose(*centres, atol=0.4)


@pytest.mark.parametrize("view", EXACT, ids=str)
def test_a_map_that_is_scaled_to_its_sum_keeps_that(view):
    def shares(X):
        return 3 * (cells := F.avg_pool2d(X[:, :1], 8)) / cells.sum((2, 3), keepdim=True)

    X = 0.45 + 0.1 * scenes(2, 64)
    found = GTTA(shares, "regression", views=view).fit(X).predict(X).value
    np.testing.assert_allclose(found.sum((1, 2, 3)), 3, atol=0.01)


@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
def test_the_plain_pass_is_the_models_own_map_and_a_plan_remembers_how(library, tmp_path):
    X = library(three_dots())
    plain = GTTA(density, "regression", views=views.Plain()).fit(X)
    np.testing.assert_array_equal(plain.predict(X).value, density(X))
    assert GTTA(density, "regression").fit(X).predict(X).value.sum() == pytest.approx(3, abs=1e-3)
    GTTA(density, "regression", views=views.Scale(1.4)).fit(X).save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", density)
    assert loaded.predict(X).value.sum() == pytest.approx(3, abs=0.005)


@pytest.mark.parametrize("view", EXACT[:-1] + WARPS, ids=str)
@pytest.mark.parametrize(
    "model",
    [doubled, nn.AvgPool2d(4), nn.AdaptiveAvgPool2d((12, 20))],
    ids=["finer", "coarser", "fixed"],
)
def test_colours_and_depths_keep_their_size_and_their_values(view, model):
    ramps = torch.meshgrid(*(torch.linspace(0.2, 0.8, n) for n in (32, 48)), indexing="ij")
    X = torch.stack(ramps)[None]
    found = GTTA(model, "regression", views=view).fit(X).predict(X).value
    assert found.shape == model(X).shape
    np.testing.assert_allclose(found, model(X), atol=0.02)


def test_super_resolution_gives_the_larger_picture_also_as_a_module_and_in_bytes():
    X = scenes(2, 32)
    tta = GTTA(doubled, "regression").fit(X)
    assert tta.predict(X).value.shape == tta.as_module()(X).shape == (2, 3, 64, 64)
    pixels = np.stack([as_bytes(x) for x in X])
    in_bytes = GTTA(lambda X: X.repeat(2, 1).repeat(2, 2), "regression").fit(pixels)
    expected = pixels.repeat(2, 1).repeat(2, 2).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(in_bytes.predict(pixels).value, expected, atol=1e-3)


def test_a_volumes_map_keeps_its_size_in_the_users_axes():
    X, model = torch.rand(20, 1, 16, 16, 6), nn.AvgPool3d((4, 4, 2))
    tta = GTTA(model, "regression", views=[views.Turn(), views.Flip("depth")]).fit(X[:2])
    np.testing.assert_allclose(tta.predict(X).value, model(X), atol=1e-6)
    assert tta.evaluate(X, model(X)).scores["RMSE"]["tta"] < 1e-6


@pytest.mark.parametrize("count", [1, 2, 17])
def test_rows_of_key_points_are_no_map(count):
    def points(X):
        return X[:, 0, :count, :2]

    X = scenes(3)
    tta = GTTA(points, "regression", views=views.Plain()).fit(X)
    np.testing.assert_array_equal(tta.predict(X).value, points(X))
    assert tta.evaluate(X, points(X)).scores["RMSE"]["plain"] == 0


def coarse_network():
    """It looks at one corner of each cell, so mirror images tell it more."""
    layer = nn.Conv2d(3, 1, 4, 4, bias=False)
    layer.weight.data[:] = 0.001
    layer.weight.data[..., :2, :2] += 0.952 / 12
    return layer


def with_truth(count, seed):
    X = [scenes(1, 24 + 5 * (n % 2), 100 * seed + n)[0] for n in range(count)]
    return X, [F.avg_pool2d(x.mean(0, keepdim=True), 4)[0] for x in X]


def test_every_stage_takes_labels_at_the_models_own_size():
    network = coarse_network()
    tta = GTTA(network, "regression").tune(*with_truth(40, 1)).calibrate(*with_truth(20, 2))
    X, y = with_truth(12, 3)
    found, scores = tta.predict(X), tta.evaluate(X, y).scores["MAE"]
    with torch.no_grad():
        for who, maps in (("plain", map(network, X)), ("tta", found.value)):
            errors = [
                np.abs(np.asarray(a) - b.numpy()).mean() for a, b in zip(maps, y, strict=True)
            ]
            assert scores[who] == pytest.approx(np.mean(errors), 1e-4)
    assert scores["tta"] < 0.9 * scores["plain"]
    low, high = found.interval(0.9)
    inside = [(a <= x.numpy()) & (x.numpy() <= b) for a, x, b in zip(low, y, high, strict=True)]
    assert 0.8 < np.mean([x.mean() for x in inside]) < 0.97
    tta.distill(with_truth(24, 4)[0], labelled=with_truth(8, 5), validation=(X, y), epochs=8)
    scores = tta.distill_report_.scores["MAE"]
    assert scores["student"] < scores["plain"]


def test_labels_at_the_images_size_are_brought_to_the_maps():
    X = three_dots()
    tta = GTTA(density, "regression", views=views.Plain()).fit(X)
    spread = density(X).repeat(8, 2).repeat(8, 3) / 64
    assert tta.evaluate(X, spread).scores["RMSE"]["plain"] < 1e-7
    with pytest.raises(ValueError, match=r"shape \(13, 16\).*model's map has \(12, 16\)"):
        tta.evaluate(X, np.ones((1, 13, 16)))
    X = scenes(2)
    depths = F.avg_pool2d(X, 4).repeat_interleave(4, 2).repeat_interleave(4, 3)
    depths[..., ::3, :] = np.nan
    tta = GTTA(nn.AvgPool2d(4), "regression", views=views.Plain()).fit(X)
    assert tta.evaluate(X, depths).scores["RMSE"]["plain"] < 1e-6


def test_labels_in_files_keep_their_fractions_and_their_colours(tmp_path):
    X = scenes(1)
    Image.fromarray(F.avg_pool2d(X, 4)[0, 0].numpy()).save(tmp_path / "depth.tif")
    Image.fromarray(as_bytes(doubled(X)[0])).save(tmp_path / "sharp.png")
    for model, name, error in [
        (lambda X: F.avg_pool2d(X, 4)[:, 0], "depth.tif", 1e-6),
        (lambda X: 255 * doubled(X), "sharp.png", 0.3),
    ]:
        tta = GTTA(model, "regression", views=views.Plain()).fit(X)
        assert tta.evaluate(X, [tmp_path / name]).scores["RMSE"]["plain"] < error


@pytest.mark.parametrize(
    "network", [nn.AvgPool2d(8, ceil_mode=True), nn.Upsample(scale_factor=2)], ids=["1/8", "2"]
)
def test_tiles_of_a_network_of_one_size_join_at_its_own_scale(exported, network):
    session = onnxruntime.InferenceSession(exported(network.eval(), scenes(1, 32)))
    X = scenes(1, 104)[..., :72, :]
    pictures = [Image.fromarray(as_bytes(X[0]))]
    tta = GTTA(session, "regression", views=views.Flip()).fit(pictures)
    np.testing.assert_allclose(tta.predict(pictures).value, network(X), atol=1e-5)
    odd = X[..., :20, :75]
    assert tta.predict([Image.fromarray(as_bytes(odd[0]))]).value.shape == network(odd).shape
