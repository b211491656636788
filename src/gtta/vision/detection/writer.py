"""What `gtta predict` writes for a detector."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from gtta.api import GTTA
from gtta.core.errors import some
from gtta.files.folders import stem
from gtta.jobs.reader import Reader
from gtta.jobs.writer import Writer
from gtta.vision.detection.boxes import Id
from gtta.vision.detection.coco_results import write_results
from gtta.vision.detection.task import Detection
from gtta.vision.reader import ImageReader


class BoxWriter(Writer):
    source: ImageReader

    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        return isinstance(source, ImageReader) and isinstance(tta.plan_.task, Detection)

    def check(self) -> None:
        if self.out and self.out.suffix.lower() != ".json":
            raise ValueError(
                f"Boxes are written as COCO results. Name a .json file, not {self.out}."
            )
        self.ids = _coco_ids(self.tta, self.source)

    def write(self, parts: Iterable[pa.Table]) -> int:
        rows = (row for part in parts for row in part.to_pylist())
        coco, classes = self.source.coco, getattr(self.tta.plan_.task, "classes", None)
        found = map(coco.as_annotated, rows) if coco else rows
        return write_results(found, self.out, *self.ids, classes, self.source.left_out.append)


def _coco_ids(tta: GTTA, source: ImageReader) -> tuple[Mapping[str, Id], Mapping[int, Id]]:
    """An image's id is that of the annotations, or its name if all are numbers, or its place."""
    if coco := source.coco:
        if lacking := [name for name in source.images if name not in coco.ids]:
            raise ValueError(f"{coco.path} does not list {some(lacking)}, so they have no id.")
        return coco.ids, coco.ids_of(getattr(tta.plan_.task, "classes", None))
    stems = {name: stem(name.rpartition("/")[2]) for name in source.images}
    ids = {name: int(own) for name, own in stems.items() if own.isdecimal()}
    if len(set(ids.values())) < len(stems):
        ids = {name: place for place, name in enumerate(stems, 1)}
    return ids, {}
