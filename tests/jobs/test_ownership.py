"""gtta replaces or removes only what it wrote itself, and a job never mixes results."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from media import SPOKEN, WHISPER, write_video
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LinearRegression

from gtta import GTTA, load_model, views
from gtta.cli.commands import app
from gtta.core.errors import GTTAWarning
from gtta.files.atomic import writing_folder, writing_own
from gtta.files.ownership import scratch
from gtta.jobs.job import Job, files_digest, run_shard

# What the models do is set here, where no checksum of a file and no made-up input shows it.
state = {}
TABLE = "predict in.csv -m test_ownership:price --plan plan.gtta -o out.csv".split()
MASKS = "predict images -m test_ownership:bright --plan plan.gtta -o".split()


def price(X):
    rows, prices = X["row"].to_numpy(), X["x"].to_numpy() ** 2
    if len(X) > 200 and rows.min() >= state.get("stop", np.inf):
        raise KeyboardInterrupt
    if len(X) > 200 and rows.min() == state.get("two columns"):
        return np.c_[prices, prices]
    noise = np.random.default_rng().random(len(X)) * state.get("noise", 0)
    return prices + noise + np.isin(rows, state.get("raised", ()))


def bright(images):
    grey = np.asarray(images).mean(1, keepdims=True)
    if grey.shape[2:] == (9, 11):  # the size of the files alone
        state.get("meanwhile", lambda: None)()
        if round(255 * grey[:, 0, 0, 0].max()) >= state.get("stop", np.inf):
            raise KeyboardInterrupt
        grey = 1 - grey if state.get("inverted") else grey
    return np.concatenate([1 - grey, grey], axis=1)


@pytest.fixture(autouse=True)
def fresh_state():
    state.clear()


@pytest.fixture
def table(cli):
    rows = pd.DataFrame({"row": range(4000), "x": np.random.default_rng(0).random(4000)})
    rows.to_csv("in.csv", index=False)
    GTTA(price, "regression", views=views.Clip(), keep=["row"]).fit(rows[:99]).save("plan.gtta")


@pytest.fixture
def images(cli):
    Path("images").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (20, 9, 11), np.uint8)
    pixels[:, 0, 0] = range(20)
    for number, own in enumerate(pixels):
        Image.fromarray(own).save(f"images/{number:02}.png")
    example = [Image.new("L", (16, 16), shade) for shade in (0, 255)]
    GTTA(bright, "segmentation", budget=1).fit(example).save("plan.gtta")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def leftovers():
    return [*Path().rglob(".partial-*"), *Path().rglob("*.job")]


def stopped(cli, command, at):
    state["stop"] = at
    cli(*command, code=130)
    del state["stop"]


def test_a_student_in_its_jobs_folder_stays(regression, tmp_path):
    X, y = regression[0]
    tta = GTTA(LinearRegression().fit(X, y), views=views.Feature(n=2)).fit(X)
    student = tta.distill(X[:40], folder=tmp_path / "run", out=tmp_path / "run/student.skops")
    assert names_in(tmp_path / "run") == ["student.skops"]
    assert np.array_equal(load_model(tmp_path / "run/student.skops").coef_, student.coef_)


def test_a_student_with_the_name_of_its_checkpoint_stays(regression, tmp_path, monkeypatch):
    monkeypatch.setattr("gtta.models.training.SAVE_EVERY", 0)
    X = torch.tensor(regression[0][0][:40], dtype=torch.float32)
    torch.manual_seed(0)
    model = torch.nn.Linear(6, 1)
    tta = GTTA(model, "regression", views=views.Clip(0.3)).fit(X)
    out = tmp_path / "run/student.safetensors"
    student = tta.distill(X, epochs=5, folder=out.parent, out=out)
    assert list(out.parent.iterdir()) == [out]
    assert torch.equal(load_file(out)["weight"], student.weight)


def test_a_refused_student_has_its_own_exit_code(cli, regression):
    X = pd.DataFrame(regression[0][0], columns=list("abcdef"))
    joblib.dump(model := LinearRegression().fit(X, X.a), "model.joblib")
    GTTA(model, views=views.Feature(n=2)).fit(X).save("plan.gtta")
    # The model is exact, so no student is better.
    with pd.ExcelWriter("t.xlsx") as book:
        for name in ("Jan", "Feb"):
            X.assign(y=model.predict(X)).to_excel(book, sheet_name=name, index=False)
    command = "distill t.xlsx -m model.joblib --plan plan.gtta --validation t.xlsx --target y"
    assert "--sheet" in cli(*command.split(), "-o", "student.skops", code=1)
    cli(*command.split(), "-o", "student.skops", "--sheet", "Feb", code=4)


def test_a_file_put_into_a_job_stays(cli, table):
    stopped(cli, TABLE, 2000)
    Path("out.csv.job/notes.txt").write_text("mine")
    cli(*TABLE)
    assert contents("out.csv.job") == {Path("out.csv.job/notes.txt"): b"mine"}


def test_a_corrected_mask_is_safe_and_stale_ones_go(cli, images):
    cli(*MASKS, "out")
    Image.new("L", (11, 9)).save("out/masks/03.png")
    for number in range(10, 20):
        Path(f"images/{number}.png").unlink()
    before = contents("out")
    assert "03.png was changed since gtta wrote it" in cli(*MASKS, "out", code=1)
    assert contents("out") == before
    Path("out/masks/03.png").rename("out/corrected.png")
    cli(*MASKS, "out")
    names = [f"{number:02}.png" for number in range(10)]
    assert names_in("out/masks") == names_in("out/uncertainty") == names
    assert pd.read_csv("out/images.csv").file.tolist() == names
    assert Path("out/corrected.png").read_bytes() == before[Path("out/masks/03.png")]


@pytest.mark.parametrize("name", ["masks/03.png", "masks/new.png", "images.csv"])
def test_a_change_during_the_work_is_safe_too(cli, images, name):
    cli(*MASKS, "out")
    state["meanwhile"] = lambda: Path("out", name).write_text("mine")
    assert name in cli(*MASKS, "out", code=1)
    assert Path("out", name).read_text() == "mine"


def test_a_name_that_gtta_chose_replaces_only_its_own(cli, table):
    for text in ("first", "second"):
        with writing_own(Path("plot.png"), "Move it.") as partial:
            partial.write_text(text)
        assert Path("plot.png").read_text() == text
    Path("plot.png").write_text("mine")
    with pytest.raises(FileExistsError, match="Move it"), writing_own(Path("plot.png"), "Move it."):
        pass
    tune = "tune in.csv -m test_ownership:price --task regression --budget 1".split()
    cli(*tune)
    Path("plan.gtta").write_text("mine")
    assert "--out" in cli(*tune, code=1)
    assert Path("plan.gtta").read_text() == Path("plot.png").read_text() == "mine"


@pytest.mark.parametrize("options", [(), ("--review", 5)])
@pytest.mark.parametrize("row", [0, 1024])
def test_outputs_that_change_in_form_are_an_error(cli, table, options, row):
    state["two columns"] = row
    assert "'prediction_1'" in cli(*TABLE, *options, code=1)
    assert not Path("out.csv").exists()
    state.clear()
    cli(*TABLE)
    assert list(pd.read_csv("out.csv")) == ["prediction", "uncertainty"]


def wider_for_large(images):
    means = images.mean((1, 2, 3))
    return np.c_[means, means] if images.shape[2] == 33 else means


def test_outputs_that_change_in_form_within_a_shard(cli, images):
    GTTA(wider_for_large, "regression", budget=1).fit(["images/00.png"]).save("plan.gtta")
    Image.new("L", (33, 33)).save("images/03.png")
    command = "predict images -m test_ownership:wider_for_large --plan plan.gtta".split()
    assert "change in form" in cli(*command, code=1)


def test_a_model_that_changed_unseen_does_not_resume(cli, table):
    cli(*TABLE[:-1], "expected.csv")
    stopped(cli, TABLE, 3000)
    Path("out.csv.job/shard-0000000.arrow").unlink()
    state["raised"] = [*range(500, 600), *range(2500, 2600)]
    assert "another model" in cli(*TABLE, code=1)
    state.clear()
    cli(*TABLE)
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


def test_a_segmenter_that_changed_unseen_does_not_resume(cli, images):
    stopped(cli, [*MASKS, "out"], 16)
    state["inverted"] = True
    assert "another model" in cli(*MASKS, "out", code=1)
    state.clear()
    cli(*MASKS, "out")
    for name in ("00.png", "19.png"):
        with Image.open(f"images/{name}") as image, Image.open(f"out/masks/{name}") as mask:
            assert np.array_equal(mask, np.asarray(image) > 127)


def test_a_model_that_answers_at_random_resumes(cli, table):
    state["noise"] = 0.1
    with pytest.warns(GTTAWarning, match="answers them at random"):
        GTTA(price, "regression", budget=1).fit(pd.read_csv("in.csv")[:99]).save("plan.gtta")
        stopped(cli, TABLE, 2000)
        cli(*TABLE)
    assert len(pd.read_csv("out.csv")) == 4000


@pytest.fixture
def in_read_only_folder(cli):
    """Root may write anywhere, so the parent's time of change shows whether it was touched."""
    (out := Path("parent/out")).mkdir(parents=True)
    out.parent.chmod(0o555)
    before = out.parent.stat().st_mtime_ns
    yield out
    assert out.parent.stat().st_mtime_ns == before
    out.parent.chmod(0o755)


