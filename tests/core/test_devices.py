"""On a device, results are the host's, and neither waits nor uploads grow with the views.

Each test runs on a simulated one, and under `make gpu-check` on CUDA.
"""

from copy import deepcopy

import numpy as np
import pytest
import torch
import untrained
from devices import Cuda, Detector, Simulated
from pictures import as_bytes, as_saved, classifier, scenes, segmenter, with_marks, with_masks
from scipy import ndimage
from torch import nn

from gtta import GTTA, Classification, Regression, SegCount, Segmentation, Speech, views
from gtta.core.plan import Mixture, Step

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
MOVES = [
    views.Chain(views.Sharpen(), views.Scale(0.8 + k / 10), *[views.Flip()] * (k % 2))
    for k in range(7)
]


@pytest.fixture(params=[Simulated, pytest.param(Cuda, marks=[pytest.mark.cuda, NO_GPU])])
def device(request, monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    return request.param()


class Then(nn.Module):
    def __init__(self, network, last):
        super().__init__()
        self.network, self.last = network, last

    def forward(self, X):
        return self.last(self.network(X))


def traffic(device, action):
    """Of a second call, since constants cross only once."""
    action()
    if device.counts is None:
        return None
    device.counts.clear()
    action()
    return +device.counts


def check_traffic(device, few, many):
    counts = traffic(device, few)
    assert traffic(device, many) == counts
    assert device.counts is None or counts["waits"] > 0


def test_the_simulated_device_is_as_strict_as_a_real_one():
    with Simulated() as device:
        there = torch.ones(3).to("mps")
        for mixed in (lambda: there + torch.ones(3), lambda: there * np.ones(3), there.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mixed()
        assert there[np.arange(2)].sum() and there.cpu().device.type == "cpu"
    assert +device.counts == {"uploads": 2, "waits": 2}


CASES = {
    "logits": (classifier, "classification"),
    "probabilities": (lambda: Then(classifier(), lambda x: x.softmax(1)), "classification"),
    "vote": (classifier, Classification(combine="vote")),
    "median": (classifier, Regression(combine="median")),
    "masks": (segmenter, "segmentation"),
    "labels": (lambda: Then(segmenter(), lambda x: x.argmax(1)), "segmentation"),
    "tiles": (segmenter, Segmentation(tile=16)),
    "maps": (segmenter, "regression"),
    "boxes": (Detector, "detection"),
}


@pytest.mark.parametrize("case", CASES)
def test_images(device, case):
    (network, task), X = CASES[case], scenes(6)
    expected = GTTA(network(), task, views=MOVES).fit(X).predict(X).mean
    model = device.put(deepcopy(network()))
    with device:
        few, many = (GTTA(model, task, views=own).fit(X) for own in (MOVES[:2], MOVES))
        found = many.predict(X).mean
        check_traffic(device, lambda: few.predict(X), lambda: many.predict(X))
    assert np.abs(np.concatenate(found) - np.concatenate(expected)).mean() < 1e-3


def test_temperatures_and_early_exits(device):
    X, model = with_marks(30, 1)[0], device.put(deepcopy(classifier()))

    def planned(model, count):
        tta = GTTA(model, "classification").inspect(X)
        steps = (
            Step(view, 1 / count, 2 + n) for n, view in enumerate([views.Plain(), *MOVES][:count])
        )
        vars(tta.plan_)["mixture"] = Mixture(tuple(steps), exits=((1, 0.9),))
        return tta

    expected = planned(classifier(), 8).predict(X)
    assert set(expected.passes) == {1, 8}
    with device:
        few, many = planned(model, 2), planned(model, 8)
        np.testing.assert_allclose(many.predict(X).mean, expected.mean, atol=1e-3)
        check_traffic(device, lambda: few.predict(X), lambda: many.predict(X))


def test_restore_and_tuning(device):
    clean, (X, y) = with_masks(60, 0)[0], with_masks(40, 1)
    X = as_saved(0.3 * X + 0.1 + 0.03 * torch.randn(X.shape, generator=torch.manual_seed(0)))
    expected = GTTA(segmenter(), "segmentation").fit(clean).tune(X, y)
    model, chains = (
        device.put(deepcopy(segmenter())),
        [views.Chain(views.Restore(), x) for x in MOVES],
    )
    with device:
        tta = GTTA(model, "segmentation").fit(clean).tune(X, y)
        assert "Restores" in str(tta.report_)
        assert tta.report_.change.after == pytest.approx(expected.report_.change.after, rel=0.02)
        few, many = (
            GTTA(model, "segmentation", views=x).fit(clean).tune(X) for x in (chains[:2], chains)
        )
        check_traffic(device, lambda: few.predict(X), lambda: many.predict(X))


def test_a_function_on_a_table_gets_tensors_there(device, tmp_path):
    X, weights = torch.randn(60, 3, generator=torch.manual_seed(0)), torch.tensor([1.0, 2, 3])
    expected = GTTA(lambda X: (X @ weights).sin(), "regression").fit(X).predict(X).value
    with device:
        there, moved = X.to(device.name), weights.to(device.name)
        tta = GTTA(lambda X: (X @ moved).sin(), "regression").fit(there)
        tta.save(tmp_path / "plan")
        found = GTTA.load(tmp_path / "plan", tta.model).predict(there).value
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_whisper_hears_all_views_in_one_call(device, rng):
    X = [
        (rng.normal(0, 0.1, 12_000) * np.sin(np.arange(12_000) / 500)).astype("f") for _ in range(2)
    ]
    speeds, calls = [views.Plain(), *(views.Speed(0.9 + k / 30) for k in range(5))], []
    model, task = untrained.whisper(16, 1, 3, 8), Speech(beams=1)
    expected = GTTA(model, task, views=speeds).inspect().predict(X)
    device.put(model.model).model.encoder.register_forward_hook(
        lambda *x: calls.append(len(x[1][0]))
    )
    with device:
        few, many = (GTTA(model, task, views=own).inspect() for own in (speeds[:2], speeds))
        assert many.predict(X).value == expected.value and all(expected.value)
        assert calls[-1] == 12
        check_traffic(device, lambda: few.predict(X), lambda: many.predict(X))


def test_a_counter_trains_and_counts(device):
    images, masks = with_masks(12, 0, 32)
    X, ids = list(map(as_bytes, images)), [ndimage.label(mask)[0] for mask in masks]
    network = device.put(nn.Sequential(nn.Conv2d(3, 1, 3, padding=1), nn.BatchNorm2d(1)))
    with device:
        counter = SegCount(network, steps=3, device=device.name).fit(X, ids)
        assert counter.network_[0].weight.device.type == device.name
        alone = GTTA(counter, budget=1).inspect().predict(X).value
        assert alone.tolist() == counter.predict(X).tolist()
        few, many = (GTTA(counter, budget=count).inspect() for count in (2, 8))
        check_traffic(device, lambda: few.predict(X[:2]), lambda: many.predict(X[:2]))


def test_a_student_trains(device):
    (X, y), start = with_marks(80, 1), classifier(sided=True)
    options = {"labelled": (X[:9], y[:9]), "epochs": 8, "rate": 0.02}
    with device:
        tta = GTTA(
            device.put(deepcopy(start)), "classification", views=[views.Flip(), views.Shift()]
        )
        student = tta.fit(X).distill(X, **options)
        assert student[0].weight.device.type == device.name
    assert tta.distill_report_.nearness < 0.8
