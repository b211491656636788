"""Each stage of each task through each interface, with its time split into the model's and ours."""

import io
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch
import transformers
from common import best_times, parse, show, updated
from speed_jobs import JOBS, Inputs, Job

from gtta import GTTA, GTTAClassifier, GTTARegressor, load_model
from gtta.cli.commands import app
from gtta.cli.common import REFUSED
from gtta.distillation import distiller as students
from gtta.distillation import stage as distilling
from gtta.models.loading import ModelSpecs
from gtta.speech.decoder import Decoder
from gtta.tabular.models.sklearn import Estimator

INTERFACES = ["python", "command", "wrapper"]
Stages = dict[str, Callable[[], Any]]


class ModelClock:
    """The time within a model: calling, training, loading and saving it. Its inputs are ours."""

    def __init__(self) -> None:
        self.seconds, self.rows, self._depth = 0.0, 0, 0

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            start, self._depth = time.perf_counter(), self._depth + 1
            try:
                return function(*arguments, **options)
            finally:
                self._depth -= 1
                self.seconds += 0 if self._depth else time.perf_counter() - start
                if arguments and isinstance(arguments[0], Estimator):
                    self.rows += len(arguments[1])

        return timed

    @contextmanager
    def running(self, model: Any) -> Iterator[None]:
        calls = [(kind, "__call__") for kind in (torch.nn.Module, Decoder, Estimator)]
        calls += [(Decoder, "logits"), (torch.Tensor, "backward"), (torch.optim.Adam, "step")]
        calls += [(students, "refit"), (ModelSpecs, "load"), (distilling, "export")]
        calls += [(type(model), "fit")] * hasattr(model, "get_params")
        with ExitStack() as stack:
            for owner, name in calls:
                stack.enter_context(patch.object(owner, name, self._timed(getattr(owner, name))))
            yield


def in_python(tta: GTTA, train: Inputs, tuning: Inputs, test: Inputs) -> Stages:
    fresh = GTTA(tta.model)
    return {
        "fit": lambda: fresh.fit(train.X),
        "tune": lambda: fresh.tune(tuning.X, tuning.y),
        "calibrate": lambda: copy(tta).calibrate(test.X, test.y),
        "predict": lambda: tta.predict(test.X),
        "evaluate": lambda: tta.evaluate(test.X, test.y),
        "distill": lambda: tta.distill(test.X, epochs=1),
        "save": lambda: tta.save("saved.gtta"),
        "load": lambda: GTTA.load("saved.gtta", tta.model),
    }


def commands(job: Job, spec: str, train: Inputs, tuning: Inputs, test: Inputs) -> dict[str, str]:
    known, labelled = (" ".join(map(str, (x.path, *x.labels))) for x in (tuning, test))
    planned = {
        "calibrate": f"calibrate {labelled} -o saved.gtta",
        "predict": job.predict.format(test.path),
        "evaluate": f"evaluate {labelled}",
        "distill": f"distill {test.path} --epochs 1 -o {job.student}",
    }
    lines = {"tune": f"tune {known} --train {train.path} -o saved.gtta"}
    lines |= {stage: f"{line} --plan plan.gtta" for stage, line in planned.items()}
    return {stage: f"{line} --model {spec}" for stage, line in lines.items()}