def test_masks_go_to_a_folder_whose_parent_is_read_only(cli, images, in_read_only_folder):
    stopped(cli, [*MASKS, in_read_only_folder], 16)
    cli(*MASKS, in_read_only_folder)
    assert len(names_in(in_read_only_folder / "masks")) == 20
    assert not leftovers()


def test_a_new_folder_whose_parent_is_read_only(in_read_only_folder):
    with writing_folder(in_read_only_folder) as folder:
        (folder / "a.txt").write_text("a")
    assert names_in(in_read_only_folder) == ["a.txt"]


def test_a_job_is_as_private_as_its_output(cli, table):
    Path("out.csv").touch(0o600)
    stopped(cli, TABLE, 2000)
    files = [Path("out.csv.job"), *Path("out.csv.job").glob("*.[aj]*")]
    assert [path.stat().st_mode & 0o077 for path in files] == [0] * 4
    cli(*TABLE)
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_a_read_only_output_is_refused_before_the_work(cli, table):
    Path("out.csv").write_text("mine")
    Path("out.csv").chmod(0o444)
    state["stop"] = 0
    assert "out.csv is read-only" in cli(*TABLE, code=1)
    assert Path("out.csv").read_text() == "mine"


def test_what_a_kill_leaves_goes_and_what_is_in_use_stays(cli, table):
    stopped(cli, TABLE, 2000)
    script = """
import os, pathlib
from gtta.files.ownership import scratch
with scratch(pathlib.Path()), scratch(pathlib.Path("out.csv.job")):
    os.kill(os.getpid(), 9)
"""
    with scratch(Path()) as in_use:
        assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
        Path(".partial-mine").mkdir()
        assert len(leftovers()) == 5
        cli(*TABLE)
        assert {path.name for path in leftovers()} == {".partial-mine", in_use.parent.name}


