"""Work in shards whose results are files in a folder, so that a killed job resumes."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from gtta.core.plan import Plan
from gtta.core.types import FilePath
from gtta.files import ownership
from gtta.files.atomic import writing
from gtta.files.plans import plan_digest
from gtta.tuning.planner import Planner

_FORMAT, FORMAT_VERSION = "gtta-job", 1
_STUCK = "stuck"  # marks a job that met bad input, and so gives way to one with that put right
Shard = Callable[[Any], pa.Table]  # of a `GTTA`. It must be picklable
_Item = TypeVar("_Item")


class OtherJob(ValueError):
    """The job's folder holds results that this run would not give."""


class Runner(Protocol):
    @property
    def window(self) -> int:
        """How many shards may be under way."""

    def submit(self, shard: Shard, result: Path) -> Callable[[], object]:
        """Start to write a shard's result. Gives a function that waits for it."""


class InProcess:
    window = 1

    def __init__(self, tta: object) -> None:
        self.tta = tta

    def submit(self, shard: Shard, result: Path) -> Callable[[], object]:
        return lambda: run_shard(shard, self.tta, result)


def run_shard(shard: Shard, tta: object, result: Path) -> None:
    table = shard(tta)
    with writing(result) as partial, pa.ipc.new_file(str(partial), table.schema) as file:
        ownership.keep_as_private(partial, result.parent)
        file.write_table(table)


class Job:
    """`identity` names all that decides the results. Arrays in it may differ by rounding.

    The folder is as private as the output `out`, if that exists.
    """

    def __init__(
        self, folder: FilePath, identity: Mapping[str, object], out: Path | None = None
    ) -> None:
        self.folder = Path(folder).resolve()
        manifest = self.folder / ownership.MANIFEST
        wanted = json.loads(json.dumps(identity, default=lambda x: np.ravel(x).tolist()))
        self.is_resumed = manifest.exists() and self._can_resume(manifest, wanted)
        self.folder.mkdir(exist_ok=True)
        # An earlier output may lie there, unless the job needs its name.
        earlier = out.resolve() if out and out.name != ownership.CHECKPOINT else None
        others = (path for path in self.folder.iterdir() if path != earlier)
        if not self.is_resumed and not all(map(ownership.is_working_file, others)):
            raise FileExistsError(f"{folder} is no job of gtta's, and is not empty. Name another.")
        if out:
            ownership.keep_as_private(self.folder, out)
        if self.is_resumed:
            return
        described = {"format": _FORMAT, "format_version": FORMAT_VERSION, "identity": wanted}
        with writing(manifest) as partial:
            partial.write_text(json.dumps(described), "utf-8")
            ownership.keep_as_private(partial, self.folder)

    def _can_resume(self, manifest: Path, wanted: dict[str, object]) -> bool:
        try:
            saved = json.loads(manifest.read_bytes())
            version, identity = int(saved["format_version"]), dict(saved["identity"])
            is_ours = saved["format"] == _FORMAT
        except (ValueError, KeyError, TypeError):
            is_ours = False
        if not is_ours:
            raise ValueError(f"{self.folder} is no job of gtta's. Name another folder.")
        if version > FORMAT_VERSION:
            raise ValueError(f"{self.folder} was made by a newer gtta. Upgrade to resume it.")
        for name, value in wanted.items():
            if not _agree(identity.get(name, value), value):
                if (self.folder / _STUCK).exists():
                    self.remove()
                    return False
                raise self._holds_another(name.split(":")[0])
        (self.folder / _STUCK).unlink(missing_ok=True)
        return True

    def _holds_another(self, what: str) -> OtherJob:
        return OtherJob(
            f"{self.folder} holds an unfinished job with another {what}. "
            "Run it again as it was, or delete that folder to start anew."
        )

    def __enter__(self) -> Self:
        try:
            self._lock = FileLock(self.folder / "lock", timeout=0)
            self._lock.acquire()
        except Timeout:
            raise BlockingIOError(f"Another run is at work in {self.folder}.") from None
        ownership.remove(list(self.folder.glob(f"{ownership.PARTIAL}*")))
        ownership.remove_abandoned(self.folder.parent)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """The folder stays if the work stopped part way."""
        self._lock.release()
        if error is None or not any(self.folder.glob("*.arrow")):
            self.remove()
        elif isinstance(error, ValueError | TypeError) and not isinstance(error, OtherJob):
            (self.folder / _STUCK).touch()

    def results(
        self,
        name: str,
        shards: Iterable[Shard],
        runner: Runner,
        still_holds: Callable[[Shard, pa.Table], bool] | None = None,
    ) -> Iterator[pa.Table]:
        """Each shard's result, in order, mapped from its file. Finished shards are not run.

        `still_holds` says whether the model gives what a finished shard holds.
        """
        waiting: deque[tuple[Callable[[], Any], Path]] = deque()
        made: list[Path] = []

        def oldest() -> pa.Table:
            wait, path = waiting.popleft()
            wait()
            return _read(path)

        for number, shard in enumerate(shards):
            path = self.folder / f"{name}-{number:07}.arrow"
            is_finished = _is_whole(path)
            if not is_finished:
                made.append(path)
            elif still_holds and _is_checked(number) and not still_holds(shard, _read(path)):
                while waiting:
                    oldest()
                ownership.remove(made)
                raise self._holds_another("model, whose finished results this one does not give")
            waiting.append((path.exists if is_finished else runner.submit(shard, path), path))
            while len(waiting) >= runner.window:
                yield oldest()
        while waiting:
            yield oldest()

    def discard_results(self) -> None:
        ownership.remove(filter(ownership.is_working_file, list(self.folder.glob("*.arrow"))))

    def remove(self) -> None:
        """All that is the job's own. What is left after a kill is still a sound job."""
        with suppress(OSError):  # anything else keeps the folder
            self.discard_results()
            own = filter(ownership.is_working_file, self.folder.iterdir())
            ownership.remove(sorted(own, key=lambda path: path.name == ownership.MANIFEST))
            self.folder.rmdir()


