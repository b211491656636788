"""Feeds recordings to `GTTA`. A broken one is named and skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gtta.api import GTTA
from gtta.errors import BrokenFile
from gtta.files.cells import Field
from gtta.files.folders import list_recordings
from gtta.files.image_labels import table_labels
from gtta.files.tables import TableFile
from gtta.inputs.accounts import were
from gtta.inputs.media import decoded, other_tracks, stated_seconds
from gtta.inputs.sounds import Piece, Recording, pieces
from gtta.jobs import Shard, in_shards
from gtta.report import Report
from gtta.runs.running import skip
from gtta.runs.sources import Sources, values

_TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", "label")
_SHARD_PIECES = (4, 16)
_WORDS = pa.list_(
    pa.struct({"text": pa.string()} | dict.fromkeys(("start", "end", "confidence"), pa.float64()))
)


@dataclass(frozen=True)
class SpeechShard:
    pieces: Sequence[tuple[str, Piece]]  # each with its recording's name

    def __call__(self, tta: GTTA) -> pa.Table:
        names, own = zip(*self.pieces, strict=True)
        found = tta.predict(list(own)).details
        words = pa.array([list(map(asdict, each)) for each in found["words"]], _WORDS)
        seconds = [piece.seconds for piece in own]
        return pa.table(
            {"file": names, "seconds": seconds, "language": found["language"], "words": words}
        )


class SpeechInput:
    def __init__(self, paths: Sequence[Path], sources: Sources, track: int | None = None) -> None:
        """`track` is the audio track to read in each file, from 1."""
        if sources.masks or sources.annotations:
            raise ValueError("--masks and --annotations are for images. For speech, use --labels.")
        self.sources, self.track = sources, track
        self.skipped, self.left_out = list[str](), list[str]()
        self.listed, self.recordings = dict[str, Path](), dict[str, Recording]()
        for listing in map(list_recordings, paths):
            self.left_out += listing.left_out("recording", [sources.labels])
            for name, file in listing.files.items():
                if self.listed.setdefault(name, file) != file:
                    raise ValueError(f"{file} and {self.listed[name]} share a name. Rename one.")
        for name, file in self.listed.items():
            try:
                next(decoded(file, "audio", track))
                self.recordings[name] = Recording(file, track)
            except BrokenFile as error:
                skip(self.skipped, file, error)
        if not self.recordings:
            raise ValueError("None of the recordings can be read.")
        self.seconds = sum(map(stated_seconds, self.files))
        others = sum(other_tracks(file, "audio") for file in self.files)
        self.left_out += were(others, "further audio track", "left out")

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.recordings.values()))

    def class_folders(self) -> list[str]:
        return []

    def tune(self, tta: GTTA, train: Path | None, **options: Any) -> None:
        if train:
            source = SpeechInput([train], Sources(), self.track)
            tta.fit(source.unlabelled(tta))
            self.skipped += source.skipped
            self.left_out += source.left_out
        unlabelled = self.unlabelled(tta), None, None, None
        files, texts, weights, groups = self._with_labels() if self.sources.labels else unlabelled
        tta.tune(files, texts, groups=groups, sample_weight=weights, **options)

    def unlabelled(self, tta: GTTA) -> Any:
        return list(self.recordings.values())

    def labelled(self, tta: GTTA) -> tuple[Any, ...]:
        return self._with_labels()[:3]

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        files, texts, weights, groups = self._with_labels()
        return tta.evaluate(files, texts, metric=metric, groups=groups, sample_weight=weights)

    def _with_labels(self) -> tuple[Any, ...]:
        sources = self.sources
        if not sources.labels:
            raise ValueError(
                "This needs transcripts: --labels FILE, with the columns file and text."
            )
        table = TableFile(sources.labels, _TEXT_COLUMNS, sheet=sources.sheet)
        known = filter(table.has, _TEXT_COLUMNS)
        column = next(iter(sources.targets), None) or next(known, "text")
        kinds = (
            (column, "verbatim"),
            (sources.sample_weight, "number"),
            (sources.groups, "verbatim"),
        )
        fields = ([Field(name, kind)] * bool(name) for name, kind in kinds)
        key = next(iter(sources.ids), None)
        texts, *others = table_labels(
            list(self.listed),
            sources.labels,
            key,
            *fields,
            sheet=sources.sheet,
            left_out=self.left_out,
        )
        read = texts.index.isin(list(self.recordings))
        self.left_out += [
            *were(
                len(self.recordings) - read.sum(),
                "recording",
                f"left out as not in {sources.labels}",
            ),
            *were(len(read) - read.sum(), "transcript", "left out, as a recording was skipped"),
        ]
        if not read.any():
            raise ValueError(f"{sources.labels} lists no recording that can be read.")
        texts, others = texts[read], [values(frame[read]) for frame in others]
        files = [self.recordings[name] for name in texts.index]
        return files, texts[column].fillna("").astype(str).tolist(), *others

    def shards(self, tta: GTTA) -> Iterator[Shard]:
        return map(SpeechShard, in_shards(self._pieces(tta), *_SHARD_PIECES))

    def _pieces(self, tta: GTTA) -> Iterator[tuple[str, Piece]]:
        for name, file in self.recordings.items():
            try:
                earlier = None
                for piece in pieces(file):
                    if earlier:
                        # Shards run apart, so a long recording's language is fixed here first.
                        if not (getattr(tta.plan_.task, "language", None) or earlier.shared):
                            tta.predict([earlier])
                        yield name, earlier
                    earlier = piece
                yield name, piece
            except BrokenFile as error:
                skip(self.skipped, Path(file), error)
