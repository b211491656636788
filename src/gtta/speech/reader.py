"""Feeds recordings to `GTTA`. A broken one is named and skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from gtta.api import GTTA
from gtta.core.errors import BrokenFile, were
from gtta.core.specs import InputSpec
from gtta.core.types import Inputs
from gtta.files.cells import Field
from gtta.files.folders import Listing, list_files
from gtta.files.labels import table_labels
from gtta.files.media import SOUNDS, VIDEOS, decoded, holds, other_tracks, stated_seconds
from gtta.files.tables import TableFile
from gtta.jobs.job import Shard, in_shards
from gtta.jobs.reader import Labelled, Reader
from gtta.jobs.running import skip
from gtta.jobs.sources import Sources, values
from gtta.jobs.spot_checks import CheckedShard
from gtta.jobs.writer import Writer
from gtta.models.ensemble import ModelEnsemble
from gtta.speech.schema import SpeechSpec
from gtta.speech.sounds import Piece, Recording, pieces

_TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence", "label")
_SHARD_PIECES = (4, 16)  # in the first shard, and at most
_WORDS = pa.list_(
    pa.struct({"text": pa.string()} | dict.fromkeys(("start", "end", "confidence"), pa.float64()))
)


@dataclass(frozen=True)
class SpeechShard(CheckedShard):
    is_sequential = True

    pieces: Sequence[tuple[str, Piece]]  # each with its recording's name

    def __call__(self, tta: GTTA) -> pa.Table:
        names, own = zip(*self.pieces, strict=True)
        found = tta.predict(list(own)).details
        words = pa.array([list(map(asdict, each)) for each in found["words"]], _WORDS)
        seconds = [piece.seconds for piece in own]
        columns = {"file": names, "seconds": seconds, "language": found["language"]}
        return pa.table(columns | {"words": words})

    def again(self, tta: GTTA, saved: pa.Table, rows: np.ndarray, folder: Path) -> pa.Table:
        return replace(self, pieces=self.pieces[: len(rows)])(tta)


class SpeechReader(Reader):
    takes_track = True
    needs_labels = "This needs transcripts: --labels FILE, with the columns file and text."

    def __init__(
        self,
        path: Path,
        sources: Sources,
        ensemble: ModelEnsemble | None = None,
        more: Sequence[Path] = (),
    ) -> None:
        super().__init__(path, sources, ensemble)
        if sources.masks or sources.annotations:
            raise ValueError("--masks and --annotations are for images. For speech, use --labels.")
        track = sources.track
        self.listed, self.recordings = dict[str, Path](), dict[str, Recording]()
        for listing in map(list_recordings, (path, *more)):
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

    def unlabelled(self, tta: GTTA) -> Inputs:
        return list(self.recordings.values())

    @staticmethod
    def accepts(path: Path, input_spec: InputSpec) -> bool:
        return isinstance(input_spec, SpeechSpec)

    def read(self, tta: GTTA) -> Labelled:
        if not (sources := self.sources).labels:
            return Labelled(self.unlabelled(tta))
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
        read_table = partial(table_labels, sheet=sources.sheet, left_out=self.left_out)
        texts, *others = read_table(list(self.listed), sources.labels, key, *fields)
        read = texts.index.isin(list(self.recordings))
        unlisted, unread = len(self.recordings) - read.sum(), len(read) - read.sum()
        self.left_out += were(unlisted, "recording", f"left out as not in {sources.labels}")
        self.left_out += were(unread, "transcript", "left out, as a recording was skipped")
        if not read.any():
            raise ValueError(f"{sources.labels} lists no recording that can be read.")
        texts, (weights, groups) = texts[read], (values(frame[read]) for frame in others)
        files = [self.recordings[name] for name in texts.index]
        return Labelled(files, texts[column].fillna("").astype(str).tolist(), groups, None, weights)

    def shards(self, tta: GTTA, level: float | None) -> tuple[Iterator[Shard], None]:
        return map(SpeechShard, in_shards(self._pieces(tta), *_SHARD_PIECES)), None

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


class SpeechWriter(Writer):
    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        return isinstance(source, SpeechReader)

    def check(self) -> None:
        raise ValueError("For speech, run gtta transcribe.")


def list_recordings(path: Path) -> Listing:
    def wanted(file: Path) -> bool:
        return file.suffix.lower() in SOUNDS | VIDEOS or holds(file, "audio")

    return list_files(path, wanted, "recordings", SOUNDS)
