"""The array types that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # a scipy.sparse array; SciPy ships no types for it

EPSILON = float(np.finfo(np.float64).eps)


def as_dense(values: Array | Sparse) -> Array:
    return values if isinstance(values, np.ndarray) else values.toarray()
