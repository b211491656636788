"""Real processes, a real scheduler and real kills, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image

ROWS = 9000
MODEL = '''
import os, signal, time
from pathlib import Path

with open("loads", "a") as file:
    print(os.getpid(), file=file)


def model(X):
    """It notes each call, and a file tells it at which row to kill its own process, once."""
    first = round(X["row"].min())
    if len(X) > 1000 and Path("watch").exists():
        with open("calls", "a") as file:
            print(os.getpid(), first, file=file)
        time.sleep(0.05)
    if Path("kill").exists() and first > int(Path("kill").read_text() or 10**9):
        os.rename("kill", "killed")
        os.kill(os.getpid(), signal.SIGKILL)
    return X["row"] + X["x"] ** 2


def mean(images):
    return images.mean(axis=(1, 2, 3))
'''
PREDICT = "predict in.csv -m own:model --plan plan.gtta --id id -o out.csv".split()


@pytest.fixture
def expected(cli):
    Path("own.py").write_text(MODEL)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": [f"{n:05}" for n in range(ROWS)], "row": range(ROWS), "x": rng.random(ROWS)}
    )
    table.to_csv("in.csv", index=False)
    sys.modules.pop("own", None)
    cli(*("tune in.csv -m own:model --task regression --id id --keep row --budget 4").split())
    cli(*PREDICT[:-1], "expected.csv")
    assert pd.read_csv("expected.csv", dtype=str).id.tolist() == table.id.tolist()
    Path("loads").unlink()
    Path("watch").touch()
    return Path("expected.csv").read_bytes()


def calls():
    return pd.read_csv("calls", sep=" ", names=["process", "row"])


def leftovers():
    return [
        path.name for path in Path().iterdir() if "partial" in path.name or path.suffix == ".job"
    ]


def test_a_killed_job_resumes_without_redoing_finished_shards(cli, expected):
    Path("kill").write_text("5000")
    assert subprocess.run([sys.executable, "-m", "gtta", *PREDICT]).returncode == -signal.SIGKILL
    assert not Path("out.csv").exists()

    def refused(path, old, new, cause, *options):
        before = Path(path).read_bytes()
        Path(path).write_bytes(before.replace(old, new))
        assert f"another {cause}" in cli(*PREDICT, *options, code=1)
        Path(path).write_bytes(before)

    refused("in.csv", b"\n00007,", b"\n99999,", "input")
    refused("own.py", b"0.05", b"0.06", "model")
    refused("in.csv", b"", b"", "setting", "--decimal", ".")
    cli(
        *("tune in.csv -m own:model --task regression --id id --keep row --seed 1 -o other").split()
    )
    refused("in.csv", b"", b"", "plan", "--plan", "other")

    with FileLock("out.csv.job/lock"):
        assert "Another run" in cli(*PREDICT, code=1)
    Path("out.csv.job/shard-0000004.arrow").write_bytes(b"")
    Path("calls").unlink()
    cli(*PREDICT)
    assert Path("out.csv").read_bytes() == expected
    assert calls().row.min() == 4096
    assert not leftovers()


def test_local_workers_share_the_shards_and_outlive_a_kill(cli, expected):
    Path("kill").write_text("5000")
    cli(*PREDICT, "--workers", 2)
    assert Path("killed").exists()
    assert Path("out.csv").read_bytes() == expected
    assert os.getpid() not in set(calls().process)
    loads = Path("loads").read_text().split()
    assert len(loads) == len(set(loads)) > 1
    assert not leftovers()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_an_existing_cluster_that_runs_elsewhere(cli, expected, tmp_path_factory):
    port, elsewhere = free_port(), tmp_path_factory.mktemp("cluster")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", f"127.0.0.1:{port}", "--nthreads", "1", "--no-nanny", *local]
    with ExitStack() as stack:
        for command in (["scheduler", "--port", str(port), *local], worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command], cwd=elsewhere, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        for _ in range(600):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.1)
        cli(*PREDICT, "--scheduler", f"tcp://127.0.0.1:{port}")
        assert Path("out.csv").read_bytes() == expected

        Path("images").mkdir()
        for number in range(40):
            Image.new("RGB", (12, 12), (number,) * 3).save(f"images/{number:02}.png")
        cli("tune", "images", "-m", "own:mean", "--task", "regression", "-o", "images.gtta")
        Path("images/20.png").write_text("?")
        command = (
            "predict images -m own:mean --plan images.gtta -o images.csv --scheduler"
        ).split()
        assert "20.png" in cli(*command, f"127.0.0.1:{port}", code=3)
        assert (255 * pd.read_csv("images.csv").prediction).round().tolist() == [
            *range(20),
            *range(21, 40),
        ]


def test_a_foreign_folder_is_safe_and_bad_input_can_be_put_right(cli, expected):
    Path("out.csv.job").mkdir()
    Path("out.csv.job/mine").touch()
    assert "no job of gtta's" in cli(*PREDICT, code=1)
    Path("out.csv.job/mine").unlink()
    with Path("in.csv").open("a") as file:
        file.write("x,9000,oops\n")
    assert "data row 9001" in cli(*PREDICT, code=1)
    assert not Path("out.csv").exists()
    Path("in.csv").write_text(Path("in.csv").read_text().replace("x,9000,oops\n", ""))
    cli(*PREDICT)
    assert Path("out.csv").read_bytes() == expected
    assert not leftovers()
