"""Files of many batches, and streams."""

import gc
import io
import pickle
import random
import tempfile

import numpy as np
import polars as pl
import pytest

from betahat import progress
from betahat.errors import BetahatError, BetahatWarning
from betahat.rows.files import read, read_stream, read_verbatim, table, text
from betahat.rows.files.shortcut import Shortcut
from betahat.rows.wanted import Wanted

pytestmark = pytest.mark.usefixtures("small_batches")
EVERYTHING = Wanted(("y",), everything=True)


def rows(cells):
    return "y,x\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


def test_batches_hold_the_exact_values(load):
    values = np.random.default_rng(0).normal(size=400).tolist()
    columns, found = load(rows(values))
    assert columns == {"y": list(range(400)), "x": values}
    assert len(found.loaders) > 2
    copy = pickle.loads(pickle.dumps(found))
    assert copy.loaders[1]().equals(found.loaders[1]())
    assert copy.place(399).startswith("line 401 of")


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "2.1", 1, 2.1),
        ("", "word", None, "word"),
        ("", "7", None, 7),
        ('"1,234"', '"2,5"', 1.234, 2.5),
        ("01/02/2024", "01/13/2024", "2024-01-02", "2024-01-13"),
        ("2024-01-02", "2024-01-02 08:00", "2024-01-02 00:00:00", "2024-01-02 08:00:00"),
    ],
)
def test_the_last_row_decides_for_all(load, early, late, first, last):
    values = load(rows([early] * 300 + [late]))[0]["x"]
    values = [str(value) if hasattr(value, "year") else value for value in values]
    assert values == [first] * 300 + [last]


def outcome(load, content, **options):
    try:
        values, found = load(content, **options)
    except BetahatError as error:
        return str(error)
    return values, found.notes, found.place(sum(found.lengths) - 1)


ODD_CELLS = [
    *("NA", "nan", "null", "", " ", "inf", "1.5", '"1,5"', "1.234", " 7", "7 ", "word", "Total"),
    *("-999.0", "1e3", "9" * 20, '"8"', '"a\nb"', "2024-01-31"),
]
ODD_LINES = ["", ";;", "NA;NA;NA", "Source: us;;", "1;2", "1;2;3;4", "5;6;Total", "#;;"]


@pytest.mark.parametrize("seed", range(30))
def test_the_shortcut_changes_nothing(load, monkeypatch, seed):
    chance = random.Random(seed)
    styles = [["1", "25"], ["0.5", "2"], ["0,5", "2"], ["3", "NA"], ["0.25", "NA", ""], ["a", "b"]]
    columns = chance.choices(styles, k=3)
    cells = [[chance.choice(style) for style in columns] for _ in range(300)]
    for _ in range(chance.randrange(3)):
        cells[chance.randrange(300)][chance.randrange(3)] = chance.choice(ODD_CELLS)
    for _ in range(chance.randrange(3)):
        cells.insert(chance.choice([chance.randrange(300), 300]), [chance.choice(ODD_LINES)])
    content = "y;x;z\n" + "".join(";".join(row) + "\n" for row in cells)
    options = chance.choice([{}, {}, {}, {"decimal": ","}, {"na_values": [-999]}])
    quick = outcome(load, content, **options)
    monkeypatch.setattr(Shortcut, "after", lambda *_: Shortcut())
    assert quick == outcome(load, content, **options)


@pytest.mark.parametrize("cell", ["7", "0.5", '"0,5"'])
def test_settled_numbers_are_not_split_as_text(load, monkeypatch, cell):
    surveyed, cells_of = [], text.cells_of

    def counting(cells, table):
        surveyed.append(cells.height)
        return cells_of(cells, table)

    monkeypatch.setattr(text, "cells_of", counting)
    values = load(rows([cell, "NA"] * 500).replace(",", ";").replace('"0;5"', "0,5"))[0]["x"]
    assert values == [7 if cell == "7" else 0.5, None] * 500
    assert sum(surveyed) < 100


@pytest.mark.parametrize(("early", "late"), [("1", "01"), ("1.1", "1.10")])
def test_a_late_spelling_keeps_labels_apart(load, early, late):
    wanted = Wanted(("x",), labels=frozenset("x"))
    assert load(rows([early] * 300 + [late]), wanted)[0]["x"] == [early] * 300 + [late]


