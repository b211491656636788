"""The package as it is installed and imported."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OPTIONAL = {"torch", "transformers", "timm", "matplotlib", "lightgbm", "polars", "skops"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize("arguments", [("-c", "import gtta"), ("-m", "gtta", "--help")])
def test_starting_imports_nothing_heavy(arguments):
    modules = imported_by(*arguments)
    assert "gtta" in modules
    assert not modules & {"numpy", "pandas", "scipy", "sklearn", *OPTIONAL}


def test_the_public_names_need_no_extra():
    modules = imported_by("-c", "from gtta import *")
    assert "numpy" in modules
    assert not modules & OPTIONAL


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run(
        [*pip, "--no-index", "--target", tmp_path, ROOT], check=True, capture_output=True
    )
    script = "import gtta.cli.demo, gtta.estimators; print(gtta.__file__)"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert Path(found.strip()).parent == tmp_path / "gtta"
    assert (tmp_path / "gtta" / "py.typed").exists()


# Each module may import only those that stand before it. Imports within functions count too.
LAYERS = """
    limits errors progress arrays objective description splits geometry subspace conformal
    prediction boxes inputs transcripts restoration views counting tasks plan comparison labels
    files jobs models committee ensemble tuning planning sweeps evidence report fitting evaluation
    validation calibration distillation module arguments api counter_training estimators
    cluster runs cli __main__
""".split()
# What a layer knows nothing of, although it stands after it.
STRANGERS = {
    "tasks": {"views", "restoration"},
    "models": {"views", "tasks", "plan"},
    "tuning": {"models", "files"},
    "ensemble": {"models", "boxes", "counting", "transcripts"},
}


def imports_of(tree):
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "gtta":
            names = node.module.split(".")[1:2] or [name.name for name in node.names]
            yield from (name for name in names if name != "__version__")
        else:
            yield from imports_of(node)


def test_imports_run_one_way():
    source, wrong = ROOT / "src" / "gtta", []
    for file in set(source.rglob("*.py")) - {source / "__init__.py"}:
        layer = file.relative_to(source).parts[0].removesuffix(".py")
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - STRANGERS.get(layer, set())
        found = set(imports_of(ast.parse(file.read_text("utf-8"))))
        wrong += [(str(file.relative_to(source)), name) for name in found - allowed]
    assert not wrong
