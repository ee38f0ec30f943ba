"""The array type used in annotations. Docstrings give shapes and element types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def ramp(value: float, low: float, high: float) -> float:
    """From 0 at `low` to 1 at `high`. Choices are made with this and not with a threshold, so that no result jumps."""
    return min(max(float(value - low) / (high - low), 0.0), 1.0)


def ramps(values: Array, low: float, high: float) -> Array:
    """`ramp` of each value."""
    return np.asarray(np.clip((values - low) / (high - low), 0, 1))
