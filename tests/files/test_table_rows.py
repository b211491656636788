"""No row, sheet or cell of a table is lost or made up."""

import gzip
import json
import re
import sys
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import test_table_files
from test_table_files import CLEAN, FIELDS, assert_as_clean, read

from gtta.files.cells import Field
from gtta.files.labels import table_labels
from gtta.files.tables import TableFile

saved = test_table_files.saved
HEADER = "id,lot area,city\n"
CELLS = [["id", "lot area", "city"], ["007", 1234.5, "Köln"], ["008", None, "São Paulo"]]
CELLS += [["009", -0.25, "Lyon"]]


def lines(count):
    return [f"{n},{n}.5,Lyon\n" for n in range(1, count + 1)]


def workbook(path, formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(path)
    return Path(path)


def rewrite(path, old, new):
    """Changes a workbook's XML, to what another program would have written."""
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet], changes = re.subn(old, new, parts[sheet])
    assert changes
    with zipfile.ZipFile(path, "w") as file:
        for name, content in parts.items():
            file.writestr(name, content)
    return path


@pytest.fixture(params=["csv", "xlsx"])
def either(request, tmp_path):
    def save(text):
        if request.param == "xlsx":
            return workbook(tmp_path / "t.xlsx", A=[x.split(",") for x in text.splitlines()])
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("count", [1000, 60_000])
@pytest.mark.parametrize(
    "stray",
    [
        {3: '3,3.5,"Lyon\n'},
        {3: '3,"3.5,Lyon\n'},
        {3: '3,3.5,"Lyon\n', 4: '4,4.5,"Lyon\n'},
        {3: '3,3.5,"Lyon\n', 900: '900,1,"Lyon, Rhône"\n'},
        {3: '3,3.5,"\n', 900: '900,1,"\n'},
        {1000: '1000,1,"Lyon\n'},
    ],
)
def test_a_stray_quote_is_named_by_its_line(saved, stray, count):
    text = HEADER + "".join(stray.get(n, line) for n, line in enumerate(lines(count), 1))
    with pytest.raises(ValueError, match=f"line {min(stray) + 1}: a quote opens"):
        read(saved(text))


def test_sound_quotes_are_read(saved):
    cities = read(saved(HEADER + '1,2,5" nail\n2,3,"a, b,\nc ""d"""\n3,4,Lyon')).city
    assert cities.tolist() == ['5" nail', 'a, b,\nc "d"', "Lyon"]


def test_a_short_row_is_named_by_its_line(saved):
    with pytest.raises(ValueError, match="line 7: Expected 3 columns, got 2"):
        read(saved("Title\n\n" + HEADER + '1,2,"a\nb"\n\n2,3\n'))


def test_thousands_of_columns(saved):
    names = [f"expression of gene {n}" for n in range(7000)]
    values = np.random.default_rng(0).normal(size=(3, 7000))
    path = saved(pd.DataFrame(values, columns=names).to_csv(index=False))
    assert np.array_equal(read(path, [Field(name, "number") for name in names]), values)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_line_break_in_a_header_cell(saved, end):
    assert_as_clean(
        saved(("Title\n" + CLEAN.replace("lot area", '"lot\narea"')).replace("\n", end))
    )


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(saved, encoding, name):
    content = (HEADER + f"1,2,{'x' * 995}\n" * 2300 + "3,4,Köln €\n").encode(encoding)
    cities = read(saved(gzip.compress(content, 1) if "gz" in name else content, name)).city
    assert (len(cities), cities.iloc[-1]) == (2301, "Köln €")


@pytest.mark.parametrize("gap", ["-nan", "-NaN", "+nan", "-nan(ind)", "1.#QNAN"])
def test_gaps_as_c_prints_them(saved, gap):
    assert_as_clean(saved(CLEAN.replace(",,", f",{gap},")))


