"""A file appears whole under its name, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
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
    partial = final.with_name(f".partial-{secrets.token_hex(4)}-{final.name[-100:]}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if final.exists():
            shutil.copymode(final, partial)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
