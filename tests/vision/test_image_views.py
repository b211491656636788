"""One contract for every view of images, and the mathematics of each."""

import numpy as np
import pytest
import torch
from pictures import scenes, segmenter
from sklearn.decomposition import PCA

from gtta import GTTA, Segmentation, views

AS_IT_IS = Segmentation(multilabel=True, output="probabilities")
WARPS = [
    views.Flip("vertical"),
    views.Turn(3),
    views.Shift(0.1, -3),
    views.Scale(0.8, x=0.5),
    views.Scale(1.5, keep_size=False),
    views.Scale(1.4, y=-1),
    views.Chain(views.Turn(), views.Shift(3), views.Scale(1.2, x=1), views.Flip()),
    *(views.Torchvision(name, n=2) for name in ("crop", "perspective", "elastic", "rotation")),
]
OTHERS = [
    views.Subspace(0.3, n=3),
    views.Subspace(0.3, n=3, patch=5, keep_residual=False, noise="independent"),
    views.Sharpen(),
    views.Contrast(),
    views.Restore(),
    views.Torchvision("colour_jitter", n=2),
    views.Torchvision("augmix", n=2),
]


def tapered(X):
    """A function that feels any change, in either library."""
    flat = X.reshape(len(X), -1)
    return (flat[:, ::7] ** 2).mean(1) + flat[:, 5]


def test_every_view_for_images_is_under_contract():
    for_images = {view for view in views.VIEWS.values() if "image" in (view.kinds or ["image"])}
    assert for_images - {views.Plain} == {type(view) for view in WARPS + OTHERS}


@pytest.mark.parametrize("view", WARPS + OTHERS, ids=str)
def test_a_view_depends_on_the_image_and_the_plan_alone(view, tmp_path):
    train, X = scenes(30)[..., :20, :], scenes(5, seed=1)[..., :20, :]
    before = X.clone()
    tta = GTTA(tapered, "regression", views=view).fit(train)
    expected = tta.predict(X).value
    assert (view == views.Restore()) == np.allclose(expected, tapered(X), atol=1e-5)
    torch.manual_seed(9)
    state = torch.get_rng_state()
    alone = [tta.predict(image[None]).value[0] for image in X]
    np.testing.assert_allclose(alone, expected, atol=1e-5)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(X, before)
    on_numpy = GTTA(tapered, "regression", views=view).fit(train.numpy()).predict(X.numpy())
    np.testing.assert_allclose(on_numpy.value, expected, atol=1e-5)
    tta.save(tmp_path / "plan")
    np.testing.assert_array_equal(GTTA.load(tmp_path / "plan", tapered).predict(X).value, expected)


@pytest.mark.parametrize("view", WARPS, ids=str)
@pytest.mark.parametrize("shape", [(40, 56), (3, 40, 56)])
def test_a_mask_comes_back_to_where_it_was(view, shape):
    ramps = torch.stack(
        torch.meshgrid(*(torch.linspace(0.1, 0.9, n) for n in shape), indexing="ij")
    )
    prediction = GTTA(lambda X: X, AS_IT_IS, views=view).fit(ramps[None]).predict(ramps[None])
    assert prediction.passes == 1 + view.n
    np.testing.assert_allclose(prediction.mean[0], ramps, atol=0.005)  # a quarter of a pixel


def test_augmix_is_refused_for_masks():
    tta = GTTA(segmenter(), "segmentation", views=views.Torchvision("augmix")).fit(scenes(2))
    with pytest.raises(ValueError, match="no way back"):
        tta.predict(scenes(2))


def test_whole_image_components_with_fewer_images_than_pixels(record):
    train, X = scenes(12).double().numpy(), scenes(2, seed=1).double().numpy()
    model, pca = record(tapered), PCA(11).fit(train.reshape(12, -1))
    view = views.Subspace(0, n=1, variance=1, keep_residual=False)
    tta = GTTA(model, "regression", views=view).fit(train)
    (seen,) = model.during(lambda: tta.predict(X))
    expected = pca.inverse_transform(pca.transform(X.reshape(2, -1)))
    np.testing.assert_allclose(seen.reshape(2, -1), expected, atol=1e-9)
    with pytest.raises(ValueError, match="patch=8"):
        tta.predict(scenes(1, 32).numpy())


def test_patch_noise_has_the_patches_covariance_at_any_size(record):
    model, train = record(tapered), scenes(60)
    tta = GTTA(model, "regression", views=views.Subspace(0.1, patch=4, variance=1)).fit(train)
    X = torch.full((1, 3, 30, 41), 0.5)
    noise = torch.cat(model.during(lambda: tta.predict(X))) - X
    assert noise.std() == pytest.approx(0.1 * float(train.std()), rel=0.1)
    neighbours = [np.corrcoef(x[..., 0].ravel(), x[..., 1].ravel())[0, 1] for x in (noise, train)]
    assert neighbours[0] == pytest.approx(neighbours[1], abs=0.05)


def test_views_for_another_kind_of_input_are_named():
    with pytest.raises(ValueError, match="not a view for images"):
        GTTA(tapered, "regression", views=views.Rank()).fit(scenes(3))
    with pytest.raises(ValueError, match="not a view for tables"):
        GTTA(tapered, "regression", views=views.Chain(views.Flip())).fit(
            np.arange(48.0).reshape(8, 6) / 7
        )


def test_the_symmetries_give_what_ttach_gives():
    import ttach

    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 3, padding=1), torch.nn.Softmax(1))
    X = torch.rand(2, 3, 9, 9)
    ours = GTTA(net, "segmentation", views=views.symmetries()).inspect(X).as_module()
    theirs = ttach.SegmentationTTAWrapper(net, ttach.aliases.d4_transform())
    assert torch.allclose(ours(X), theirs(X), atol=1e-6)