@pytest.mark.parametrize("date", ["14-Jan", "Jan 14", "12/25", "10:30", "14 Jan 10:30", "Monday"])
def test_a_date_needs_a_year(saved, date):
    fields = [Field("day", "date")]
    assert read(saved("day\n14-Jan-24\n"), fields).day[0] == pd.Timestamp("2024-01-14")
    with pytest.raises(ValueError, match=f"row 2, column 'day': '{date}' has no year"):
        read(saved(f"day\n2024-01-13\n{date}\n"), fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + ",1234.25,Total\n", "row 4, column 'city': 'Total' marks a row of totals"),
        (CLEAN + "Average,617,\n", "row 4, column 'id': 'Average'"),
        (CLEAN + "010,1234.25,TOTAL:\n", "row 4, column 'city'"),
        (
            CLEAN + "Total,1234.25,\n,,\nSource: the land registry,,\n",
            "row 4, column 'id': 'Total'",
        ),
        (CLEAN + "Sum,1234.25,Lyon\nProvisional,,\n", "row 4, column 'id': 'Sum'"),
        (CLEAN.replace("009", ",1234.5,Köln total\n009"), "row 3, column 'city': 'Köln total'"),
        (CLEAN + "Source: the land registry,,\n", "row 4, column 'id': .* footnote"),
        (CLEAN.replace("007", ",-,\n007"), "row 1, .* row of units"),
        (CLEAN.replace("007", ",m²,\n007"), "row 1, column 'lot area': 'm²' .* row of units"),
        (CLEAN.replace("007", "unit,,[name]\n007"), "row 1, .* row of units"),
    ],
)
def test_a_row_that_is_no_input_is_named(either, text, message):
    with pytest.raises(ValueError, match=message):
        read(either(text))


def test_dates_in_several_time_zones_are_named(saved):
    path = saved("day\n2024-01-14T10:00:01+01:00\n2024-01-15T11:00+01:00\n2024-07-14T10:00+02:00\n")
    with pytest.raises(ValueError, match=r"row 3, .* time zone"):
        read(path, [Field("day", "date")])


def test_units_show_in_a_column_that_is_not_used(either):
    with pytest.raises(ValueError, match="row of units"):
        read(either(CLEAN.replace("007", ",m²,\n007")), [Field("city", "text")])


def test_inputs_that_resemble_such_rows_are_read(either):
    assert len(read(either(CLEAN.replace("Köln", "Total")))) == 3
    assert len(read(either(CLEAN.replace("Köln", "Total").replace("Lyon", "Total")))) == 3
    assert len(read(either(CLEAN.replace("007", "006,,\n007") + "010,,\n"))) == 5
    known = [*FIELDS[:2], Field("city", "text", ["Total", "Lyon"])]
    assert read(either(CLEAN + ",1,Total\n"), known).city.iloc[-1] == "Total"


def test_a_formula_needs_a_stored_value_where_it_is_used(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"B3": "0.0"}, A=[*CELLS, ["010", "=B2*2", '=""']])
    assert len(read(path, FIELDS[:1])) == 4
    with pytest.raises(ValueError, match="sheet 'A', cell B5: the formula has no stored value"):
        read(path)
    rewrite(path, rb"(B2\*2</f>)<v ?/?>(</v>)?", rb"\1<v>2469</v>")
    found = read(rewrite(path, b'r="C5"', b'r="C5" t="str"'))
    assert found["lot area"].fillna(0).tolist() == [1234.5, 0, -0.25, 2469]
    assert found.city.isna().tolist() == [False, False, False, True]


def test_a_workbooks_errors_matter_only_where_they_are_used(tmp_path):
    extra = ["note", "#N/A", "#DIV/0!", 1]
    path = workbook(tmp_path / "t.xlsx", A=[[*x, y] for x, y in zip(CELLS, extra, strict=True)])
    assert_as_clean(path)
    with pytest.raises(ValueError, match="row 2, column 'note': '#DIV/0!' is not a number"):
        read(path, [Field("note", "number")])


def test_identifiers_are_as_shown_and_numbers_as_stored(tmp_path):
    rows = [["id", "x", "day"], *([n, 1.234, datetime(2024, 1, 14)] for n in (7, 12345, 7, 7))]
    formats = {"A2": "000", "A3": "00-00", "A4": '"A"\\-0000', "B2": "0", "C2": "d-mmm"}
    path = workbook(tmp_path / "t.xlsx", formats, A=rows)
    fields = [Field("id", "verbatim"), Field("x", "number"), Field("day", "date")]
    found = read(path, fields, decimal=",")
    assert found.id.tolist() == ["007", "123-45", "A-0007", "7"]
    assert (set(found.x), set(found.day)) == ({1.234}, {pd.Timestamp("2024-01-14")})
    assert read(path, [Field("id", "integer")]).id.tolist() == [7, 12345, 7, 7]


