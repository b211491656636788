"""Pixels reach the model at their true depth, with every band, as a viewer shows them."""

import runpy
import struct
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from media import RESNET, discs, small_network
from pictures import as_bytes, scenes
from PIL import Image

from gtta import GTTA, SegCount, Segmentation, views
from gtta.core.errors import BrokenFile
from gtta.vision import tiles
from gtta.vision.counting.crops import Example
from gtta.vision.files.pictures import open_picture, prepare, read_mask
from gtta.vision.spec import Preparation

RAMP = np.arange(21 * 47).reshape(21, 47)  # 987 levels
MASK = np.zeros((24, 24), np.uint8)
MASK[4:12, 6:20] = 255
GREY = Image.fromarray(MASK)


def bands(count, dtype=np.uint16):
    return np.dstack([np.roll(RAMP, 5 * band) for band in range(count)]).astype(dtype)


def brightness(X):
    return X.reshape(len(X), -1).mean(1)


@pytest.fixture
def received(record):
    def run(path):
        """What a bare model gets, with channels last."""
        tta = GTTA(model := record(brightness), "regression", views=views.Plain()).fit([path])
        return model.during(lambda: tta.predict([path]))[0][0].transpose(1, 2, 0)

    return run


GREY_BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


@pytest.mark.parametrize(
    ("pixels", "options", "white"),
    [
        (bands(3), {}, 65535),
        (bands(3), {"compression": "lzw", "byteorder": ">", "tile": (16, 16)}, 65535),
        (bands(4), {"photometric": "rgb", "extrasamples": ["unspecified"]}, 65535),
        (bands(4, np.uint8), {"photometric": "rgb", "extrasamples": ["unspecified"]}, 255),
        (bands(2), GREY_BANDS, 65535),
        (bands(6), GREY_BANDS, 65535),
        (bands(3, np.float32) / 987, {"photometric": "rgb"}, 1),
        (bands(3, np.float32) * 7 - 50, {"photometric": "rgb"}, 1),
        (bands(1, np.int16) * 2 - 1000, {}, 65535),
    ],
)
def test_a_tiff_arrives_with_every_band_at_full_depth(tmp_path, received, pixels, options, white):
    tifffile.imwrite(tmp_path / "a.tif", pixels.squeeze(), **options)
    expected = pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels
    np.testing.assert_allclose(received(tmp_path / "a.tif"), expected / white, rtol=1e-6)


def test_deep_colour_in_other_containers(tmp_path, received):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(bands(3)))
    (tmp_path / "a.ppm").write_bytes(b"P6 47 21 65535\n" + bands(3).astype(">u2").tobytes())
    (tmp_path / "b.ppm").write_text("P3 47 21 65535\n" + " ".join(map(str, bands(3).ravel())))
    planes = bands(3).transpose(2, 0, 1)
    tifffile.imwrite(tmp_path / "fiji.tif", planes, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack")
    with tifffile.TiffWriter(tmp_path / "overviews.tif") as file:
        file.write(bands(3), metadata=None)
        file.write(bands(3)[::2, ::2], subfiletype=1, metadata=None)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(received(path), bands(3) / 65535, rtol=1e-6, err_msg=path.name)


@pytest.mark.parametrize(("dtype", "white"), [(bool, 1), ("u1", 255), ("u2", 65535), ("f4", 1)])
def test_min_is_white_is_the_right_way_round(tmp_path, received, dtype, white):
    stored = ((MASK == 0) * white).astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", stored, photometric="miniswhite", metadata=None)
    np.testing.assert_array_equal(received(path)[..., 0], MASK / 255)
    np.testing.assert_array_equal(read_mask(path) > 0, MASK > 0)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("P", {}), ("CMYK", {}), ("YCbCr", {}), ("LAB", {}), ("RGB", {"compression": "jpeg"})],
)
def test_a_tiff_in_another_colour_model_becomes_rgb(tmp_path, received, mode, options):
    Image.fromarray(as_bytes(scenes(1)[0])).convert(mode).save(tmp_path / "a.tif", **options)
    with Image.open(tmp_path / "a.tif") as image:
        np.testing.assert_allclose(255 * received(tmp_path / "a.tif"), image.convert("RGB"), atol=1)


