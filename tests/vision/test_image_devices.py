"""Precision, devices, memory, and the plan as a module."""

import copy
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pictures import as_saved, classifier, scenes, segmenter, with_marks, with_masks

from gtta import GTTA, Classification, Segmentation, views
from gtta.vision.alignment import route_of

CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_a_plan_moves_to_another_device_and_precision(tmp_path, device, precision):
    X, y = with_masks(40, 1)
    X = as_saved(0.3 * X + 0.1)
    tta = GTTA(segmenter(), "segmentation").fit(with_masks(60, 0)[0]).tune(X, y)
    assert "Restore" in str(tta.report_)
    tta.save(tmp_path / "plan")
    moved = GTTA.load(tmp_path / "plan", copy.deepcopy(segmenter()).to(device, precision))
    mean = moved.predict(X).mean
    assert mean.dtype == np.float32
    assert np.abs(mean - tta.predict(X).mean).mean() < 0.01


def test_no_view_mixes_devices():
    """The meta device holds no numbers, so any step that needs the host fails on it."""
    from gtta.core.data import Values

    chosen = [views.Subspace(patch=4), views.Subspace(), views.Sharpen(), views.Contrast()]
    chosen += [views.Chain(views.Turn(), views.Shift(), views.Scale(0.8), views.Flip())]
    plan = GTTA(segmenter(), "segmentation", views=chosen).fit(scenes(20)).plan_
    for view in chosen:
        candidates = view.sampler(plan.statistics, 0)(Values(scenes(2).to("meta")), range(1))
        assert route_of(view, (24, 24), 0, 0).undo(candidates[0]).is_meta


def test_the_batch_shrinks_when_memory_runs_out():
    sizes = []

    def model(X):
        sizes.append(len(X))
        if len(X) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return classifier()(X).detach()

    X, y = with_marks(60, 1)
    tight, roomy = (GTTA(m, "classification").tune(X, y) for m in (model, classifier()))
    np.testing.assert_allclose(tight.predict(X).mean, roomy.predict(X).mean, atol=1e-3)
    sizes.clear()
    tight.predict(X)
    assert 1 < max(sizes) <= 5


class Wrapped(torch.nn.Module):
    def __init__(self, net, wrap):
        super().__init__()
        self.net, self.wrap = net, wrap

    def forward(self, X):
        return self.wrap(self.net(X))


@pytest.mark.parametrize(
    ("net", "task", "wrap", "read"),
    [
        (classifier, "classification", lambda x: x, lambda x: x.softmax(1)),
        (classifier, "classification", lambda x: x.softmax(1), lambda x: x),
        (classifier, "classification", lambda x: x[:, 1], torch.sigmoid),
        (classifier, "classification", lambda x: (x[:, 1:], None), lambda x: x[0].sigmoid()),
        (classifier, Classification(multilabel=True), lambda x: x, torch.sigmoid),
        (segmenter, Segmentation(), lambda x: {"out": x}, lambda x: x["out"].softmax(1)),
        (segmenter, Segmentation(), lambda x: x[:, 1:], torch.sigmoid),
    ],
)
def test_as_module_answers_in_the_models_own_form(net, task, wrap, read):
    model, X = Wrapped(net(), wrap).eval(), scenes(4)
    module = GTTA(model, task, views=views.Flip()).fit(X).as_module().eval()
    with torch.no_grad():
        plain, flipped = read(model(X)), read(model(X.flip(-1)))
    expected = (plain + (flipped.flip(-1) if plain.ndim == 4 else flipped)) / 2
    torch.testing.assert_close(read(module(X)), expected)
    assert list(module.parameters()) == list(model.parameters())


def test_as_module_keeps_labels_and_named_outputs():
    X, Named = scenes(6), namedtuple("Named", ["logits", "aux"])
    labels = Wrapped(torch.nn.Identity(), lambda x: x.argmax(1))
    module = GTTA(labels, "segmentation", views=views.Plain()).fit(X).as_module()
    assert torch.equal(module(X), labels(X))
    for wrap in (lambda x: Named(x, None), lambda x: SimpleNamespace(logits=x)):
        module = GTTA(Wrapped(classifier(), wrap), "classification").fit(X).as_module()
        assert module(X).logits.shape == (6, 2)
