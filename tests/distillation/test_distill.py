import json
import subprocess
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from pictures import as_bytes, as_saved, classifier, segmenter, with_marks, with_masks
from PIL import Image
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from gtta import GTTA, Classification, Regression, Segmentation, load_model, views
from gtta.core.errors import GTTAWarning
from gtta.core.reducers import Outcome
from gtta.models import training

NOISE = views.Feature(0.3, n=8)
TREES = {"n_estimators": 12, "learning_rate": 0.9, "n_jobs": 1}
LIGHTGBM = TREES | {"min_child_samples": 2, "verbose": -1}


def lightgbm_booster(X, y, **settings):
    own = {"learning_rate": 0.9, "min_data_in_leaf": 2, "verbose": -1, "num_threads": 1}
    return lightgbm.train(own | settings, lightgbm.Dataset(X, y), 12)


def xgboost_booster(X, y, **settings):
    return xgboost.train({"eta": 0.9, "nthread": 1} | settings, xgboost.DMatrix(X, y), 12)


REGRESSORS = {
    "tree": DecisionTreeRegressor(random_state=0).fit,
    "without weights": make_pipeline(StandardScaler(), KNeighborsRegressor(1)).fit,
    "changed targets": TransformedTargetRegressor(
        make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)),
        transformer=StandardScaler(),
    ).fit,
    "lightgbm": lightgbm.LGBMRegressor(**LIGHTGBM).fit,
    "xgboost": xgboost.XGBRegressor(**TREES).fit,
    "catboost": catboost.CatBoostRegressor(
        60, 1.0, verbose=0, allow_writing_files=False, thread_count=1
    ).fit,
    "lightgbm booster": lightgbm_booster,
    "xgboost booster": xgboost_booster,
}
CLASSIFIERS = {
    "tree": DecisionTreeClassifier(random_state=0, class_weight="balanced").fit,
    "lightgbm": lightgbm.LGBMClassifier(**LIGHTGBM).fit,
    "xgboost": xgboost.XGBClassifier(**TREES).fit,
    "lightgbm booster": lambda X, y: lightgbm_booster(X, y, objective="multiclass", num_class=3),
    "xgboost booster": lambda X, y: xgboost_booster(X, y, objective="multi:softprob", num_class=3),
}


def loss(model, X, y, task=None):
    return GTTA(model, task, budget=1).inspect(X).evaluate(X, y).scores["squared loss"]["plain"]


@pytest.mark.parametrize(
    ("data", "name"),
    [*(("regression", name) for name in REGRESSORS), *(("classification", x) for x in CLASSIFIERS)],
)
def test_a_student_of_the_same_kind_keeps_gain(request, data, name):
    train, validation, test = request.getfixturevalue(data)
    model = (REGRESSORS if data == "regression" else CLASSIFIERS)[name](*train)
    before, tta = loss(model, *test), GTTA(model, views=NOISE).fit(train[0])
    student = tta.distill(validation[0], labelled=train, validation=validation)
    assert type(student) is type(model)
    assert loss(student, *test) < 0.97 * before
    assert loss(model, *test) == before
    assert list(tta.distill_report_.scores["squared loss"]) == ["plain", "tta", "student"]
    assert "original       teacher       student" in str(tta.distill_report_)


def test_a_pipeline_on_text_and_gaps_keeps_its_labels(houses, pipeline_frame):
    X, y = (
        pipeline_frame(houses[0].to_dict("list")),
        np.where(houses[1] > np.median(houses[1]), "dear", "cheap"),
    )
    encode = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    search = GridSearchCV(make_pipeline(encode, DecisionTreeClassifier(random_state=0)), {}, cv=2)
    model = FrozenEstimator(search.fit(X[:300], y[:300]))
    tta = GTTA(model, views=NOISE).fit(X[:300])
    student = tta.distill(X[300:600], labelled=(X[:300], y[:300]))
    assert student.classes_.tolist() == ["cheap", "dear"]
    assert loss(student, X[600:], y[600:]) < loss(model, X[600:], y[600:])
    assert tta.distill_report_.nearness < 1


def test_early_stopping_and_declared_categories_carry_over(houses):
    X, y = houses[0].drop(columns="city").rename(columns={"lot area": "lot"}), houses[1]
    model = lightgbm.LGBMRegressor(**LIGHTGBM | {"n_estimators": 500}, early_stopping_rounds=3)
    model.fit(X[:300], y[:300], eval_X=X[600:], eval_y=y[600:], categorical_feature=["store"])
    student = (
        GTTA(model, views=NOISE)
        .fit(X[:300])
        .distill(X[300:600], labelled=(X[:300], y[:300]), validation=(X[600:], y[600:]))
    )
    assert student.n_estimators_ == 2 * model.best_iteration_
    assert "declared" in GTTA(student).fit(X).report_.to_dict()["left_alone"]["store"]


