"""Intervals and label sets against MAPIE's on the plain model, and finding errors."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import parse, show, updated
from image_models import network
from image_sets import image_set
from joblib import Parallel, delayed
from mapie.classification import SplitConformalClassifier
from mapie.regression import SplitConformalRegressor
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import roc_auc_score
from table_models import Table, read_tables
from tables import MAIN_MODELS, made_up_tables, trained

from gtta import GTTA

LEVEL = 0.9
PEER_LEVELS = np.round(np.arange(0.8, 0.9901, 0.005), 3).tolist()
IMAGES = [("cifar100", "cnn"), ("pneumonia", "cnn"), ("nuclei", "cnn")]


class Stored(RegressorMixin, BaseEstimator):
    """A model whose inputs are its outputs, so that MAPIE can serve any model."""

    fitted_ = True

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Stored":
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


class StoredClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray) -> "StoredClassifier":
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def mapie(known: np.ndarray, y_known: np.ndarray, new: np.ndarray, y: np.ndarray) -> Any:
    """Its coverage and mean size at each level that it has enough inputs for."""
    levels = [level for level in PEER_LEVELS if len(known) > 1 / (1 - level) + 1]
    if known.ndim == 1:
        peer = SplitConformalRegressor(Stored(), levels).conformalize(known[:, None], y_known)
        low, high = peer.predict_interval(new[:, None])[1].swapaxes(0, 1)
        return ((low <= y[:, None]) & (y[:, None] <= high)).mean(0), (high - low).mean(0)
    peer = SplitConformalClassifier(StoredClassifier().fit(known, y_known), levels)
    sets = peer.conformalize(known, y_known).predict_set(new)[1]
    return sets[np.arange(len(y)), y].mean(0), sets.sum(1).mean(0)


def by_pixel(x: np.ndarray, ndim: int) -> np.ndarray:
    """Every 61st pixel as an input of its own, where there are pixels."""
    if x.ndim <= ndim:
        return x
    return np.moveaxis(x, 1, -1).reshape(-1, x.shape[1])[::61] if ndim == 2 else x.ravel()[::61]


def measure(tta: GTTA, plain: Any, validation: Any, test: Any, repeats: int) -> dict[str, Any]:
    """Half of `test` calibrates and half is scored. MAPIE calibrates on `validation` too."""
    X, y = test
    take = X.take if isinstance(X, pd.DataFrame) else X.__getitem__
    classes = getattr(tta.plan_.task, "classes", None)
    codes, known = (
        np.asarray(v) if classes is None else classes.searchsorted(v) for v in (y, validation[1])
    )
    soft, known_soft = plain(X), plain(validation[0])
    ours, theirs, wrong, doubts, plain_wrong, plain_doubts = [], [], [], [], [], []
    for repeat in range(repeats):
        first, second = np.array_split(np.random.default_rng(repeat).permutation(len(y)), 2)
        prediction, true = (
            tta.calibrate(take(first), y[first]).predict(take(second)),
            by_pixel(codes[second], 1),
        )
        if classes is None:
            low, high = prediction.interval(LEVEL)
            ours.append((((low <= true) & (true <= high)).mean(), (high - low).mean(), 0))
        else:
            sets = by_pixel(prediction.label_set(LEVEL), 2)
            ours.append(
                (sets[np.arange(len(true)), true].mean(), sets.sum(1).mean(), (~sets.any(1)).sum())
            )
            wrong.append(by_pixel(prediction.mean, 2).argmax(1) != true)
            doubts.append(
                by_pixel(prediction.details.get("uncertainty_map", prediction.uncertainty), 1)
            )
            plain_wrong.append(by_pixel(soft[second], 2).argmax(1) != true)
            plain_doubts.append(-by_pixel(soft[second], 2).max(1))
        peer_known = (
            np.concatenate([known_soft, soft[first]]),
            np.concatenate([known, codes[first]]),
        )
        theirs.append(
            mapie(
                by_pixel(peer_known[0], 2),
                by_pixel(peer_known[1], 1),
                by_pixel(soft[second], 2),
                true,
            )
        )
    (coverage, size, empty), (coverages, sizes) = np.mean(ours, axis=0), np.mean(theirs, axis=0)
    found = {"task": tta.plan_.task.name, "coverage": 100 * coverage, "empty": empty}
    found["size"] = (
        100 * (size / np.interp(coverage, coverages, sizes) - 1)
        if coverage <= coverages[-1]
        else np.nan
    )
    if wrong and np.any(wrong) and np.any(plain_wrong):
        found["auroc"] = roc_auc_score(np.ravel(wrong), np.ravel(doubts))
        found["plain auroc"] = roc_auc_score(np.ravel(plain_wrong), np.ravel(plain_doubts))
    return found


def on_table(table: Table, kind: str, seed: int) -> list[dict[str, Any]]:
    model, (X, _), *held = trained(table, kind, seed)
    if table.task == "classification":  # no method can be asked for a class that training lacked
        held = [
            (X_own[np.isin(y, model.classes_)], y[np.isin(y, model.classes_)]) for X_own, y in held
        ]
    tta = GTTA(model, seed=seed).fit(X).tune(*held[0])
    found = measure(tta, getattr(model, "predict_proba", model.predict), *held, repeats=6)
    return [{"set": table.name, "model": kind, "seed": seed} | found]


def on_images(options: Any, name: str, kind: str, seed: int) -> list[dict[str, Any]]:
    images = image_set(options.data, name)
    net, (X, y) = network(images, kind, options.results), images.held_out
    held = [(X[rows] / 255, y[rows].numpy()) for rows in images.split(seed)]
    tta = GTTA(net, images.task, seed=seed).fit(images.train[0][::10] / 255).tune(*held[0])

    @torch.no_grad()
    def plain(X: torch.Tensor) -> np.ndarray:
        return torch.cat([net(batch) for batch in X.split(16)]).double().softmax(1).numpy()

    return [{"set": name, "model": kind, "seed": seed} | measure(tta, plain, *held, repeats=1)]


def summarise(runs: pd.DataFrame) -> None:
    pairs = runs.drop(columns="seed").groupby(["task", "set", "model"]).mean()
    pairs["auroc gain"] = pairs["auroc"] - pairs["plain auroc"]
    show("Coverage (%), size against MAPIE's at that coverage (%), and AUROC", pairs, 3)
    summary = pairs[["coverage", "size", "empty", "auroc gain"]].groupby("task")
    show("Over the pairs", summary.agg(["mean", "median", "min", "max"]).T, 3)


def main(argv: Sequence[str] | None = None) -> None:
    options, jobs = parse(__doc__, ["tables", "images"], argv), []
    if "tables" in options.only:
        tables = made_up_tables() if options.quick else list(read_tables(options.data))
        kinds = ["lightgbm"] if options.quick else MAIN_MODELS
        jobs += [delayed(on_table)(t, k, s) for s, t, k in product(options.seeds, tables, kinds)]
    if "images" in options.only:
        models = [("segmentation", "cnn")] if options.quick else IMAGES
        for name, kind in models:  # trained once, before any worker needs it
            network(image_set(options.data, name), kind, options.results)
        jobs += [delayed(on_images)(options, *m, s) for s, m in product(options.seeds, models)]
    runs = Parallel(options.jobs, return_as="generator_unordered")(jobs)
    summarise(updated(options.results / "uncertainty.csv", runs, ["set", "model", "seed"]))


if __name__ == "__main__":
    main()
