"""Sharded jobs through the command line: on two workers, at ten times the size, against Python."""

import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from common import parse, peak_memory, show
from PIL import Image
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor
from table_costs import made_up

from gtta import GTTA, Segmentation, views
from gtta.cluster import Source, connected
from gtta.files.cells import Field
from gtta.files.outputs import table_writer
from gtta.files.tables import TableFile
from gtta.jobs.job import Job
from gtta.models.loading import ModelSpecs


def prepared(folder: Path, model: Any, passes: int) -> GTTA:
    X, y = made_up("regression", 3000, 10)
    tta = GTTA(model.fit(X, y), views=views.Feature(n=passes)).fit(X)
    tta.save(folder / "plan")
    joblib.dump(model, folder / "model.joblib")
    return tta


def write_rows(path: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    with table_writer(path) as write:
        for start in range(0, count, 100_000):
            columns = rng.random((10, min(100_000, count - start))).round(5)
            write(pa.table(list(columns), [f"x{place}" for place in range(10)]))


def predict(folder: Path, *options: str, model: str = "model.joblib") -> tuple[float, float]:
    command = [sys.executable, "-m", "gtta", "predict", "-m", model, "--plan", "plan", *options]
    return peak_memory(command, folder)


def on_workers(folder: Path, rows: int) -> None:
    prepared(folder, ExtraTreesRegressor(100, n_jobs=1, random_state=0), 32)
    write_rows(folder / "in.csv", rows)
    one, two = (
        predict(folder, "in.csv", "-o", f"{name}.csv", *options)[0]
        for name, options in (("one", []), ("two", ["--workers", "2"]))
    )
    assert (folder / "one.csv").read_bytes() == (folder / "two.csv").read_bytes()
    found = {"seconds in one process": one, "on 2 workers": two, "speed-up": one / two}
    show(f"A single-threaded forest on {rows:,} rows", pd.Series(found))


def ten_times_the_rows(folder: Path, rows: int) -> None:
    tta, found = prepared(folder, DecisionTreeRegressor(random_state=0), 16), {}
    for count in (rows // 10, rows):
        write_rows(folder / "in.csv", count)
        found[count] = predict(folder, "in.csv", "-o", "out.csv")
    _show_growth("rows", found)
    start = time.perf_counter()
    file = TableFile(folder / "in.csv", [])
    X = pd.concat(part[0] for part in file.parts(list(map(Field, file.sheet.header))))
    reading = time.perf_counter()
    prediction = tta.predict(X)
    python = time.perf_counter()
    with table_writer(folder / "out.csv") as write:
        write(pa.table({"prediction": prediction.value, "uncertainty": prediction.uncertainty}))
    aside = reading - start + time.perf_counter() - python
    times = {
        "command line": found[rows][0],
        "reading and writing": aside,
        "Python": python - reading,
    }
    times["ratio, those aside"] = (found[rows][0] - aside) / times["Python"]
    show(f"Seconds on {rows:,} rows, with a single tree", pd.Series(times))


def colour(images: np.ndarray) -> np.ndarray:
    return images.mean(axis=(2, 3))


def ten_times_the_images(folder: Path, images: int) -> None:
    rng, found = np.random.default_rng(0), {}
    for number in range(images):
        part = folder / "images" / str(number % 10)
        part.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(
            part / f"{number}.jpg"
        )
    (folder / "own.py").write_text("def colour(images):\n    return images.mean(axis=(2, 3))\n")
    GTTA(colour, "regression", views=views.Shift()).fit([part / f"{number}.jpg"]).save(
        folder / "plan"
    )
    for count, name in ((images // 10, "images/0"), (images, "images")):
        found[count] = predict(folder, name, "-o", "out.csv", model="own:colour")
    _show_growth("images", found)


def one_large_image(folder: Path, side: int) -> None:
    """With a small torch network and the built-in plan, so that the memory is gtta's own."""
    import torch

    (folder / "small.py").write_text(
        "import torch\ntorch.manual_seed(0)\nnetwork = torch.nn.Conv2d(3, 2, 3, padding=1)\n"
    )
    torch.manual_seed(0)
    coarse = np.random.default_rng(0).integers(256, size=(100, 100, 3), dtype=np.uint8)
    image, found = Image.fromarray(coarse), {}
    network, task = torch.nn.Conv2d(3, 2, 3, padding=1), Segmentation(tile=512)
    GTTA(network, task, output="logits").inspect([image]).save(folder / "plan")
    for name in ("large.png", "large.jpg", "large.tif"):
        image.resize((side, side)).save(folder / name)
        found[f"predict {name}"] = predict(folder, name, "-o", name[-3:], model="small:network")
    tune = f"tune {name} -m small:network --task segmentation --tile 512 -o tuned"
    found["tune, no labels"] = peak_memory([sys.executable, "-m", "gtta", *tune.split()], folder)
    table = pd.DataFrame(found, ["seconds", "peak MiB"]).T
    show(f"One image of {side:,}×{side:,} pixels, in tiles of 512", table)


def _show_growth(what: str, found: dict[int, tuple[float, float]]) -> None:
    table = pd.DataFrame(found, ["seconds", "peak MiB"]).T
    table.loc["ratio"] = table.iloc[1] / table.iloc[0]
    show(f"gtta predict on so many {what}", table)


def scheduling(folder: Path, shards: int) -> None:
    """The scheduler runs in this process, so this is its cost and the command's together."""
    prepared(folder, DecisionTreeRegressor(), 2)
    source = Source(ModelSpecs([str(folder / "model.joblib")]), str(folder / "plan"))
    with connected(source, 2, None) as cluster:
        job, nothing = (
            Job(folder / "job", {}),
            partial(next, iter([pa.table({"x": [0]})])),
        )  # a ready result
        list(job.results("warm", [nothing] * 4, cluster))
        start = time.process_time()
        list(job.results("timed", [nothing] * shards, cluster))
        seconds = (time.process_time() - start) / shards
    show("Milliseconds of one core to schedule a shard", pd.Series({"shard": 1000 * seconds}))


def main(argv: Sequence[str] | None = None) -> None:
    parts = {
        "workers": (on_workers, 200_000, 100),
        "rows": (ten_times_the_rows, 10_000_000, 1000),
        "images": (ten_times_the_images, 50_000, 20),
        "tiles": (one_large_image, 10_000, 600),
        "scheduling": (scheduling, 500, 4),
    }
    options = parse(__doc__, list(parts), argv, needs_data=False)
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            run, size, quick_size = parts[name]
            run(Path(folder), quick_size if options.quick else size)


if __name__ == "__main__":
    main()