def test_a_boosters_student_does_not_blow_up_on_rare_classes():
    X, y = make_classification(
        2400, 8, n_informative=5, n_classes=4, weights=[0.93, 0.05, 0.017], flip_y=0, random_state=0
    )
    model = lightgbm.LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1).fit(X[:600], y[:600])
    tta = GTTA(model, views=views.Feature(0.2, n=4)).fit(X[:600])
    student = tta.distill(X[600:640], labelled=(X[:600], y[:600]))
    assert np.abs(student.predict(X, raw_score=True)).max() < 20


@pytest.mark.parametrize("data", ["regression", "classification"])
def test_an_mlp_goes_on_from_its_own_weights(request, data):
    train, validation, test = request.getfixturevalue(data)
    kind = MLPRegressor if data == "regression" else MLPClassifier
    model = kind(hidden_layer_sizes=16, learning_rate_init=0.01, early_stopping=True)
    model.set_params(random_state=0).fit(*train)
    before = deepcopy(model.coefs_)
    tta = GTTA(model, views=views.Clip(0.15)).fit(train[0])
    student = tta.distill(validation[0], labelled=train)
    assert student.get_params() == model.get_params()
    assert np.array_equal(model.coefs_[0], before[0])
    assert 0.8 < np.corrcoef(student.coefs_[0].ravel(), before[0].ravel())[0, 1] < 0.9999
    assert loss(student, *test) < 1.1 * max(
        loss(model, *test), tta.evaluate(*test).scores["squared loss"]["tta"]
    )


def test_targets_with_a_large_mean_keep_their_digits(regression):
    (X, y), _, test = regression
    model = KNeighborsRegressor(1).fit(X, y + 1.7e9)
    student = GTTA(model, views=NOISE).fit(X).distill(X[:49], labelled=(X, y + 1.7e9))
    assert loss(student, test[0], test[1] + 1.7e9) < loss(model, test[0], test[1] + 1.7e9)


def test_a_student_that_cannot_be_saved_keeps_its_job(regression, tree, record, tmp_path):
    X, model = regression[0][0], record(tree.predict)
    tta = GTTA(model, "regression", views=NOISE).fit(X)
    options = {"student": KNeighborsRegressor(), "folder": tmp_path / "job"}
    with pytest.raises(OSError):
        tta.distill(X[:40], out=tmp_path / "missing" / "student.skops", **options)
    model.calls.clear()
    student = tta.distill(X[:40], out=tmp_path / "student.skops", **options)
    assert sum(map(len, model.calls)) < 40 * (NOISE.n + 2)  # the check, and no teacher's pass
    assert np.array_equal(load_model(tmp_path / "student.skops").predict(X), student.predict(X))


def test_a_pipelines_fitted_steps_stay(classification):
    (X, y), validation, _ = classification
    model = make_pipeline(SelectKBest(k=3), DecisionTreeClassifier(random_state=0)).fit(X, y)
    student = GTTA(model, views=NOISE).fit(X).distill(X, validation=validation)
    assert np.array_equal(student[0].scores_, model[0].scores_)
    assert student[1].tree_.node_count != model[1].tree_.node_count


def test_resampling_loses_no_rare_class(classification):
    (X, y), (X_new, y_new), _ = classification
    y = np.append(7, y[1:])
    model = KNeighborsClassifier(40).fit(X, y)
    student = GTTA(model, views=views.Feature(0.8)).fit(X).distill(X_new, student=model)
    assert student.classes_.tolist() == [0, 1, 2, 7]
    assert student.score(X_new[:50], y_new[:50]) > model.score(X_new[:50], y_new[:50]) - 0.1


@pytest.mark.parametrize("wrap", [MultiOutputClassifier, lambda tree: tree])
def test_several_targets(classification, wrap):
    (X, y), (X_new, y_new), _ = ((X, np.eye(3, dtype=int)[y]) for X, y in classification)
    model = wrap(DecisionTreeClassifier(random_state=0)).fit(X, y)
    student = GTTA(model, views=NOISE).fit(X).distill(X_new[:40], labelled=(X, y))
    assert loss(student, X_new, y_new) < 0.9 * loss(model, X_new, y_new)


def test_a_function_needs_a_student(regression, tree):
    (X, y), validation, test = regression
    tta = GTTA(lambda X: tree.predict(X), "regression", views=NOISE).fit(X)
    with pytest.raises(TypeError, match=r"cannot be trained.*student="):
        tta.distill(X)
    torch.manual_seed(0)
    for start in (
        KNeighborsRegressor(),
        nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 1)),
    ):
        student = tta.distill(validation[0], labelled=(X, y), validation=validation, student=start)
        assert type(student) is type(start)
        assert loss(student, *test, "regression") < loss(tree, *test)


