"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import io
import sys

import openpyxl
import pytest

from objbayes import DataError
from objbayes.cli import readers
from objbayes.cli.files import read_sheet
from objbayes.cli.fitting import formula_columns

LEVELS = [4.03, -3.8, 3.0, 1234.5]
CLEAN = "year,sea_level\n1923,4.03\n1924,-3.8\n1925,3\n1926,1234.5\n"
SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")
SINGLE = "sea_level\n4.03\n-3.8\n3\n1234.5\n"


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=""):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(f"{path}{suffix}")

    return read


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(file)
    return file.getvalue()


ROWS = [["Port Pirie"], [], [None, "Year", "Sea level"], *([None, 1923, x] for x in LEVELS)]
SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "decimal commas": COMMAS,
    "quoted decimal commas": COMMAS.replace(";", ',"').replace("\n", '"\n'),
    "thousands": COMMAS.replace("1234", "1.234"),
    "no-break thousands": COMMAS.replace("1234", "1\u00a0234"),
    "tabs": COMMAS.replace(";", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "Windows code page": CLEAN.replace("year", "année").encode("cp1252"),
    "title": "Sea levels at Port Pirie\n" + CLEAN,
    "title over decimal commas": "Sea levels, Port Pirie\n" + COMMAS,
    "padded title": "Sea levels, 1923 to 1926;\n;\n" + COMMAS,
    "title with a comma": "Sea levels, Port Pirie\n\n" + CLEAN,
    "export details": "sep=;\n# exported today\n" + SEMICOLONS,
    "details with numbers": "Station,Port Pirie,SA\nRows,4\n" + CLEAN,
    "details in pairs": "Rows,4\n\n" + CLEAN,
    "xlsx with notes": workbook(notes=[["Read me"]], levels=[["# exported today"], *ROWS]),
    "units": CLEAN.replace("level\n", "level\n,(m)\n"),
    "units and a dash": CLEAN.replace("level\n", "level\n-,(m)\n"),
    "Markdown": "| year | sea_level |\n|---|--:|\n" + "".join(f"| 1 | {x} |\n" for x in LEVELS),
    "a long preamble": "# gauge 7\n#\n" * 150 + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n") + ",\n  \n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "name in words": CLEAN.replace("sea_level", " Sea Level "),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "one column": SINGLE,
    "one column under a title": "Port Pirie\n" + SINGLE,
    "one column under a title with a comma": "Port Pirie, annual maxima\n" + SINGLE,
    "one column of decimal commas": SINGLE.replace(".", ","),
    "spaces": CLEAN.replace(",", "  "),
    "NumPy's header": "# " + CLEAN,
    "a remark among the rows": CLEAN.replace("1925", "# gauge moved, twice\n1925"),
    "an empty column of notes under a title": "Levels,Port Pirie,\n"
    + CLEAN.replace("\n", ",\n").replace("level,", "level,notes"),
    "xlsx": workbook(levels=ROWS),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_variants_give_the_clean_numbers(read, content):
    assert read(content).numbers("sea_level", "--y") == LEVELS


@pytest.mark.parametrize("content", [CLEAN, COMMAS, SINGLE, SINGLE.replace(".", ",")])
def test_without_a_header_the_first_row_is_data(read, content):
    sheet = read(content.partition("\n")[2])
    assert sheet.numbers(list(sheet.columns)[-1], "--y") == LEVELS


REFUSED = {
    "x;y\n1;1.234\n2;408\n": "line 2 .* '1.234'.* separates thousands",
    'x,y\n1,"1,234"\n2,408\n': "line 2 .* '1,234'.* separates thousands",
    'x,y\n"1,5",1.234\n"2,5",2.345\n': "line 2 .* '1.234'",
    "x;y\n1;1,5\n2;2.5\n": "mixes decimal points and decimal commas",
    "x,y\n1,2\n3,4\nTotal,6\n": "Line 4 .* summary",
    "x,y\n1,2\n3,4,5\n5,6\n": "Line 3 .* 3 cells",
    "x,y\n1,2\n3,\n": "line 3 .* is empty",
    "y,y\n1,2\n3,4\n": "two columns called 'y'",
    "y\nn/a\n1\n2\n": "line 2 .* 'n/a'",
    "y\n<0.5\n1\n2\n": "line 2 .* '<0.5'",
    "y\n<LOD\n1\n2\n": "line 2 .* '<LOD'",
    "y\nabout 3\n1\n2\n": "line 2 .* 'about 3'",
    "y\n1\n1_000\n": "line 3 .* '1_000'",
    'x,y\n1,"2\n3,4\n': "quotes",
    "y\n": "no data",
    "site,2019,2020\na,1,2\nb,3,4\n": "2019, which may be a column's name",
    "0\n0.25\n1.5\n-0.75\n": "holds 0, which may be a column's name",
    ",0\n0,3\n1,5\n": "holds 0, which may be a column's name",
    "10,20\n1.5,2.5\n3.5,4.5\n": "holds 10, which may be a column's name",
    "25\n1.5\n2.5\n3.5\n": "holds 25, which may be a column's name",
    "y\n17.88\n28.92\n33\n79.8\n": "line 5 .* the sum of the rows above",
    "x,y\na,12\nb,15\nc,9\nd,20\nSumme,56\nMittel,14\n": "line 6 .* the sum of the rows above",
    "y, hours\n17,88\n28,92\n": "two columns or one with decimal commas",
    "y, hours\n17,88\n33\n": "two columns or one with decimal commas",
    "": "is empty",
    CLEAN.encode("utf-16"): "UTF-16",
    b"PK\3\4 damaged": "not a readable xlsx",
    workbook(a=[["y"], [1], ["#DIV/0!"]]): "line 3 .* '#DIV/0!'",
    workbook(a=ROWS, b=ROWS): "sheets a, b",
}


@pytest.mark.parametrize(("content", "message"), REFUSED.items(), ids=REFUSED.values())
def test_doubtful_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content).numbers("y", "--y")


