"""`betahat fit`, `predict` and `show`, run as a user runs them."""

import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import betahat as bh
from betahat.cli import main
from betahat.cli.options import value_of

FORMULA = "body_mass_g ~ flipper_length_mm + species * sex"


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    def run(*arguments, status=0):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["betahat", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        output, errors = capfd.readouterr()
        assert ended.value.code == status, errors
        assert not (status and output)
        return errors if status else output

    return run


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_prints_the_summary_and_show_repeats_it(run, penguins):
    output = run("fit", penguins, FORMULA, "--save", "mass.betahat")
    assert output == f"{bh.fit(FORMULA, penguins).summary()}\n" == run("show", "mass.betahat")
    assert len(output.splitlines()) < 30


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--set errors=HC3", bh.LeastSquares(errors="HC3")),
        ("--model ridge --set standardize=false", bh.Ridge(standardize=False)),
        (
            '--model lasso --set penalty=1,10 --set penalty_factors={"sex":0}',
            bh.Lasso([1, 10], {"sex": 0}),
        ),
        ("--model elastic-net --set l1_ratio=.3", bh.ElasticNet(l1_ratio=0.3)),
        ("--model subset --set size=2:3 --set keep=sex", bh.BestSubset([2, 3], keep="sex")),
        ("--model pcr --set cv=5", bh.PCR(cv=5)),
        ("--model bayes", bh.BayesianLinear()),
    ],
)
def test_json_is_the_librarys_result_in_full(run, penguins, options, model):
    printed, expected = (
        json.loads(run("fit", penguins, FORMULA, "--json", *options.split())),
        bh.fit(FORMULA, penguins, model),
    )
    assert printed["coefficients"] == expected.coefficients().to_dicts()
    assert printed["statistics"] == expected.statistics()
    assert [note["code"] for note in printed["notes"]] == [note.code for note in expected.notes_]
    assert printed["formula"] == expected.formula_


def test_all_prints_every_coefficient(run, penguins):
    short, whole = (
        run("fit", penguins, "year ~ C(flipper_length_mm)", *more) for more in ([], ["--all"])
    )
    assert short.count("flipper_length_mm[") < 25 < whole.count("flipper_length_mm[") == 54


def test_roles_and_file_options(run, penguins, tmp_path):
    frame = pl.read_csv(penguins, null_values="NA")
    frame.write_csv(tmp_path / "odd.csv", separator=";", null_value="?", decimal_comma=True)
    options = (
        "--sep ; --decimal , --na-values ? --groups island --weights year --missing fill --json"
    )
    printed = json.loads(run("fit", "odd.csv", "bill_length_mm ~ sex", *options.split()))
    expected = bh.fit(
        "bill_length_mm ~ sex", frame, groups="island", weights="year", missing="fill"
    )
    assert printed["statistics"] == pytest.approx(expected.statistics())


def test_predict_keeps_every_row_and_cell(run, penguins, tmp_path):
    run("fit", penguins, FORMULA, "--save", "mass.betahat")
    rows = rows_of(output := run("predict", "mass.betahat", penguins, "--interval", 0.9))
    model, added = bh.load(tmp_path / "mass.betahat"), ("prediction", "lower", "upper")
    values = [[float(row.pop(name) or "nan") for name in added] for row in rows]
    np.testing.assert_array_equal(
        np.transpose(values), [model.predict(penguins), *model.predict_interval(penguins, 0.9)]
    )
    assert rows == rows_of(penguins.read_text())
    assert run("predict", "mass.betahat", penguins, "--interval", 0.9, "--output", "out.csv") == ""
    assert (tmp_path / "out.csv").read_text() == output
    again = rows_of(run("predict", "mass.betahat", "out.csv"))
    assert again[0]["prediction_input"] == again[0]["prediction"]


