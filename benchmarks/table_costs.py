"""Time and memory on tables, as ratios within one run."""

import subprocess
import sys
import tracemalloc
from itertools import product

import lightgbm
import numpy as np
import pandas as pd
from common import best_times, show
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression
from table_models import Table, train
from table_peers import row_by_row

from gtta import GTTA, Classification, views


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
        ours, framed, bare = best_times(
            [
                lambda: tta.predict(X),
                lambda: call(as_many),
                lambda: tta.model.booster_.predict(array),
            ]
        )
        results[f"{task}, {columns} columns"] = {
            "passes": count / rows,
            "÷ the model on a frame of as many": ours / framed,
            "÷ its booster on an array": ours / bare,
        }
    show(f"predict on {rows:,} rows, LightGBM", pd.DataFrame(results).T)


def one_row(count: int, known: int) -> None:
    """So many rows are each predicted alone, since their costs differ."""
    results = {}
    for task, kind in product(("regression", "classification"), ("lightgbm", "mlp")):
        X, y = made_up(task, known + count, 20)
        cut = 3 * known // 4
        model = train(kind, Table("", task, X, y), (X[:cut], y[:cut]), 0)
        tta = GTTA(model).fit(X[:cut]).tune(X[cut:known], y[cut:known])
        rows = [X[row : row + 1] for row in range(known, len(X))]
        calls = tta.predict, getattr(model, "predict_proba", model.predict)
        ours, plain = best_times([lambda call=call: list(map(call, rows)) for call in calls])
        results[task, kind] = {
            "passes": tta.predict(X[known:]).passes.mean(),
            "ratio": ours / plain,
        }
    show("predict on one row ÷ one plain call", pd.DataFrame(results).T)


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
    one_row(rows // 400, rows // 5)
    against_the_loop(rows // 4)
    memory_by_passes(rows)
    start_up(1 if quick else 5)
