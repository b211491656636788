"""Restore finds each kind of damage, undoes it, and leaves clean images alone."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pictures import as_saved, classifier, scenes, with_marks
from sklearn.datasets import load_sample_images

from gtta import GTTA, views
from gtta.vision.restoration.damage import Damage
from gtta.vision.restoration.reference import Reference
from gtta.vision.restoration.spectra import Measures

DAMAGES = {
    "blur": lambda X: F.avg_pool2d(F.pad(X, (2, 2, 0, 0), "replicate"), (1, 5), 1),
    "noise": lambda X: X + 0.08 * torch.randn(X.shape, generator=torch.Generator().manual_seed(0)),
    "colour": lambda X: 0.3 * X + torch.tensor([0.05, 0.4, 0.3])[:, None, None],
}
RESTORE = views.Restore(cautious=False)


def restorer(view=RESTORE):
    """Its prediction is the restored image."""
    return GTTA(lambda X: X, "regression", views=view)


def restored(tta, X):
    plan = tta.plan_
    batch = next(plan.schema.open(X, tta.planner.ensemble.input_spec).batches(len(X)))
    return tta.planner.views[0].sampler(plan.statistics, 0)(batch, range(1))[0]


def distance(a, b):
    return float((a - b)[..., 4:-4, 4:-4].square().mean())


@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize("kind", DAMAGES)
def test_damage_is_named_and_mostly_undone(kind, scale):
    clean = scenes(60, 32, seed=1)
    damaged = as_saved(DAMAGES[kind](clean)) * scale
    tta = restorer().fit(scenes(100, 32) * scale).tune(damaged[:40])
    ((name, share),) = RESTORE.findings(tta.plan_.statistics)
    assert name.endswith(kind) and share > 0.95  # murk also makes 8-bit rounding count as noise
    after = restored(tta, damaged[40:]) / scale
    assert distance(after, clean[40:]) < 0.45 * distance(damaged[40:] / scale, clean[40:])
    assert torch.equal(restored(tta, clean * scale), clean * scale)


@pytest.mark.parametrize("seed", range(1, 6))
def test_clean_images_show_no_damage(seed):
    tta = restorer().fit(scenes(100)).tune(scenes(20 * seed, seed=seed))
    assert RESTORE.findings(tta.plan_.statistics) == []


def test_a_mixed_folder_gets_a_repair_for_each_kind():
    clean = scenes(160, 32, seed=1)
    mixed = clean.clone()
    for start, damage in enumerate(DAMAGES.values()):
        mixed[start::4] = as_saved(damage(clean[start::4]))
    after = restored(restorer().fit(scenes(100, 32)).tune(mixed[:100]), mixed[100:])
    for start in range(3):
        rows = np.s_[100 + start :: 4]
        assert distance(after[start::4], clean[rows]) < 0.5 * distance(mixed[rows], clean[rows])
    assert torch.equal(after[3::4], clean[103::4])


@pytest.mark.parametrize("labels", [True, False])
def test_tuning_wins_back_what_murk_cost(labels):
    (X_val, y_val), (X, y) = with_marks(100, 1), with_marks(200, 2)
    X_val, murky = (as_saved(DAMAGES["colour"](images)) for images in (X_val, X))
    tta = GTTA(classifier(), "classification").fit(with_marks(300, 0)[0])
    report = tta.tune(X_val, y_val if labels else None).evaluate(murky, y)
    accuracy = report.scores["accuracy"]
    assert "colour in 100%" in str(tta.report_)
    assert accuracy["tta"] > 0.85
    assert report.change.estimate < -0.5
    assert tta.evaluate(X, y).scores["accuracy"]["tta"] > 0.85


def test_photos_need_no_training_images():
    photos = torch.tensor(np.array(load_sample_images().images)).permute(0, 3, 1, 2) / 255
    crops = F.avg_pool2d(photos, 2).unfold(2, 64, 48).unfold(3, 64, 48)
    clean = as_saved(crops.permute(0, 2, 3, 1, 4, 5).reshape(-1, 3, 64, 64))
    noisy = as_saved(DAMAGES["noise"](clean))
    # These show only two scenes, whose colours must not be taken for damage.
    tta = GTTA(lambda X: X.mean((1, 2, 3)).sign(), "regression", views=RESTORE).tune(noisy)
    after = restored(tta, noisy)
    assert distance(after, clean) < 0.6 * distance(noisy, clean)


def test_own_reference_images_outlive_saving(tmp_path):
    clean = scenes(40, seed=1)[:, :1]
    murky = as_saved(0.3 * clean + 0.5)
    tta = restorer(views.Restore(reference=scenes(50)[:, :1], cautious=False)).tune(murky)
    tta.save(tmp_path / "plan")
    again = GTTA.load(tmp_path / "plan", tta.model).tune(murky)
    assert distance(restored(again, murky), clean) < 0.2 * distance(murky, clean)
    with pytest.raises(ValueError, match="reference=clean_images"):
        restorer(views.Restore(reference="photos")).tune(murky)
    with pytest.raises(ValueError, match="10 reference images"):
        restorer(views.Restore(reference=clean[:3])).tune(murky)


def test_a_volume_is_restored_slice_by_slice():
    clean = scenes(240, 24, seed=1).unflatten(0, (80, 3))[:, :, :1].transpose(1, 2)
    blurred = as_saved(DAMAGES["blur"](clean[40:, 0]))[:, None]
    after = restored(restorer().fit(clean[:40]).tune(blurred), blurred)
    assert distance(after, clean[40:]) < 0.5 * distance(blurred, clean[40:])


def test_murk_is_undone_even_where_it_makes_the_model_erratic():
    def erratic(X):
        return torch.where(X.std((1, 2, 3)) < 0.06, torch.sin(1e4 * X.mean((1, 2, 3))), 0.0)

    tta = GTTA(erratic, "regression").fit(scenes(100))
    assert "colour in 100%" in str(
        tta.tune(as_saved(DAMAGES["colour"](scenes(30, seed=1)))).report_
    )


def test_the_report_names_damage_that_was_left():
    """This model's outputs differ by noise alone, so removing it only makes them alike."""
    tta = GTTA(lambda X: X.diff(dim=3)[:, 0, 5, 5:9], "regression").fit(scenes(100, 32))
    assert "Found" not in str(tta.tune(scenes(60, 32, seed=1)).report_)
    noisy = as_saved(DAMAGES["noise"](scenes(60, 32, seed=1)))
    assert tta.tune(noisy).report_.notes[-1].startswith("Found noise in 100% of the images, but")


def two_kinds(count, pale, seed):
    """Dark grey scenes, and a few pale violet ones, as from two kinds of microscope."""
    X = scenes(count, 32, seed) - 0.5
    X[pale:] = 0.15 + 0.3 * X[pale:].mean(1, keepdim=True)
    X[:pale] = 0.6 * X[:pale] + torch.tensor([0.75, 0.6, 0.8])[:, None, None]
    return as_saved(X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "known"), [("blur", 20), ("noise", 20), ("colour", 20), ("blur", 3), ("noise", 3)]
)
def test_each_kind_of_image_gets_its_own_colours_back(kind, known, seed):
    reference = Reference.of(Measures.of(two_kinds(140, known, seed)))
    for clean in two_kinds(40, 20, seed + 3).split(20):
        damage = Damage.of(Measures.of(as_saved(DAMAGES[kind](clean))), reference)
        assert damage.clean_colour == pytest.approx(clean.mean((0, 2, 3)).numpy(), abs=0.05)
