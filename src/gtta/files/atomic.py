"""A file appears whole under its name, or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: Path, inputs: list[Path]) -> None:
    """Fail now, before any work, on what would fail or do harm at the end."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{path} is also an input, and would be overwritten. Name another file.")


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which becomes `path` if the block ends well."""
    check_writable(Path(path), [])
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe is not replaced
        yield Path(path)
        return
    final = Path(path).resolve()
    partial = _partial(final)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path | None, texts: Iterable[str]) -> None:
    """With no path, to standard output."""
    if path is None:
        for text in texts:
            print(text, end="", flush=sys.stdout.isatty())
        return
    with writing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(texts)


@contextmanager
def writing_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """As `writing`, for a folder that is new or empty."""
    final = Path(path).resolve()
    check_new_folder(Path(path))
    partial = _partial(final)
    try:
        partial.mkdir()
        yield partial
        if final.exists():
            final.rmdir()
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def check_new_folder(path: Path) -> None:
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"{path} exists, and is no empty folder. Name a new one.")


def job_folder(out: Path) -> Path:
    """Where the work toward an output is kept until it is whole."""
    return out.resolve().with_name(f"{out.resolve().name}.job")


def _partial(final: Path) -> Path:
    """Within its job's folder if it has one, so that a kill leaves nothing else behind."""
    folder = job_folder(final) if os.path.isfile(job_folder(final) / "job.json") else final.parent  # noqa: PTH113
    return folder / f".partial-{secrets.token_hex(4)}-{final.name[-100:]}"
