"""`gtta demo`: an ordinary model on real data, over the first five seeds."""

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split

from gtta.api import GTTA
from gtta.core import progress
from gtta.report.summary import Report

SEEDS = range(5)


def run_splits() -> list[Report]:
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    reports = []
    with progress.bar("Splits", len(SEEDS)) as advance:
        for seed in SEEDS:
            X_train, X_rest, y_train, y_rest = train_test_split(
                X, y, test_size=0.5, random_state=seed
            )
            X_val, X_test, y_val, y_test = train_test_split(
                X_rest, y_rest, test_size=0.5, random_state=seed
            )
            model = GradientBoostingRegressor(random_state=seed).fit(X_train, y_train)
            reports.append(GTTA(model).fit(X_train).tune(X_val, y_val).evaluate(X_test, y_test))
            advance(1)
    return reports


def describe(reports: list[Report]) -> str:
    losses = np.array(
        [[r.scores["squared loss"][who] for who in ("plain", "tta")] for r in reports]
    )
    rows = [*zip(map(str, SEEDS), losses, strict=True), ("mean", losses.mean(axis=0))]
    return "\n".join(
        [
            "Gradient boosting predicts the course of diabetes for 442 patients (Efron et al.).",
            "Half train the model, a quarter tune TTA, and a quarter test it. The first split:",
            "",
            str(reports[0]),
            "",
            "Squared loss on the held-out rows of every split:",
            f"  {'seed':>4}{'plain':>9}{'TTA':>9}{'change':>9}",
            *(f"  {name:>4}{a:>9.0f}{b:>9.0f}{b / a - 1:>+9.1%}" for name, (a, b) in rows),
        ]
    )