def test_users_text_stays_text(run, tmp_path):
    levels = ["=1+1", "[red]", "\x1b[31m", "@a"]
    pl.DataFrame(
        {"+x": [-1.5, 2, 3, 4, 5] * 4, "g": levels * 5, "y": np.arange(20) ** 2}
    ).write_csv(tmp_path / "odd.csv")
    summary = run("fit", "odd.csv", "y ~ 0 + g + `+x`", "--save", "m")
    assert "g[[red]]" in summary and "\x1b" not in summary and r"g[\x1b[31m]" in summary
    rows = rows_of(run("predict", "m", "odd.csv"))
    assert [row["g"] for row in rows[:4]] == ["'=1+1", "[red]", "\x1b[31m", "'@a"]
    assert rows[0]["'+x"] == "-1.5"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "DATA", "body_mass ~ sex"], "body_mass_g"),
        (["fit", "DATA", FORMULA, "--model", "laso"], "did you mean 'lasso'"),
        (["fit", "DATA", FORMULA, "--set", "error=HC3"], "did you mean 'errors'"),
        (["fit", "DATA", FORMULA, "--set", "errors"], "KEY=VALUE"),
        (["fit", "DATA", "sex ~ year", "--model", "lasso"], "Logistic"),
        (["fit", "DATA", FORMULA, "--save", "DATA"], "would replace"),
        (["fit", "DATA", FORMULA, "--save", "no/folder"], "folder doesn't exist"),
        (["fit", "DATA"], "FORMULA"),
        (["fit", "DATA", FORMULA, "--missing", "keep"], "'drop' or 'fill'"),
        (["show", "DATA"], "not a saved betahat model"),
        (["predict", "absent", "DATA"], "can't read 'absent'"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(run, penguins, tmp_path, arguments, message):
    (tmp_path / "DATA").write_bytes(penguins.read_bytes())
    errors = run(*arguments, status=2)
    assert message in errors and "Traceback" not in errors
    assert (tmp_path / "DATA").read_bytes() == penguins.read_bytes()


def test_advice_is_spelt_as_options(run, penguins, tmp_path):
    run("fit", penguins, "year ~ sex", "--save", "m")
    (tmp_path / "new.csv").write_text("sex\nunknown\n")
    assert '--unseen "nan"' in run("predict", "m", "new.csv", status=2)


def test_a_closed_pipe_ends_quietly(penguins):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "betahat", "fit", penguins, FORMULA]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_values_of_settings():
    texts = [
        "1e-3",
        "True",
        "none",
        "1:3:1",
        "a,b",
        "[1, 2]",
        "1/t",
        "rbf(length_scale=1, variance=2)",
    ]
    assert list(map(value_of, texts)) == [
        0.001,
        True,
        None,
        [1, 2, 3],
        ["a", "b"],
        [1, 2],
        *texts[-2:],
    ]


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "betahat", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in ended.stdout
    assert "numpy" not in ended.stderr


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_long_work_shows_a_bar_on_a_terminal_only(penguins):
    program = "import betahat.cli.terminal as t; t._bar._quiet_until = 0; import betahat.__main__"
    command = [sys.executable, "-c", program, "fit", penguins, FORMULA, "--model", "pcr", "--json"]
    screen, terminal = os.openpty()
    ended = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    assert b"Cross-validating" in os.read(screen, 1 << 16)
    assert json.loads(ended.stdout)["model"] == "pcr"
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_fit_writes_a_report_and_curve_a_picture(run, penguins, tmp_path):
    printed = run("fit", penguins, "sex ~ body_mass_g", "--report", "sex.html", "--json")
    assert json.loads(printed)["model"] == "logistic"
    assert "<h1>A model of sex</h1>" in (tmp_path / "sex.html").read_text(encoding="utf-8")
    curve = ["curve", penguins, "body_mass_g ~ poly(bill_depth_mm, k)", "--over", "k=1:3", "--plot"]
    run(*curve, "errors.PDF")
    assert (tmp_path / "errors.PDF").read_bytes().startswith(b"%PDF")
    assert ".png, .svg or .pdf" in run(*curve, "errors.txt", status=2)


def test_a_report_never_replaces_the_data(run, tmp_path):
    (tmp_path / "own.csv").write_text("x,y\n1,2\n2,3\n3,5\n")
    assert "would replace" in run("fit", "own.csv", "y ~ x", "--report", "own.csv", status=2)


def test_compare_prints_what_the_library_finds(run, penguins):
    formulas = [FORMULA, "log(body_mass_g) ~ species"]
    expected = bh.compare(formulas, penguins, [bh.LeastSquares(), bh.Ridge()], cv=3, seed=1)
    command = ["compare", penguins, *formulas, "--model=ols", "--model=ridge", "--cv=3", "--seed=1"]
    assert run(*command) == f"{expected}\n"
    printed = json.loads(run(*command, "--json"))
    assert (printed["table"], printed["verdict"]) == (expected.table.to_dicts(), expected.verdict)


def test_curve_varies_a_placeholder_or_a_setting(run, penguins):
    formula = "body_mass_g ~ poly(bill_length_mm, degree)"
    expected = bh.curve(formula, penguins, bh.Ridge(penalty=0.1), over={"degree": [1, 2, 3]})
    options = ["--over=degree=1:3", "--model=ridge", "--set=penalty=0.1"]
    assert run("curve", penguins, formula, *options) == f"{expected}\n"
    printed = run("curve", penguins, FORMULA, "--over=penalty=1,0.1", "--model=ridge", "--json")
    assert [row["value"] for row in json.loads(printed)["table"]] == [1, 0.1]
    assert "--over takes KEY=VALUE" in run("curve", penguins, formula, "--over=degree", status=2)