def in_process(line: str) -> Callable[[], Any]:
    def run() -> None:
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
            code = app(line.split(), standalone_mode=False)
        assert code in (None, 0, REFUSED), line  # a student of one epoch may be no better
        for path in (*Path().glob("out*"), *Path().glob("student*")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    return run


def in_wrapper(tta: GTTA, train: Inputs, test: Inputs) -> Stages:
    wrapper = (GTTAClassifier if hasattr(tta.model, "classes_") else GTTARegressor)(tta.model)
    return {
        "fit": lambda: wrapper.fit(train.X, train.y),
        "predict": lambda: wrapper.predict(test.X),
    }


def usual_plan(model: Any, train: Inputs, tuning: Inputs) -> GTTA:
    """A table's tuned plan. Other models know nothing of these labels, and get that of `fit`."""
    tta = GTTA(model).fit(train.X)
    return tta.tune(tuning.X, tuning.y) if hasattr(model, "get_params") else tta


def measure(options: Any, task: str, light: bool) -> Iterator[list[dict[str, Any]]]:
    job, here = JOBS[task], Path.cwd()
    torch.manual_seed(0)
    spec = job.model(here, light)
    is_own = task == "counting" and light
    network = "speed_jobs:light_counter" if is_own else None
    model = load_model(spec, network=network)
    spec += f" --network {network}" * is_own
    usual = max(job.usual // 100, 2) if options.quick else job.usual
    counts = {"usual": usual, "one": 1} if not light else {"light": usual, "tenfold": 10 * usual}
    for size, count in islice(counts.items(), 1 if options.quick else None):
        parts = [job.inputs(here / f"{size}{seed}", count, seed) for seed in range(3)]
        if count == usual:
            (tta := usual_plan(model, *parts[:2])).save("plan.gtta")
        lines = commands(job, spec, *parts)
        each = {"python": in_python(tta, *parts)}
        each["command"] = {k: in_process(x) for k, x in lines.items()}
        each["wrapper"] = in_wrapper(tta, *parts[::2]) if hasattr(model, "get_params") else {}
        absent = {"distill"} if not job.student else set()
        absent |= {"calibrate"} if not job.calibrates else set()
        for interface in options.interfaces:
            for stage, action in each[interface].items():
                is_single = stage in ("predict", "evaluate") and interface != "wrapper"
                if stage in absent or (size == "one" and not is_single):
                    continue
                with (clock := ModelClock()).running(model):
                    (seconds,) = best_times([action], 1)
                case = {"task": task, "interface": interface, "stage": stage, "size": size}
                times = {"seconds": seconds, "ours": seconds - clock.seconds, "rows": clock.rows}
                yield [case | times]
        if size == "one" and "command" in options.interfaces:
            yield [start_up(task, spec, lines["predict"])]


def start_up(task: str, spec: str, line: str) -> dict[str, Any]:
    """A new process on one input, against one that only loads the model."""
    scripts = ["-m", "gtta", *line.split()], ["-c", f"import gtta; gtta.load_model({spec!r})"]
    whole, loading = best_times(
        [lambda x=x: subprocess.check_output([sys.executable, *x]) for x in scripts], 1
    )
    case = {"task": task, "interface": "command", "stage": "predict", "size": "new process"}
    return case | {"seconds": whole, "loading": loading}


def summarise(runs: pd.DataFrame) -> None:
    def table(size: str, values: pd.Series) -> pd.DataFrame:
        own = runs.assign(value=values)[runs["size"] == size]
        return own.pivot_table("value", ["interface", "task"], "stage", sort=False)

    show("A usual job: seconds", table("usual", runs.seconds))
    show("A usual job: our share (%)", table("usual", 100 * runs.ours / runs.seconds), 0)
    each_row = 1e6 * runs.ours / runs.rows.where(runs.rows > 0)
    show("A usual job: our µs for each candidate row", table("usual", each_row))
    show("One input: milliseconds", table("one", 1000 * runs.seconds), 1)
    show("One input: our milliseconds", table("one", 1000 * runs.ours), 1)
    starting = table("new process", runs.seconds / runs.reindex(columns=["loading"]).loading)
    show("A new process on one input ÷ one that only loads the model", starting)
    growth = table("tenfold", runs.ours) / table("light", runs.ours)
    show("Our time for ten times the inputs ÷ that for a usual job", growth, 1)


def main(argv: Sequence[str] | None = None) -> None:
    about = {"needs_data": False, "tasks": list(JOBS), "interfaces": INTERFACES}
    options = parse(__doc__, ["share", "growth"], argv, **about)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    path = options.results.resolve() / "speed.csv"
    for part in options.only:
        for task in options.tasks:
            quiet = warnings.catch_warnings(action="ignore")  # of refused students
            with tempfile.TemporaryDirectory() as folder, chdir(folder), quiet:
                rows = measure(options, task, light=part == "growth")
                runs = updated(path, rows, ["task", "interface", "stage", "size"])
    summarise(runs)


if __name__ == "__main__":
    main()