def clear(colour, opacity=MASK):
    return Image.fromarray(np.dstack([np.broadcast_to(np.uint8(colour), (24, 24, 3)), opacity]))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.gif", "a.webp", "grey.png", "deep.png"])
@pytest.mark.parametrize("colour", [0, 255])
def test_a_stroke_on_a_clear_ground_shows(tmp_path, received, name, colour):
    image, path = clear(colour), tmp_path / name
    (image.convert("LA") if name == "grey.png" else image).save(path, lossless=True)
    if name == "deep.png":
        path.write_bytes(imagecodecs.png_encode(np.array(image).astype(np.uint16) * 257))
    expected = (MASK if colour else 255 - MASK) / 255
    np.testing.assert_allclose(received(path).mean(2), expected, atol=1e-6)
    for form in (image, np.array(image)):
        np.testing.assert_allclose(prepare(form, Preparation()).mean(0), expected, atol=1e-6)


def test_opacity_is_blended_and_a_model_of_four_channels_gets_it_as_it_is(tmp_path):
    image = clear([200, 100, 0], MASK // 5)
    image.save(tmp_path / "a.png")
    multiplied = np.array(image.convert("RGBa"))
    tifffile.imwrite(tmp_path / "a.tif", multiplied, photometric="rgb", extrasamples=["assocalpha"])
    for path in tmp_path.iterdir():
        assert (255 * prepare(path, Preparation())[:, 5, 7]).round().tolist() == [244, 224, 204]
        assert (255 * prepare(path, Preparation(4))[:, 5, 7]).round().tolist() == [200, 100, 0, 51]


def test_a_network_of_three_channels_gets_the_colours_beside_near_infrared(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", bands(4), photometric="rgb", extrasamples=[0])
    network = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.dirac_(network.weight)
    found = GTTA(network, "regression", views=views.Plain()).fit([path]).predict([path]).value
    np.testing.assert_allclose(found[0].transpose(1, 2, 0), bands(3) / 65535, rtol=1e-6)


def test_a_plan_fitted_on_raw_arrays_takes_files_of_those_numbers(tmp_path):
    scan = bands(1, np.int16) * 2 - 1000
    tifffile.imwrite(tmp_path / "a.tif", scan[..., 0])
    tta = GTTA(brightness, "regression", views=views.Flip()).fit(scan[None])
    assert tta.predict([tmp_path / "a.tif"]).value == pytest.approx(scan.mean())


def test_a_sound_file_that_cannot_be_used_is_not_called_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 8, 8), np.uint8))
    tifffile.imwrite(tmp_path / "waves.tif", np.zeros((8, 8), np.complex64))
    tifffile.imwrite(tmp_path / "six.tif", bands(6), **GREY_BANDS)
    tifffile.imwrite(tmp_path / "metres.tif", RAMP.astype(np.float32))
    tifffile.imwrite(tmp_path / "gaps.tif", np.full((8, 8), np.nan, np.float32))
    GREY.save(tmp_path / "a.jp2")
    (tmp_path / "phone.jpg").write_bytes(struct.pack(">I", 40) + b"ftypheic".ljust(36, b"\0"))
    for name, cause in {
        "stack.tif": "5 frames",
        "waves.tif": "complex64",
        "six.tif": "has 6 bands, and the model takes 3",
        "metres.tif": "float32 from 0 to 986",
        "gaps.tif": "NaN",
        "a.jp2": "is in a format other than",
        "phone.jpg": "is in a format other than",
    }.items():
        with pytest.raises(BrokenFile, match=f"{name}.*{cause}") as caught:
            prepare(tmp_path / name, Preparation())
        assert "damaged" not in str(caught.value).replace(str(tmp_path), "")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "six.tif").read_bytes()[:-9])
    with pytest.raises(BrokenFile, match="truncated"):
        open_picture(tmp_path / "cut.tif")


