"""The commands under `gtta count`."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gtta.cli import options as o

app = typer.Typer(
    help="Count objects in images and videos, frame by frame.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def train(
    images: Annotated[Path, Argument(help="A folder of annotated images or frames.")],
    out: Annotated[Path, Option("--out", "-o", help="A new folder.")] = Path("counter"),
    masks: Annotated[o.File, Option(help="A folder of masks, with an id for each object.")] = None,
    annotations: o.Annotations = None,
    category: o.Category = None,
    rest_empty: o.RestEmpty = False,
    groups: Annotated[
        o.File, Option(help="A table with each frame's file and video. By default, its folder.")
    ] = None,
    sheet: o.Sheet = None,
    steps: Annotated[int, Option(help="Of training, each on 8 crops.")] = 1000,
    network: o.Network = None,
    budget: o.Budget = None,
    device: o.Device = None,
    seed: o.Seed = 0,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Train a counter, tune its views and calibrate its intervals."""
    from dataclasses import replace

    from gtta.cli.common import check_report, show_report
    from gtta.files.atomic import check_new_folder
    from gtta.jobs.sources import Sources
    from gtta.models.loading import load_network
    from gtta.vision.counting import command as counting
    from gtta.vision.counting.counter import SegCount
    from gtta.vision.counting.training import train_counter
    from gtta.vision.reader import ImageReader

    sources = Sources(
        masks=masks, annotations=annotations, category=category, rest_empty=rest_empty, sheet=sheet
    )
    check_new_folder(out)
    source = ImageReader(images, sources, counts=True)
    check_report(report, out, annotations, groups, *source.files)
    counter = SegCount(
        load_network(network) if network else None, steps=steps, seed=seed, device=device
    )
    tta = train_counter(counter, *counting.annotated(source, groups), out, budget)
    found = replace(tta.report_, notes=(*tta.report_.notes, counting.NOT_TRACKED))
    show_report(found, report, {"counter": out}, as_json, source)


@app.command()
def run(
    inputs: Annotated[Path, Argument(help="A video, or a folder of videos or of images.")],
    model: Annotated[
        str, Option("--model", "-m", metavar="COUNTER", help="From gtta count train.")
    ] = "counter",
    out: Annotated[
        o.File, Option("--out", "-o", help="A CSV or Parquet file. Else, print.")
    ] = None,
    every: o.Every = 1,
    level: o.Level = None,
    plot: Annotated[
        o.File, Option(help="The count over time. For a video, by default a PNG beside --out.")
    ] = None,
    overlay: Annotated[
        o.File, Option(help="An MP4 file, or a new folder, for pictures with each object marked.")
    ] = None,
    positions: Annotated[o.File, Option(help="A table with a row for each object.")] = None,
    plan: Annotated[o.File, Option(help="In place of the counter's own.")] = None,
    budget: Annotated[
        int | None, Option(help="So many passes in place of the plan, and no intervals.")
    ] = None,
    network: o.Network = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Count what is visible in each frame. Nothing is tracked between frames."""
    from gtta.cli.common import finish, show
    from gtta.files.atomic import writing_own
    from gtta.jobs.models import Models
    from gtta.jobs.running import Workers
    from gtta.jobs.sources import Sources
    from gtta.vision.counting import command as counting
    from gtta.vision.reader import ImageReader

    source = ImageReader(inputs, Sources(every=every), counts=True)
    if not Path(model).exists():
        raise FileNotFoundError(f"The counter {model} does not exist. Name one with --model.")
    models = Models([model], device=device, network=network)
    models.check_output(out, plan)
    plotting: AbstractContextManager[Path | None] = nullcontext(plot)
    if plot is None and out and source.has_videos:
        plot = out.with_name(f"{out.name}.png")
        plotting = writing_own(plot, "Move it, or name the plot with --plot.")
    extras = {"plot": plot, "positions": positions, "overlay": overlay}
    tta, where = models.with_plan(plan, budget=budget), Workers(workers, scheduler)
    with plotting as file:
        outputs = extras | {"plot": file}
        count = counting.run(tta, models, source, out, level, outputs, where, as_json)
    if out:
        names = {key: str(path) for key, path in ({"out": out} | extras).items() if path}
        what = "frames" if source.has_videos else "images"
        text = f"Counted in {count:,} {what}. Wrote {', '.join(names.values())}."
        show({"inputs": count, "note": counting.NOT_TRACKED} | names, text, as_json, source)
    finish(source)
