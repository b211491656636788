"""What every benchmark shares: its options, timing, and a table for the results."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd


def parse(
    about: str,
    parts: Sequence[str],
    argv: Sequence[str] | None,
    needs_data: bool = True,
    **subsets: Sequence[str],
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--data", type=Path, help="the folder of data sets; see docs/benchmarks.md")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="parts to run")
    for name, choices in subsets.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--jobs", type=int, default=2, help="processes, for parts that are not timed"
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parent / "results",
        help="where each run's figures go",
    )
    parser.add_argument(
        "--quick", action="store_true", help="tiny made-up data, to check that it runs"
    )
    options = parser.parse_args(argv)
    if needs_data and not options.data and not options.quick:
        parser.error("pass --data DIR, or --quick")
    options.results.mkdir(parents=True, exist_ok=True)
    return options


def updated(path: Path, runs: Iterable[list[dict[str, Any]]], key: list[str]) -> pd.DataFrame:
    """The saved rows, with these in place of any with the same key. So parts can be run apart."""
    table = pd.DataFrame()
    for rows in runs:  # the file is read each time, since another part may be running
        saved = [pd.read_csv(path)] if path.exists() else []
        table = pd.concat([*saved, pd.DataFrame(rows)]).drop_duplicates(key, keep="last")
        table.to_csv(path, index=False)
    return table


def best_times(actions: Sequence[Callable[[], Any]], repeats: int = 5) -> list[float]:
    """The least time of each action. They take turns, so that a busy spell hits them alike."""
    times = [[] for _ in actions]
    for _ in range(repeats):
        for action, own in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def show(title: str, table: pd.DataFrame | pd.Series, digits: int = 2) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def peak_memory(command: Sequence[str], folder: Path) -> tuple[float, float]:
    """The seconds that a command takes, and the most MiB that it holds."""
    # A small go-between starts it, since a child's peak begins at the size of its parent.
    watch = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", watch, *command], cwd=folder))
    return time.perf_counter() - start, peak / 2 ** (20 if sys.platform == "darwin" else 10)
