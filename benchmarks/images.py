"""TTA on images, clean and damaged: its gain beside the peers', and its cost."""

import time
from collections.abc import Sequence
from itertools import product
from typing import Any

import image_costs
import image_peers as peers
import image_plot
import numpy as np
import pandas as pd
import torch
from common import parse, show, updated
from image_models import network
from image_sets import DAMAGES, damaged, image_set
from joblib import Parallel, delayed

from gtta import GTTA

SETS = {
    "cifar100": ["cnn", "vit"],
    "pneumonia": ["cnn", "vit"],
    "photos": ["cnn", "vit"],
    "nuclei": ["cnn"],
}
OURS = ["untuned", "no labels", "tuned"]
METHODS = ["plain", "ttach", "monai", "batch norm", "one pass", *OURS, "tuned, 4"]
DAMAGED_TEST = 400  # images; damage has large effects, which need fewer to show


def error(value: torch.Tensor, y: torch.Tensor) -> float:
    """In percent: of wrong labels, or 1 − IoU."""
    return 100 * float(
        (value != y).float().mean() if y.ndim == 1 else 1 - (value & y).sum() / (value | y).sum()
    )


def score_methods(
    options: Any, name: str, kind: str, damage: str, seed: int
) -> list[dict[str, Any]]:
    torch.set_num_threads(1)
    images = image_set(options.data, name)
    net, (validation, test) = network(images, kind, options.results), images.split(seed)
    test = test if damage == "clean" else test[:DAMAGED_TEST]
    pixels, labels = (part[np.concatenate([validation, test])] for part in images.held_out)
    (X_val, X), (y_val, y) = (
        t.split([len(validation), len(test)]) for t in (damaged(pixels, damage, seed), labels)
    )
    rows, values = [], []

    def add(method: str, predict: peers.Predict, choice: str = "") -> None:
        passes = []
        hook = net.register_forward_hook(lambda net, inputs, output: passes.append(len(output)))
        start = time.process_time()
        soft = predict(X)
        seconds = time.process_time() - start
        hook.remove()
        values.append(soft.argmax(1))
        differences = (
            ((values[-1] != y).float() - (values[0] != y).float()).reshape(len(y), -1).mean(1)
        )
        # For masks, the error of the share of wrong pixels is scaled to that of 1 − IoU.
        scale = error(values[0], y) / max(float((values[0] != y).float().mean()), 1e-9)
        case = {"set": name, "model": kind, "damage": damage, "seed": seed, "method": method}
        scores = {
            "error": error(values[-1], y),
            "noise": scale * float(differences.std()) / len(y) ** 0.5,
            "loss": peers.squared_loss(soft, y),
        }
        rows.append(
            case
            | scores
            | {"passes": max(sum(passes) / len(y), 1), "seconds": seconds, "choice": choice}
        )

    def add_ours(method: str, tta: GTTA) -> None:
        choice = "; ".join(str(step.view) for step in tta.plan_.mixture.steps)
        add(method, lambda X: torch.from_numpy(tta.predict(X).mean), choice)

    def ours(budget: int | None) -> GTTA:
        tta = GTTA(net, images.task, budget=budget, seed=seed)
        if images.train is None:  # a downloaded model, whose user has no training images
            return tta.inspect(X_val)
        return tta.fit(
            images.train[0][np.random.default_rng(seed).permutation(len(images.train[1]))[:1000]]
            / 255
        )

    add("plain", peers.plain(net))
    if "peers" in options.only:
        add("ttach", *peers.best_ttach(net, X_val, y_val)[::-1])
        if adapted := peers.with_new_batch_norm(net, X_val):
            add("batch norm", adapted)
        if y.ndim == 1:
            add("one pass", peers.with_scaling(net, X_val, y_val))
    if "monai" in options.only:
        add("monai", *peers.best_monai(net, X_val, y_val, seed)[::-1])
    if "ours" in options.only:
        add_ours("untuned", tta := ours(None))
        add_ours("no labels", tta.tune(X_val))
        add_ours("tuned", tta.tune(X_val, y_val))
        if damage == "clean":
            add_ours("tuned, 4", ours(4).tune(X_val, y_val))
    return rows


