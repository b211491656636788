"""The command `gtta transcribe`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gtta.cli import options as o


def transcribe(
    files: Annotated[list[Path], Argument(help="Sound files or videos, or folders of them.")],
    model: Annotated[
        str, Option("--model", "-m", metavar="SPEC", help="Such as hf:openai/whisper-base.")
    ],
    plan: o.PlanFile = None,
    out: Annotated[
        o.File,
        Option(
            "--out", "-o", help="A .txt, .json, .srt or .vtt file, or a new folder. Else, print."
        ),
    ] = None,
    format: Annotated[
        o.Text, Option(help="txt, json, srt or vtt. By default, that of --out.")
    ] = None,
    mark: Annotated[
        float,
        Option(
            min=0, max=1, help="Put a word in [brackets?] if its confidence is below this: 0.4."
        ),
    ] = 0.0,
    language: o.Language = None,
    track: o.Track = None,
    budget: o.Budget = None,
    weights: o.Weights = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Write what is said, with each word's time and confidence. Run it again to resume it."""
    from gtta.cli.common import finish, show, task_from
    from gtta.jobs.models import Models
    from gtta.jobs.running import Workers
    from gtta.jobs.sources import Sources
    from gtta.speech import command as transcribing
    from gtta.speech.reader import SpeechReader

    source = SpeechReader(files[0], Sources(track=track), more=files[1:])
    models = Models([model], weights, device)
    if not source.accepts(files[0], models.ensemble.input_spec):
        raise ValueError(f"{model} is no speech model. Name one such as hf:openai/whisper-base.")
    tta = models.with_plan(plan, task_from(language=language), budget)
    form = format or ("json" if as_json and not out else None)
    where = Workers(workers, scheduler)
    count = transcribing.transcribe(tta, models, source, out, form, mark, where, plan)
    if out:
        text = f"Transcribed {count:,} recording{'s' * (count > 1)}. Wrote {out}."
        show({"inputs": count, "out": str(out)}, text, as_json, source)
    finish(source)
