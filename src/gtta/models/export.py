"""Saves a model in its framework's own safe format, which loads without gtta."""

from pathlib import Path

from gtta.core.errors import require, some
from gtta.files.atomic import check_new_folder, check_writable, writing, writing_folder
from gtta.models.adapter import adapter_for


def check_exportable(model: object, path: Path) -> None:
    """Raise what `export` would, before the work of training."""
    formats, given = adapter_for(model).formats(model), path.suffix.lower()
    if given not in formats and not ("" in formats and not path.is_file()):
        names = [f"FILE{suffix}" if suffix else "FOLDER" for suffix in formats]
        raise ValueError(f"This model is saved as {some(names)}. Name one, not {path}.")
    if given == ".skops":
        require("skops.io", "skops")
    if "" in formats and given not in formats.keys() - {""}:
        if given == ".safetensors":
            raise ValueError(f"This model is saved as a folder, and {path} names a file.")
        check_new_folder(path)
    elif path.exists():
        check_writable(path, [])


def export(model: object, path: Path) -> None:
    formats = adapter_for(model).formats(model)
    suffix = path.suffix.lower() if path.suffix.lower() in formats else ""
    with (writing if suffix else writing_folder)(path) as partial:
        formats[suffix](model, str(partial))
