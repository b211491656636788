"""Each benchmark runs on made-up data, so that none rots."""

from copy import deepcopy

import counting
import detection
import distill
import gpu
import images
import pandas as pd
import paper
import pytest
import scale
import speech
import speed
import tables
import uncertainty
from media import RESNET, WHISPER
from test_speech import brief


def test_tables(tmp_path, capsys):
    tables.main(["--quick", "--seeds", "0", "--jobs", "1", "--results", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "tables.csv")
    assert set(runs.method) == {"plain", *tables.METHODS}
    assert (runs.loss > 0).all()
    assert "Start-up" in capsys.readouterr().out


def test_images(tmp_path, capsys):
    options = "--quick --seeds 0 --jobs 1 --damages mixed --results"
    images.main([*options.split(), str(tmp_path)])
    errors = pd.read_csv(tmp_path / "images.csv").groupby("method").error.mean()
    assert set(errors.index) == set(images.METHODS) - {"tuned, 4"}
    assert errors["tuned"] < errors["plain"]
    assert (tmp_path / "gain-and-time.png").exists()
    assert "Peak MiB" in capsys.readouterr().out


def test_uncertainty(tmp_path):
    uncertainty.main(["--quick", "--seeds", "0", "--jobs", "1", "--results", str(tmp_path)])
    runs = pd.read_csv(tmp_path / "uncertainty.csv")
    assert set(runs.task) == {"classification", "regression", "segmentation"}
    assert runs.coverage.between(80, 100).all()


def test_gpu(capsys):
    gpu.main(["--quick"])
    lines = capsys.readouterr().out.splitlines()[-6:]
    assert [line.split()[0] for line in lines if float(line.split()[-1]) > 0] == [
        *("table", "classification", "segmentation", "detection", "counting", "speech"),
    ]


def quickly(benchmark, folder, options=""):
    benchmark.main([*f"--quick --seeds 0 --jobs 1 {options} --results".split(), str(folder)])
    return pd.read_csv(folder / f"{benchmark.__name__}.csv")


def test_distill(tmp_path):
    runs = quickly(distill, tmp_path)
    assert set(runs.part) == {"tables", "clean", "murky"}
    assert set(runs.method) == {"original", "teacher", "batch norm", *distill.STUDENTS}


def test_detection(tmp_path, capsys):
    runs = quickly(detection, tmp_path, "--only damaged cost")
    assert runs.method.nunique() == 4
    assert (runs.mAP > 50).all()
    assert "ensemble-boxes' time" in capsys.readouterr().out


@RESNET
def test_counting(tmp_path, capsys):
    runs = quickly(counting, tmp_path, "--conditions murky")
    assert set(runs.method) == {
        *counting.BASELINES,
        "SegCount",
        "with TTA",
        "paper's TTA",
        "student",
    }
    assert "peak MiB" in capsys.readouterr().out


@WHISPER
def test_speech(tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "load_model", lambda spec: deepcopy(brief()))
    parts = " ".join(set(speech.METHODS) - {"beam"})  # which needs all 30 s of the encoder
    runs = quickly(speech, tmp_path, f"--models tiny --conditions telephone --only {parts}")
    assert runs.groupby("method").file.nunique().tolist() == [4] * 7
    assert speech.rover(["a b c", "a x c d", "y x c d"]) == "a x c d"


def test_scale(capsys):
    scale.main(["--quick", "--only", "rows", "images", "scheduling"])
    assert capsys.readouterr().out.count("ratio") == 3


def test_paper(tmp_path):
    runs = quickly(paper, tmp_path)
    assert set(runs.part) == set(paper.PARTS)
    assert runs.value.notna().all()
    assert runs.groupby("part").method.agg(lambda names: "ours" in set(names)).all()


@pytest.mark.parametrize(
    "task", [pytest.param(task, marks=[WHISPER] * (task == "speech")) for task in speed.JOBS]
)
def test_speed(tmp_path, task):
    runs = quickly(speed, tmp_path, f"--only growth --tasks {task}")
    assert {"fit", "tune", "predict", "evaluate", "save", "load"} <= set(runs.stage)
    assert {"python", "command"} <= set(runs.interface)
    predicting = runs[runs.stage == "predict"]
    assert predicting.ours.between(0, predicting.seconds, "neither").all()
