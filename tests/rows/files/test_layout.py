"""Separators, encodings, headers, and rows that are not data."""

import gzip

import polars as pl
import pytest

from betahat.errors import BetahatError
from betahat.rows.files import read_verbatim, table
from betahat.rows.files.header import choose_columns
from betahat.rows.wanted import Wanted

CLEAN = "y,town,x\n1.5,Zürich,10\n2.25,São Paulo,20\n4.75,Oslo,35\n"
VALUES = {"y": [1.5, 2.25, 4.75], "town": ["Zürich", "São Paulo", "Oslo"], "x": [10, 20, 35]}
NAMED = Wanted(tuple(VALUES))
SAME = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "space before quote": CLEAN.replace("Oslo", ' "Oslo"'),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators in rows only": CLEAN.replace("\n", ",\n").replace("x,", "x"),
    "closing separator in header only": CLEAN.replace("x", "x,"),
    "titles": "Sales of y, by town\nExported,2024\n,,\n" + CLEAN,
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "header case": CLEAN.replace("y,town,x", " Y,Town ,X"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-le": CLEAN.encode("utf-16-le"),
    "utf-16-be": CLEAN.encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("variant", SAME)
def test_variants_give_the_same_values(load, variant):
    values, found = load(SAME[variant], NAMED)
    assert values == VALUES
    assert not found.notes


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("8.5,Total,65\n", "totals_row"),
        ("8.5,Grand total:,\n\n", "totals_row"),
        ("Source: the census\n", "footer"),
        ("Note: rounded,,\n", "footer"),
        ("(3 rows affected)", "footer"),
    ],
)
def test_rows_below_the_data_are_left_out_with_a_note(load, write, ending, code):
    values, found = load(CLEAN + ending)
    assert values == VALUES
    assert [note.code for note in found.notes] == [code]
    assert "line 5 of" in found.notes[0].message
    verbatim = pl.concat(read_verbatim(table(write(CLEAN + ending)), NAMED))
    assert verbatim["y"].to_list() == ["1.5", "2.25", "4.75"]


@pytest.mark.parametrize("label", ["Subtotal", "East Total", "Total sales", "All"])
def test_a_subtotal_is_pointed_out_even_if_its_label_is_not_used(load, label):
    values, found = load(f"region,y\nEast,2\nEast,4\n{label},6\nWest,5\n", Wanted(("y",)))
    assert values == {"y": [2, 4, 6, 5]}
    assert [note.code for note in found.notes] == ["totals_row"]
    assert "line 4 of" in found.notes[0].message


def test_statistics_below_the_data_are_left_out(load):
    values, found = load("id,y\n1,2\n2,4\n3,6\n\nMean,4\nSD,2\n")
    assert values == {"id": [1, 2, 3], "y": [2, 4, 6]}
    assert [note.code for note in found.notes] == ["totals_row"] * 2
    assert load("state,y\nMN,2\nND,4\nSD,3\n")[0]["y"] == [2, 4, 3]


@pytest.mark.parametrize(
    ("rows", "is_data"),
    [
        ("Shell,100,5\nBP,90,7\nTotal,120,6", True),
        ("Shell,-10,5\nBP,90,7\nEni,30,1\nTotal,20,6", True),
        ("good,9,5\npoor,1,7\nfair,2,1\nAverage,7,7", True),
        ("good,9,5\npoor,1,7\nfair,2,1\nAverage,4,4.3", False),
        ("Shell,100,5\nBP,90,7\nTotal,95,12", False),
        ("Shell,100.4,5\nBP,90.4,7\nTotal,190,", False),
        ("Shell,100,5\nBP,90,7\nTotal,900,6", False),
        ("Shell,-10,5\nBP,90,7\nEni,-30,1\nTotal,50,6", False),
        ('Shell,"1,000.5",5\nBP,900,7\nTotal,"1,900.5",6', False),
        ("2021,100,5\n2022,90,7\nTotal,120,6", False),
        ("Shell,100,5\nBP,90,7\nSubtotal,190,12\nEni,1,1\nTotal,191,13", False),
    ],
)
def test_a_last_row_is_data_if_its_numbers_sum_nothing_up(load, rows, is_data):
    values, _ = load(f"name,y,z\n{rows}\n", Wanted(("y",)))
    assert len(values["y"]) == rows.count("\n") + is_data


