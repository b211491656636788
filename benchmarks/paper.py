"""The paper's experiments on images and houses, on the nearest data and models that we have.

Its Tables IV and VI are in speech.py and counting.py.
"""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import image_peers
import numpy as np
import pandas as pd
import table_peers
import torch
from common import parse, show, updated
from image_models import network
from image_sets import ImageSet, image_set
from images import error
from table_models import HOUSE_PRICES, read_tables, train
from tables import made_up_tables
from torchvision.transforms.v2.functional import gaussian_blur

from gtta import GTTA, views
from gtta.core.components import principal_components

PASSES, SIGMAS, TRAINING, TEST = 15, (0.05, 0.1, 0.2), 2000, 400
TRANSFORMS = ("crop", "perspective", "elastic", "rotation", "augmix", "colour_jitter")
BLURS, MEMBERS = (0, 1, 2, 3), 3
Rows = list[dict[str, Any]]


def algorithm_1(sigma: float, **options: Any) -> views.View:
    settings = {"n": PASSES, "keep_residual": False, "noise": "independent"} | options
    return views.Subspace(sigma, **settings)


class Case:
    """A network with its training, validation and test images."""

    def __init__(self, options: Any, name: str, kind: str, seed: int) -> None:
        if options.quick:
            name, kind = ("segmentation", kind) if name == "nuclei" else ("classification", "tiny")
        self.images: ImageSet = image_set(options.data, name)
        self.net, self.seed = network(self.images, kind, options.results), seed
        pixels, labels = self.images.held_out
        most = 4 if options.quick else TEST
        self.validation, self.test = (
            (pixels[rows[:most]] / 255, labels[rows[:most]]) for rows in self.images.split(seed)
        )
        order = np.random.default_rng(seed).permutation(len(self.images.train[1]))[:TRAINING]
        self.training = self.images.train[0][order] / 255, self.images.train[1][order]

    def fitted(self, own: Any = "auto", model: Any = None) -> GTTA:
        tta = GTTA(model or self.net, self.images.task, views=own, seed=self.seed)
        return tta.fit(self.training[0])

    def papers(self, **options: Any) -> GTTA:
        """With the σ and the share of the variance that do best on the validation images."""

        def trial(sigma: float, variance: float) -> tuple[float, float, float]:
            tta = self.fitted(algorithm_1(sigma, variance=variance, **options | {"n": 4}))
            soft = torch.tensor(tta.predict(self.validation[0]).mean)
            return image_peers.squared_loss(soft, self.validation[1]), sigma, variance

        variance = min(trial(SIGMAS[1], share) for share in (0.99, 1))[2]
        sigma = min(trial(sigma, variance) for sigma in SIGMAS)[1]
        return self.fitted(algorithm_1(sigma, variance=variance, **options))

    def error(self, tta: GTTA) -> float:
        return error(torch.tensor(tta.predict(self.test[0]).value).long(), self.test[1])


