"""How cells become numbers, dates, truth values, levels and missing values."""

from datetime import date, datetime

import polars as pl
import pytest

from betahat.errors import BetahatError
from betahat.rows.files import read_verbatim, table
from betahat.rows.wanted import Wanted

WAY_OUT = 'To keep such text as a level, give na_values="".'
X = frozenset({"x"})
JAN_31, FEB_1 = date(2024, 1, 31), date(2024, 2, 1)


def column(cells, sep=","):
    return f"y{sep}x\n" + "".join(f'{row}{sep}"{cell}"\n' for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1'234.5", "1,23,456"], [1234.5, 123456]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["−2.5", "+.5", "1E-3", "7. "], [-2.5, 0.5, 0.001, 7]),
        (["1", "NA", "", "NaN", "#DIV/0!", " ", "-"], [1, *[None] * 6]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["0.1", "inf"], [0.1, float("inf")]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["2024-01-31", "2024-2-1", "NA"], [JAN_31, FEB_1, None]),
        (["31/01/2024", "01/02/2024"], [JAN_31, FEB_1]),
        (["1/31/24", "2/1/24"], [JAN_31, FEB_1]),
        (["31 Jan 2024", "1 February 2024"], [JAN_31, FEB_1]),
        (["2024-01-31T12:00:00+02:00"], [datetime(2024, 1, 31, 10)]),
        (
            ["2024-01-31 08:30:00.5", "2024-02-01"],
            [datetime(2024, 1, 31, 8, 30, 0, 500000), datetime(2024, 2, 1)],
        ),
        (["1/31/2024 3:04 PM"], [datetime(2024, 1, 31, 15, 4)]),
        (["NA", "EU", "None", "null"], ["NA", "EU", "None", "null"]),
        (["male ", "male", " "], ["male", "male", None]),
        (["10 mg", "20 mg", "40 mg"] * 3, ["10 mg", "20 mg", "40 mg"] * 3),
        (["a", "b", "1 "], ["a", "b", "1"]),
    ],
)
def test_cells_are_read_as_meant(load, cells, values):
    assert load(column(cells))[0]["x"] == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(["1,234", "5"]), "'1,234' at line 2 .* could be 1234.0 or 1.234; give decimal="),
        (column(["5", "1.234"], ";"), "'1.234' at line 3 .* give decimal="),
        (column(["01/01/2024", "01/02/2024"]), "'01/02/2024' at line 3 .* give date_format="),
        ('y,x\n1.234,"1,2"\n', "'1.234' at line 2 .* give decimal="),
        (column(["1.5", "2.5", "3,5"]), "'3,5' at line 4 .* decimal mark"),
        (column(["1", "2", "about 3"]), r"'about 3' at line 4 .* C\(x\)"),
        (column(["<0.5", "<0.5", "<0.5", "1.2"]), "'<0.5' at line 2"),
        (column(["'1", "'2", "'3"]), '"\'1" at line 2'),
        (column(["$1.50", "$2.75", "$3"]), r"'\$1.50' at line 2"),
        (column(["2024-01-31", "2024-02-01", "2024-02-30"]), "'2024-02-30' at line 4"),
        (column(["31/01/2024", "01/31/2024", "30/01/2024"]), "'01/31/2024' at line 3"),
        (column(["2024-01-31", "30/01/2024", "5 Jan 2024"]), "not a date"),
    ],
)
def test_doubtful_cells_are_quoted(load, content, message):
    with pytest.raises(BetahatError, match=message):
        load(content)


def test_other_columns_settle_the_decimal_mark(load):
    wanted = Wanted(("y",))
    assert load("y;unused\n1.234;2,5\n", wanted)[0] == {"y": [1234]}
    assert load('y,unused\n"1,234",2.5\n', wanted)[0] == {"y": [1234]}


def test_options_settle_what_the_file_leaves_open(load):
    assert load(column(["1,234"]), decimal=",")[0]["x"] == [1.234]
    assert load(column(["01/02/2024"]), date_format="%d/%m/%Y")[0]["x"] == [FEB_1]
    assert load(column(["20240201"]), date_format="%Y%m%d")[0]["x"] == [FEB_1]
    cells = column(["-999", "-999.0", "3", "lost"])
    assert load(cells, na_values=[-999, "lost"])[0]["x"] == [None, None, 3, None]


