"""Recognises inputs that were used before, without storing them."""

import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from gtta.core.arrays import to_numpy

_MOST_HASHES = 2**15  # which bounds a plan's size. Of more inputs, a sample is recognised


def content_hash(item: object) -> int:
    """Of a file or an array."""
    if isinstance(item, str) or hasattr(item, "__fspath__"):
        with Path(item).open("rb") as file:
            return int.from_bytes(hashlib.file_digest(file, "sha1").digest()[:8])
    content = np.ascontiguousarray(to_numpy(item), np.float32)
    return zlib.crc32(content.data) << 32 | zlib.adler32(content.data)


@dataclass(frozen=True, eq=False)
class Seen:
    hashes: np.ndarray  # the smallest of the distinct ones, in order
    repeat_rate: float  # the chance that a fresh input equals one of these, by Good and Turing
    checksum: int  # of them all, in any order

    @classmethod
    def of(cls, hashes: np.ndarray) -> Self:
        distinct, counts = np.unique(hashes, return_counts=True)
        repeat_rate = 1 - np.sum(counts == 1) / len(hashes)
        return cls(distinct[:_MOST_HASHES].copy(), float(repeat_rate), int(hashes.sum()))

    def reused_share(self, hashes: np.ndarray) -> float:
        """The share of these inputs that were seen, or 0 if the data's own repeats explain it."""
        if int(hashes.sum()) == self.checksum:
            return 1.0
        if len(self.hashes) == _MOST_HASHES:
            hashes = hashes[hashes <= self.hashes[-1]]
        if not len(hashes):
            return 0.0
        share, chance = float(np.isin(hashes, self.hashes).mean()), self.repeat_rate
        noise = np.sqrt((chance + 1 / len(self.hashes)) * (1 - chance) / len(hashes))
        return share if share - chance > max(0.3 * (1 - chance), 4 * noise) else 0.0
