"""Images that must come out right."""

import numpy as np
import onnxruntime
import pytest
import torch
from pictures import classifier, scenes, segmenter, with_marks, with_masks
from torch.utils.data import DataLoader, TensorDataset

from gtta import GTTA, Classification, Segmentation, views

AS_IT_IS = Segmentation(multilabel=True, output="probabilities")


def identity(X):
    return X


def brightness(X):
    return X.reshape(len(X), -1).mean(1)


@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
@pytest.mark.parametrize(
    ("layout", "shape"),
    [("channels_first", (1, 1, 2, 2)), ("channels_last", (1, 2, 2, 1)), ("HW", (1, 2, 2))],
)
def test_the_model_receives_a_left_right_flip(record, library, layout, shape):
    model, X = record(brightness), library(np.array([[1.0, 2], [3, 4]]).reshape(shape))
    tta = GTTA(model, "regression", views=views.Flip(), layout=layout).fit(X)
    (seen,) = model.during(lambda: tta.predict(X))
    assert type(seen) is type(X)
    assert seen.shape[1:] == shape[1:]
    assert seen.reshape(2, 2, 2).tolist() == [[[1, 2], [3, 4]], [[2, 1], [4, 3]]]


@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
def test_all_flips_and_turns_come_back(record, library):
    model, X = record(identity), library(np.arange(6.0).reshape(1, 1, 2, 3) / 8)
    tta = GTTA(model, AS_IT_IS, views=views.symmetries(), layout="CHW").fit(X)
    seen = [image.tolist() for call in model.during(lambda: tta.predict(X)) for image in call]
    assert len(set(map(str, seen))) == 8
    assert [np.rot90(np.asarray(X[0, 0])).tolist()] in seen
    prediction = tta.predict(X)
    np.testing.assert_array_equal(prediction.mean, X)
    assert not prediction.std.any()


@pytest.mark.parametrize("size", [(5, 7), (3, 9), (4, 4)])
def test_tiles_join_exactly(record, rng, size):
    model, X = record(identity), rng.random((2, 1, *size))
    task = Segmentation(multilabel=True, output="probabilities", tile=4)
    tta = GTTA(model, task, views=[views.Flip(), views.Turn()], layout="CHW").fit(X)
    np.testing.assert_array_equal(tta.predict(X).mean, X)
    assert {call.shape[2:] for call in model.calls} == {(4, 4)}


@pytest.mark.parametrize("view", [views.Scale(0.75), views.Scale(1.3), views.Scale(1.6, x=1)])
def test_a_scale_keeps_the_inputs_size(record, view):
    model, X = record(brightness), scenes(2, 128)
    GTTA(model, "regression", views=view).fit(X).predict(X)
    assert {call.shape[1:] for call in model.calls} == {(3, 128, 128)}


def test_overlapping_regions_get_a_sigmoid_each():
    def model(X):
        return torch.tensor([2.0, 2, -1])[:, None, None].expand(len(X), 3, *X.shape[2:])

    X = scenes(2)
    prediction = GTTA(model, Segmentation(multilabel=True)).fit(X).predict(X)
    np.testing.assert_allclose(prediction.mean[0, :, 5, 5], [0.881, 0.881, 0.269], atol=5e-4)
    assert prediction.value[0, :, 5, 5].tolist() == [1, 1, 0]


@pytest.mark.parametrize(("dtype", "high"), [(np.uint8, 255), (np.uint16, 40_000)])
def test_whole_number_pixels_neither_wrap_nor_clip(record, rng, dtype, high):
    X = (high * (rng.random((30, 8, 8, 1)) > 0.5)).astype(dtype)
    model = record(brightness)
    tta = GTTA(model, "regression", views=views.Subspace(0.1, n=4)).fit(X)
    seen = np.concatenate(model.during(lambda: tta.predict(X[:4]))).reshape(4, 4, 8, 8, 1)
    assert seen.dtype == dtype
    assert 0 < np.abs(seen.astype(float) - X[:4]).max() < 0.3 * high


