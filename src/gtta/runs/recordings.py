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
from gtta.inputs.media import stated_seconds
from gtta.inputs.sounds import Piece, pieces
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
    def __init__(self, paths: Sequence[Path], sources: Sources) -> None:
        self.sources, self.skipped = sources, list[str]()
        self.recordings: dict[str, Path] = {}
        self.seconds = 0.0
        if sources.masks or sources.annotations:
            raise ValueError("--masks and --annotations are for images. For speech, use --labels.")
        for name, file in (pair for path in paths for pair in list_recordings(path).items()):
            if self.recordings.get(name, file) != file:
                raise ValueError(f"{file} and {self.recordings[name]} share a name. Rename one.")
            try:
                self.seconds += stated_seconds(file, "audio")
                self.recordings[name] = file
            except BrokenFile as error:
                skip(self.skipped, file, error)
        if not self.recordings:
            raise ValueError("None of the recordings can be read.")

    @property
    def files(self) -> list[Path]:
        return list(self.recordings.values())

    def class_folders(self) -> list[str]:
        return []

    def tune(self, tta: GTTA, train: Path | None, **options: Any) -> None:
        if train:
            tta.fit(SpeechInput([train], Sources()).files)
        files, texts, groups = (
            self._with_labels() if self.sources.labels else (self.files, None, None)
        )
        tta.tune(files, texts, groups=groups, **options)

    def unlabelled(self, tta: GTTA) -> Any:
        return self.files

    def labelled(self, tta: GTTA) -> tuple[Any, Any]:
        return self._with_labels()[:2]

    def evaluate(self, tta: GTTA, metric: str | None) -> Report:
        files, texts, groups = self._with_labels()
        return tta.evaluate(files, texts, metric=metric, groups=groups)

    def _with_labels(self) -> tuple[Any, Any, Any]:
        sources = self.sources
        if not sources.labels:
            raise ValueError(
                "This needs transcripts: --labels FILE, with the columns file and text."
            )
        known = filter(TableFile(sources.labels, _TEXT_COLUMNS).has, _TEXT_COLUMNS)
        column = next(iter(sources.targets), None) or next(known, "text")
        fields = ([Field(name, "verbatim")] * bool(name) for name in (column, sources.groups))
        key = next(iter(sources.ids), None)
        texts, groups = table_labels(list(self.recordings), sources.labels, key, *fields)
        files = [self.recordings[name] for name in texts.index]
        return files, texts[column].fillna("").astype(str).tolist(), values(groups)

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
                skip(self.skipped, file, error)
