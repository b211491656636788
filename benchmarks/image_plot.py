"""Gain against time, for every method of the image benchmark."""

from pathlib import Path

import pandas as pd
from common import show
from matplotlib.figure import Figure

PANELS = {"clean": "Clean images", "mixed": "Half of the images damaged"}
PEERS = {"ttach": "ttach", "monai": "MONAI", "batch norm": "New batch-norm\nstatistics"}
OURS = {"no labels": "gtta, no labels", "tuned, 4": "gtta, budget=4", "tuned": "gtta"}


def gain_and_time(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the models, on the first split. A peer's losses count as zero, and ours do not."""
    first = runs[(runs.seed == runs.seed.min()) & runs.damage.isin(PANELS)]
    error, seconds = (
        first.pivot(index=["damage", "set", "model"], columns="method", values=values)
        for values in ("error", "seconds")
    )
    gain, time = 100 * (1 - error.div(error.plain, axis=0)), seconds.div(seconds.plain, axis=0)
    # New statistics leave a model without such layers as it is.
    gain, time = gain.fillna({"batch norm": 0}), time.fillna({"batch norm": 1})
    peers = gain.columns.intersection(list(PEERS))
    gain[peers] = gain[peers].clip(lower=0)
    both = pd.concat({"gain": gain, "time": time}, axis=1).stack(future_stack=True)
    # A method that lacks a model is left out, since its mean would not compare.
    return both.groupby(["damage", "method"]).agg(lambda own: own.mean(skipna=False)).dropna()


def draw(runs: pd.DataFrame, path: Path) -> None:
    points = gain_and_time(runs)
    show("Errors removed (%), and time ÷ the plain model's", points, 1)
    figure = Figure((9, 3.4), layout="constrained")
    for axes, (damage, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for method, name in (PEERS | OURS).items():
            if (damage, method) in points.index:
                gain, time = points.loc[damage, method]
                colour = "#0b62c4" if method in OURS else "#666666"
                axes.plot(time, gain, "o" if method in OURS else "s", color=colour, clip_on=False)
                axes.annotate(name, (time, gain), (6, 4), textcoords="offset points", color=colour)
        axes.set(title=title, xlabel="Time ÷ the plain model's", ylabel="Errors removed (%)")
        axes.set(xscale="log", xlim=(0.85, 58))
        axes.set_xticks(ticks := [1, 2, 4, 8, 16, 32], [f"{x}×" for x in ticks])
        axes.minorticks_off()
        axes.margins(y=0.15)
        axes.axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
