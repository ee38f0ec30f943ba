"""The cubic B-spline's weights along one axis."""

import numpy as np

from mrfreg.runtime.arrays import Array


def basis(positions: Array, count: int, derivative: bool = False) -> Array:
    """The weight of each of `count` control points at `positions`. The end points repeat outwards."""
    below = np.floor(positions)
    t = positions - below
    if derivative:
        weights = -((1 - t) ** 2) / 2, 1.5 * t**2 - 2 * t, 2 * (1 - t) - 1.5 * (1 - t) ** 2, t**2 / 2
    else:
        weights = (1 - t) ** 3 / 6, 2 / 3 - t**2 + t**3 / 2, 2 / 3 - (1 - t) ** 2 + (1 - t) ** 3 / 2, t**3 / 6
    matrix = np.zeros((len(positions), count))
    for tap, weight in enumerate(weights):
        matrix[np.arange(len(positions)), np.clip(below + tap - 1, 0, count - 1).astype(int)] += weight
    return matrix