def test_a_file_that_cannot_be_read_does_not_stop_a_job(tmp_path):
    (link := tmp_path / "link.png").symlink_to("gone.png")
    dangling = files_digest([link])
    (tmp_path / "gone.png").write_text("back")
    assert files_digest([link]) != dangling


def test_a_skipped_file_is_counted_last(cli, images, capfd):
    Path("images/broken.png").write_text("?")
    command = [*MASKS, "out"]
    assert "broken.png" in cli(*command, code=3)
    assert app([*command, "--json"], standalone_mode=False) == 3
    assert json.loads(capfd.readouterr().out)["skipped"] == ["images/broken.png"]
    app(command, standalone_mode=False)
    assert capfd.readouterr().out.splitlines()[-1] == "Skipped 1 file."


def bright_boxes(images):
    score = 0.9 - 0.3 * (state.get("inverted", False) and images.shape[2:] == (18, 22))
    return [{"boxes": [[1, 1, 7, 8]], "scores": [score], "labels": [1]} for _ in images]


def bright_frames(images):
    grey = np.asarray(images).mean(1, keepdims=True)
    grey = 1 - grey if state.get("inverted") and grey.shape[2:] == (18, 22) else grey
    return np.concatenate([1 - grey, grey], axis=1)


@pytest.fixture
def jobs_stay(monkeypatch):
    """As if each run were killed at its very end."""
    monkeypatch.setattr(Job, "remove", lambda job: None)


@pytest.mark.parametrize(("model", "out"), [(bright_boxes, "out.json"), (bright_frames, "out")])
def test_a_videos_finished_frames_are_checked(cli, jobs_stay, model, out):
    write_video("a.mp4", [np.full((18, 22, 3), 10 * n, np.uint8) for n in range(20)])
    GTTA(model, budget=1).inspect([Image.new("RGB", (16, 16))]).save("plan.gtta")
    command = f"predict a.mp4 -m test_ownership:{model.__name__} --plan plan.gtta -o {out}".split()
    assert cli(*command) == cli(*command) == f"Wrote 20 predictions to {out}.\n"
    state["inverted"] = True
    assert "another model" in cli(*command, code=1)


@WHISPER
def test_a_finished_transcript_is_checked(cli, jobs_stay):
    command = "transcribe", SPOKEN / "1-1.ogg", "-m", "test_speech:BRIEF", "--budget", 1
    assert cli(*command, "-o", "out.txt") == cli(*command, "-o", "out.txt")
    rows = pa.ipc.open_file(
        (path := Path("out.txt.job/shard-0000000.arrow")).read_bytes()
    ).read_all()
    other = rows.to_pylist()
    other[0]["words"][0]["confidence"] += 0.3
    run_shard(lambda tta: pa.Table.from_pylist(other, rows.schema), None, path)
    assert "another model" in cli(*command, "-o", "out.txt", code=1)
