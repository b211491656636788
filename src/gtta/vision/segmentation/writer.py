"""What `gtta predict` writes for a segmenter."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from gtta.api import GTTA
from gtta.files.atomic import job_folder
from gtta.files.folders import by_stem
from gtta.jobs.job import Shard
from gtta.jobs.reader import Reader
from gtta.jobs.writer import Writer, write_table
from gtta.vision.reader import ImageReader
from gtta.vision.segmentation.masks import TABLE, check_folder, publish_masks
from gtta.vision.segmentation.task import Segmentation


class MaskWriter(Writer):
    source: ImageReader

    @staticmethod
    def accepts(tta: GTTA, source: Reader, out: Path | None) -> bool:
        return isinstance(source, ImageReader) and bool(getattr(tta.plan_.schema, "dense", 0))

    @property
    def folder(self) -> Path:
        if not self.out:
            raise ValueError("Name a folder for the masks with --out.")
        return self.out

    def shards(self) -> tuple[Iterable[Shard], int | None]:
        if self.level is not None:
            raise ValueError("The command line writes no label sets for masks. Use Python.")
        return self.source.shards(self.tta, None, job_folder(self.folder) / "maps")

    def check(self) -> None:
        source, out = self.source, self.folder
        if not isinstance(self.tta.plan_.task, Segmentation):
            raise ValueError("The command line writes no maps of numbers. Call predict in Python.")
        by_stem(source.images, source.path)
        inputs = (source.path if source.path.is_dir() else source.path.parent).resolve()
        targets = [(out / name).resolve() for name in ("masks", "uncertainty")]
        if any(
            inputs.is_relative_to(t) or (source.path.is_dir() and t.is_relative_to(inputs))
            for t in targets
        ):
            raise ValueError(f"{out} overlaps the input {source.path}. Name another folder.")
        check_folder(out)

    def write(self, parts: Iterable[pa.Table]) -> int:
        (maps := job_folder(self.folder) / "maps").mkdir(exist_ok=True)
        count = write_table(parts, maps / TABLE, self.as_json)
        publish_masks(maps, self.folder)
        return count
