from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
"""The relative L2 error up to which a float32 model's result is right."""


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, not {expected.shape}")
    wide = expected.astype(np.float64)
    error = np.linalg.norm((actual.astype(np.float64) - wide).ravel())
    return float(error / (np.linalg.norm(wide.ravel()) or 1.0))
