"""The commands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from gtta import __version__
from gtta.cli import options as o

app = typer.Typer(
    help="Improve a trained model with test-time augmentation, and measure whether it helps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SOME_SKIPPED = 3  # the exit code where the other inputs were done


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
    out: Annotated[Path, Option("--out", "-o", help="The plan to write.")] = Path("plan.gtta"),
    train: o.Train = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    unlabelled: o.Unlabelled = False,
    metric: o.Metric = None,
    groups: o.Groups = None,
    folds: o.Folds = None,
    budget: o.Budget = None,
    max_passes: o.MaxPasses = None,
    keep: o.Keep = None,
    id: o.Ids = None,
    text: o.TextColumns = None,
    date: o.DateColumns = None,
    decimal: o.Decimal = None,
    task: o.TaskName = None,
    classes: o.Classes = None,
    multilabel: o.Multilabel = False,
    ignore: o.Ignore = None,
    tile: o.Tile = None,
    layout: o.Layout = None,
    output: o.Output = None,
    select: o.Select = None,
    weights: o.Weights = None,
    device: o.Device = None,
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Choose a plan on inputs that the model was not trained on, and say whether it helps.

    Without labels, the plan is a cautious one.
    """
    from gtta import GTTA, progress
    from gtta.cli.job import Sources, check_output, load_models, task_from

    check_output(out, model, inputs, train, labels, weights)
    committee = load_models(model, weights, device, select)
    kinds = dict.fromkeys(text or (), "text") | dict.fromkeys(date or (), "date")
    sources = Sources(
        target or (), groups, folds, id or (), kinds, decimal, labels, masks, unlabelled
    )
    job = _job(inputs, sources, committee)
    if not classes and committee.gives[0].classes is None and task in (None, "classification"):
        classes = job.class_folders()
    tta = GTTA(
        committee.members,
        task_from(
            "segmentation" if masks else task or committee.gives[0].task,
            classes,
            multilabel,
            ignore,
            tile,
        ),
        budget=budget,
        seed=seed,
        output=output,
        select=committee.select,
        layout=layout,
        keep=keep or (),
    )
    with progress.shown():
        job.tune(tta, train, metric=metric, max_passes=max_passes)
    tta.save(out)
    report = tta.report_
    _show(report.to_dict() | {"plan": str(out)}, f"{report}\n\nWrote {out}.", as_json, job.skipped)


@app.command()
def calibrate(
    inputs: o.Inputs,
    model: o.Models,
    out: Annotated[Path, Option("--out", "-o", help="The calibrated plan to write.")],
    plan: o.PlanFile = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    weights: o.Weights = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Size intervals and label sets, on labelled inputs that neither training nor tuning saw."""
    from gtta import progress
    from gtta.cli.job import Sources, check_output, load_models, load_plan

    check_output(out, model, inputs, plan, labels, weights)
    committee = load_models(model, weights, device)
    sources = Sources(target or (), None, None, id or (), None, decimal, labels, masks)
    job, tta = _job(inputs, sources, committee), load_plan(plan, committee, None)
    with progress.shown():
        job.calibrate(tta)
    tta.save(out)
    count = getattr(tta.plan_.mixture.calibration, "inputs", 0)
    text = f"Calibrated on {count:,} inputs. Wrote {out}."
    _show({"inputs": count, "plan": str(out)}, text, as_json, job.skipped)


@app.command()
def predict(
    inputs: o.Inputs,
    model: o.Models,
    plan: o.PlanFile = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A CSV or Parquet file, or a folder for masks. Else, print."),
    ] = None,
    level: o.Level = None,
    review: o.Review = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    tile: o.Tile = None,
    weights: o.Weights = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Write a prediction and its uncertainty for each input."""
    from gtta import progress
    from gtta.cli.job import Sources, check_output, least_sure, load_models, load_plan
    from gtta.files.tables import table_writer

    committee = load_models(model, weights, device)
    job = _job(inputs, Sources(ids=id or (), decimal=decimal), committee)
    tta, table, count = load_plan(plan, committee, tile), out, 0
    if not tta.plan_.schema.dense:
        calibrated = tta.plan_.mixture.calibration is not None
        parts = job.tables(tta, 0.9 if calibrated and level is None else level)
    elif level is not None:
        raise ValueError("The command line writes no label sets for masks. Use Python.")
    elif out:
        parts, table = job.write_masks(tta, out), out / "images.csv"
    else:
        raise ValueError("Name a folder for the masks with --out.")
    if table:
        check_output(table, model, inputs, plan, weights, *job.files)
    with progress.shown(), table_writer(table) as write:
        for part in least_sure(parts, review) if review else parts:
            count += len(part)
            if as_json and not out:
                print(*(json.dumps(row, default=str) for row in part.to_pylist()), sep="\n")
            else:
                write(part)
    if out:
        text = f"Wrote {count:,} predictions to {out}."
        _show({"inputs": count, "out": str(out)}, text, as_json, job.skipped)
    raise typer.Exit(SOME_SKIPPED if job.skipped else 0)


@app.command()
def evaluate(
    inputs: o.Inputs,
    model: o.Models,
    plan: o.PlanFile = None,
    target: o.Targets = None,
    labels: o.Labels = None,
    masks: o.Masks = None,
    metric: o.Metric = None,
    groups: o.Groups = None,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    weights: o.Weights = None,
    device: o.Device = None,
    as_json: o.Json = False,
) -> None:
    """Compare the plain model with a plan on labelled test data."""
    from gtta import progress
    from gtta.cli.job import Sources, load_models, load_plan

    committee = load_models(model, weights, device)
    sources = Sources(target or (), groups, None, id or (), None, decimal, labels, masks)
    job = _job(inputs, sources, committee)
    with progress.shown():
        report = job.evaluate(load_plan(plan, committee, None), metric)
    _show(report.to_dict(), str(report), as_json, job.skipped)


@app.command()
def demo(as_json: o.Json = False) -> None:
    """Train a model on real data that ships with scikit-learn, and see what TTA adds."""
    from gtta import progress
    from gtta.cli.demo import describe, run_splits

    with progress.shown():
        reports = run_splits()
    _show({"splits": [report.to_dict() for report in reports]}, describe(reports), as_json)


def _job(inputs: Path, sources: Any, committee: Any) -> Any:
    from gtta.cli.images import ImageJob
    from gtta.cli.tables import TableJob
    from gtta.files.folders import is_image_input

    return (
        ImageJob(inputs, sources)
        if is_image_input(inputs)
        else TableJob(inputs, sources, committee)
    )


def _show(data: dict[str, Any], text: str, as_json: bool, skipped: Sequence[str] = ()) -> None:
    if skipped:
        data, text = data | {"skipped": list(skipped)}, f"{text}\nSkipped {len(skipped):,} images."
    print(json.dumps(data, indent=2) if as_json else text)
    raise typer.Exit(SOME_SKIPPED if skipped else 0)
