"""TTA on tables: its gain beside the other methods, its Monte Carlo error and its cost."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import table_costs
import table_objectives
import table_peers as peers
from common import parse, show, updated
from joblib import Parallel, delayed
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from table_models import HOUSE_PRICES, MODELS, Table, read_tables, train

from gtta import GTTA, Classification, views

GAINS = ["peers", "fit", "tune"]
MAIN_MODELS = ["mlp", "lightgbm"]
METHODS = ["one pass", "paper", "tutorial", "fit alone", "tuned"]


def trained(table: Table, kind: str, seed: int) -> tuple[Any, ...]:
    warnings.simplefilter("ignore")  # an MLP that stops at its limit of epochs
    parts = table.split(seed)
    return train(kind, table, parts[0], seed), *parts


def score_methods(table: Table, kind: str, seed: int, parts: Sequence[str]) -> list[dict[str, Any]]:
    model, (X, _), (X_val, y_val), (X_test, y_test) = trained(table, kind, seed)
    classify = table.task == "classification"
    if classify:  # no method can be asked for a class that training lacked
        known = np.isin(y_val, model.classes_)
        X_val, y_val = X_val[known], y_val[known]
    val, test = ((y[:, None] == model.classes_) * 1.0 if classify else y for y in (y_val, y_test))
    plain = model.predict_proba if classify else model.predict
    outputs = {"plain": (plain(X_test), 1.0)}
    if classify:
        outputs["one pass"] = peers.fit_scaling(plain(X_val), val)(plain(X_test)), 1.0

    def add(method: str, tta: GTTA) -> None:
        prediction = tta.predict(X_test)
        outputs[method] = prediction.mean, prediction.passes.mean()

    if "peers" in parts:
        add("paper", peers.tuned_paper(model, X, X_val, val))
        add("tutorial", peers.tuned_tutorial(model, X, X_val, val))
    if {"fit", "tune"} & set(parts):
        ours = GTTA(model, seed=seed).fit(X)
        add("fit alone", ours)
    if "tune" in parts:
        add("tuned", ours.tune(X_val, y_val))
    return [
        {
            "set": table.name,
            "task": table.task,
            "model": kind,
            "seed": seed,
            "method": method,
            "loss": peers.squared_loss(soft, test),
            "error": 100 * np.mean(model.classes_[soft.argmax(1)] != y_test)
            if classify
            else np.nan,
            "passes": passes,
        }
        for method, (soft, passes) in outputs.items()
    ]


def summarise(runs: pd.DataFrame) -> None:
    pair = ["task", "model", "set"]
    loss, error, passes = (
        runs.pivot(index=[*pair, "seed"], columns="method", values=v).reindex(
            columns=["plain", *METHODS]
        )
        for v in ("loss", "error", "passes")
    )
    change = (100 * (loss[METHODS].div(loss.plain, axis=0) - 1)).groupby(pair).mean()
    change["beyond one pass"] = (100 * (loss.tuned / loss["one pass"] - 1)).groupby(pair).mean()
    error = error[["plain", *METHODS]].groupby(pair).mean().dropna()
    show("Change in squared loss (%), mean of the splits", change)
    show("Error rate (%), mean of the splits", error)
    show("Median change in squared loss (%)", change.groupby(["task", "model"]).median())
    show("Mean error rate (%)", error.groupby("model").mean())
    show("Mean passes", passes[METHODS].groupby(["task", "model"]).mean())
    main = change[change.index.isin(MAIN_MODELS, "model")]
    summary = main.groupby("task").median().T.assign(all=main.median(), worst=main.max())
    show("MLP and LightGBM: median and worst change in squared loss (%)", summary)
    show("All models: worst change in squared loss (%)", change.max())
    if HOUSE_PRICES in set(runs.set):
        rmse = np.sqrt(loss.loc["regression", "mlp", HOUSE_PRICES].dropna(axis=1))
        rmse.loc["mean"] = rmse.mean()
        rmse.loc["change (%)"] = 100 * (rmse.loc["mean"] / rmse.plain["mean"] - 1)
        show("House Prices, 3×256 MLP: RMSE of the log price, by split", rmse, 4)


def monte_carlo(table: Table, kind: str, seeds: range) -> dict[str, Any]:
    """The error of independent noise falls as 1 / passes, so a ratio of errors is one of passes."""
    model, (X, _), _, (X_test, _) = trained(table, kind, 0)

    def means(n: int, noise: str, seeds: range) -> np.ndarray:
        view = views.Subspace(0.2, n=n, noise=noise)
        return np.array(
            [GTTA(model, views=view, seed=s).fit(X).predict(X_test[:100]).mean for s in seeds]
        )

    # The limit of independent noise is the target, so any bias of the bank counts against it.
    limit = means(512, "independent", range(100, 102)).mean(axis=0)
    shared, independent = (
        ((means(16, noise, seeds) - limit) ** 2).mean() for noise in ("orthogonal", "independent")
    )
    return {"model": kind, "ratio": shared / independent}


def tutorial_experiment(seeds: range, repeats: int) -> None:
    X, y = make_classification(100, 20, n_informative=15, n_redundant=5, random_state=1)
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=repeats, random_state=1).split(X, y)
    models = [(LogisticRegression().fit(X[rows], y[rows]), rows, held) for rows, held in folds]
    copies = [views.Plain(), views.Feature(0.2, n=3, scale="absolute", noise="independent")]

    def accuracy(seed: int) -> float:
        voters = (
            (
                GTTA(
                    model,
                    Classification(combine="vote"),
                    views=copies,
                    seed=seed * len(models) + fold,
                ).fit(X[rows]),
                held,
            )
            for fold, (model, rows, held) in enumerate(models)
        )
        return float(np.mean([tta.predict(X[held]).value == y[held] for tta, held in voters]))

    scores = pd.Series([accuracy(seed) for seed in seeds]).agg(["mean", "std", "min", "max"])
    scores["plain"] = np.mean([model.score(X[held], y[held]) for model, _, held in models])
    show(f"The tutorial's experiment: accuracy over {len(seeds)} seeds", scores, 4)


def made_up_tables() -> list[Table]:
    return [
        Table(task, task, *table_costs.made_up(task, 200, 10))
        for task in ("classification", "regression")
    ]


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(__doc__, [*GAINS, "objectives", "noise", "tutorial", "cost"], argv)
    tables = made_up_tables() if options.quick else list(read_tables(options.data))
    kinds, parallel = (
        ["lightgbm"] if options.quick else MODELS,
        Parallel(options.jobs, return_as="generator"),
    )
    if set(GAINS) & set(options.only):
        jobs = product(tables, kinds, options.seeds, [options.only])
        runs = parallel(delayed(score_methods)(*job) for job in jobs)
        summarise(updated(options.results / "tables.csv", runs, ["set", "model", "seed", "method"]))
    if "objectives" in options.only:
        jobs = table_objectives.jobs(tables, options.seeds, options.quick)
        runs = parallel(delayed(table_objectives.score_objective)(*job) for job in jobs)
        saved = options.results / "objectives.csv"
        table_objectives.summarise(updated(saved, runs, ["kind", "set", "seed"]))
    if "noise" in options.only:
        jobs = product(tables, kinds[:2], [range(2 if options.quick else 6)])
        ratios = pd.DataFrame(list(parallel(delayed(monte_carlo)(*job) for job in jobs)))
        title = "Passes that the shared bank needs ÷ those of independent noise, at 16"
        show(title, ratios.groupby("model").ratio.agg(["median", "min", "max"]))
    if "tutorial" in options.only:
        tutorial_experiment(*((range(2), 1) if options.quick else (range(100), 5)))
    if "cost" in options.only:
        table_costs.run(options.quick)


if __name__ == "__main__":
    main()
