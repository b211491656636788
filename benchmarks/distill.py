"""How much of the teacher's gain a student keeps, beside a control that learns from itself."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import image_peers
import numpy as np
import pandas as pd
import table_peers
import torch
from common import best_times, parse, show, updated
from image_models import network
from image_sets import DAMAGES, damaged, image_set
from images import DAMAGED_TEST, error
from joblib import Parallel, delayed
from table_models import HOUSE_PRICES, Table, read_tables, train
from tables import MAIN_MODELS, made_up_tables

from gtta import GTTA
from gtta.core.plan import Mixture, Step
from gtta.views import Plain

STUDENTS = ["student", "unweighted", "control"]
IMAGES = ["cifar100", "pneumonia", "nuclei"]
UNLABELLED = 2000  # images at most


def students(tta: GTTA, wanted: Sequence[str], X: Any, **options: Any) -> dict[str, Any]:
    """The control practises on the same changed inputs, but its teacher is the plain model."""
    control, own = copy(tta), tta.plan_.mixture.steps
    stops = () if tta.plan_.schema.kind == "table" else ((1, -1.0),)
    control.plan_ = replace(tta.plan_, mixture=Mixture((Step(Plain()), *(stops and own)), stops))
    teachers = {"student": tta, "unweighted": tta, "control": control}
    with warnings.catch_warnings(action="ignore"):  # of students that were refused
        return {
            name: teachers[name].distill(X, weighted=name != "unweighted", **options)
            for name in wanted
        }


def scores(soft: Callable[[Any], np.ndarray], *parts: tuple[Any, np.ndarray]) -> dict[str, float]:
    """On the test part, also with a temperature and biases from the validation part."""
    (X_val, y_val), (X, y) = parts
    found = {"loss": table_peers.squared_loss(outputs := soft(X), y)}
    if y.ndim == 2:
        tempered = table_peers.fit_scaling(soft(X_val), y_val)(outputs)
        found["tempered"] = table_peers.squared_loss(tempered, y)
        found["error"] = 100 * np.mean(outputs.argmax(1) != y.argmax(1))
    return found


def on_table(options: Any, table: Table, kind: str, seed: int) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore")  # an MLP that stops at its limit of epochs
    (X, y), *held = table.split(seed)
    if table.name == HOUSE_PRICES:
        file = options.data / HOUSE_PRICES / "unlabelled.csv"
        unlabelled = pd.read_csv(file)[X.columns].astype(X.select_dtypes("category").dtypes)
    else:  # a third of the training rows lose their labels
        count = 2 * len(y) // 3
        X, y, unlabelled = X.iloc[:count], y[:count], X.iloc[count:]
    model, classify = train(kind, table, (X, y), seed), table.task == "classification"
    if classify:  # no method can be asked for a class that training lacked
        held = [(own[np.isin(t, model.classes_)], t[np.isin(t, model.classes_)]) for own, t in held]
    tta = GTTA(model, seed=seed).fit(X).tune(*held[0])
    models = students(tta, options.students, unlabelled, labelled=(X, y), validation=held[0])
    method = "predict_proba" if classify else "predict"
    softs = {name: getattr(one, method) for name, one in {"original": model, **models}.items()}
    softs["teacher"] = lambda X: tta.predict(X).mean
    held = [(own, (t[:, None] == model.classes_) * 1.0 if classify else t) for own, t in held]
    case = {"part": "tables", "task": table.task, "set": table.name, "model": kind, "seed": seed}
    times = best_times([partial(soft, held[1][0]) for soft in softs.values()], 3)
    return [
        case | {"method": name, "seconds": seconds} | scores(soft, *held)
        for (name, soft), seconds in zip(softs.items(), times, strict=True)
    ]


def on_images(options: Any, name: str, damage: str, seed: int) -> list[dict[str, Any]]:
    images = image_set(options.data, name)
    net = network(images, "tiny" if name == "classification" else "cnn", options.results)
    (validation, test), (pixels, labels) = images.split(seed), images.held_out
    X, training = damaged(pixels, damage, seed), (images.train[0] / 255, images.train[1])
    tta, quick = GTTA(net, images.task, seed=seed), {"epochs": 1} if options.quick else {}
    tta.fit(training[0][np.random.default_rng(seed).permutation(len(training[1]))[:1000]])
    if damage == "clean":
        rest = np.setdiff1d(np.arange(len(X) - images.reserved), [*validation, *test])[:UNLABELLED]
        if not len(rest):  # the splits take all of the X-rays
            rest, test = np.array_split(test, 2)
        held = X[validation], labels[validation]
        models = students(
            tta.tune(*held), options.students, X[rest], labelled=training, validation=held, **quick
        )
        softs = {name: image_peers.plain(one) for name, one in models.items()}
    else:  # adaptation: no labels at all, and the test images themselves
        test = test[:DAMAGED_TEST]
        student = students(tta.tune(X[test]), ["student"], X[test], **quick)["student"]
        softs = {"student": image_peers.plain(student)}
        softs["batch norm"] = image_peers.with_new_batch_norm(net, X[test])
    softs |= {
        "original": image_peers.plain(net),
        "teacher": lambda X: torch.tensor(tta.predict(X).mean),
    }
    case = {"part": damage, "task": images.task, "set": name, "model": "cnn", "seed": seed}
    rows = []
    for method, soft in softs.items():
        if damage == "clean" and labels.ndim == 1:
            parts = [(X[own], np.eye(images.classes)[labels[own]]) for own in (validation, test)]
            found = scores(lambda X: soft(X).double().numpy(), *parts)
        else:
            outputs = soft(X[test])
            found = {"error": error(outputs.argmax(1), labels[test])}
            found["loss"] = image_peers.squared_loss(outputs, labels[test])
        rows.append(case | {"method": method} | found)
    return rows


def change(part: pd.DataFrame, values: str, methods: Sequence[str]) -> pd.DataFrame:
    """From the original (%), as the mean of the splits on which all of these methods were run."""
    wide = part.pivot(index=["task", "model", "set", "seed"], columns="method", values=values)
    wide = wide.reindex(columns=["original", *methods]).dropna()
    relative = 100 * (wide.div(wide.original, axis=0) - 1).drop(columns="original")
    return relative.groupby(["task", "model", "set"]).mean()


def summarise(runs: pd.DataFrame) -> None:
    tables, clean = (runs[runs.part == part] for part in ("tables", "clean"))
    for methods in (["teacher", "student"], ["teacher", *STUDENTS]):
        if len(tables) and len(losses := change(tables, "loss", methods)):
            show("Tables: change in squared loss (%)", losses)
            overall = pd.DataFrame({"median": losses.median(), "worst": losses.max()}).T
            show("Medians", pd.concat([losses.groupby(["task", "model"]).median(), overall]))
            kept = losses.student.median() / losses.teacher.median()
            print(f"Share of the gain kept: {kept:.0%}")
            tempered = change(tables, "tempered", methods).median()
            show("Classifiers, with a temperature and biases each: median change (%)", tempered)
            times = 1 + change(tables, "seconds", methods).groupby("model").median() / 100
            show("Median time ÷ the original's", times)
        for values in ("error", "loss", "tempered") if len(clean) else ():
            show(f"Clean images: change (%) in {values}", change(clean, values, methods), 1)
    if len(adapted := runs[runs.part.isin(DAMAGES[1:])]):
        show(
            "Adaptation: error (%)",
            adapted.pivot_table("error", ["set", "part"], "method", margins=True),
            1,
        )


def main(argv: Sequence[str] | None = None) -> None:
    parts = ["tables", "images", "adaptation"]
    options, jobs = parse(__doc__, parts, argv, students=STUDENTS, sets=IMAGES), []
    if "tables" in options.only:
        tables = made_up_tables() if options.quick else list(read_tables(options.data))
        cases = product(options.seeds, tables, ["lightgbm"] if options.quick else MAIN_MODELS)
        jobs += [delayed(on_table)(options, table, kind, seed) for seed, table, kind in cases]
    damages = ["clean"] * ("images" in options.only)
    damages += DAMAGES[-1 if options.quick else 1 :] * ("adaptation" in options.only)
    cases = product(options.seeds, ["classification"] if options.quick else options.sets, damages)
    jobs += [delayed(on_images)(options, name, damage, seed) for seed, name, damage in cases]
    runs = Parallel(options.jobs, return_as="generator_unordered")(jobs)
    key = ["part", "set", "model", "seed", "method"]
    summarise(updated(options.results / "distill.csv", runs, key))


if __name__ == "__main__":
    main()