def test_left_and_right_classes_get_no_flip():
    tta = GTTA(classifier(sided=True), "classification").fit(with_marks(100, 0, sided=True)[0])
    assert "Shift" in str(tta.report_)
    assert "Flip" not in str(tta.report_)
    for seed in (1, 2, 3):
        tta.tune(*with_marks(80, seed, sided=True))
        assert "Flip()" not in str(tta.report_)
        assert "Turn" not in str(tta.report_)


def test_nothing_is_undone_for_a_change_of_brightness():
    X = scenes(3) / 2
    tta = GTTA(identity, AS_IT_IS, views=lambda batch, rng: batch + 0.25).fit(X)
    np.testing.assert_allclose(tta.predict(X).mean, X + 0.25, atol=1e-6)


def test_a_function_that_moves_pixels_is_refused_for_a_segmenter():
    with pytest.raises(ValueError, match="moves pixels"):
        GTTA(identity, AS_IT_IS, views=lambda batch, rng: batch.flip(-1)).fit(scenes(3))


@pytest.mark.parametrize("batch", [1, 4])
def test_onnx_with_a_fixed_batch_size(exported, batch):
    X = scenes(5)
    session = onnxruntime.InferenceSession(exported(classifier(), X[:batch]))
    chosen = [views.Flip(), views.Scale(1.2)]
    through_onnx, through_torch = (
        GTTA(model, "classification", views=chosen).fit(X).predict(X).mean
        for model in (session, classifier())
    )
    np.testing.assert_allclose(through_onnx, through_torch, atol=1e-4)


def test_one_image_with_no_batch_axis_names_the_layout():
    X = scenes(4)
    tta = GTTA(classifier(), "classification")
    for call in (tta.fit, tta.fit(X).predict):
        with pytest.raises(ValueError, match=r"\(N, C, H, W\).*X\[None\]"):
            call(X[0])
    with pytest.raises(ValueError, match="layout='channels_first'"):
        GTTA(brightness, "regression").fit(np.zeros((5, 3, 3, 3)))


@pytest.mark.parametrize("form", [identity, list, lambda X: DataLoader(TensorDataset(X), 2)])
def test_five_images_in_batches_of_two(record, form):
    model, X = record(brightness), scenes(5)
    tta = GTTA(model, "regression", views=views.Flip(), batch_size=2).fit(X)
    np.testing.assert_allclose(tta.predict(form(X)).value, brightness(X), rtol=1e-5)
    assert max(map(len, model.calls)) == 2


def test_pixels_that_a_view_did_not_cover_take_no_part():
    X = torch.zeros(1, 1, 6, 8)

    def model(images):  # it says 1 wherever it is shown the mark that only the shift brings in
        return (images[:, :, :1, 2:3] > 0).expand_as(images).float()

    X[..., 0] = 1
    prediction = GTTA(model, AS_IT_IS, views=views.Shift(2)).fit(X).predict(X)
    assert prediction.mean[0, 0, 0].tolist() == [0.5] * 6 + [0, 0]
    assert prediction.std[0, 0, 0].tolist() == [0.5] * 6 + [0, 0]


def test_mixed_sizes_come_back_in_order_at_their_own_size():
    images = [with_masks(1, seed, 24 + 8 * (seed % 3))[0][0] for seed in range(7)]
    tta = GTTA(segmenter(), "segmentation", batch_size=4).fit(images)
    together = tta.predict(images)
    for image, mask, mean in zip(images, together.value, together.mean, strict=True):
        assert mask.shape == image.shape[1:]
        np.testing.assert_allclose(mean, tta.predict(image[None]).mean[0], atol=1e-5)


def test_the_wrong_task_is_named():
    with pytest.raises(ValueError, match="task='segmentation'"):
        GTTA(segmenter(), Classification()).fit(scenes(3))
    with pytest.raises(ValueError, match="task='classification'"):
        GTTA(classifier(), "segmentation").fit(scenes(3))


