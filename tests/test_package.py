"""The package as it is installed and imported."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from gtta.registry import SCHEMAS, TASKS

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


SOURCE = ROOT / "src" / "gtta"
TREES = {
    ".".join(file.relative_to(SOURCE).with_suffix("").parts): ast.parse(file.read_text("utf-8"))
    for file in SOURCE.rglob("*.py")
}
MODALITIES = {"tabular", "vision", "speech"}
# Each may import only those that stand before it. Imports within functions count too.
LAYERS = """
    core registry views tasks files models tuning report stages jobs.job distillation api
    estimators cluster jobs tabular vision speech plugins cli __main__
""".split()
# They name what stands after them for type checkers alone.
FACADES = {"__init__", "views.__init__", "registry"}


def layer_of(module):
    return module if module in LAYERS else module.partition(".")[0]


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "gtta":
            names = [node.module[5:]] if "." in node.module else [x.name for x in node.names]
            yield from (layer_of(name) for name in names if name != "__version__")


def test_imports_run_one_way_and_only_the_commands_reach_a_modality():
    wrong = []
    for module in TREES.keys() - FACADES:
        layer = layer_of(module)
        allowed = set(LAYERS[: LAYERS.index(layer)]) - (set() if layer == "cli" else MODALITIES)
        wrong += [(module, x) for x in set(imports_of(TREES[module])) - allowed - {layer}]
    assert not wrong
    assert len(list(SOURCE.glob("*.py"))) <= 6


def knows_a_modality(node):
    if isinstance(node, ast.Compare):
        named = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
        return bool(named & {*TASKS, *SCHEMAS})
    return getattr(node, "attr", getattr(node, "value", None)) in ("dense", "located", "mel_bands")


def test_nothing_outside_a_modality_asks_which_it_is():
    found = {
        module: [node.lineno for node in ast.walk(tree) if knows_a_modality(node)]
        for module, tree in TREES.items()
    }
    assert {layer_of(module) for module, lines in found.items() if lines} <= MODALITIES, found
    assert found["vision.schema"]
