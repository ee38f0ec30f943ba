"""The cubic B-spline's weights along one axis."""

import numpy as np

from mrfreg.runtime.arrays import Array


def taps(positions: Array, count: int, derivative: bool = False) -> tuple[Array, Array]:
    """The four of `count` control points (n, 4) that each position depends on, and their weights.

    The end points repeat outwards.
    """
    below = np.floor(positions)
    t = positions - below
    if derivative:
        weights = -((1 - t) ** 2) / 2, 1.5 * t**2 - 2 * t, 2 * (1 - t) - 1.5 * (1 - t) ** 2, t**2 / 2
    else:
        weights = (1 - t) ** 3 / 6, 2 / 3 - t**2 + t**3 / 2, 2 / 3 - (1 - t) ** 2 + (1 - t) ** 3 / 2, t**3 / 6
    return np.clip(below[:, None] + np.arange(-1, 3), 0, count - 1).astype(int), np.stack(weights, 1)


def basis(positions: Array, count: int, derivative: bool = False) -> Array:
    """The weight of each of `count` control points at `positions`."""
    (nodes, weights), matrix = taps(positions, count, derivative), np.zeros((len(positions), count))
    for tap in range(4):
        matrix[np.arange(len(positions)), nodes[:, tap]] += weights[:, tap]
    return matrix
