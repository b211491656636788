"""The package as it is installed and imported."""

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