def test_na_is_missing_in_text_if_any_numeric_column_spells_it_so(load):
    content = "y,sex,unused\n1,male,2.5\n2,NA,NA\n3,None,1\n"
    values, found = load(content, Wanted(("y", "sex")))
    assert values["sex"] == ["male", None, "None"]
    assert [(note.code, note.message) for note in found.notes] == [
        ("missing_marks", f"Taken as missing: 'NA' in 'sex'. {WAY_OUT}")
    ]
    for nothing in ("", []):
        values, _ = load(content, Wanted(("sex", "unused")), na_values=nothing)
        assert values == {"sex": ["male", "NA", "None"], "unused": [2.5, None, 1]}


def test_quotes_tell_the_text_na_from_a_missing_value(load, write):
    content = '"y","region","z"\n1,"NA",NA\n2,"EU",3\n3,NA,4\n4,"a ""NA"" b",5\n5,"NA",6'
    regions = ["NA", "EU", None, 'a "NA" b', "NA"]
    assert load(content, Wanted(("y", "region")))[0]["region"] == regions
    trained = Wanted(("region",), text=frozenset({"region"}), levels={"region": ["NA", "EU"]})
    assert load(content, trained)[0]["region"] == regions
    assert load(content, na_values="NA")[0]["region"] == [None, "EU", None, 'a "NA" b', None]
    (verbatim,) = pl.concat(read_verbatim(table(write(content)), trained)).select("region")
    assert verbatim.to_list() == ["NA", "EU", "NA", 'a "NA" b', "NA"]
    all_quoted = '"y","region"\n"NA","EU"\n"2","NA"\n'
    assert load(all_quoted)[0] == {"y": [None, 2], "region": ["EU", None]}


def test_two_digit_years_are_never_read_in_silence(load):
    cells = column(["25/12/65", "14/03/68", "14/03/70", "20/07/85", "29/02/04"])
    for options in ({}, {"date_format": "%d/%m/%y"}):
        with pytest.raises(BetahatError, match=r"line 2 .* 2065-12-25 or 1965-12-25.* from 19"):
            load(cells, **options)
    values, found = load(cells, date_format="%d/%m/%y from 1930")
    assert [day.year for day in values["x"]] == [1965, 1968, 1970, 1985, 2004]
    assert not found.notes
    values, found = load(column(["20/07/85", "14/03/24 08:30"]))
    assert values["x"] == [datetime(1985, 7, 20), datetime(2024, 3, 14, 8, 30)]
    assert [note.code for note in found.notes] == ["two_digit_years"]


def test_a_fitted_models_text_stays_text(load):
    content = "y,x\nNA,NA\n1,01\n2,1\n"
    trained = Wanted(("y", "x"), text=X, levels={"x": ["NA", "01", "1"]})
    assert load(content, trained)[0]["x"] == ["NA", "01", "1"]
    assert load("x\nNA\n", Wanted(("x",), text=X, levels={"x": ["a"]}))[0]["x"] == [None]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["1", "NA", "10"], [1, None, 10]),
        (["1", "1.0", "2.50", "1e+05"], [1, 1, 2.5, 1e5]),
        (["-1", "+1", "0"], [-1, 1, 0]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["1,1", "1,10"], ["1,1", "1,10"]),
        (["01", "1", "001"], ["01", "1", "001"]),
        (["1E3", "10E2"], ["1E3", "10E2"]),
        ([f"-{2**53}", "", f"-{2**53 + 1}"], [f"-{2**53}", None, f"-{2**53 + 1}"]),
        (["1" * 25, "1" * 24 + "2"], ["1" * 25, "1" * 24 + "2"]),
    ],
)
def test_labels_are_never_refused_or_merged(load, cells, values):
    assert load(column(cells), Wanted(("x",), labels=X))[0]["x"] == values


def test_known_numbers(load):
    wanted = Wanted(("x",), numbers=X)
    assert load(column(["NA", ""]), wanted)[1].loaders[0]().dtypes[0].is_float()
    with pytest.raises(BetahatError, match="'tall' at line 2"):
        load(column(["tall"]), wanted)