@pytest.mark.parametrize("checked", [True, False])
def test_a_student_that_is_no_better_is_not_handed_out(regression, checked):
    train, validation, test = regression
    model = KNeighborsRegressor().fit(*train)
    tta = GTTA(model, views=views.Feature(3 if checked else 0.001, n=2)).fit(train[0])
    with pytest.warns(GTTAWarning, match="copy of the original"):
        student = tta.distill(test[0], validation=validation if checked else None)
    assert student is not model
    assert np.array_equal(student.predict(test[0]), model.predict(test[0]))
    assert tta.distill_report_.verdict == "refused"


def test_the_loss_is_the_papers_equation_1():
    task, soft = Classification(), np.array([[0.8, 0.2], [0.5, 0.5]])
    targets, weights = task.teach(
        Outcome(soft, np.array([[0.1, 0.1], [0.4, 0.4]]), *np.ones((2, 2)))
    )
    found = task.student_loss(torch.tensor([[0.6, 0.4], [0.9, 0.1]]), targets, weights, None)
    expected = -(0.9 * np.log([0.6, 0.4]) @ soft[0] + 0.6 * np.log([0.9, 0.1]) @ soft[1]) / 1.5
    assert float(found) == pytest.approx(expected)
    prices = Outcome(np.full(3, 180_000.0), np.array([0, 8000, 10**6]), *np.ones((2, 3)))
    assert Regression(spread=[80_000]).teach(prices)[1] == pytest.approx([1, 0.9, 0.05])


def murky(images):
    return as_saved(0.3 * images + torch.tensor([0.1, 0.3, 0.3])[:, None, None])


@cache
def restoring(dense):
    model, make = (segmenter(), with_masks) if dense else (classifier(), with_marks)
    tta = GTTA(model, "segmentation" if dense else "classification", budget=2)
    return tta.fit(make(100, 0)[0]).tune(murky(make(100, 1)[0])), make


@pytest.mark.parametrize("dense", [False, True])
def test_adaptation_needs_no_labels(dense):
    tta, make = restoring(dense)
    before, (X, y) = deepcopy(tta.model.state_dict()), make(96, 2)
    student = tta.distill(murky(X))
    assert loss(student, murky(X), y, tta.task) < 0.6 * loss(tta.model, murky(X), y, tta.task)
    assert all(torch.equal(x, before[name]) for name, x in tta.model.state_dict().items())
    assert not student.training


def test_loaders_masks_of_mixed_sizes_and_an_ignored_label():
    X, y = with_masks(24, 3)
    y[:, :4] = 255
    loader = DataLoader(TensorDataset(murky(X), y), 5, shuffle=True)
    tta = GTTA(segmenter(), Segmentation(ignore=255), views=[views.Shift(2, 2), views.Turn()]).fit(
        X
    )
    unlabelled = [*murky(with_masks(4, 4)[0]), *murky(with_masks(4, 5, 32)[0])[..., 4:]]
    tta.distill(unlabelled, labelled=loader, validation=loader, rate=0.05, epochs=30)
    assert tta.distill_report_.verdict == "helps"
    assert "Use the student" in tta.distill_report_.to_html()


def test_a_half_precision_model_stays_one():
    model, X = (
        deepcopy(classifier(sided=True)).bfloat16().train().requires_grad_(False),
        with_marks(20, 1)[0],
    )
    student = GTTA(model, "classification", views=views.Flip()).fit(X).distill(X, rate=0.05)
    assert (student[0].weight.dtype, student.training) == (torch.bfloat16, True)
    assert not student[0].weight.requires_grad
    assert not torch.equal(student[0].weight, model[0].weight)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("stage", ["teacher", "student"])
