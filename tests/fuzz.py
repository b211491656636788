"""Feeds broken files to our parsers: `make fuzz`. It needs Linux.

Each input must be read, or refused with an error that the command line prints plainly. Any other
error, a crash, a hang or too much memory is a finding, and its input is kept.
"""

import argparse
import csv
import gzip
import io
import json
import logging
import multiprocessing
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import safetensors.numpy
from PIL import Image

from gtta.files.bundles import digest
from gtta.files.cells import Field
from gtta.files.plans import load_plan
from gtta.files.tables import TableFile
from gtta.vision.files.coco import Coco

MEMORY, SECONDS_FOR_ONE = 4 * 2**30, 20
PLANS = sorted(Path(__file__).parent.glob("saved/*/*.gtta"))
VALUES = [None, True, 0, -1, 0.5, 2**31, 10**30, 1e308, float("nan"), "", "x", [], [[]], {}, [0]]
PIECES = [*"\"',;|\t\n\r\0 .-+e:/%TZ", "9" * 30, "1e999", "nan", "inf", "Total", "Jan", "+25:00"]
PIECES += ["é", "\u0663", "\u2212", "2024-01-14T10:00+01:00", "0001-01-01", "0x1", "1,234", "UTC"]
KINDS = ["verbatim", "number", "integer", "date", "boolean", "text"]
TABLE = [KINDS, ["007", "1.5", "3", "2024-01-25", "true", "Köln"]]
TABLE += [["8", "1,234.5", "9007199254740993", "25 Jan 2024 10:30", "no", "a, b"]] * 2
COCO = {
    "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 6}],
    "categories": [{"id": 1, "name": "fish"}],
    "annotations": [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 3], "iscrowd": n % 2}
        | {"segmentation": outline}
        for n, outline in enumerate(
            [[[1, 1, 5, 1, 5, 4]], *({"size": [6, 8], "counts": x} for x in ([7, 3, 38], "73V1"))]
        )
    ],
}


def changed_bytes(rng, content):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES).encode(), rng.randbytes(1), b""])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 4, 10**9]) :]
    return content