def test_a_workbook_that_states_too_few_rows(tmp_path):
    assert_as_clean(rewrite(workbook(tmp_path / "t.xlsx", A=CELLS), b"A1:C4", b"A1:A1"))


def test_what_is_left_out_is_counted(either):
    path = either("Sales\n\n" + HEADER + "".join(lines(20)) + "\n,,\n" + "21,1,Nice\n\n\n")
    file = TableFile(path, ["id"])
    assert len(file.sample(15, FIELDS)[0]) == 15
    assert [line.removeprefix(f"In {path}, ") for line in file.left_out] == [
        "1 row above the header was left out.",
        "2 empty rows were left out.",
        "6 rows beyond a random sample of 15 were left out.",
    ]


def test_labels_come_from_the_sheet_that_is_named(tmp_path):
    sheets = {month: [["file", "label"], ["a.png", month]] for month in ("Jan", "Feb")}
    path, left_out = workbook(tmp_path / "t.xlsx", **sheets), []
    arguments = ["a.png"], path, None, [Field("label", "verbatim")]
    with pytest.raises(ValueError, match=r"'Jan', 'Feb'.*--sheet"):
        table_labels(*arguments)
    assert table_labels(*arguments, sheet="Feb", left_out=left_out)[0].label.tolist() == ["Feb"]
    assert left_out == [f"In {path}, 1 sheet ('Jan') was left out."]


@pytest.fixture
def months(cli):
    """Writes a workbook with two tables and notes, a model and a plan. Gives their options."""
    Path("doubling.py").write_text("def model(X):\n    return 2 * X['x']\n")
    sys.modules.pop("doubling", None)
    sheets = {
        name: [["x", "y"], *([start + n / 7, 2 * start + n / 3] for n in range(count))]
        for name, start, count in (("Jan", 0, 30), ("Feb", 10, 40))
    }
    workbook("t.xlsx", Notes=[["Exported on Monday"]], **sheets)
    pd.DataFrame({"x": np.arange(50) / 3.1}).to_csv("t.csv", index=False)
    cli("tune", "t.csv", "-m", "doubling:model", "--task", "regression", "--budget", 1)
    return "-m", "doubling:model", "--plan", "plan.gtta"


@pytest.mark.parametrize("command", ["tune", "calibrate", "evaluate", "predict"])
def test_each_command_asks_which_sheet_and_counts_the_others(cli, months, command):
    options = {
        "tune": (*months[:2], "--task", "regression", "--target", "y", "-o", "new.gtta"),
        "calibrate": (*months, "--target", "y", "-o", "new.gtta"),
        "evaluate": (*months, "--target", "y"),
        "predict": (*months, "-o", "out.csv"),
    }[command]
    command = command, "t.xlsx", *options
    assert "each of 'Jan', 'Feb'. Name one with --sheet" in cli(*command, code=1)
    assert "Closest name here: 'Feb'" in cli(*command, "--sheet", "feb.", code=1)
    sentence = "In t.xlsx, 2 sheets ('Notes', 'Jan') were left out."
    assert cli(*command, "--sheet", "Feb").splitlines()[-1] == sentence
    found = json.loads(cli(*command, "--sheet", "Feb", "--json"))
    assert (found["inputs"], found["left_out"]) == (40, [sentence])


def test_printed_results_stay_clean_of_the_count(cli, months, caplog):
    caplog.set_level("INFO", "gtta")
    assert len(cli("predict", "t.xlsx", *months, "--sheet", "Jan").splitlines()) == 31
    assert caplog.messages == ["In t.xlsx, 2 sheets ('Notes', 'Feb') were left out."]


def test_an_output_has_the_format_of_its_name(cli, months):
    readers = dict.fromkeys(("x.tsv.gz", "x.TSV"), pd.read_table) | {"x.csv.gz": pd.read_csv}
    readers |= dict.fromkeys(("x.jsonl", "x.jsonl.gz"), lambda x: pd.read_json(x, lines=True))
    for name, reader in readers.items():
        cli("predict", "t.csv", *months, "-o", name)
        np.testing.assert_allclose(reader(name).prediction, np.arange(50) / 1.55)
    for name in ("x.csv.zip", "x.csv.bz2", "x.parquet.gz", "x.json.gz", "x.feather", "x.xlsx"):
        assert "Cannot write" in cli("predict", "t.csv", *months, "-o", name, code=1)
        assert not Path(name).exists()