def test_an_interrupted_run_resumes_to_the_same_student(tmp_path, monkeypatch, stage, named):
    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    model = deepcopy(classifier(sided=True)).to(memory_format=torch.channels_last)
    (X, y), calls, stop = with_marks(200, 1), [], [None]

    def count(module, inputs):
        calls.append(("student" if torch.is_grad_enabled() else "teacher", len(inputs[0])))
        if done(stage) > (stop[0] or np.inf):
            raise KeyboardInterrupt

    def done(whose):
        return sum(size for who, size in calls if who == whose)

    def distill(X=X):
        calls.clear()
        folder = tmp_path / "job" if named else None
        return tta.distill(X, labelled=(X[:9], y[:9]), epochs=6, rate=0.02, folder=folder)

    tta = GTTA(model, "classification", views=[views.Flip(), views.Shift()]).fit(X)
    model.register_forward_pre_hook(count)
    expected, whole = distill(), done(stage)
    stop[0] = 0.7 * whole
    with pytest.raises(KeyboardInterrupt):
        distill()
    stop[0] = None
    if named:
        with pytest.raises(ValueError, match="another input"):
            distill(X[1:])
        with pytest.raises(ValueError, match="another student"):
            tta.distill(X, student=classifier(), folder=tmp_path / "job")
    assert torch.equal(distill()[0].weight, expected[0].weight)
    assert done(stage) < 0.6 * whole
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [20, 200])
def test_any_student_is_checked_and_a_refused_one_is_not_written(regression, tree, count, tmp_path):
    X, out = regression[1][0][:count], tmp_path / "student.skops"
    tta = GTTA(tree, views=NOISE).fit(regression[0][0])
    out.write_text("the good student")
    with pytest.warns(GTTAWarning, match="no nearer to the teacher"):
        student = tta.distill(X, student=DummyRegressor(), out=out)
    assert type(student) is type(tree) and tta.distill_report_.saved is None
    assert out.read_text() == "the good student"
    assert ("none could be held out" in str(tta.distill_report_).replace("\n", " ")) == (count < 50)


def test_bad_labels_fail_before_the_work(regression, record, tree):
    model, (X, y) = record(tree.predict), regression[0]
    tta, start = GTTA(model, "regression", views=NOISE).fit(X), KNeighborsRegressor()
    model.calls.clear()
    for name in ("labelled", "validation"):
        with pytest.raises(ValueError, match="400 inputs but 399 labels"):
            tta.distill(X, student=start, **{name: (X, y[1:])})
        with pytest.raises(TypeError, match="must be a pair"):
            tta.distill(X, student=start, **{name: X})
    assert sum(map(len, model.calls)) < len(X)


def without_gtta(script):
    command = [sys.executable, "-c", f"import sys; sys.modules['gtta'] = None; {script}"]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def test_the_command_saves_a_booster_that_runs_without_gtta(cli, regression):
    names = list("abcdef")
    for name, (X, y) in zip(("train", "val", "new"), regression, strict=True):
        pd.DataFrame(X, columns=names).assign(y=y).to_csv(f"{name}.csv", index=False)
    train, new = pd.read_csv("train.csv"), pd.read_csv("new.csv")
    joblib.dump(model := lightgbm.LGBMRegressor(**LIGHTGBM).fit(train[names], train.y), "m.joblib")
    cli("tune", "val.csv", "-m", "m.joblib", "--train", "train.csv", "--target", "y")
    command = (
        "distill new.csv -m m.joblib --plan plan.gtta --labelled "
        "train.csv --validation val.csv --target y -o"
    ).split()
    assert "'FILE.skops', 'FILE.txt'" in cli(*command, "student.joblib", code=1)
    assert (
        json.loads(cli(*command, "student.txt", "--json", "--report", "r.html"))["verdict"]
        == "helps"
    )
    script = "import lightgbm, pandas; X = pandas.read_csv('new.csv').iloc[:, :6]; "
    found = without_gtta(
        script + "print(lightgbm.Booster(model_file='student.txt').predict(X).tolist())"
    )
    assert np.mean((found - new.y) ** 2) < np.mean((model.predict(new[names]) - new.y) ** 2)
    cli(*command, "student.skops", "--workers", 1)
    assert load_model("student.skops").predict(new[names]) == pytest.approx(found)
    assert not list(Path().glob("*.job"))


@pytest.mark.parametrize("hub", ["timm", "hf"])
def test_the_command_saves_a_folder_that_its_hub_loads(cli, hub):
    import timm
    import transformers as t
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    if hub == "timm":
        network = timm.create_model(
            "test_resnet", num_classes=2, pretrained_cfg_overlay={"input_size": (3, 32, 32)}
        )
        save_for_hf(network, "model", safe_serialization=True)
    else:
        sizes = {
            "hidden_size": 8,
            "intermediate_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
        }
        t.ViTForImageClassification(t.ViTConfig(image_size=32, **sizes)).save_pretrained("model")
        t.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("model")
    for number, image in enumerate(with_marks(24, 0)[0]):
        Path("images", str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(as_bytes(image * (0.3 + 0.7 * (number % 2)))).save(
            f"images/{number % 2}/{number}.png"
        )
    options = "--labelled", "images", "--validation", "images", "--rate", 0.05, "--json"
    report = json.loads(cli("distill", "images", "-m", f"{hub}:model", "-o", "student", *options))
    assert report["refusal"] is None
    again = json.loads(cli("evaluate", "images", "-m", f"{hub}:student", "--json"))
    assert again["scores"]["squared loss"]["plain"] == pytest.approx(
        report["scores"]["squared loss"]["student"], rel=1e-3
    )
    assert {path.suffix for path in Path("student").iterdir()} == {".json", ".safetensors"}
