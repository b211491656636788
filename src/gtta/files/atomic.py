"""A file appears whole under its name, or not at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gtta.core.types import FilePath
from gtta.files.ownership import (
    INNER_JOB,
    MANIFEST,
    PARTIAL,
    Record,
    is_working_file,
    may_write,
    scratch,
)


def check_writable(path: Path, inputs: list[Path]) -> None:
    """Fail now, before any work, on what would fail or do harm at the end."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    _check_parent(path)
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{path} is also an input, and would be overwritten. Name another file.")
    if path.exists() and not may_write(path):
        raise PermissionError(f"{path} is read-only. Name another file.")
    if (path.is_file() or not path.exists()) and not may_write(path.resolve().parent):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")


@contextmanager
def writing(path: FilePath) -> Iterator[Path]:
    """Gives a path to write to, which becomes `path` if the block ends well."""
    check_writable(Path(path), [])
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe is not replaced
        yield Path(path)
        return
    final = Path(path).resolve()
    partial = _partial(final)
    try:
        if final.exists():  # no more readable than the file that it replaces
            partial.touch(final.stat().st_mode & 0o777 | 0o600)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        try:
            partial.replace(final)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(partial, final)  # a file that is a mount point cannot be replaced
    finally:
        partial.unlink(missing_ok=True)


def copy(source: Path, path: Path) -> None:
    with writing(path) as partial:
        shutil.copyfile(source, partial)


@contextmanager
def writing_own(path: Path, remedy: str) -> Iterator[Path]:
    """As `writing`, for a file whose name gtta chose, so that it replaces only gtta's own."""
    record = Record(path.with_name(f".{path.name}.gtta-checksums.json"))
    record.check([path], remedy)
    with scratch(None) as folder:
        yield (partial := folder / path.name)
        record.check([path], remedy)
        with record.replacing({path.name: partial}):
            copy(partial, path)


def write_text(path: Path | None, texts: Iterable[str]) -> None:
    """With no path, to standard output."""
    if path is None:
        for text in texts:
            print(text, end="", flush=sys.stdout.isatty())
        return
    with writing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(texts)


@contextmanager
def writing_folder(path: FilePath) -> Iterator[Path]:
    """As `writing`, for a folder that is new or empty."""
    final = Path(path).resolve()
    check_new_folder(Path(path))
    # A folder that exists stays, with its mode: it may be a mount point, or in a read-only one.
    with scratch(final if final.exists() else final.parent) as partial:
        yield partial
        check_new_folder(Path(path))
        if final.exists():
            for entry in list(partial.iterdir()):
                entry.rename(final / entry.name)
        else:
            partial.rename(final)


def check_new_folder(path: Path) -> None:
    def is_empty() -> bool:
        return all(is_working_file(x) or x.name == "lost+found" for x in path.iterdir())

    if path.exists() and not (path.is_dir() and is_empty()):
        raise FileExistsError(f"{path} exists, and is no empty folder. Name a new one.")
    check_folder_writable(path)


def check_folder_writable(path: Path) -> None:
    _check_parent(path)
    if not may_write(folder := path if path.exists() else path.resolve().parent):
        raise PermissionError(f"Cannot write {path}: the folder {folder} is read-only.")


def _check_parent(path: Path) -> None:
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")


def job_folder(out: Path) -> Path:
    """Where the work toward an output is kept until it is whole: beside it, if that can be."""
    out = out.resolve()
    beside, within = out.parent / f"{out.name}.job", out / INNER_JOB
    if out.is_dir() and not os.path.lexists(beside):
        return within if within.exists() or out.is_mount() or not may_write(out.parent) else beside
    return beside


def _partial(final: Path) -> Path:
    """Within its job's folder if it has one, so that a kill leaves nothing else behind."""
    job = job_folder(final)
    folder = job if os.path.isfile(job / MANIFEST) else final.parent  # noqa: PTH113
    return folder / f"{PARTIAL}{secrets.token_hex(4)}-{final.name[-100:]}"
