"""What must hold for any image, batch and view. The examples are the same on every run."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pictures import scenes, segmenter
from PIL import Image, ImageOps
from PIL.PngImagePlugin import putchunk
from sklearn.neighbors import KNeighborsClassifier

from gtta import GTTA, views
from gtta.core.data import Values
from gtta.vision.alignment import route_of
from gtta.vision.files.pictures import open_picture


def quick(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


def pictures(dtypes, bands):
    shapes = st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from(bands))
    return arrays(st.sampled_from(dtypes), shapes)


def tagged(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def as_shown(pixels, orientation):
    """Pillow says where each stored pixel goes."""
    places = Image.fromarray(np.arange(pixels[..., 0].size, dtype="i4").reshape(pixels.shape[:2]))
    places.info["exif"] = tagged(orientation).tobytes()
    return pixels.reshape(-1, pixels.shape[2])[np.asarray(ImageOps.exif_transpose(places))]


def assert_reads_back(write, name, pixels, orientation):
    with TemporaryDirectory() as folder:
        write(path := Path(folder, name), pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        found = open_picture(path).pixels
    np.testing.assert_array_equal(found, as_shown(pixels, orientation), strict=True)


ORIENTATIONS = st.integers(1, 8)


@quick(150)
@given(
    pictures(["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"], [1, 2, 3, 4, 6, 13]),
    ORIENTATIONS,
    st.fixed_dictionaries(
        {
            "compression": st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
            "tile": st.sampled_from([None, (16, 16)]),
            "metadata": st.sampled_from([None, {}]),
        }
    ),
    st.sampled_from(["contig", "separate"]),
)
def test_any_tiff_reads_back_the_same(pixels, orientation, options, planes):
    def write(path, stored):
        tifffile.imwrite(
            path,
            np.moveaxis(stored, 2, 0) if stored.ndim == 3 and planes == "separate" else stored,
            photometric="rgb" if pixels.shape[2] == 3 else "minisblack",
            planarconfig=planes if stored.ndim == 3 else None,
            extratags=[(0x0112, "H", 1, orientation, True)],
            **options,
        )

    assert_reads_back(write, "a.tif", pixels, orientation)


@quick(60)
@given(pictures(["u1", "u2"], [1, 2, 3, 4]), ORIENTATIONS)
def test_any_png_reads_back_the_same(pixels, orientation):
    def write(path, stored):
        data = imagecodecs.png_encode(np.ascontiguousarray(stored))
        with path.open("wb") as file:
            file.write(data[:33])  # its signature and header
            putchunk(file, b"eXIf", tagged(orientation).tobytes()[6:])
            file.write(data[33:])

    assert_reads_back(write, "a.png", pixels, orientation)


@quick(20)
@given(pictures(["u1"], [3]), ORIENTATIONS, st.sampled_from(["a.webp", "a.bmp", "a.ppm"]))
def test_any_other_lossless_file_reads_back_the_same(pixels, orientation, name):
    def write(path, stored):
        Image.fromarray(stored).save(path, lossless=True, exif=tagged(orientation))

    assert_reads_back(write, name, pixels, orientation if name == "a.webp" else 1)


class Counted:
    def __init__(self, function):
        self.function, self.most = function, 0

    def __call__(self, X):
        self.most = max(self.most, len(X))
        return self.function(X)


@cache
def problem(kind):
    """A model, its task, its views, training inputs, and 7 more inputs."""
    if kind == "table":
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(207, 3)), columns=list("abc"))
        model = KNeighborsClassifier(weights="distance").fit(X[:200], X.a[:200] > X.b[:200])
        own = [views.Feature(n=3), views.Feature(n=2, noise="independent"), views.Rank(n=2)]
        own += [views.Subspace(n=2), views.Local(n=2, regions=2), views.Clip()]
        return model.predict_proba, "classification", own, X[:200], X[200:]
    own = [views.Turn(), views.Shift(), views.Scale(1.3, keep_size=False), views.Contrast()]
    own += [views.Subspace(n=2, patch=4, noise="independent")]
    X = [scenes(1, 24, seed)[0, :, : 24 - 8 * (seed % 2)] for seed in range(7)]
    if kind == "mask":
        return lambda X: segmenter()(X).detach(), "segmentation", own, scenes(12), X
    return lambda X: X[..., ::2, ::2] ** 2, "regression", own, scenes(12), X


@cache
def fitted(kind, batch_size):
    function, task, own, train, _ = problem(kind)
    return GTTA(Counted(function), task, views=own, batch_size=batch_size).fit(train)


@pytest.mark.parametrize("kind", ["table", "mask", "map"])
@pytest.mark.parametrize("batch_size", [1, 2, 5, 64])
@quick(4)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=9))
def test_a_prediction_is_the_same_in_any_batch_and_order(kind, batch_size, rows):
    X, tta = problem(kind)[-1], fitted(kind, batch_size)
    expected, tta.model.most = fitted(kind, None).predict(X), 0
    found = tta.predict(X.iloc[rows] if kind == "table" else [X[row] for row in rows])
    assert 1 <= tta.model.most <= batch_size
    for place, row in enumerate(rows):
        np.testing.assert_allclose(found.mean[place], expected.mean[row], atol=1e-5)
        np.testing.assert_allclose(found.std[place], expected.std[row], atol=1e-4)
    assert found.passes.tolist() == expected.passes[rows].tolist()


SHIFTS = st.one_of(st.integers(-5, 5), st.floats(-0.2, 0.2))
WHOLE_PIXELS = st.one_of(
    st.builds(views.Flip, st.sampled_from(["horizontal", "vertical", "depth"])),
    st.builds(views.Turn, st.integers(1, 3)),
    st.builds(views.Shift, SHIFTS, SHIFTS),
)
SCALES = st.builds(
    views.Scale,
    st.floats(0.7, 1.6),
    x=st.floats(-1, 1),
    y=st.floats(-1, 1),
    keep_size=st.booleans(),
)
WARPS = st.builds(
    views.Torchvision, st.sampled_from(["crop", "perspective", "elastic", "rotation"]), n=st.just(1)
)
SIZES = st.tuples(st.integers(24, 50), st.integers(24, 50))


def there_and_back(view, images, seed=0):
    """And which pixels the view showed."""
    size, levels = images.shape[-2:], {"black": np.zeros(1), "white": np.ones(1), "known": [True]}
    moved = view.sampler({"levels": levels}, seed)(Values(images), range(1))[0]
    route = route_of(view, size, 0, seed)
    return route.undo(moved), route.covered.array if route.covered else np.ones(size, bool)


@quick(60)
@given(st.lists(WHOLE_PIXELS, min_size=1, max_size=3), SIZES)
def test_flips_turns_and_shifts_are_undone_exactly(links, size):
    volume = np.random.default_rng(0).random((1, 2, 3, *size))
    back, shown = there_and_back(views.Chain(*links), volume)
    assert shown.mean() > 0.1
    np.testing.assert_array_equal(back[..., shown], volume[..., shown])


@quick(60)
@given(
    st.one_of(SCALES, WARPS),
    st.one_of(st.just(views.Plain()), WHOLE_PIXELS),
    SIZES,
    st.integers(0, 9),
)
def test_zooms_and_warps_bring_each_pixel_back_to_its_place(view, after, size, seed):
    places = np.indices(size, np.float32)[None, :, None]
    back, shown = there_and_back(views.Chain(view, after), places, seed)
    assert shown.mean() > 0.1
    errors = np.abs(back - places)[..., shown]
    assert np.median(errors) < 0.1
    assert errors.max() < 1  # pixel