def test_total_is_data_where_it_is_a_level(load):
    values, found = load("y,firm\n1,Total\n2,Shell\n5,Shell\n4,Total\n")
    assert values["y"] == [1, 2, 5, 4]
    assert [note.code for note in found.notes] == ["totals_row"]
    trained = Wanted(("y", "town"), text=frozenset({"town"}), levels={"town": ["Total"]})
    assert load(CLEAN + "3,Total,4\n", trained)[0]["town"][-1] == "Total"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,x\n1,2\n3\n4,5\n", "line 3 of .* has 1 field, but the header has 2"),
        ("y,x,z\n1,2,3\n4,5", "line 3 of .* has 2 fields"),
        ("y,x\n1,2\n3,4,5\n6\n7,8\n", "line 3 of .* has 3 fields"),
        ("y,x\n1,2\n3,4,\n", "line 3 of .* has 3 fields"),
        ('y,x,z\n1,"a,b"\n2,c,d\n', "line 2 of .* has 2 fields"),
        ('y,x\n1,a\n2,"b\n3,c\n', "line 3 of .* quote"),
        ('y,x\n1,"a\n2,"b"\n3,c\n', "line 2 of .* quote"),
        ("y,x,x\n1,2,3\n", "columns 2 and 3 of .* both named 'x'"),
        ("yy,x\n1,2\n", "no column 'y'; did you mean 'yy'"),
        ("y x z\n1 2 3\n", "give sep=' '"),
        ("y x\n1 2\n", "give sep=' '"),
        ("y:x\n1:2\n", "give sep=':'"),
        ("Cars\nspeed dist\n1 2\n", "give sep="),
        ("y,x\n1,20\n2,5\n4,7\n8,1\n15,33\n", "line 6 of .* sums"),
        (" \n", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "can't be read"),
    ],
)
def test_faults_are_refused_with_their_place(load, content, message):
    with pytest.raises(BetahatError, match=message):
        load(content)


def test_columns_are_spelt_as_requested_and_exact_names_win(load):
    values, _ = load("x,X,Y,w,w\n1,2,3,4,5\n", Wanted(("y", "X"), optional=("x", "absent")))
    assert list(values.items()) == [("x", [1]), ("X", [2]), ("y", [3])]


def test_a_title_that_is_a_variable_is_not_the_header(load):
    assert load("y,\ny,x\n1,2\n")[0] == {"y": [1], "x": [2]}


@pytest.mark.parametrize("name", ['""', "Unnamed: 0"])
def test_row_labels_are_not_a_predictor(load, name):
    values, found = load(f"{name},y,x\n1,5,6\n2,7,9\n")
    assert list(values) == ["y", "x"]
    assert found.notes[0].code == "unnamed_column"


def test_places_count_titles_blanks_and_line_breaks(load):
    values, found = load('Title\ny,x\n1,"a\nb"\n\n2,5" nail\n3,c\n')
    assert values["x"] == ["a\nb", '5" nail', "c"]
    assert [found.place(row).split(" of ")[0] for row in range(3)] == ["line 3", "line 6", "line 7"]


def test_options_override_what_is_learnt(load):
    content = "y x\nold rows\ny  x\n1  да\n".encode("cp1251")
    assert load(content, sep=" ", skip=2, encoding="cp1251")[0] == {"y": [1], "x": ["да"]}


def test_no_rows_and_no_columns(load):
    assert load("y,x\n")[1].lengths == [0]
    assert load(CLEAN, Wanted(()))[1].lengths == [3]


def test_verbatim_keeps_every_cell_as_written(write):
    path = write("id,Y,id,\n007,1.50, a ,\n\n008,NA,=1+1,\n")
    frame = pl.concat(read_verbatim(table(path), Wanted(("y",))))
    assert frame.columns[:3] == ["id", "Y", "id_3"]
    assert frame.rows() == [("007", "1.50", " a ", None), ("008", "NA", "=1+1", None)]


def test_globs_are_sorted_and_matched_by_name(load, write, tmp_path):
    write("X;Y\nb;2\n", "b.csv")
    write("y,x\n1,a\n", "a.csv")
    values, found = load(tmp_path / "*.csv")
    assert values == {"y": [1, 2], "x": ["a", "b"]}
    assert found.place(1) == f"line 2 of {tmp_path / 'b.csv'}"
    write("y,z\n1,a\n", "c.csv")
    with pytest.raises(BetahatError, match=r"c\.csv has no column 'x'"):
        load(tmp_path / "*.csv")


def test_paths(load, write, tmp_path):
    assert load(write(CLEAN, "data [1].csv"))[0] == VALUES
    with pytest.raises(BetahatError, match=r"did you mean 'data \[1\].csv'"):
        load(tmp_path / "data1.csv")
    with pytest.raises(BetahatError, match="is a folder"):
        load(tmp_path)


@pytest.mark.parametrize(
    "option",
    [{"sep": ";;"}, {"decimal": "x"}, {"encoding": "hex"}, {"skip": -1}, {"date_format": "dmy"}],
)
def test_bad_options_are_named(option):
    with pytest.raises(BetahatError, match=f"{next(iter(option))} must be"):
        table("data.csv", **option)


def test_twenty_thousand_columns_are_found_by_name():
    header = [f"gene {at}" for at in range(20_000)]
    (found,), _ = choose_columns([("wide.csv", header)], Wanted(("GENE 7",), everything=True))
    assert list(found.values()) == list(range(20_000))
    assert found["GENE 7"] == 7
