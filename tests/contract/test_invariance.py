"""No unit, origin, reference level or container changes what a model says."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import betahat as bh
from betahat.rows import blocks
from tests.contract.roster import FORMULA, answer, arrays_for, assert_same, columns_for, every_model

CHANGES = pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])


@every_model
@CHANGES
def test_a_column_in_other_units(member, factor, shift):
    data = columns_for(member)
    changed = data | {"a": data["a"] * factor + shift}
    expected = answer(bh.fit(FORMULA, data, member.make()), data)
    # A product's centre is a mean, which near 1e9 is itself rounded to 1e-7.
    loosened = member if not shift else type(member)(member.name, digits=min(member.digits, 6))
    assert_same(answer(bh.fit(FORMULA, changed, member.make()), changed), expected, loosened)


@every_model
@CHANGES
def test_an_array_column_in_other_units(member, factor, shift):
    x, y = arrays_for(member)
    changed = x * [1, factor, 1, 1] + [0, shift, 0, 0]
    expected = answer(member.make().fit(x, y), x)
    assert_same(answer(member.make().fit(changed, y), changed), expected, member)


@every_model
@CHANGES
def test_the_response_in_other_units(member, factor, shift):
    if member.classes:
        pytest.skip("classes have no units")
    x, y = arrays_for(member)
    expected = answer(member.make().fit(x, y), x) * factor + shift
    actual = answer(member.make().fit(x, y * factor + shift), x)
    # Floats near 1e9 are 1.2e-7 apart.
    np.testing.assert_allclose(
        actual, expected, rtol=4e-16, atol=10.0**-member.digits * factor * y.std()
    )


@every_model
def test_another_reference_level(member):
    data = columns_for(member)
    other = FORMULA.replace("region", 'C(region, ref="south")')
    expected = answer(bh.fit(FORMULA, data, member.make()), data)
    assert_same(answer(bh.fit(other, data, member.make()), data), expected, member)


@every_model
def test_every_kind_of_table(member, tmp_path):
    data = columns_for(member)
    frame = pl.DataFrame(data)
    frame.write_csv(tmp_path / "all.csv")
    frame.write_parquet(tmp_path / "all.parquet")
    for part, rows in enumerate(frame.iter_slices(40)):
        rows.write_csv(tmp_path / f"part{part}.tsv", separator="\t")
    lists = {name: values.tolist() for name, values in data.items()}
    files = [tmp_path / "all.csv", str(tmp_path / "all.parquet"), tmp_path / "part*.tsv"]
    expected = answer(bh.fit(FORMULA, data, member.make()), data)
    for table in [lists, frame, frame.lazy(), pd.DataFrame(data), pa.table(data), *files]:
        assert_same(answer(bh.fit(FORMULA, table, member.make()), table), expected, member)


@every_model
def test_every_kind_of_matrix(member):
    x, y = arrays_for(member)
    expected = answer(member.make().fit(x, y), x)
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    matrices = [
        np.asfortranarray(x),
        x.astype(np.float32),
        strided,
        x.tolist(),
        pd.DataFrame(x),
        pl.DataFrame(x),
    ]
    if not member.order_matters:  # an online model doesn't centre sparse rows
        matrices += [sparse.csr_array(x), sparse.csc_matrix(x)]
    for matrix in matrices:
        assert_same(answer(member.make().fit(matrix, y), matrix), expected, member)


@every_model
def test_any_length_of_block(member, monkeypatch):
    data = columns_for(member, n=400)
    expected = answer(bh.fit(FORMULA, data, member.make()), data)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 200)
    assert_same(answer(bh.fit(FORMULA, data, member.make()), data), expected, member)


@every_model
def test_a_row_of_weight_zero_is_no_row(member):
    data = columns_for(member) | {"w": np.ones(150)}
    junk = columns_for(member, n=30, seed=1) | {"w": np.zeros(30)}
    mixed = {name: np.insert(data[name], np.arange(30) * 3, junk[name]) for name in data}
    model, expected = (
        bh.fit(FORMULA, table, member.make(), weights="w") for table in (mixed, data)
    )
    assert model.statistics()["rows"] == 150
    assert_same(answer(model, data), answer(expected, data), member)


@every_model
def test_the_scale_of_the_weights(member):
    data = columns_for(member) | {"w": np.random.default_rng(1).uniform(0.5, 2, 150)}
    heavier = data | {"w": 20 * data["w"]}
    expected = answer(bh.fit(FORMULA, data, member.make(), weights="w"), data)
    assert_same(
        answer(bh.fit(FORMULA, heavier, member.make(), weights="w"), heavier), expected, member
    )


@every_model
def test_counts_are_repeated_rows(member):
    x, y = arrays_for(member, n=80)
    counts = np.random.default_rng(1).choice([1, 2, 3, 5, 12], 80)
    counted = member.make().fit(x, y, counts=counts)
    repeated = member.make().fit(x.repeat(counts, axis=0), y.repeat(counts))
    assert counted.statistics()["rows"] == counts.sum()
    assert_same(answer(counted, x), answer(repeated, x), member)


@every_model
def test_a_table_of_counts_is_the_rows_that_it_sums(member):
    y = ["no", "yes"] * 2 if member.classes else [0.5, 1.5] * 2
    table = {"x": [0, 0, 1, 1], "y": y, "n": [50, 30, 20, 70]}
    rows = {name: np.repeat(table[name], table["n"]) for name in "xy"}
    counted = bh.fit("y ~ x", table, member.make(), counts="n")
    assert_same(answer(counted, table), answer(bh.fit("y ~ x", rows, member.make()), table), member)