ADAPTIVE = {"palette": Image.Palette.ADAPTIVE}
MASKS = {
    "grey.gif": GREY,
    "rgb.gif": GREY.convert("RGB"),
    "bits.gif": GREY.convert("1"),
    "adaptive.png": GREY.convert("RGB").convert("P", **ADAPTIVE),
    "adaptive.tif": GREY.convert("RGB").convert("P", **ADAPTIVE),
    "adaptive.bmp": GREY.convert("RGB").convert("P", **ADAPTIVE),
    "web.png": GREY.convert("RGB").convert("P"),
    "opaque.png": GREY.convert("RGBA"),
    "black_alpha.png": clear(0),
    "white_alpha.png": clear(255),
    "red_alpha.tif": clear([255, 0, 0]),
    "grey_alpha.png": clear(0).convert("LA"),
    "cut_out.png": clear(as_bytes(scenes(1)[0])),
    "clear.gif": clear(0),
    "deep.png": Image.fromarray(MASK.astype(np.uint16) * 257),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_black_and_white_mask_scores_as_the_grey_png(tmp_path, name):
    MASKS[name].save(tmp_path / name)
    X = MASK[None, None] / 255
    tta = GTTA(lambda X: X, "segmentation", views=views.Plain()).fit(X)
    assert tta.evaluate(X, [tmp_path / name]).scores["IoU"]["plain"] == 1
    np.testing.assert_array_equal(read_mask(tmp_path / name, colours=True) > 0, MASK > 0)


@pytest.mark.parametrize(
    "palette",
    [
        [0, 0, 0, 128, 0, 0, 0, 128, 0],
        [0, 0, 0, 255, 0, 0, 255, 255, 255],
        [128, 64, 128, 0, 0, 0, 70, 70, 70],
        [0, 0, 0, 128, 128, 128, 255, 255, 255],
        [0] * 9,
    ],
)
@pytest.mark.parametrize("present", [(0, 1, 2), (0, 2)])
def test_palette_numbers_are_classes_in_a_voc_style_mask(tmp_path, palette, present):
    classes = np.resize(np.uint8(present), (6, 6))
    (image := Image.fromarray(classes)).putpalette(palette)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), classes)


def test_class_numbers_survive_a_gif_a_clear_ground_and_tifffiles_booleans(tmp_path):
    classes = np.resize(np.uint8([0, 2, 7, 255]), (24, 24))
    Image.fromarray(classes).save(tmp_path / "a.gif")
    Image.fromarray(np.dstack([classes, np.uint8(255) * (classes > 0)])).save(tmp_path / "a.png")
    for name in ("a.gif", "a.png"):
        np.testing.assert_array_equal(read_mask(tmp_path / name), classes)
    tifffile.imwrite(tmp_path / "a.tif", MASK > 0)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.tif"), MASK > 0)


def cells(count, seed):
    masks = discs(count, seed)[1]
    noise = np.random.default_rng(seed).integers(-4, 5, np.shape(masks))
    return (np.where(np.array(masks) > 0, 100, 20) + noise).astype(np.uint8), masks


def test_a_counter_on_dim_16_bit_images_gives_the_counts_of_the_8_bit_copy(tmp_path):
    (X, masks), (fresh, truth) = cells(16, 0), cells(8, 1)
    expected = SegCount(small_network(), steps=150).fit(list(X), masks).predict(list(fresh))
    assert np.abs(expected - np.max(truth, (1, 2))).mean() < 1.5
    deep = SegCount(small_network(), steps=150).fit(list(X.astype(np.uint16)), masks)
    deep.save(tmp_path / "counter")
    GTTA(deep, budget=1).inspect().save(tmp_path / "plan")
    loaded = SegCount.load(tmp_path / "counter", small_network())
    for images in (list(fresh.astype(np.uint16)), list(fresh)):
        assert loaded.predict(images).tolist() == expected.tolist()
        found = GTTA.load(tmp_path / "plan", loaded).predict(images)
        assert found.value.tolist() == expected.tolist()


