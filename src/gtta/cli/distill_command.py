"""The command `gtta distill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gtta.cli import options as o

if TYPE_CHECKING:
    from gtta.stages.arguments import Weighted


def distill(
    inputs: Annotated[Path, Argument(help="Unlabelled inputs: a table, a video or a folder.")],
    model: o.Models,
    out: Annotated[
        Path,
        Option("--out", "-o", help="FILE.skops, FILE.safetensors, a booster's file, or a folder."),
    ],
    plan: o.PlanFile = None,
    labelled: Annotated[o.File, Option(help="The model's training inputs, with labels.")] = None,
    validation: Annotated[
        o.File, Option(help="Held-out inputs with labels, which check the student.")
    ] = None,
    target: o.Targets = None,
    labels: Annotated[o.File, Option(help="The labels of --labelled, if it is a folder.")] = None,
    validation_labels: Annotated[o.File, Option(help="The same for --validation.")] = None,
    category: o.Category = None,
    sample_weight: o.SampleWeight = None,
    student: Annotated[o.Text, Option(metavar="SPEC", help="Another model to train.")] = None,
    metric: o.Metric = None,
    unweighted: Annotated[bool, Option("--unweighted", help="Trust all outputs alike.")] = False,
    epochs: Annotated[int | None, Option(help="Over the inputs, for a torch model.")] = None,
    rate: Annotated[float | None, Option(help="Its step, as a share of its weights.")] = None,
    every: o.Every = 1,
    id: o.Ids = None,
    decimal: o.Decimal = None,
    sheet: o.Sheet = None,
    track: o.Track = None,
    weights: o.Weights = None,
    network: o.Network = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Teach a plan's gain to a copy of the model, which takes one pass. Run it again to resume it.

    The labels of a folder are a table, a folder of masks or COCO JSON, or else its subfolders.
    """
    import warnings
    from dataclasses import replace

    from gtta.cli.common import Account, check_report, show_report
    from gtta.core import progress
    from gtta.files.atomic import job_folder
    from gtta.jobs.models import Models
    from gtta.jobs.reader import open_input
    from gtta.jobs.running import Workers
    from gtta.jobs.sources import Sources
    from gtta.models.loading import load_model

    models, where = Models(model, weights, device, network), Workers(workers, scheduler)
    others = (
        inputs,
        plan,
        labelled,
        validation,
        labels,
        validation_labels,
        Path(student) if student else None,
    )
    if not out.is_dir():
        models.check_output(out, *others)
    check_report(report, out, *models.files, *others)
    if sample_weight and not (labelled or validation):
        raise ValueError("--sample-weight names a column of --labelled and --validation.")
    start = load_model(student, device=device) if student else None
    tta, opened = models.with_plan(plan), list[Account]()
    shared = Sources(
        targets=target or (),
        ids=id or (),
        decimal=decimal,
        category=category,
        every=every,
        sheet=sheet,
        track=track,
        sample_weight=sample_weight,
    )

    def read(path: Path | None, its_labels: Path | None) -> "Weighted | None":
        if path is None:
            if its_labels:
                raise ValueError(f"{its_labels} needs --labelled or --validation for its inputs.")
            return None
        kind = "labels"
        if its_labels and (its_labels.is_dir() or its_labels.suffix.lower() == ".json"):
            kind = "masks" if its_labels.is_dir() else "annotations"
        source = open_input(path, replace(shared, **{kind: its_labels}), models.ensemble)  # type: ignore[arg-type]
        opened.append(source)
        found = source.labelled(tta)
        return found.X, found.y, found.weights

    source = open_input(
        inputs,
        replace(shared, targets=(), sample_weight=None) if inputs.is_dir() or every > 1 else shared,
        models.ensemble,
    )
    with progress.shown(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The student is no better")  # the report says it
        X, known, held = (
            source.unlabelled(tta),
            read(labelled, labels),
            read(validation, validation_labels),
        )
        with where.runner(tta, models, job_folder(out).parent) as runner:
            tta.distill(
                X,
                labelled=known,
                validation=held,
                student=start,
                metric=metric,
                weighted=not unweighted,
                epochs=epochs,
                rate=rate,
                folder=job_folder(out),
                runner=runner,
                out=out,
            )
    written = {"student": out} if tta.distill_report_.saved else {}
    show_report(tta.distill_report_, report, written, as_json, source, *opened)
