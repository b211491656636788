"""Runs shards on Dask workers, which load the model and read their shards themselves."""

import logging
import os
import pickle
import secrets
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from gtta.api import GTTA
from gtta.core import progress
from gtta.core.errors import GTTAWarning, require
from gtta.files.ownership import keep_as_private
from gtta.jobs.job import Shard, run_shard
from gtta.models.loading import ModelSpecs

# By default a worker hands memory back after every call of the model, and profiles itself.
_LOCAL_SETTINGS = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
_lock = threading.Lock()
_loaded: dict[str, Any] = {}  # in a worker: the `GTTA` of the latest run


@dataclass(frozen=True)
class Source:
    """What a worker needs to build a `GTTA`. Paths are relative to `home`."""

    models: ModelSpecs
    plan: str
    home: str = ""


class Cluster:
    def __init__(self, client: Any, source: Source) -> None:
        self.client, self.source = client, replace(source, home=str(Path.cwd()))
        self.run, self.submitted = secrets.token_hex(8), 0
        self.addresses: list[str] = []
        self.running, self.finished = 0, SimpleQueue[Any]()

    @property
    def window(self) -> int:
        return 4 * max(len(self.addresses), 1)

    def submit(self, shard: Shard, result: Path) -> Callable[[], object]:
        if self.submitted % self.window == 0:  # workers come and go
            self.addresses = list(self.client.nthreads())
        self.submitted += 1
        parcel = result.with_suffix(".shard")
        with parcel.open("wb") as file:
            keep_as_private(parcel, parcel.parent)
            pickle.dump(shard, file, pickle.HIGHEST_PROTOCOL)
        # One shard for each worker, or some would queue behind a slow one while others stand idle.
        while self.running >= max(len(self.addresses), 1):
            self.finished.get()
            self.running -= 1
        future = self.client.submit(
            work,
            self.run,
            self.source,
            str(parcel),
            str(result),
            self.addresses,
            key=f"gtta-{self.run}-{result.stem}",
        )
        future.add_done_callback(self.finished.put)
        self.running += 1

        def wait() -> None:
            for message in future.result():
                warnings.warn(message, GTTAWarning, 2)
            parcel.unlink()

        return wait


@contextmanager
def connected(source: Source, workers: int | None, scheduler: str | None) -> Iterator[Cluster]:
    """To a running scheduler, or to so many new workers on this machine."""
    dask = require("distributed", "dask")
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler is None:
            stack.enter_context(require("dask", "dask").config.set(_LOCAL_SETTINGS))
            local = dask.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health page
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(local)
        try:
            client = stack.enter_context(dask.Client(address, timeout=10, set_as_default=False))
        except OSError:
            raise OSError(f"No Dask scheduler answers at {scheduler}.") from None
        if not client.nthreads():
            progress.say(f"Waiting for a worker to join {scheduler}.")
            client.wait_for_workers(1)
        try:
            yield Cluster(client, source)
        except dask.KilledWorker:
            raise OSError(
                "One shard killed several workers in turn, most likely for lack of memory."
            ) from None


def work(run: str, source: Source, parcel: str, result: str, addresses: list[str]) -> list[str]:
    """In a worker. Gives the warnings, for the user to see."""
    if not Path(parcel).exists() or not Path(source.home).is_dir():
        raise FileNotFoundError(f"A worker cannot see {parcel}. Workers need shared storage.")
    with Path(parcel).open("rb") as file:
        shard = pickle.load(file)  # written just now, by the command that this worker obeys
    # One shard at a time, since the folder and the warnings are the whole process's.
    with _lock, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", GTTAWarning)
        os.chdir(source.home)
        if run not in _loaded:
            _loaded.clear()
            _loaded[run] = _load_beside(source, addresses)
        run_shard(shard, _loaded[run], Path(result))
    return [str(one.message) for one in caught if one.category is GTTAWarning]


def _load_beside(source: Source, addresses: list[str]) -> GTTA:
    """With its share of the cores and GPUs that it has in common with its machine's workers."""
    from distributed import get_worker
    from joblib import cpu_count
    from threadpoolctl import threadpool_limits

    own = get_worker().address
    near = sorted({own, *(x for x in addresses if x.rpartition(":")[0] == own.rpartition(":")[0])})
    os.environ.pop("LOKY_MAX_CPU_COUNT", None)
    cores = max(cpu_count() // len(near), 1)
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), str(cores)))
    models = source.models
    if models.device in (None, "cuda") and (gpus := _count_gpus(models)) > 1:
        models = replace(models, device=f"cuda:{near.index(own) % gpus}")
    tta = GTTA.load(source.plan, models.load())
    threadpool_limits(cores)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(cores)
    return tta


def _count_gpus(models: ModelSpecs) -> int:
    wanted = models.takes_gpu and find_spec("torch")
    return require("torch", "images").cuda.device_count() if wanted else 0