def changed_json(rng, value):
    """One value at some depth is replaced, removed or doubled."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        return rng.choice(VALUES)
    value, key = value.copy(), rng.choice(list(value if type(value) is dict else range(len(value))))
    if (chance := rng.random()) < 0.08:
        del value[key]
    elif chance < 0.12 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = changed_json(rng, value[key])
    return value


def write_plan(rng, folder):
    path, source = folder / "plan.gtta", rng.choice(PLANS)
    if rng.random() < 0.1:
        path.write_bytes(changed_bytes(rng, source.read_bytes()))
        return path
    with safetensors.safe_open(source, "numpy") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load_file(source)
    if arrays and rng.random() < 0.2:
        array = arrays.pop(name := rng.choice(sorted(arrays)))
        arrays |= rng.choice([{}, {name: array.ravel()[:1]}, {name: array[None]}])
    else:
        text = json.dumps(changed_json(rng, json.loads(metadata["plan"])))
        metadata["plan"] = rng.choices([text, text[:-9], "[" * 10**5], [50, 1, 1])[0]
    metadata["sha256"] = digest(metadata["plan"], arrays)  # so that the parser is reached
    if rng.random() < 0.05:
        del metadata[rng.choice(sorted(metadata))]
    safetensors.numpy.save_file(arrays, path, metadata)
    return path


def write_coco(rng, folder):
    Image.new("L", (8, 6)).save(folder / "a.png")
    text = json.dumps(changed_json(rng, COCO)).encode()
    options = [text, changed_bytes(rng, json.dumps(COCO).encode()), b"[" * 10**5]
    (path := folder / "coco.json").write_bytes(rng.choices(options, [40, 10, 1])[0])
    return path


def read_coco(path):
    for use in (Coco.boxes, lambda coco: list(map(np.asarray, coco.masks()[1]))):
        refused(lambda use=use: use(Coco(path, path.parent)))


def write_cells(rng, folder):
    table = [row.copy() for row in TABLE]
    for _ in range(rng.randint(1, 3)):
        row, place = rng.choice(table[1:]), rng.randrange(len(KINDS))
        cell = changed_bytes(rng, row[place].encode()).decode(errors="ignore")
        row[place] = rng.choice([cell, "".join(rng.choices(PIECES, k=rng.randint(0, 3)))])
    csv.writer(text := io.StringIO(), delimiter=rng.choice(",;")).writerows(table)
    (path := folder / "cells.csv").write_bytes(text.getvalue().encode())
    return path


def write_table(rng, folder):
    path = folder / rng.choice(["t.csv", "t.csv", "t.csv.gz", "t.xlsx", "t.parquet"])
    frame, content = pd.DataFrame(TABLE[1:], columns=KINDS), io.BytesIO()
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [*TABLE, [7, 1.234, 3, pd.Timestamp("2024"), True, "#N/A"]]:
            book.active.append(row)
        book.save(content)
        with zipfile.ZipFile(content) as old, zipfile.ZipFile(path, "w") as new:
            broken = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
            for name in old.namelist():
                part = old.read(name)
                new.writestr(name, changed_bytes(rng, part) if name == broken else part)
        return path
    text = frame.to_csv(index=False).encode(rng.choice(["utf-8", "utf-16", "cp1252"]))
    whole = {".csv": text, ".gz": gzip.compress(text, mtime=0), ".parquet": frame.to_parquet()}
    path.write_bytes(changed_bytes(rng, whole[path.suffix]))
    return path


def read_table(path):
    fields = [Field(kind, kind) for kind in KINDS]
    for own in [*([field] for field in fields), [Field(kind) for kind in KINDS]]:
        refused(lambda own=own: list(TableFile(path, KINDS).parts(own)), path)


def refused(read, path=None):
    """An error must be of a kind that the command prints plainly, and name the file if asked."""
    try:
        read()
    except (ValueError, OSError) as error:
        if path and path.name not in str(error):
            raise


TARGETS = {
    "plans": (write_plan, lambda path: refused(lambda: load_plan(path, ()), path)),
    "coco": (write_coco, read_coco),
    "cells": (write_cells, read_table),
    "tables": (write_table, read_table),
}


def fuzz(name, count, end, work, findings):
    """In a process of its own, which a crash or the alarm ends."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    warnings.simplefilter("ignore")
    for logger in ("gtta", "bs4"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    write, read = TARGETS[name]
    while time.time() < end:
        count.value += 1
        path = write(random.Random(count.value), work)
        signal.alarm(SECONDS_FOR_ONE)
        try:
            read(path)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "gtta" in Path(frame.filename).parts][-1]
            kind = f"{name}-{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            keep(work, findings / kind, repr(error))
        signal.alarm(0)
        path.unlink()


def keep(work, folder, cause):
    if not folder.exists():
        shutil.copytree(work, folder)
        print(f"{folder}: {cause:.200}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    options, findings = parser.parse_args(), Path(tempfile.mkdtemp(prefix="gtta-fuzz-"))
    context = multiprocessing.get_context("spawn")
    for name in options.targets:
        count, end = context.RawValue("q", options.seed), time.time() + options.seconds
        while time.time() < end:
            with tempfile.TemporaryDirectory() as work:
                arguments = name, count, end, Path(work), findings
                (process := context.Process(target=fuzz, args=arguments)).start()
                process.join()
                if code := process.exitcode:
                    cause = "a hang" if code == -signal.SIGALRM else "a crash"
                    keep(work, findings / f"{name}-exit{code}", cause)
        print(f"{name}: {count.value - options.seed:,} inputs")
    if any(findings.iterdir()):
        sys.exit(f"The inputs that failed are in {findings}.")
    findings.rmdir()


if __name__ == "__main__":
    main()
