"""The commands and their options."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gtta import __version__

app = typer.Typer(
    help="Improve a trained model with test-time augmentation, and measure whether it helps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Table = Annotated[Path, Argument(help="A CSV, Excel or Parquet file.")]
Models = Annotated[
    list[str],
    Option(
        "--model",
        "-m",
        metavar="SPEC",
        help="FILE.skops, FILE.joblib or module:attribute. Repeat it to average several.",
    ),
]
Weights = Annotated[Path | None, Option(help="A safetensors file for a torch module.")]
PlanFile = Annotated[Path, Option("--plan", help="A plan from gtta tune.")]
Targets = Annotated[
    list[str],
    Option("--target", metavar="COLUMN", help="The labels. Repeat it for several targets."),
]
Ids = Annotated[
    list[str] | None,
    Option("--id", metavar="COLUMN", help="An identifier, which predict copies to its output."),
]
Metric = Annotated[
    str | None, Option(help="What decides, such as roc_auc or mae. By default, squared loss.")
]
Groups = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Rows that share a value here count as one observation."),
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, '.' or ',', where a file leaves it unclear.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Columns = list[str] | None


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
    table: Annotated[Path, Argument(help="Rows that the model was not trained on.")],
    model: Models,
    out: Annotated[Path, Option("--out", "-o", help="Where to write the plan.")] = Path(
        "plan.gtta"
    ),
    train: Annotated[Path | None, Option(help="The model's training rows, or a sample.")] = None,
    target: Annotated[
        Columns,
        Option(
            metavar="COLUMN",
            help="The labels; repeat it for several. Without, the plan is a cautious one.",
        ),
    ] = None,
    metric: Metric = None,
    groups: Groups = None,
    folds: Annotated[
        str | None, Option(metavar="COLUMN", help="Which --model held each row out, from 0.")
    ] = None,
    budget: Annotated[int | None, Option(help="The most passes for one input.")] = None,
    keep: Annotated[Columns, Option(metavar="COLUMN", help="A column to leave alone.")] = None,
    id: Ids = None,
    text: Annotated[
        Columns, Option(metavar="COLUMN", help="A column that the model takes as text.")
    ] = None,
    date: Annotated[
        Columns, Option(metavar="COLUMN", help="A column that the model takes as dates.")
    ] = None,
    task: Annotated[
        str | None, Option(help="classification or regression, if the model does not say.")
    ] = None,
    classes: Annotated[
        Columns,
        Option(
            "--class",
            metavar="LABEL",
            help="Each output's label, in order, if the model does not say.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        Option(metavar="KIND", help="probabilities, logits or labels, if that is unclear."),
    ] = None,
    select: Annotated[str | None, Option(help="Which of the model's outputs to use.")] = None,
    weights: Weights = None,
    decimal: Decimal = None,
    seed: Annotated[int, Option(help="Fixes all noise.")] = 0,
    as_json: Json = False,
) -> None:
    """Choose a plan on validation data, and say whether it helps."""
    from gtta import GTTA, Classification, progress
    from gtta.cli.tables import Job

    job = Job(model, weights, decimal, out, [table, train], select)
    tta = GTTA(
        job.models,
        Classification(classes=classes) if classes else task,
        budget=budget,
        seed=seed,
        output=output,
        select=job.select,
        keep=keep or (),
    )
    kinds = dict.fromkeys(text or (), "text") | dict.fromkeys(date or (), "date")
    with progress.shown():
        job.tune(tta, table, train, target or [], metric, groups, folds, id or [], kinds)
    tta.save(out)
    _show(tta.report_.to_dict() | {"plan": str(out)}, f"{tta.report_}\n\nWrote {out}.", as_json)


@app.command()
def predict(
    table: Table,
    model: Models,
    plan: PlanFile,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="A CSV or Parquet file. By default, standard output."),
    ] = None,
    id: Ids = None,
    weights: Weights = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Write a prediction and its uncertainty for each input."""
    from gtta import GTTA, progress
    from gtta.cli.tables import Job
    from gtta.files.tables import table_writer

    job = Job(model, weights, decimal, out, [table, plan])
    parts, rows = job.predict(GTTA.load(plan, job.models), table, id or []), 0
    with progress.shown(), table_writer(out) as write:
        for part in parts:
            rows += len(part)
            if as_json and not out:
                print(*(json.dumps(row, default=str) for row in part.to_pylist()), sep="\n")
            else:
                write(part)
    if out:
        _show({"inputs": rows, "out": str(out)}, f"Wrote {rows:,} predictions to {out}.", as_json)


@app.command()
def evaluate(
    table: Table,
    model: Models,
    plan: PlanFile,
    target: Targets,
    metric: Metric = None,
    groups: Groups = None,
    id: Ids = None,
    weights: Weights = None,
    decimal: Decimal = None,
    as_json: Json = False,
) -> None:
    """Compare the plain model with a plan on labelled test data."""
    from gtta import GTTA, progress
    from gtta.cli.tables import Job

    job = Job(model, weights, decimal)
    with progress.shown():
        report = job.evaluate(GTTA.load(plan, job.models), table, target, metric, groups, id or [])
    _show(report.to_dict(), str(report), as_json)


@app.command()
def demo(as_json: Json = False) -> None:
    """Train a model on real data that ships with scikit-learn, and see what TTA adds."""
    from gtta import progress
    from gtta.cli.demo import describe, run_splits

    with progress.shown():
        reports = run_splits()
    _show({"splits": [report.to_dict() for report in reports]}, describe(reports), as_json)


def _show(data: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(data, indent=2) if as_json else text)
