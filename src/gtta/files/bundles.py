"""Arrays and a JSON description in one safetensors file, with a version and a checksum."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gtta import __version__
from gtta.core import limits
from gtta.core.types import FilePath
from gtta.files.atomic import writing

PLAN_FILE = "plan.gtta"  # by default, and within a model's folder
_MALFORMED = (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def write_bundle(
    path: FilePath,
    kind: str,
    version: int,
    described: Mapping[str, object],
    arrays: dict[str, np.ndarray],
) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = as_json(described)
    metadata = {
        "format": f"gtta-{kind}",
        "format_version": str(version),
        "written_by": f"gtta {__version__}",
        kind: text,
        "sha256": digest(text, arrays),
    }
    with writing(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, metadata))


def read_bundle(
    path: FilePath, kind: str, version: int, revive: Callable[[dict[str, Any]], Any] | None = None
) -> tuple[Any, dict[str, np.ndarray]]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"The {kind} {path} does not exist.")
    if Path(path).stat().st_size > limits.PLAN_BYTES:
        raise ValueError(f"{path} is larger than the {limits.PLAN_BYTES:,} bytes of any {kind}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"gtta-{kind}":
                raise ValueError(f"{path} is a safetensors file, but not a gtta {kind}.")
            with well_formed(path, kind):
                is_newer = int(metadata["format_version"]) > version
            if is_newer:
                raise ValueError(
                    f"{path} has the newer format version {metadata['format_version']}, and this "
                    f"gtta reads up to version {version}. Upgrade gtta."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is cut off or damaged, or is not a gtta {kind} ({error})."
        ) from None
    if metadata.get("sha256") != digest(metadata.get(kind, ""), arrays):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    with well_formed(path, kind):
        return json.loads(metadata[kind], object_hook=revive), arrays


@contextmanager
def well_formed(path: FilePath, kind: str) -> Iterator[None]:
    """Around what reads a bundle's contents, which may have a right checksum and a wrong form."""
    try:
        yield
    except (ValueError, *_MALFORMED) as error:
        if isinstance(error, ValueError) and str(error).startswith(str(path)):
            raise
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is no sound gtta {kind}: {cause}") from error


def as_json(described: object) -> str:
    return json.dumps(
        described, default=lambda x: x.to_dict() if hasattr(x, "to_dict") else x.item()
    )


def digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    total = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        total.update(arrays[name].tobytes())
    return total.hexdigest()
