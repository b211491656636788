"""The commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Option

from gtta import __version__
from gtta.cli import count_commands, distill_command, speech_command
from gtta.cli import options as o

if TYPE_CHECKING:
    from gtta.core.types import OutputKind

app = typer.Typer(
    help="Improve a trained model with test-time augmentation, and measure whether it helps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(count_commands.app, name="count")


def _version(asked: bool) -> None:
    if asked:
        print(f"gtta {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def tune(
    inputs: o.Inputs,
    model: o.Models,
    out: Annotated[o.File, Option("--out", "-o", help="The plan to write: plan.gtta.")] = None,
    train: o.Train = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    annotations: o.Annotations = None,
    unlabelled: o.Unlabelled = False,
    every: o.Every = 1,
    metric: o.Metric = None,
    groups: o.Groups = None,
    folds: o.Folds = None,
    sample_weight: o.SampleWeight = None,
    objective: o.Objective = None,
    link: o.Link = None,
    class_weight: o.ClassWeights = None,
    threshold: o.Threshold = None,
    positive: o.Positive = None,
    monotone: o.Monotone = None,
    missing: o.Missing = None,
    budget: o.Budget = None,
    max_passes: o.MaxPasses = None,
    keep: o.Keep = None,
    id: o.Ids = None,
    text: o.TextColumns = None,
    date: o.DateColumns = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    track: o.Track = None,
    task: o.TaskName = None,
    classes: o.Classes = None,
    multilabel: o.Multilabel = False,
    ignore: o.Ignore = None,
    tile: o.Tile = None,
    boxes_only: o.BoxesOnly = False,
    language: o.Language = None,
    layout: o.Layout = None,
    output: o.Output = None,
    select: o.Select = None,
    weights: o.Weights = None,
    network: o.Network = None,
    device: o.Device = None,
    seed: o.Seed = 0,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Choose a plan on inputs that the model was not trained on, and say whether it helps.

    Without labels, the plan is a cautious one.
    """
    from gtta.api import GTTA
    from gtta.cli.common import check_report, default_plan, objective_from, show_report, task_from
    from gtta.core import progress
    from gtta.jobs.models import Models
    from gtta.jobs.reader import open_input
    from gtta.jobs.sources import Sources

    models, others = (
        Models(model, weights, device, network, select),
        (inputs, train, labels, annotations),
    )
    out = out or default_plan()
    stated = objective_from(
        objective,
        class_weight,
        link=link,
        threshold=threshold,
        positive=positive,
        monotone=monotone or None,
        missing=missing,
    )
    models.check_output(out, *others)
    check_report(report, out, *models.files, *others)
    ensemble = models.ensemble
    kinds = dict.fromkeys(text or (), "text") | dict.fromkeys(date or (), "date")
    sources = Sources(
        targets=target or (),
        groups=groups,
        folds=folds,
        ids=id or (),
        kinds=kinds,
        decimal=decimal,
        labels=labels,
        masks=masks,
        unlabelled=unlabelled,
        annotations=annotations,
        every=every,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source = open_input(inputs, sources, ensemble)
    name, classes = source.task_for(task or ensemble.output_specs[0].task, classes or [])
    tta = GTTA(
        ensemble.originals,
        task_from(
            name,
            classes=classes,
            multilabel=multilabel,
            ignore=ignore,
            tile=tile,
            boxes_only=boxes_only,
            language=language,
        ),
        objective=stated,
        budget=budget,
        seed=seed,
        output=cast("OutputKind | None", output),  # which GTTA checks
        select=ensemble.select,
        layout=layout,
        keep=keep or (),
    )
    with progress.shown():
        source.tune(tta, train, metric, max_passes)
    tta.save(out)
    show_report(tta.report_, report, {"plan": out}, as_json, source)


@app.command()
def calibrate(
    inputs: o.Inputs,
    model: o.Models,
    out: Annotated[Path, Option("--out", "-o", help="The calibrated plan to write.")],
    plan: o.PlanFile = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    annotations: o.Annotations = None,
    category: o.Category = None,
    sample_weight: o.SampleWeight = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    track: o.Track = None,
    weights: o.Weights = None,
    network: o.Network = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Size intervals and label sets, on labelled inputs that neither training nor tuning saw."""
    from gtta.cli.common import show
    from gtta.core import progress
    from gtta.jobs.models import Models
    from gtta.jobs.reader import open_input
    from gtta.jobs.sources import Sources

    models = Models(model, weights, device, network)
    models.check_output(out, inputs, plan, labels, annotations)
    sources = Sources(
        targets=target or (),
        ids=id or (),
        decimal=decimal,
        labels=labels,
        masks=masks,
        annotations=annotations,
        category=category,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source, tta = open_input(inputs, sources, models.ensemble), models.with_plan(plan)
    with progress.shown():
        found = source.labelled(tta)
        tta.calibrate(found.X, found.y, sample_weight=found.weights)
    tta.save(out)
    count = getattr(tta.plan_.mixture.calibration, "inputs", 0)
    text = f"Calibrated on {count:,} inputs. Wrote {out}."
    show({"inputs": count, "plan": str(out)}, text, as_json, source)


@app.command()
def predict(
    inputs: o.Inputs,
    model: o.Models,
    plan: o.PlanFile = None,
    out: Annotated[
        Path | None,
        Option(
            "--out", "-o", help="CSV or Parquet, JSON for boxes, a folder for masks. Else, print."
        ),
    ] = None,
    level: o.Level = None,
    review: o.Review = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    every: o.Every = 1,
    annotations: Annotated[o.File, Option(help="COCO JSON, whose ids the boxes then get.")] = None,
    tile: o.Tile = None,
    weights: o.Weights = None,
    network: o.Network = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Write a prediction and its uncertainty for each input. Run it again to resume it."""
    from gtta.cli.common import finish, show, task_from
    from gtta.jobs.models import Models
    from gtta.jobs.reader import open_input
    from gtta.jobs.running import Workers
    from gtta.jobs.sources import Sources
    from gtta.jobs.writer import writer_for

    models, where = Models(model, weights, device, network), Workers(workers, scheduler)
    sources = Sources(
        ids=id or (), decimal=decimal, annotations=annotations, every=every, sheet=sheet
    )
    source = open_input(inputs, sources, models.ensemble)
    tta, others = models.with_plan(plan, task_from(tile=tile)), (plan, annotations)
    writer = writer_for(tta, source, out)(tta, models, source, out, level, as_json, others)
    count = writer.run(where, review)
    if out:
        text = f"Wrote {count:,} predictions to {out}."
        show({"inputs": count, "out": str(out)}, text, as_json, source)
    finish(source)


@app.command()
def evaluate(
    inputs: o.Inputs,
    model: o.Models,
    plan: o.PlanFile = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    annotations: o.Annotations = None,
    category: o.Category = None,
    sample_weight: o.SampleWeight = None,
    metric: o.Metric = None,
    groups: o.Groups = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    track: o.Track = None,
    weights: o.Weights = None,
    network: o.Network = None,
    device: o.Device = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Compare the plain model with a plan on labelled test data."""
    from gtta.cli.common import check_report, show_report
    from gtta.core import progress
    from gtta.jobs.models import Models
    from gtta.jobs.reader import open_input
    from gtta.jobs.sources import Sources

    models = Models(model, weights, device, network)
    check_report(report, None, *models.files, inputs, plan, labels, annotations)
    sources = Sources(
        targets=target or (),
        groups=groups,
        ids=id or (),
        decimal=decimal,
        labels=labels,
        masks=masks,
        annotations=annotations,
        category=category,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source = open_input(inputs, sources, models.ensemble)
    with progress.shown():
        found = source.evaluate(models.with_plan(plan), metric)
    show_report(found, report, {}, as_json, source)


app.command()(distill_command.distill)
app.command()(speech_command.transcribe)


@app.command()
def demo(report: o.Report = None, as_json: o.Json = False) -> None:
    """Train a model on real data that ships with scikit-learn, and see what TTA adds."""
    from gtta.cli.common import check_report, show
    from gtta.cli.demo import describe, run_splits
    from gtta.core import progress

    check_report(report, None)
    with progress.shown():
        reports = run_splits()
    if report:
        reports[0].to_html(report)
    text = describe(reports) + (f"\n\nWrote {report}, on the first split." if report else "")
    show({"splits": [one.to_dict() for one in reports]}, text, as_json)