@pytest.mark.parametrize("width", [1, 2])
def test_records_without_values_keep_their_place_in_every_piece(load, write, width):
    values = [None if row % 7 == 0 or 200 < row < 900 else row for row in range(1000)]
    lines = ["x", *("" if value is None else str(value) for value in values)]
    content = "".join(",".join([line] * width) + "\n" for line in lines).replace("x,x", "x,z")
    wanted = Wanted(("x",), numbers=frozenset("x"), predicting=True)
    columns, found = load(content, wanted)
    assert columns["x"] == values
    assert found.place(999).startswith("line 1001 of")
    verbatim = pl.concat(read_verbatim(table(write(content)), wanted))
    assert verbatim["x"].cast(pl.Int64).to_list() == values


@pytest.mark.parametrize(("last", "kept"), [(250, 401), (sum(range(400)), 400)])
def test_a_large_files_total_is_told_from_the_firm(load, last, kept):
    content = "firm,y\n" + "".join(f"firm {row},{row}\n" for row in range(400))
    assert len(load(f"{content}Total,{last}\n")[0]["y"]) == kept


def test_late_dates_that_look_like_integers(load):
    values = load(rows([""] * 200 + ["20240131"] * 400), date_format="%Y%m%d")[0]["x"]
    assert str(values[-1]) == "2024-01-31"


def test_a_late_numeric_na_makes_earlier_text_missing(load):
    assert load(rows(["NA", "a"] * 150) + "NA,a\n")[0]["x"][:2] == [None, "a"]


def test_names_that_polars_takes_as_patterns(load):
    values, _ = load("y,*,^a.*$,line\n" + "1,a,2.5,NA\n" * 300)
    assert values == {"y": [1] * 300, "*": ["a"] * 300, "^a.*$": [2.5] * 300, "line": [None] * 300}


def test_rows_are_counted_without_any_column(load):
    assert sum(load(rows(range(400)), Wanted(()))[1].lengths) == 400


def test_a_late_accent_sets_the_encoding(load):
    assert load(rows(["a"] * 300 + ["Zürich"]).encode("cp1252"))[0]["x"][-1] == "Zürich"


def test_a_late_bad_cell_is_named(load):
    with pytest.raises(BetahatError, match="'oops' at line 302 of"):
        load(rows([1.5] * 300 + ["oops", 2]))


def test_quotes_across_the_cuts_between_pieces(load, write):
    cells = np.random.default_rng(1).choice(['"a\n\nb,""c"""', '5" nail', "d", ""], 300)
    meant = {'"a\n\nb,""c"""': 'a\n\nb,"c"', "": None}
    assert load(rows(cells))[0]["x"] == [meant.get(cell, cell) for cell in cells]
    assert sum(map(len, read_verbatim(table(write(rows(cells))), EVERYTHING))) == 300


def test_spilled_batches_go_with_their_last_loader(write, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    loader = read(table(write(rows(range(400)))), EVERYTHING).loaders[0]
    gc.collect()
    assert loader()["x"][0] == 0
    assert len(list(tmp_path.glob("betahat-*"))) == 1
    del loader
    assert not list(tmp_path.glob("betahat-*"))


def test_progress_reaches_the_files_size(load):
    class Listener:
        def advance(self, label, done, total):
            self.last = done, total

    content, listener = rows(range(400)), Listener()
    with progress.listening(listener):
        load(content)
    assert listener.last == (len(content), len(content))


class Pipe(io.RawIOBase):
    """Gives one piece a read, as a slow writer does."""

    def __init__(self, *pieces):
        self.pieces = [piece.encode() for piece in pieces]

    def read(self, size):
        return self.pieces.pop(0) if self.pieces else b""


def test_a_stream_gives_rows_as_they_arrive():
    pipe = Pipe(rows(range(1001)), "1,2.5\n2,", "NA\n", "3,oops\n")
    frames = read_stream(pipe, table("-"), EVERYTHING)
    assert [next(frames).height, next(frames).height] == [1000, 1]
    assert len(pipe.pieces) == 3
    assert next(frames)["x"].to_list() == [2.5]
    assert len(pipe.pieces) == 2
    assert next(frames)["x"].to_list() == [None]
    with pytest.raises(BetahatError, match="'oops' at line 1005 of standard input"):
        next(frames)


def test_a_stream_refuses_what_its_opening_left_open():
    pipe = Pipe(rows(["01/01/2024"] * 1000), "1,01/02/2024\n")
    with pytest.raises(BetahatError, match=r"line 1002 .* date_format="):
        list(read_stream(pipe, table("-"), EVERYTHING))


def test_a_short_stream_is_one_frame():
    content = b"Title\ny;x\n1,5;a\n2;b\n3,5;Total\n"
    with pytest.warns(BetahatWarning, match="line 5"):
        (frame,) = read_stream(io.BytesIO(content), table("-"), EVERYTHING)
    assert frame.equals(pl.DataFrame({"y": [1.5, 2.0], "x": ["a", "b"]}))
