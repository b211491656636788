"""What holds for any table, and for a kill at any point."""

import csv
import gzip
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gtta import GTTA, views
from gtta.files.cells import Field
from gtta.files.tables import TableFile

seeded = settings(derandomize=True, database=None, deadline=None)
FIELDS = [Field("key", "verbatim"), Field("größe", "number"), Field("n", "integer")]
FIELDS += [Field("day", "date"), Field("sold", "boolean")]
rows = st.lists(
    st.tuples(
        st.text("ab7 ,;|\t\"'\né€=", max_size=8),
        st.none() | st.floats(-1e300, 1e300),
        st.integers(-(10**15), 10**15),
        st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2150").date()),
        st.booleans(),
    ),
    min_size=1,
    max_size=8,
)
orders = st.permutations(range(len(FIELDS)))


def laid_out(table, order, title):
    header = [field.name for field in FIELDS]
    return [[title], []] * bool(title) + [[row[n] for n in order] for row in [header, *table]]


def assert_reads_back(path, table, decimal=None, rounding=0):
    file = TableFile(path, [field.name for field in FIELDS], decimal)
    found = pd.concat([part for (part,) in file.parts(FIELDS)])
    keys, sizes, counts, days, sold = map(list, zip(*table, strict=True))
    assert (found.key.tolist(), found.n.tolist(), found.sold.tolist()) == (keys, counts, sold)
    assert found.day.dt.date.tolist() == days
    np.testing.assert_allclose(found["größe"], np.array(sizes, float), rounding)


@settings(seeded, max_examples=120)
@given(
    rows,
    orders,
    st.sampled_from(["", "Sales, by lot; 2024"]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(".,"),
    st.booleans(),
)
def test_text_in_any_dialect_reads_back(
    table, order, title, delimiter, quoting, end, encoding, decimal, is_packed
):
    def line(row):
        cells = [str(x).replace(".", decimal) if isinstance(x, float) else x for x in row]
        csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        return text.getvalue().removesuffix("\r\n") + end

    content = "".join(map(line, laid_out(table, order, title))).encode(encoding)
    with TemporaryDirectory() as folder:
        path = Path(folder, "t.csv" + ".gz" * is_packed)
        path.write_bytes(gzip.compress(content) if is_packed else content)
        assert_reads_back(path, table, decimal)


@settings(seeded, max_examples=30)
@given(rows, orders, st.sampled_from(["", "Sales"]))
def test_any_workbook_reads_back(table, order, title):
    book = openpyxl.Workbook()
    for row in laid_out(table, order, title):
        book.active.append(row)
    for cell in (x for row in book.active for x in row if x.data_type == "f"):
        cell.data_type = "s"
    with TemporaryDirectory() as folder:
        book.save(path := Path(folder, "t.xlsx"))
        assert_reads_back(path, table, rounding=1e-15)  # openpyxl writes 16 digits


def square(X):
    return X["x"] ** 2


@pytest.fixture
def command(cli):
    table = pd.DataFrame({"x": np.random.default_rng(0).random(5000)})
    table.to_csv("in.csv", index_label="id")
    GTTA(square, "regression", views=views.Feature(n=2)).fit(table).save("plan.gtta")
    return f"predict in.csv -m {__name__}:square --plan plan.gtta --id id -o".split()


@settings(seeded, max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 6), min_size=1, max_size=3), st.sampled_from(["csv", "parquet"]))
def test_a_job_killed_at_any_shard_resumes_to_the_same_bytes(cli, command, kills, suffix):
    """A kill leaves the disk as it is at that moment, so a copy of it stands for one."""
    with TemporaryDirectory(dir=".") as folder:
        whole, out = Path(folder, f"whole.{suffix}"), Path(folder, f"out.{suffix}")
        cli(*command, whole)
        for files in kills:
            left = as_after_a_kill(lambda: cli(*command, out), Path(folder), files)
            for path in Path(folder).iterdir():
                path.unlink()
            for path, content in left.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        cli(*command, out)
        assert out.read_bytes() == whole.read_bytes()
        assert set(Path(folder).iterdir()) == {out, whole}


def as_after_a_kill(run, folder, files):
    """The folder's contents just before the run would give one more file its final name."""
    states, replace = [], Path.replace

    def noting(path, target):
        states.append({x: x.read_bytes() for x in folder.rglob("*") if x.is_file()})
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", noting)
        run()
    return states[min(files, len(states) - 1)]
