"""Tuning and evaluating on images, masks and volumes."""

import copy
import re

import numpy as np
import pytest
import torch
from monai.data import DataLoader as MonaiLoader
from monai.data import Dataset
from monai.networks.nets import UNet
from monai.transforms import EnsureTyped
from pictures import classifier, scenes, segmenter, with_marks, with_masks
from sklearn import metrics
from torch.utils.data import DataLoader, TensorDataset

from gtta import GTTA, Segmentation, views
from gtta.vision import batches as frames


@pytest.fixture(scope="module")
def tuned_segmenter():
    return GTTA(segmenter(), Segmentation(ignore=255)).tune(*with_masks(30, 1))


def test_tuning_helps_a_classifier_and_lets_easy_images_leave_early():
    tta = GTTA(classifier(), "classification").fit(with_marks(100, 0)[0]).tune(*with_marks(400, 1))
    X, y = with_marks(600, 2)
    report, passes = tta.evaluate(X, y), tta.predict(X).passes
    assert report.change.gain > 0.01
    assert (passes <= 2).mean() > 0.3
    assert passes.min() == 1 < passes.max() <= 8
    assert tta.report_.inputs == 400 - 128  # those that chose the views do not judge them


@pytest.mark.parametrize(("cap", "labelled"), [(None, True), (900, True), (500, False)])
def test_the_cost_is_stated_first_and_kept(record, capsys, cap, labelled):
    model, (X, y) = record(lambda X: classifier()(X).detach()), with_marks(150, 1)
    tta = GTTA(model, "classification").fit(with_marks(50, 0)[0])
    calls = model.during(lambda: tta.tune(X * 0.4, y if labelled else None, max_passes=cap))
    stated = int(re.search(r"at most ([\d,]+) passes", capsys.readouterr().err)[1].replace(",", ""))
    assert stated / 4 < sum(map(len, calls)) <= stated <= (cap or np.inf)
    with pytest.raises(ValueError, match="max_passes must be a whole number from"):
        tta.tune(X, y, max_passes=10)


def test_tuning_helps_a_segmenter_and_survives_saving(tuned_segmenter, tmp_path):
    X, y = with_masks(20, 2, size=32)
    report = tuned_segmenter.evaluate(X, y, metric="iou")
    assert report.verdict == "helps"
    assert report.scores["IoU"]["tta"] > report.scores["IoU"]["plain"] + 0.02
    tuned_segmenter.save(tmp_path / "plan")
    loaded = GTTA.load(tmp_path / "plan", segmenter())
    np.testing.assert_array_equal(loaded.predict(X).mean, tuned_segmenter.predict(X).mean)
    other = copy.deepcopy(segmenter())
    other[0].weight.data.neg_()
    with pytest.raises(ValueError, match="another model"):
        GTTA.load(tmp_path / "plan", other)


def test_mask_metrics_match_scikit_learn_and_skip_ignored_pixels(tuned_segmenter):
    X, y = with_masks(6, 3)
    y[:, :5], y[5] = 255, 255
    report, prediction = tuned_segmenter.evaluate(X, y), tuned_segmenter.predict(X)
    true, chosen, soft = (
        np.array(x[:5, 5:]) for x in (y.numpy(), prediction.value, prediction.mean[:, 1])
    )
    precision, recall, _ = metrics.precision_recall_curve(true.ravel(), soft.ravel())
    expected = {
        "IoU": metrics.jaccard_score(true.ravel(), chosen.ravel()),
        "F-measure": metrics.f1_score(true.ravel(), chosen.ravel()),
        "precision": metrics.precision_score(true.ravel(), chosen.ravel()),
        "recall": metrics.recall_score(true.ravel(), chosen.ravel()),
        "squared loss": metrics.brier_score_loss(true.ravel(), soft.ravel()),
    }
    assert {name: report.scores[name]["tta"] for name in expected} == pytest.approx(expected, 1e-5)
    best = (2 * precision * recall / (precision + recall)).max()
    assert report.scores["F-measure at the best threshold"]["tta"] == pytest.approx(best, abs=5e-3)
    dice = [metrics.f1_score(t.ravel(), c.ravel()) for t, c in zip(true, chosen, strict=True)]
    np.testing.assert_allclose(report.cases["Dice for each case"]["tta"], dice)
    np.testing.assert_allclose(report.to_dict()["dice_by_case"]["tta"], dice)
    own = tuned_segmenter.evaluate(X, y, metric=metrics.f1_score)
    assert own.scores["f1_score"]["tta"] == pytest.approx(np.mean(dice))


