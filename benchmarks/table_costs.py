"""Time and memory on tables, as ratios within one run."""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path
from typing import Any

import joblib
import lightgbm
import numpy as np
import pandas as pd
from common import best_times, peak_memory, show
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from table_peers import row_by_row

from gtta import GTTA, Classification, GTTARegressor, views


def made_up(task: str, rows: int, columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Data that nothing in the package was tuned on."""
    if task == "regression":
        X, y = make_friedman1(rows, n_features=columns, noise=1, random_state=0)
    else:
        X, y = make_classification(rows, columns, n_informative=6, flip_y=0.1, random_state=0)
    return pd.DataFrame(X).add_prefix("x"), y


def tuned_lightgbm(task: str, rows: int, columns: int) -> tuple[GTTA, pd.DataFrame]:
    X, y = made_up(task, 4000 + rows, columns)
    model = (lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier)(
        verbose=-1
    )
    model.fit(X[:3000], y[:3000])
    return GTTA(model).fit(X[:3000]).tune(X[3000:4000], y[3000:4000]), X[4000:]


def overhead(rows: int) -> None:
    results = {}
    for task, columns in [("regression", 10), ("regression", 40), ("classification", 20)]:
        tta, X = tuned_lightgbm(task, rows, columns)
        call = getattr(tta.model, "predict_proba", tta.model.predict)
        count = int(tta.predict(X).passes.sum())
        as_many = X.iloc[np.arange(count) % len(X)].reset_index(drop=True)
        array = np.ascontiguousarray(as_many)
        ours, framed, bare, one, one_plain = best_times(
            [
                lambda: tta.predict(X),
                lambda: call(as_many),
                lambda: tta.model.booster_.predict(array),
                lambda: tta.predict(X[:1]),
                lambda: call(X[:1]),
            ]
        )
        results[f"{task}, {columns} columns"] = {
            "passes": count / rows,
            "÷ the model on a frame of as many": ours / framed,
            "÷ its booster on an array": ours / bare,
            "one row ÷ one plain call": one / one_plain,
        }
    show(f"predict on {rows:,} rows, LightGBM", pd.DataFrame(results).T)


def against_the_loop(rows: int) -> None:
    X, y = make_classification(rows, 20, n_informative=15, n_redundant=5, random_state=1)
    model, results = LogisticRegression().fit(X, y), {}
    for copies in (3, 15):
        chosen = [views.Plain(), views.Feature(0.2, n=copies, scale="absolute")]
        tta = GTTA(model, Classification(combine="vote"), views=chosen).fit(X)
        rng = np.random.default_rng(0)
        loop, ours = best_times(
            [lambda: row_by_row(model, X, copies, 0.2, rng), lambda: tta.predict(X)], 3
        )
        results[f"{copies + 1} passes"] = loop / ours
    show(f"Speed over the tutorial's loop, {rows:,} rows", pd.Series(results), 0)


def interfaces(rows: int) -> None:
    """Seconds for each stage, at a size and at ten times that."""
    results: dict[int, dict[str, float]] = {}
    for size in (rows // 10, rows):
        X, y = made_up("regression", 2 * size, 20)
        train, rest = (X[:size], y[:size]), (X[size:], y[size:])
        model = lightgbm.LGBMRegressor(verbose=-1).fit(*train)
        tta, wrapped = GTTA(model), GTTARegressor(model)
        stages: dict[str, Any] = {
            "training the model": lambda: model.fit(*train),
            "fit": lambda: tta.fit(train[0]),
            "tune": lambda: tta.tune(*rest),
            "predict": lambda: tta.predict(rest[0]),
            "evaluate": lambda: tta.evaluate(*rest),
            "GTTARegressor.fit": lambda: wrapped.fit(*train),
            "GTTARegressor.predict": lambda: wrapped.predict(rest[0]),
        }
        results[size] = dict(zip(stages, best_times(list(stages.values()), 1), strict=True))
    show("Seconds, by rows", pd.DataFrame(results))


def memory_by_passes(rows: int) -> None:
    X, y = made_up("regression", rows, 20)
    model, peaks = lightgbm.LGBMRegressor(verbose=-1).fit(X[:3000], y[:3000]), {}
    for passes in (16, 256):
        tta = GTTA(model, views=views.Subspace(0.2, n=passes)).fit(X[:3000])
        tracemalloc.start()
        tta.predict(X)
        peaks[f"{passes} passes"] = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    show("Peak MiB allocated by predict", pd.Series(peaks))


def command_line(rows: int) -> None:
    tta, X = tuned_lightgbm("regression", rows, 10)
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tta.save(folder / "plan")
        joblib.dump(tta.model, folder / "model.joblib")
        for size in (rows // 10, rows):
            X[:size].round(5).to_csv(folder / "in.csv", index=False)
            X[:size].to_parquet(folder / "in.parquet", row_group_size=100_000)
            (python,) = best_times([lambda: tta.predict(X[:size])], 1)
            for kind in ("csv", "parquet"):
                arguments = [
                    "predict",
                    f"in.{kind}",
                    "-m",
                    "model.joblib",
                    "--plan",
                    "plan",
                    "-o",
                    f"out.{kind}",
                ]
                seconds, peak = peak_memory([sys.executable, "-m", "gtta", *arguments], folder)
                results[kind, size] = {"seconds": seconds, "Python call": python, "peak MiB": peak}
    show("gtta predict", pd.DataFrame(results).T.sort_index())


def start_up(repeats: int) -> None:
    commands = {
        "import sklearn.base": ["-c", "import sklearn.base"],
        "import gtta": ["-c", "import gtta"],
        "from gtta import GTTA": ["-c", "from gtta import GTTA"],
        "gtta --help": ["-m", "gtta", "--help"],
    }
    runs = [
        lambda a=a: subprocess.run([sys.executable, *a], check=True, capture_output=True)
        for a in commands.values()
    ]
    times = pd.Series(best_times(runs, repeats), list(commands))
    show("Start-up ÷ import sklearn.base", times / times.iloc[0])


def run(quick: bool) -> None:
    rows = 500 if quick else 20_000
    overhead(rows)
    against_the_loop(rows // 4)
    interfaces(rows)
    memory_by_passes(rows)
    command_line(rows if quick else 1_000_000)
    start_up(1 if quick else 5)