def summarise(runs: pd.DataFrame) -> None:
    case = ["damage", "set", "model"]

    def table(values: str) -> pd.DataFrame:
        wide = runs.pivot(index=[*case, "seed"], columns="method", values=values)
        return wide.reindex(columns=METHODS)

    def change_in(values: str) -> pd.DataFrame:
        """From the plain model, on the splits that each method was run on."""
        own = table(values)
        plain = own.notna().mul(own.plain, axis=0).groupby(case).sum()
        return 100 * (own.groupby(case).sum(min_count=1) / plain - 1).drop(columns="plain")

    errors, seconds = table("error").groupby(case).mean(), table("seconds")
    change = change_in("error")
    show("Error (%), or 1 − IoU for nuclei, mean of the splits", errors, 1)
    show(
        "Relative change in error (%), mean of the sets and models",
        change.groupby("damage").mean(),
        1,
    )
    with_norm = change.dropna(subset="batch norm").groupby("damage").mean()
    show("The same, for the models that have batch norm", with_norm, 1)
    if len(damaged_cases := change.drop("clean", errors="ignore")):
        show("The same, over all damaged cases", damaged_cases.mean(), 1)
    # A peer has no way to step aside, so it is also shown as if its user knew when to do without.
    at_best = change[METHODS[1:4]].clip(upper=0).groupby(change.index.isin(["clean"], "damage"))
    show(
        "Peers, with each loss counted as zero",
        at_best.mean().rename({True: "clean", False: "damaged"}),
        1,
    )
    if "clean" in errors.index:
        show("Clean: relative change in error (%)", change.loc["clean"], 1)
        show("Clean: change in squared loss (%)", change_in("loss").loc["clean"], 1)
        times = seconds.div(seconds.plain, axis=0).groupby(case).mean().loc["clean"]
        show(
            "Clean: time ÷ the plain model's",
            pd.concat([times, times.mean().to_frame("mean").T]),
            1,
        )
    rises = table("error")[OURS].sub(table("error").plain, axis=0)
    errors_over = (rises / table("noise")[OURS].clip(lower=1e-9)).dropna()
    worst = pd.DataFrame({"standard errors": errors_over.max(), "case": errors_over.idxmax()})
    show(
        f"Worst rise in error, of {len(errors_over)} runs",
        worst.assign(points=[rises[m][c] for m, c in worst.case.items()]),
    )


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(
        __doc__,
        ["peers", "monai", "ours", "plot", "cost"],
        argv,
        sets=list(SETS),
        damages=[*DAMAGES, "mixed"],
    )
    models = [(name, kind) for name in options.sets for kind in SETS[name]]
    if options.quick:
        options.data, models = None, [("classification", "tiny"), ("segmentation", "cnn")]
    for name, kind in models:  # trained once, before any worker needs it
        network(image_set(options.data, name), kind, options.results)
    if set(options.only) - {"plot", "cost"}:
        jobs = product(options.seeds, models, options.damages)
        runs = Parallel(options.jobs, return_as="generator_unordered")(
            delayed(score_methods)(options, *model, damage, seed) for seed, model, damage in jobs
        )
        summarise(
            updated(
                options.results / "images.csv", runs, ["set", "model", "damage", "seed", "method"]
            )
        )
    if "plot" in options.only:
        runs = pd.read_csv(options.results / "images.csv")
        image_plot.draw(runs, options.results / "gain-and-time.png")
    if "cost" in options.only:
        for name, kind in models:
            images = image_set(options.data, name)
            image_costs.overhead(images, kind, network(images, kind, options.results))
        image_costs.run(options.quick)


if __name__ == "__main__":
    main()
