"""Parquet, workbooks, and damaged files of every format."""

import gzip
import io
import pickle
import random
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter

from betahat.errors import BetahatError
from betahat.rows.files import parquet, read, read_verbatim, table
from betahat.rows.wanted import Wanted


def workbook(**sheets):
    """Each sheet's rows start at B3."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.set_properties({"created": datetime(2024, 1, 1)})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows, 2):
                sheet.write_row(row, 1, cells)
                if "=1/0" in cells:
                    sheet.write_formula(row, 1 + cells.index("=1/0"), "=1/0", None, "#DIV/0!")
    return content.getvalue()


def test_a_workbook_keeps_every_digit(load):
    rows = [
        ["Title"],
        ["y", "day", "ok", "id"],
        [1.2e-12, date(2024, 2, 1), True, "007"],
        [0.1234567890123456, date(2024, 2, 3), False, "a"],
        ["=1/0", None, True, "b"],
    ]
    values, found = load(workbook(about=[["Read me"]], data=rows))
    assert values == {
        "y": [1.2e-12, 0.1234567890123456, None],
        "day": [date(2024, 2, 1), date(2024, 2, 3), None],
        "ok": [True, False, True],
        "id": ["007", "a", "b"],
    }
    assert found.place(0).startswith("row 5 of")
    assert [note.code for note in found.notes] == ["missing_marks", "sheet"]
    assert "B7" in found.notes[0].message


def test_the_decimal_option_leaves_a_workbooks_numbers_alone(load):
    content = workbook(data=[["y"], [1.234], ["1.234"], ["2,5"]])
    assert load(content, decimal=",")[0]["y"] == [1.234, 1234, 2.5]


def test_late_text_in_a_workbook_is_refused(load):
    with pytest.raises(BetahatError, match="'oops' at row 1204"):
        load(workbook(data=[["y"], *[[1.5]] * 1200, ["oops"]]))


def test_sheets_are_chosen_by_name_or_position(load):
    content = workbook(old=[["y"], [1]], new=[["y"], [2]])
    assert [load(content, sheet=sheet)[0]["y"] for sheet in (None, "new", 1)] == [[1], [2], [2]]
    with pytest.raises(BetahatError, match="did you mean 'new'"):
        load(content, sheet="New")


@pytest.mark.usefixtures("small_batches")
def test_parquet_is_sliced_across_row_groups_and_files(load, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_MAPPED_BYTES", 1)
    frame = pl.DataFrame({"y": range(1000), "^x$": ["NA", "b"] * 500})
    frame.write_parquet(tmp_path / "a.parquet", row_group_size=300)
    pl.DataFrame({"^x$": ["c"], "Y": [0.5]}).write_parquet(tmp_path / "b.parquet")
    values, found = load(tmp_path / "*.parquet")
    assert values == {"y": [*range(1000), 0.5], "^x$": ["NA", "b"] * 500 + ["c"]}
    assert max(found.lengths) == 512
    assert pickle.loads(pickle.dumps(found.loaders[-1]))().rows() == [(0.5, "c")]
    assert found.place(1000) == f"row 1 of {tmp_path / 'b.parquet'}"
    pl.DataFrame({"y": [1], "z": [2]}).write_parquet(tmp_path / "c.parquet")
    verbatim = pl.concat(read_verbatim(table(tmp_path / "*.parquet"), Wanted(("y",))))
    assert verbatim.tail(2).rows() == [(0.5, "c", None), (1, None, 2)]


def test_parquet_files_must_agree_on_types(load, tmp_path):
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"y": ["1"]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(BetahatError, match=r"'y' is Int64 in .* but String in"):
        load(tmp_path / "*.parquet")


ROWS = [[row / 8, f"é{row % 3}", date(2024, 1, row), row] for row in range(1, 25)]
FRAME = pl.DataFrame(ROWS, ["y", "g", "day", "n"], orient="row")
JUNK = [b'"', b",", b"\n", b"\r", b"\0", b"\xff", b";", b" ", b"NA", b":", b"Total", b"e999", b"-"]


def intact(kind):
    text, content = FRAME.write_csv(), io.BytesIO()
    FRAME.write_parquet(content)
    return {
        "csv": text.encode(),
        "utf-16": text.encode("utf-16"),
        "gzip": gzip.compress(text.encode(), mtime=0),
        "parquet": content.getvalue(),
        "xlsx": workbook(data=[FRAME.columns, *ROWS]),
    }[kind]


def damage(content, seed):
    chance, damaged = random.Random(seed), bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 6])):
        at = chance.randrange(len(damaged) + 1)
        removed = chance.choice([0, 1, 1, 1, 1, 5, len(damaged)])
        damaged[at : at + removed] = chance.choice([b"", chance.randbytes(1), chance.choice(JUNK)])
    return bytes(damaged)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("kind", ["csv", "utf-16", "gzip", "parquet", "xlsx"])
def test_damaged_files_give_rows_or_a_message(write, kind):
    content, wanted, refused = intact(kind), Wanted(("y",), everything=True), 0
    for seed in range(100):
        source = table(write(damage(content, seed)))
        try:
            found = read(source, wanted)
            assert [loader().height for loader in found.loaders] == list(found.lengths)
            assert sum(map(len, read_verbatim(source, wanted))) == sum(found.lengths)
        except BetahatError:
            refused += 1
    assert 0 < refused < 100