def _is_checked(number: int) -> bool:
    """The first 16 shards, and then 8 for each doubling."""
    return number % 2 ** max(number.bit_length() - 4, 0) == 0


def _read(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def _is_whole(path: Path) -> bool:
    try:
        with pa.memory_map(str(path)) as file:
            return pa.ipc.open_file(file).num_record_batches >= 0
    except (OSError, pa.ArrowException):
        return False


def identity_of(planner: Planner, plan: Plan) -> dict[str, object]:
    """What a job's results depend on, beside its inputs."""
    return {
        "model": [member.digest() for member in planner.ensemble.members],
        "model: its outputs": None if plan.fingerprint is None else planner.on_probe(plan),
        "plan": plan_digest(plan),
    }


def _agree(saved: object, wanted: object) -> bool:
    if not (isinstance(wanted, list) and isinstance(saved, list) and len(saved) == len(wanted)):
        return bool(saved == wanted)
    if all(isinstance(x, float) for x in saved + wanted):
        return bool(np.allclose(saved, wanted, 1e-4, 1e-4 * np.nanstd(wanted), equal_nan=True))
    return saved == wanted


def shard_size(done: int, least: int, most: int) -> int:
    """Small at first, so that a short job is shared out too. It never depends on the workers."""
    return min(max(done // 32, least), most)


def in_shards(items: Iterable[_Item], least: int, most: int) -> Iterator[list[_Item]]:
    stream, done = iter(items), 0
    while part := list(islice(stream, shard_size(done, least, most))):
        yield part
        done += len(part)


def spans(count: int, least: int, most: int, done: int = 0) -> Iterator[range]:
    start = 0
    while start < count:
        stop = min(start + shard_size(done + start, least, most), count)
        yield range(start, stop)
        start = stop


def files_digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        total.update(os.fsencode(path))
        with suppress(OSError):  # its shard will name a file that cannot be read
            total.update(ownership.checksum(path) if path.is_file() else b"")
    return total.hexdigest()
