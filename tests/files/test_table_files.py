"""A table as people save it reads as a clean one does, or gets a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gtta.files.cells import Field
from gtta.files.outputs import table_writer
from gtta.files.tables import TableFile

FIELDS = [Field("id", "verbatim"), Field("lot area", "number"), Field("city", "text")]
CLEAN = "id,lot area,city\n007,1234.5,Köln\n008,,São Paulo\n009,-0.25,Lyon\n"
EXPECTED = {
    "id": ["007", "008", "009"],
    "lot area": [1234.5, np.nan, -0.25],
    "city": ["Köln", "São Paulo", "Lyon"],
}


def read(path, fields=FIELDS, decimal=None):
    file = TableFile(path, [field.name for field in fields], decimal)
    return pd.concat([part for (part,) in file.parts(fields)])


def assert_as_clean(path):
    pd.testing.assert_frame_equal(read(path), pd.DataFrame(EXPECTED), check_dtype=False)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace(",,", ", ? ,"),
        CLEAN.replace("lot area", " LOT_Area "),
        CLEAN.replace("\n", ",extra\n"),
        CLEAN.replace("\n008", "\n\n,,\n008") + ",,\n\n",
        "Sales, by lot\n\n" + CLEAN,
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_text_as_people_save_it(saved, content):
    assert_as_clean(saved(content))


def test_other_formats(saved, tmp_path):
    assert_as_clean(saved(gzip.compress(CLEAN.encode(), mtime=0), "table.CSV.GZ"))
    table = pd.DataFrame(EXPECTED).iloc[:, ::-1]
    table.to_excel(tmp_path / "table.xlsx", index=False, startrow=2)
    assert_as_clean(tmp_path / "table.xlsx")
    table.to_parquet(tmp_path / "table.parquet")
    assert_as_clean(tmp_path / "table.parquet")


def test_a_number_that_reads_two_ways_needs_the_decimal_mark(saved):
    path = saved("id;lot area;city\n1;12;Lyon\n2;1,234;Lyon\n")
    with pytest.raises(ValueError, match="row 2, column 'lot area': '1,234' can be read in two"):
        read(path)
    assert read(path, decimal=",")["lot area"].tolist() == [12, 1.234]
    assert read(path, decimal=".")["lot area"].tolist() == [12, 1234]


@pytest.mark.parametrize("with_comma", ["2,5", "1.234.567"])
def test_one_columns_point_does_not_hide_a_later_columns_comma(saved, with_comma):
    fields = [Field("a", "number"), Field("b", "number")]
    assert read(saved("a;b\n1.5;1.234\n2.5;3\n"), fields).b.tolist() == [1.234, 3]
    with pytest.raises(ValueError, match="column 'b': '1\\.234' can be read in two"):
        read(saved(f"a;b\n1.5;1.234\n2.5;{with_comma}\n"), fields)


def test_a_category_takes_the_models_spelling_unless_two_levels_match(saved):
    field = Field("city", "text", ["Lyon", "NA", "ab", "AB"])
    cells = read(saved("city\nLYON\n lyon.\nNA\nAb\nAB\nNice\nnull\n"), [field]).city
    assert cells.fillna("gap").tolist() == ["Lyon", "Lyon", "NA", "Ab", "AB", "Nice", "gap"]


def test_a_date_that_reads_two_ways_is_refused(saved):
    fields = [Field("day", "date")]
    assert read(saved("day\n25/12/2020\n"), fields).day[0] == pd.Timestamp("2020-12-25")
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        read(saved("day\n01/02/2020\n"), fields)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("id,lot area,city\n1,2,東京\u3000\n".encode("shift_jis"), "a.csv", "not text in UTF-8"),
        (CLEAN + "Total,1234.25,\n", "a.csv", "row of totals"),
        ("id,lot area,city\n", "a.csv", "no rows"),
        (CLEAN + "1,2\n", "a.csv", "Expected 3 columns, got 2"),
        (CLEAN.replace("city", "town"), "a.csv", "no column 'city'"),
        ("id,lot area,city,city\n1,2,a,b\n", "a.csv", "2 columns named 'city'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "a.csv.gz", "cannot be read"),
        (CLEAN, "a.xlsx", "cannot be read"),
        (CLEAN, "a.parquet", "cannot be read"),
    ],
)
def test_a_broken_file_is_named(saved, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content, name))


def test_a_sample_keeps_the_rows_whole_and_in_order(saved):
    path = saved("a,b\n" + "".join(f"{row},{-row}\n" for row in range(100_000)))
    (sample,) = TableFile(path, ["a", "b"]).sample(500, [Field("a"), Field("b")])
    assert len(sample) == 500
    assert sample.a.is_monotonic_increasing
    assert 40_000 < sample.a.mean() < 60_000
    assert (sample.a == -sample.b).all()


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-5", "-1.5e3", "007"]
    with table_writer(tmp_path / "out.csv") as write:
        write(pa.table({"=name": cells, "x": np.full(7, -2.5)}))
    out = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert out["'=name"].tolist() == [*(f"'{cell}" for cell in cells[:4]), *cells[4:]]
    assert set(out.x) == {"-2.5"}


@pytest.mark.parametrize("seed", range(10))
def test_what_is_written_reads_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=30) * 10.0 ** rng.integers(-12, 12, 30)
    text = ["a" + "".join(rng.choice(list('b ,;"\n\té'), 6)) for _ in numbers]
    path = Path(tmp_path, "out" + rng.choice([".csv", ".tsv", ".csv.gz", ".parquet"]))
    with table_writer(path) as write:
        write(pa.table({"x": numbers[:10], "words": text[:10]}))
        write(pa.table({"x": numbers[10:], "words": text[10:]}))
    back = read(path, [Field("x", "number"), Field("words", "verbatim")])
    assert (back.x.tolist(), back.words.tolist()) == (numbers.tolist(), text)