def diversity(options: Any, seed: int) -> Rows:
    """Table I and Figs. 2 and 3, from 100 candidates of each of two images."""
    case, count, rows = Case(options, "nuclei", "cnn", seed), 4 if options.quick else 100, []
    X = case.test[0][:2]
    found = principal_components([case.training[0].flatten(1).numpy()])
    axes, size = torch.tensor(found.axes).float(), 0.1 * np.sqrt(found.variances.mean())
    mean = torch.tensor(found.mean).float()

    def equal_noise(batch: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        noise = torch.tensor(size * rng.standard_normal((len(batch), len(axes)))).float()
        return (mean + ((batch.flatten(1) - mean) @ axes.T + noise) @ axes).reshape(batch.shape)

    side = torch.arange(X.shape[-1]) / X.shape[-1] - 0.5
    disc = torch.hypot(side[:, None], side) < 0.1
    methods = {name: views.Torchvision(name, n=count) for name in ("colour_jitter", "augmix")}
    methods |= {"paper": views.Custom(equal_noise, n=count), "ours": "auto"}
    for method, own in methods.items():
        # AugMix moves pixels with no way back, so the model here gives one number.
        seen: list[torch.Tensor] = []

        def brightness(batch: torch.Tensor) -> torch.Tensor:
            seen.append(batch.clone())
            return batch.mean((1, 2, 3))

        if method == "ours":
            own = [step.view for step in case.fitted().tune(*case.validation).plan_.mixture.steps]
            own = [view for view in own if "keep_size" not in str(view)]
        tta = GTTA(brightness, "regression", views=own, seed=seed).fit(case.training[0])

        def candidates(image: torch.Tensor) -> torch.Tensor:
            seen.clear()
            tta.predict(image[None])
            return torch.cat(seen)

        for image in X:
            inputs = candidates(image)
            variance = image_peers.plain(case.net)(inputs)[:, 1].var(0, correction=0).mean()
            if method == "ours":  # whose masks must be moved back before they compare
                variance = (case.fitted(own).predict(image[None]).std ** 2).mean()
            spectrum = torch.linalg.svdvals((inputs - inputs.mean(0)).flatten(1)) ** 2
            planted = torch.where(disc, 1.0, image)
            left = (candidates(planted).mean(0) - inputs.mean(0))[:, disc].mean()
            figures = {
                "input variance × 1,000": 1000 * inputs.var(0, correction=0).mean(),
                "output variance × 1,000": 1000 * variance,
                "eigenvalues above 1% of the first": (spectrum > 0.01 * spectrum[0]).sum(),
                "% of a planted disc that stays": 100 * left / (planted - image)[:, disc].mean(),
            }
            rows += [{"case": k, "method": method, "value": float(x)} for k, x in figures.items()]
    return pd.DataFrame(rows).groupby(["case", "method"], as_index=False).mean().to_dict("records")


def classification(options: Any, seed: int) -> Rows:
    """Table II: the relative change in a ViT's error."""
    rows = []
    for name in ("cifar100", "pneumonia")[: 1 if options.quick else 2]:
        case, passes = Case(options, name, "vit", seed), 2 if options.quick else PASSES
        each = {x: case.fitted(views.Torchvision(x, n=passes)) for x in TRANSFORMS}
        plain, paper = case.fitted(views.Plain()), case.papers()
        (X_val, y_val), (X, y) = case.validation, case.test
        known, new = (np.array([x.predict(own).mean for x in each.values()]) for own in (X_val, X))
        errors = {
            x: error(torch.tensor(soft.argmax(1)), y) for x, soft in zip(each, new, strict=True)
        }
        # Multi-View: each class takes its probability from the transform that suited it best.
        best = ((known - np.eye(known.shape[2])[y_val]) ** 2).sum(axis=1).argmin(axis=0)
        errors["multi-view"] = error(
            torch.tensor(np.take_along_axis(new, best[None, None], 0)[0].argmax(1)), y
        )
        with warnings.catch_warnings(action="ignore"):
            student = paper.distill(
                X_val, labelled=case.training, epochs=1 if options.quick else None
            )
        errors["paper"], errors["paper's student"] = map(
            case.error, (paper, case.fitted(views.Plain(), student))
        )
        errors["ours"], base = (
            case.error(case.fitted().tune(X_val, y_val)),
            max(case.error(plain), 1e-9),
        )
        rows += [
            {"case": name, "method": k, "value": 100 * (x / base - 1)} for k, x in errors.items()
        ]
    return rows


def houses(options: Any, seed: int) -> Rows:
    """Table III: the RMSE of the log price."""
    tables = made_up_tables()[1:] if options.quick else read_tables(options.data)
    table = next(x for x in tables if options.quick or x.name == HOUSE_PRICES)
    training, validation, (X, y) = table.split(seed)
    with warnings.catch_warnings(action="ignore"):
        model = train("lightgbm" if options.quick else "mlp", table, training, seed)
        paper = table_peers.tuned_paper(model, training[0], *validation)
        ours, found = (
            GTTA(model, seed=seed).fit(training[0]).tune(*validation),
            {"plain": model.predict(X)},
        )
        for name, tta in (("paper", paper), ("ours", ours)):
            student = tta.distill(validation[0], labelled=training, validation=validation)
            found |= {name: tta.predict(X).value, f"{name}, student": student.predict(X)}
    return [
        {"case": "RMSE", "method": k, "value": np.sqrt(np.mean((x - y) ** 2))}
        for k, x in found.items()
    ]


def segmentation(options: Any, seed: int) -> Rows:
    """Table V: scores at the best threshold."""
    case = Case(options, "nuclei", "cnn", seed)
    members = [
        network(case.images, "cnn", options.results, seed=n)
        for n in range(2 if options.quick else MEMBERS)
    ]
    methods = {
        "plain": case.fitted(views.Plain()),
        "trained ensemble": case.fitted(views.Plain(), members),
        "paper, constant": case.papers(),
        "paper, incremental": case.papers(schedule="incremental"),
        "ours": case.fitted().tune(*case.validation),
    }
    return [
        {"case": label.split()[0], "method": method, "value": row["tta"]}
        for method, tta in methods.items()
        for label, row in tta.evaluate(*case.test).scores.items()
        if label.endswith("at the best threshold")
    ]


def blur(options: Any, seed: int) -> Rows:
    """Fig. 5: the F-measure as blur grows. The paper's σ is chosen once, on sharp images."""
    case, rows = Case(options, "nuclei", "cnn", seed), []
    jitter = case.fitted(views.Torchvision("colour_jitter", n=2 if options.quick else PASSES))
    fixed = {"plain": case.fitted(views.Plain()), "colour jitter": jitter, "paper": case.papers()}
    for width in BLURS[-1:] if options.quick else BLURS:
        validation, test = (
            (gaussian_blur(X, 4 * width + 1, float(width)) if width else X, y)
            for X, y in (case.validation, case.test)
        )
        for method, tta in (fixed | {"ours": case.fitted().tune(*validation)}).items():
            value = tta.evaluate(*test).scores["F-measure"]["tta"]
            rows.append({"case": f"{width} px", "method": method, "value": value})
    return rows


PARTS = {x.__name__: x for x in (diversity, classification, houses, segmentation, blur)}


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(__doc__, list(PARTS), argv)
    runs = (
        [row | {"part": part, "seed": seed} for row in PARTS[part](options, seed)]
        for seed, part in product(options.seeds, options.only)
    )
    table = updated(options.results / "paper.csv", runs, ["part", "case", "method", "seed"])
    for part, own in table.groupby("part"):
        title = PARTS[part].__doc__
        show(title, own.pivot_table("value", "method", "case", sort=False), 4)


if __name__ == "__main__":
    main()
