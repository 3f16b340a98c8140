"""Every model, and the data that the contract is checked on. A new model joins with one line."""

from dataclasses import dataclass, field

import numpy as np
import pytest

import betahat as bh


@dataclass(frozen=True)
class Member:
    name: str
    settings: dict = field(default_factory=dict)
    classes: int = 0  # how many to test with; 0 for a numeric response
    weights_repeat_rows: bool = True  # as scikit-learn's check expects
    order_matters: bool = False  # to a fit with fixed settings
    digits: int = 8  # to which equivalent inputs give the same answer

    def make(self, **settings):
        return getattr(bh, self.name)(**self.settings | settings)

    def __str__(self):
        return "-".join(
            [
                self.name,
                *map(str, self.settings.values()),
                *[f"{self.classes}classes"] * bool(self.classes),
            ]
        )


MEMBERS = [
    Member("LeastSquares"),
    Member("Ridge"),
    Member("Lasso"),
    Member("ElasticNet"),
    Member("BestSubset"),
    Member("PCR"),
    Member("BayesianLinear", weights_repeat_rows=False),
    Member("Logistic", classes=2),
    Member("Logistic", classes=3),
    Member("Logistic", {"penalty": "auto"}, classes=2),
    Member("Logistic", {"penalty": "auto", "l1_ratio": 1}, classes=3),
    Member("GaussianProcess", weights_repeat_rows=False),
    Member("OnlineLinear", weights_repeat_rows=False, order_matters=True),
    Member("OnlineLogistic", classes=2, weights_repeat_rows=False, order_matters=True),
    Member("OnlineLogistic", classes=3, weights_repeat_rows=False, order_matters=True),
]

every_model = pytest.mark.parametrize("member", MEMBERS, ids=str)

FORMULA = "y ~ a + b + c + region + a:b"


def columns_for(member, n=150, seed=0):
    """Multiples of 2⁻¹⁰, so that adding 1e9 to a column rounds nothing."""
    rng = np.random.default_rng(seed)
    a, b, c = np.round(rng.normal(size=(3, n)) * 1024) / 1024
    region = rng.choice(["east", "north", "south"], n, p=[0.5, 0.3, 0.2])
    signal = a - 0.5 * b + 0.4 * a * b + 0.8 * (region == "north")
    y = np.round((signal + rng.normal(size=n)) * 1024) / 1024
    if member.classes:
        edges = np.quantile(y, np.linspace(0, 1, member.classes + 1)[1:-1])
        y = np.array(["low", "medium", "top"])[np.searchsorted(edges, y)]
    return {"a": a, "b": b, "c": c, "region": region, "y": y}


def arrays_for(member, n=150, seed=0):
    columns = columns_for(member, n, seed)
    x = np.column_stack([columns["a"], columns["b"], columns["c"], columns["region"] == "north"])
    return x, columns["y"]


def answer(model, data):
    """The predictions with their intervals, where the model has any, as one array."""
    predictions = getattr(model, "predict_proba", model.predict)(data)
    try:
        bounds = model.predict_interval(data)
    except AttributeError:
        bounds = ()
    return np.column_stack([predictions, *bounds])


def assert_same(actual, expected, member):
    tolerance = 10.0**-member.digits * np.nanstd(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
