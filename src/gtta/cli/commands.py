"""The commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gtta import __version__
from gtta.cli import count_commands, distill_command, speech_command
from gtta.cli import options as o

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
    from gtta import progress
    from gtta.api import GTTA
    from gtta.cli.common import check_report, default_plan, objective_from, show_report, task_from
    from gtta.runs.models import Models
    from gtta.runs.opening import open_input
    from gtta.runs.sources import Sources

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
    committee, said = models.committee, models.committee.gives[0]
    kinds = dict.fromkeys(text or (), "text") | dict.fromkeys(date or (), "date")
    # For a counter, --class names the category to count.
    category = classes.pop() if classes and said.task == "counting" else None
    columns = target or (), groups, folds, id or (), kinds, decimal
    sources = Sources(
        *columns,
        labels,
        masks,
        unlabelled,
        annotations,
        category,
        every=every,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source = open_input(inputs, sources, committee)
    name = task or said.task or ("segmentation" if masks else "detection" if annotations else None)
    if not classes and said.classes is None and name in (None, "classification"):
        classes = source.class_folders()
    tta = GTTA(
        committee.originals,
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
        output=output,
        select=committee.select,
        layout=layout,
        keep=keep or (),
    )
    with progress.shown():
        source.tune(tta, train, metric=metric, max_passes=max_passes)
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
    from gtta import progress
    from gtta.cli.common import show
    from gtta.runs.models import Models
    from gtta.runs.opening import open_input
    from gtta.runs.sources import Sources

    models = Models(model, weights, device, network)
    models.check_output(out, inputs, plan, labels, annotations)
    columns = target or (), None, None, id or (), None, decimal
    sources = Sources(
        *columns,
        labels,
        masks,
        False,
        annotations,
        category,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source, tta = open_input(inputs, sources, models.committee), models.with_plan(plan)
    with progress.shown():
        X, y, its_weights = source.labelled(tta)
        tta.calibrate(X, y, sample_weight=its_weights)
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
    from gtta.runs import predicting
    from gtta.runs.models import Models
    from gtta.runs.opening import open_input
    from gtta.runs.recordings import SpeechInput
    from gtta.runs.running import Workers
    from gtta.runs.sources import Sources

    models, where = Models(model, weights, device, network), Workers(workers, scheduler)
    sources = Sources(
        ids=id or (), decimal=decimal, annotations=annotations, every=every, sheet=sheet
    )
    source = open_input(inputs, sources, models.committee)
    if isinstance(source, SpeechInput):
        raise ValueError("For speech, run gtta transcribe.")
    tta, others = models.with_plan(plan, task_from(tile=tile)), (plan, annotations)
    count = predicting.predict(tta, models, source, out, level, review, where, as_json, others)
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
    from gtta import progress
    from gtta.cli.common import check_report, show_report
    from gtta.runs.models import Models
    from gtta.runs.opening import open_input
    from gtta.runs.sources import Sources

    models = Models(model, weights, device, network)
    check_report(report, None, *models.files, inputs, plan, labels, annotations)
    columns = target or (), groups, None, id or (), None, decimal
    sources = Sources(
        *columns,
        labels,
        masks,
        False,
        annotations,
        category,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )
    source = open_input(inputs, sources, models.committee)
    with progress.shown():
        found = source.evaluate(models.with_plan(plan), metric)
    show_report(found, report, {}, as_json, source)


app.command()(distill_command.distill)
app.command()(speech_command.transcribe)


@app.command()
def demo(report: o.Report = None, as_json: o.Json = False) -> None:
    """Train a model on real data that ships with scikit-learn, and see what TTA adds."""
    from gtta import progress
    from gtta.cli.common import check_report, show
    from gtta.cli.demo import describe, run_splits

    check_report(report, None)
    with progress.shown():
        reports = run_splits()
    if report:
        reports[0].to_html(report)
    text = describe(reports) + (f"\n\nWrote {report}, on the first split." if report else "")
    show({"splits": [one.to_dict() for one in reports]}, text, as_json)