def test_what_is_matched_by_position_needs_a_loader_in_order():
    X, y = with_marks(30, 1)
    tta, loader = (
        GTTA(classifier(), "classification").fit(scenes(3)),
        DataLoader(X, 8, shuffle=True),
    )
    for call in (tta.tune, tta.evaluate):
        with pytest.raises(ValueError, match="shuffles, so y"):
            call(loader, y)
    with pytest.raises(TypeError, match="Pass a DataLoader"):
        tta.tune(TensorDataset(X, y))
    in_order = (
        tta.evaluate(DataLoader(X, 8), y),
        tta.evaluate(DataLoader(list(zip(X, y, strict=True)), 8, collate_fn=list)),
    )
    assert all(
        report.scores["accuracy"] == tta.evaluate(X, y).scores["accuracy"] for report in in_order
    )


def test_a_segmenter_that_gives_labels_keeps_its_numbers_even_a_rare_one():
    def model(X):
        labels = np.where(X[:, 0] > 0.5, 5, 1)
        labels[:, 40, 40] = 300
        return labels

    X = scenes(3, 96).numpy()
    tta = GTTA(model, "segmentation", views=views.Plain()).fit(X)
    np.testing.assert_array_equal(tta.predict(X).value, model(X))
    assert tta.evaluate(X, model(X)).scores["IoU"]["tta"] == 1


def test_a_list_may_not_mix_logits_and_probabilities():
    models = [classifier(), torch.nn.Sequential(classifier(), torch.nn.Softmax(1))]
    with pytest.raises(ValueError, match="Make them alike"):
        GTTA(models, "classification").fit(scenes(20))


@pytest.mark.parametrize("labelled", [True, False])
def test_too_few_images_leave_an_earlier_plan_alone(labelled):
    X, y = with_marks(40, 1)
    tta = GTTA(classifier(), "classification").tune(X, y)
    plan = tta.plan_
    assert "too few" in str(tta.tune(X[:5], y[:5] if labelled else None).report_)
    assert tta.plan_ is plan


def test_another_number_type_and_gaps_are_refused():
    X = scenes(3)
    as_bytes, tta = (X * 255).byte(), GTTA(lambda X: brightness(X.float()), "regression")
    for fitted, given in ((X, as_bytes), (as_bytes, X)):
        with pytest.raises(TypeError, match="the plan was made for"):
            tta.fit(fitted).predict(given)
    X[2, 0, 1, 1] = np.nan
    with pytest.raises(ValueError, match=r"Input 2 .* NaN"):
        tta.fit(X[:2]).predict(X)


def test_a_module_that_takes_bytes_gets_bytes():
    module, X, seen = torch.nn.Sequential(classifier()), (scenes(3) * 255).byte(), set()
    module.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].dtype) or inputs[0] / 255)
    GTTA(module, "classification").fit(X).predict(X)
    assert seen == {torch.uint8}


def test_a_volumes_tile_follows_the_users_axes(record):
    model, X = record(identity), torch.rand(1, 1, 12, 12, 6)
    task = Segmentation(multilabel=True, output="probabilities", tile=(8, 7, 4))
    np.testing.assert_array_equal(GTTA(model, task, views=views.Plain()).fit(X).predict(X).mean, X)
    assert {call.shape[2:] for call in model.calls} == {(8, 7, 4)}
    with pytest.raises(ValueError, match="tile has 3 lengths"):
        GTTA(model, task).fit(scenes(2))


def test_smaller_maps_are_enlarged_wherever_their_classes_lie():
    X = scenes(2)
    first, last = (
        GTTA(model, "segmentation", output="logits").fit(X).predict(X).mean
        for model in (lambda X: X[:, :2, ::2, ::2], lambda X: X[:, :2, ::2, ::2].movedim(1, -1))
    )
    assert first.shape == (2, 2, 24, 24)
    np.testing.assert_allclose(first, last, atol=1e-6)