@RESNET
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(np.uint16) + 30_000,
        lambda x: x.astype(np.int16) * 10 - 1000,
        lambda x: x.astype(np.float32) * 1e-4,
        lambda x: np.where(np.arange(x.size).reshape(x.shape) == 9, 65535, x.astype(np.uint16)),
        lambda x: np.dstack([0 * x] * 5 + [x]).astype(np.uint16),
    ],
    ids=["offset", "signed", "floats", "hot pixel", "sixth band"],
)
def test_a_counter_sees_the_contrast_of_any_deep_image(tmp_path, change):
    X, masks = cells(3, 0)
    X = [change(x) for x in X]
    counter = SegCount(encoder="resnet18.a1_in1k", steps=1).fit(X, masks)
    seen = prepare(X[0], counter.conversion_)[-1]
    assert seen[masks[0] > 0].mean() - seen[masks[0] == 0].mean() > 0.25
    assert GTTA(counter, budget=1).predict(X).value.tolist() == counter.predict(X).tolist()


def test_training_examples_keep_every_level():
    image = prepare(bands(3), Preparation())
    assert len(np.unique(Example.of(image, RAMP // 500, 1.0, "auto").layers[0])) == 987


def test_predicting_from_threads_leaves_the_warning_filters_alone(tmp_path, monkeypatch):
    paths = [tmp_path / f"{number}.{suffix}" for number in range(8) for suffix in ("png", "tif")]
    for path in paths:
        GREY.save(path)
    tta = GTTA(brightness, "regression", views=views.Flip()).fit(paths)
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            values = [found.value for found in pool.map(tta.predict, [paths] * 16)]
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before
    np.testing.assert_allclose(values, MASK.mean() / 255, rtol=1e-5)


MODEL = """
import numpy as np
from scipy import ndimage

def edges(X):
    return 20 * (ndimage.uniform_filter(X[:, :2], (1, 1, 3, 3)) - 0.5)
"""


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_command_line_segments_a_large_image_block_by_block(cli, monkeypatch, multilabel):
    Path("by_blocks.py").write_text(MODEL)
    model = runpy.run_path("by_blocks.py")
    Path("in").mkdir()
    Image.fromarray(as_bytes(scenes(1, 150)[0])[:131]).save("in/large.png")
    Image.fromarray(as_bytes(scenes(1, 20)[0])).save("in/small.png")
    tifffile.imwrite("in/six.tif", bands(6), **GREY_BANDS)
    task, files = Segmentation(multilabel=multilabel, tile=16), ["in/large.png", "in/small.png"]
    tta = GTTA(model["edges"], task, views=[views.Flip(), views.Turn()]).fit(files)
    expected, sizes, whole = tta.predict(files), set(), tiles.by_tiles

    def watched(run, images, *options):
        sizes.add(images.shape[-2:])
        return whole(run, images, *options)

    monkeypatch.setattr(tiles, "WHOLE_NUMBERS", 80_000)
    monkeypatch.setattr("gtta.vision.batches.by_tiles", watched)
    tta.fit(files).save("plan")
    errors = cli("predict", "in", "-m", "by_blocks:edges", "--plan", "plan", "-o", "out", code=3)
    assert "six.tif has 6 bands" in errors
    assert max(map(max, sizes)) == 40
    for row, name in enumerate(["large.png", "small.png"]):
        regions = [f"out/masks/{n}/{name}" for n in (0, 1)] if multilabel else f"out/masks/{name}"
        np.testing.assert_array_equal(read_mask(regions), expected.value[row])
        doubt = 255 * expected.details["uncertainty_map"][row]
        np.testing.assert_allclose(read_mask(f"out/uncertainty/{name}"), doubt, atol=0.501)
    found = pd.read_csv("out/images.csv").uncertainty
    np.testing.assert_allclose(found, expected.uncertainty, atol=0.01)
