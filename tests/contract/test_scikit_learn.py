import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.contract.roster import MEMBERS, answer, arrays_for, every_model

REPETITION = "a weight is an inverse variance here, and is not the same as repeating a row"
ONE_OF_EACH = list({(member.name, str(member.settings)): member for member in MEMBERS}.values())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("member", ONE_OF_EACH, ids=str)
def test_passes_check_estimator(member):
    exceptions = {
        f"check_sample_weight_equivalence_on_{kind}_data": REPETITION
        for kind in ("dense", "sparse")
    }
    check_estimator(
        member.make(), expected_failed_checks=None if member.weights_repeat_rows else exceptions
    )


@every_model
def test_works_in_a_pipeline(member):
    x, y = arrays_for(member)
    scores = cross_val_score(make_pipeline(StandardScaler(), member.make()), x, y, cv=3)
    assert scores.mean() > (1.2 / member.classes if member.classes else 0.3)


@every_model
def test_pickles(member):
    x, y = arrays_for(member)
    model = member.make().fit(x, y)
    np.testing.assert_array_equal(answer(pickle.loads(pickle.dumps(model)), x), answer(model, x))


def test_least_squares_loads_no_heavy_library():
    program = (
        "import sys, numpy as np, betahat as bh\n"
        "bh.LeastSquares().fit(np.eye(9, 2), np.arange(9.0)).predict(np.eye(2))\n"
        "print(*{'sklearn', 'numba', 'scipy', 'pandas', 'polars', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
