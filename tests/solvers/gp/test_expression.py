import numpy as np
import pytest

from betahat.errors import BetahatError
from betahat.solvers.gp.expression import parse


def test_brackets_multiply_out_and_share_their_parts():
    assert parse("(rbf + linear) * periodic + matern12", 1).terms == ((0, 2), (1, 2), (3,))


@pytest.mark.parametrize(
    ("text", "variances"),
    [
        ("rbf * periodic", [np.nan, 1]),
        ("rbf * periodic(variance=3)", [1, 3]),
        ("periodic * (rbf + linear)", [1, np.nan, np.nan]),
        ("rbf + rbf", [np.nan, np.nan]),
    ],
)
def test_a_product_has_one_variance(text, variances):
    parsed = parse(text, 2)
    found = [parsed.values[part.slots["variance"]][0] for part in parsed.parts]
    np.testing.assert_array_equal(found, variances)


def test_text_reads_back_exactly():
    text = "(rbf(variance=0.1, length_scale=[0.3, inf]) + linear(variance=2.0))"
    text += " * linear(variance=1e-30)"
    assert parse(text, 2).text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("matern25", "did you mean 'matern"),
        ("rbf(lengthscale=1)", "did you mean 'length_scale'"),
        ("rbf(length_scale=[1, 2, 3])", r"one per input \(2\)"),
        ("rbf(variance=-1)", "positive number"),
        ("rbf(variance=0)", "positive number"),
        ("rbf(variance=1e999)", "positive number"),
        ("rbf(variance=print(1))", "positive number"),
        ("rbf(variance=1, variance=2)", "twice"),
        ("rbf(1)", "named settings"),
        ("rbf - linear", "not a kernel"),
        ("2 * rbf", "not a kernel"),
        ("rbf +", "can't read"),
        ("", "can't read"),
        ("+".join(["rbf"] * 17), "more than 16 parts"),
        ("+".join(["rbf"] * 5000), "can't read|more than 16 parts"),
        ("*".join(["(rbf + linear)"] * 7), "over 64 terms"),
        (None, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_expressions_are_explained(text, message):
    with pytest.raises(BetahatError, match=message):
        parse(text, 2)