@pytest.mark.parametrize(
    "values",
    [
        [1, 2, 3, 6],
        [0, 1, 0, 1, 1, 3],
        [100, 200, 300, 600],
        [2**k for k in range(14)],
        [33, 41.52, 28.92, 45.6],
        [1950, 2210, 1730],
    ],
)
@pytest.mark.parametrize("gap", ["\n", " ", ", "])
def test_coincidences_are_not_taken_for_totals_or_names(read, values, gap):
    assert read(gap.join(map(str, values))).numbers(None, "--y") == values


def test_a_label_that_reads_as_a_number_does_not_move_the_header(read):
    labels = ["oak", "ash", "none", "7", "elm"]
    assert read("\n".join(["tree", *labels])).labels("tree", "--label") == labels


def test_a_column_of_answers_needs_no_header(read):
    assert read("yes\nno\nYes\n").numbers(None, "--y") == [1, 0, 1]
    with pytest.raises(DataError, match="Pick with --y"):
        read("id,cured\n0,yes\n1,no\n").numbers(None, "--y")


def test_events_under_a_typed_header_are_a_second_column(read):
    assert read("y, event\n150,1\n220,0\n").numbers("y", "--y") == [150, 220]


def test_none_is_missing_among_numbers_but_not_among_labels(read):
    sheet = read("arm,y\nnone,1\ndrug,None\n,3\ndrug,4\n")
    assert sheet.without_missing(["arm", "y"]).lines == [2, 5]


def test_commas_in_labels_do_not_pass_for_separators(read):
    assert read("Smith, J;1,5\nLee, K;2,5\n").numbers(None, "--y") == [1.5, 2.5]


def test_a_data_frames_index_is_not_data(read):
    assert read('"","y"\n"1",2.5\n"2",3.5\n').numbers(None, "--y") == [2.5, 3.5]


def test_what_is_left_out_is_said(read, capsys):
    assert read("Lifetimes\nhours\n1\n\n2\n").lines == [3, 5]
    said = capsys.readouterr().err
    assert "'Lifetimes'" in said
    assert "from line 4" in said


def test_a_sheet_is_picked_by_name(tmp_path):
    path = tmp_path / "book.xlsx"
    path.write_bytes(workbook(other=[["x"], [1]], data=ROWS))
    assert read_sheet(f"{path}:data").numbers("sea level", "--y") == LEVELS


def test_a_spoilt_covariate_does_not_become_labels(read):
    sheet = read("dose,arm,site\n1,a,x\n2,b,X\nlost,a,y\n")
    assert sheet.values("arm", "--formula") == ["a", "b", "a"]
    assert formula_columns(sheet, "~ C(ARM) + site(x)") == ["ARM"]
    with pytest.raises(DataError, match="'lost'"):
        sheet.values("dose", "--formula")
    with pytest.raises(DataError, match="Spell them alike"):
        sheet.values("site", "--formula")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SINGLE.encode())))
    assert read_sheet("-").numbers(None, "--y") == LEVELS


@pytest.mark.parametrize("content", [CLEAN, SAME["xlsx"]], ids=["text", "xlsx"])
@pytest.mark.parametrize("limit", ["LARGEST_FILE", "MOST_CELLS"])
def test_the_size_limits(read, monkeypatch, content, limit):
    monkeypatch.setattr(readers, limit, 8)
    with pytest.raises(DataError, match="too large"):
        read(content)
