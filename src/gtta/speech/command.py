"""The work of `gtta transcribe`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TypedDict

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.errors import check_choice, some
from gtta.files.atomic import check_new_folder, write_text, writing_folder
from gtta.files.folders import by_stem, stem
from gtta.jobs.models import Models
from gtta.jobs.running import Workers, running
from gtta.speech import subtitles
from gtta.speech.reader import SpeechReader

FORMATS = ("txt", "json", "srt", "vtt")


class Row(TypedDict):
    """The result for one piece of a recording."""

    file: str
    language: str
    words: list[subtitles.WordRow]


def transcribe(
    tta: GTTA,
    models: Models,
    source: SpeechReader,
    out: Path | None,
    form: str | None,
    mark_below: float,
    workers: Workers,
    plan: Path | None,
) -> int:
    """Gives the number of recordings. `out` is one file for them all, or else a folder."""
    named = out.suffix.lower()[1:] if out and out.suffix.lower()[1:] in FORMATS else None
    form = {"text": "txt"}.get(form or "", form) or named or "txt"
    check_choice("--format", form, FORMATS)
    if named not in (None, form):
        raise ValueError(f"--format is {form}, but --out names a .{named} file.")
    several, is_folder = len(source.files) > 1, out and not named
    if out and is_folder:
        if out.suffix[1:].isalpha() and not out.is_dir():
            raise ValueError(
                f"Cannot write {out.suffix} files. Use one of {some(FORMATS)}, or a folder."
            )
        check_new_folder(out)
        by_stem(source.recordings, Path())
    elif several and form in ("srt", "vtt"):
        raise ValueError("Subtitles are for one recording. Name a folder with --out.")
    else:
        models.check_output(out, plan, *source.files)
    done, settings = [], {"track": track} if (track := source.sources.track) else {}
    with (
        running(tta, models, source.files, settings, out, workers, source.skipped) as run,
        progress.bar("Transcribing", source.seconds) as advance,
    ):

        def rows() -> Iterator[Row]:
            for part in run.results(source.shards(tta, None)[0]):
                yield from part.to_pylist()
                advance(sum(part["seconds"].to_pylist()))

        def each() -> Iterator[tuple[str, Iterator[str]]]:
            for name, own in groupby(rows(), lambda row: row["file"]):
                done.append(name)
                yield name, _rendered(name, own, form, mark_below)

        if out and is_folder:
            with writing_folder(out) as folder:
                for name, texts in each():
                    path = folder / f"{stem(name)}.{form}"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_text(path, texts)
        else:
            write_text(out, _joined(each(), form, several))
        if not done:
            raise ValueError("None of the recordings can be read.")
    return len(done)


def _rendered(name: str, rows: Iterable[Row], form: str, mark_below: float) -> Iterator[str]:
    if form == "json":
        rows = list(rows)
        language = max(rows, key=lambda row: bool(row["words"]))["language"]
        facts = {"file": name, "language": language}
        return subtitles.as_json((word for row in rows for word in row["words"]), facts)
    return subtitles.RENDERERS[form]((word for row in rows for word in row["words"]), mark_below)


def _joined(each: Iterable[tuple[str, Iterator[str]]], form: str, several: bool) -> Iterator[str]:
    """Several recordings are a JSON array, or a line of text each, after the name."""
    is_array = several and form == "json"
    yield "[\n" * is_array
    for place, (name, texts) in enumerate(each):
        yield "," * bool(place) if is_array else f"{name}: " * several
        yield from texts
    yield "]\n" * is_array
