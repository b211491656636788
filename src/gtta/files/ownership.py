"""gtta replaces or removes only what it wrote itself, and what has not changed since.

Beyond that, it replaces a file that the user names as an output. It knows a result as its own by a
record of checksums, and its working files by names that it keeps for itself.
"""

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

PARTIAL, MANIFEST, INNER_JOB = ".partial-", "job.json", ".gtta.job"
CHECKPOINT = "student.safetensors"
_IN_A_JOB = re.compile(r"job\.json|lock|stuck|maps|\.partial-.*|\w+-\d{7}\.(arrow|shard)", re.S)
_SCRATCH_LOCK, _SCRATCH_MARK = "gtta.lock", "gtta.scratch"


def may_write(path: Path) -> bool:
    """What is marked read-only stays so, even for root."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def keep_as_private(path: Path, other: Path) -> None:
    """Close a file or a folder to those who cannot read the other."""
    if other.exists():
        mode, readers = stat.S_IMODE(path.stat().st_mode), other.stat().st_mode
        if closed := mode & (0o070 * (not readers & 0o040) | 0o007 * (not readers & 0o004)):
            with suppress(PermissionError):  # a file system that has no modes
                path.chmod(mode - closed)


def is_working_file(path: Path) -> bool:
    """Whether it is gtta's own work in progress, which may be a folder."""
    if path.name == INNER_JOB or path.name.startswith(PARTIAL):
        return True
    if not (path.parent / MANIFEST).is_file():
        return False
    if path.name == CHECKPOINT:  # unless a student was saved by that name
        with suppress(SafetensorError, OSError), safe_open(path, "numpy") as file:
            return "steps" in (file.metadata() or {})
    return bool(_IN_A_JOB.fullmatch(path.name))


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


class Record:
    """The checksums of results that gtta named itself, in a hidden file beside them."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        try:
            self.entries = {(name, sha) for name, sha in json.loads(path.read_bytes())}
        except (FileNotFoundError, ValueError, TypeError):
            self.entries = set()

    def check(self, files: Iterable[Path], remedy: str) -> None:
        """Refuse unless gtta may replace or remove each of them."""
        for file in filter(os.path.lexists, files):
            name = file.relative_to(self.folder).as_posix()
            is_plain = file.is_file() and not file.is_symlink()
            if not is_plain or (name, checksum(file).hex()) not in self.entries:
                raise FileExistsError(
                    f"{file} was changed since gtta wrote it, or is not known to be gtta's, and "
                    f"could be overwritten. {remedy}"
                )
            if not may_write(file):
                raise PermissionError(f"{file} is read-only. {remedy}")

    @contextmanager
    def replacing(self, sources: dict[str, Path]) -> Iterator[None]:
        """Within this, results become copies of the sources. Old and new are known meanwhile."""
        new = {(name, checksum(file).hex()) for name, file in sources.items()}
        self._save(self.entries | new)
        yield
        self._save(new)

    def _save(self, entries: set[tuple[str, str]]) -> None:
        partial = self.path.with_name(f"{PARTIAL}{self.path.name}")
        partial.write_text(json.dumps(sorted(entries), indent=0), "utf-8")
        partial.replace(self.path)
        self.entries = entries


def checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def scratch(near: Path | None) -> Iterator[Path]:
    """A private folder for this block, by default among the temporary files.

    It is locked while in use, by which a later run knows one that a killed run left.
    """
    home = Path(mkdtemp(prefix=PARTIAL, dir=near)).resolve()
    try:
        remove_abandoned(home.parent)
        with FileLock(home / _SCRATCH_LOCK):
            (home / _SCRATCH_MARK).touch()
            (folder := home / "work").mkdir()
            yield folder
    finally:
        remove([home])


def remove_abandoned(folder: Path) -> None:
    for mark in list(folder.glob(f"{PARTIAL}*/{_SCRATCH_MARK}")):
        with suppress(Timeout, OSError):  # in use, or another user's
            with FileLock(mark.with_name(_SCRATCH_LOCK), timeout=0):
                pass
            remove([mark.parent])
