"""Every public name is documented, and its example runs."""

import ast
import doctest
import inspect
import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest

import gtta

PUBLIC = {
    name: getattr(x, name) for x in (gtta, gtta.views) for name in x.__all__ if name != "views"
}
# The classes whose methods users call. Those of tasks and views are called by gtta.
WITH_METHODS = (
    "GTTA",
    "GTTAClassifier",
    "GTTARegressor",
    "Prediction",
    "Report",
    "SegCount",
    "Coco",
)


def methods_of(name):
    """Those that are ours, and that implement no base of ours."""
    kind = PUBLIC[name]
    found = inspect.getmembers(kind, inspect.isroutine) if name in WITH_METHODS else []
    return [
        method
        for own, method in found
        if own[0] != "_"
        and method.__module__.startswith("gtta")
        and not hasattr(gtta.plugins.Adapter, own)
        and own not in ("ids_of", "as_annotated")  # which serve the commands
    ]


def run(item, names):
    test = doctest.DocTestParser().get_doctest(item.__doc__ or "", names, item.__name__, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, tried = runner.run(test, clear_globs=False)
    assert (failed, tried > 0) == (0, True), item.__name__
    return test.globs


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(PUBLIC[name], {"gtta": gtta, "np": np, "__name__": __name__})
    for method in methods_of(name):
        run(method, {k: deepcopy(x) if isinstance(x, gtta.GTTA) else x for k, x in names.items()})


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"Prediction", "Report", "GTTAWarning"}))
def test_every_parameter_is_explained(name):
    for item in (PUBLIC[name], *methods_of(name)):
        explained = re.findall(r"^\s+\**(\w+):", item.__doc__, re.MULTILINE)
        assert inspect.signature(item).parameters.keys() - {"self", *explained} == set(), item


def test_few_signatures_hold_any():
    def holds_any(function):
        arguments = (x.annotation for x in ast.walk(function.args) if isinstance(x, ast.arg))
        return any(
            x and re.search(r"\bAny\b", ast.unparse(x)) for x in (*arguments, function.returns)
        )

    trees = (ast.parse(x.read_text("utf-8")) for x in Path(gtta.__file__).parent.rglob("*.py"))
    functions = [x for tree in trees for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
    assert 0 < np.mean(list(map(bool, map(holds_any, functions)))) < 0.15