def test_masks_in_each_usual_form_read_alike():
    (X, y), tta = with_masks(4, 3), GTTA(segmenter(), "segmentation").fit(scenes(3))
    one_hot = torch.stack([1 - y, y], 1)
    forms = [y, y[:, None].float(), y.bool(), (255 * y).byte().numpy(), one_hot, list(y)]
    assert len({tta.evaluate(X, form).scores["IoU"]["tta"] for form in forms}) == 1
    one_hot[..., :5], y_ignored = 0, y.index_fill(-1, torch.arange(5), 255)
    ignoring = GTTA(segmenter(), Segmentation(ignore=255)).fit(scenes(3))
    assert tta.evaluate(X, one_hot).scores == ignoring.evaluate(X, y_ignored).scores
    with pytest.raises(ValueError, match="do not ignore 255"):
        ignoring.tune(X, 255 * y)
    with pytest.raises(ValueError, match=r"holds 7.*ignore="):
        tta.evaluate(X, 7 * y)
    with pytest.raises(ValueError, match=r"input 0 has shape \(24, 20\)"):
        tta.evaluate(X, y[..., :20])
    with pytest.raises(ValueError, match="4 inputs but 3 labels"):
        tta.evaluate(X, y[:3])


def test_a_channels_last_segmenter_gives_the_same_result():
    def keras_like(X):
        return segmenter()(torch.tensor(X).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).detach().numpy()

    X, y = with_masks(30, 1)
    last = X.permute(0, 2, 3, 1).numpy()
    expected = GTTA(segmenter(), "segmentation").tune(X, y).predict(X).mean
    found = GTTA(keras_like, "segmentation").tune(last, y[..., None]).predict(last).mean
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_shuffled_loader_keeps_labels_with_images_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(frames, "_HELD_IMAGES", 60)
    X, y = with_marks(200, 1)
    loader = DataLoader(TensorDataset(X, y), 16, shuffle=True)
    tta = GTTA(classifier(), "classification").tune(loader)
    assert tta.report_.inputs == 36
    assert tta.report_.scores["accuracy"]["plain"] > 0.7
    expected = tta.evaluate(X, y).scores["log loss"]
    assert tta.evaluate(loader).scores["log loss"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ValueError, match="memorised"):
        tta.fit(loader).tune(X[:50], y[:50])


def test_a_monai_network_and_loader_on_volumes():
    torch.manual_seed(0)
    net, shapes = UNet(3, 1, 2, (4, 8), (2,)), set()
    volumes = torch.nn.functional.interpolate(
        torch.rand(24, 1, 5, 5, 3), (20, 20, 6), mode="trilinear"
    )
    optimiser = torch.optim.Adam(net.parameters(), 0.03)
    for batch in [*volumes.split(6)] * 6:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(batch), (batch[:, 0] > 0.5).long()).backward()
        optimiser.step()
    cases = [{"image": volume, "label": volume > 0.5} for volume in volumes]
    loader = MonaiLoader(Dataset(cases, EnsureTyped(["image", "label"])), batch_size=5)
    net.register_forward_pre_hook(lambda net, inputs: shapes.add(inputs[0].shape[1:]))
    turned = GTTA(net, "segmentation", views=[views.Turn(), views.Flip("depth")]).fit(loader)
    with torch.no_grad():
        passes = (
            net(volumes),
            net(volumes.rot90(1, (2, 3))).rot90(-1, (2, 3)),
            net(volumes.flip(4)).flip(4),
        )
    expected = torch.stack(passes).softmax(2).mean(0)
    np.testing.assert_allclose(turned.predict(loader).mean, expected, atol=1e-5)
    assert shapes == {(1, 20, 20, 6)}
    report = GTTA(net, "segmentation").tune(loader).evaluate(loader, metric="dice")
    assert report.verdict == "helps"
    assert report.cases["Dice for each case"]["tta"].shape == (24,)
