"""The parameters of the linear models, as generators: a change x is the matrix exp(Σ x_k · G_k).

This replaces the thesis's eq. 3.25, whose shear angles do nothing while the scales are equal.
"""

import itertools

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.runtime.arrays import Array


def plane_or_space(grid: Grid) -> Array:
    """Orthonormal rows that span a single slice's plane, or all of space."""
    return np.linalg.qr(grid.axes[:, grid.non_singleton_axes])[0].T if grid.is_flat else np.eye(3)


def generators(model: str, directions: Array, centre: Array, shift_mm: float, turn: float) -> Array:
    """A 4 x 4 generator for each parameter: a shift of `shift_mm`, or a turn or strain of `turn` about `centre`."""
    pairs = [np.outer(a, b) for a, b in itertools.combinations(directions, 2)]
    stretches = [np.outer(a, a) for a in directions]
    parts = [] if model == "translation" else [pair - pair.T for pair in pairs]
    if model == "similarity":
        parts.append(np.sum(stretches, 0))
    if model == "affine":
        parts += stretches + [pair + pair.T for pair in pairs]
    result = np.zeros((len(directions) + len(parts), 4, 4))
    result[: len(directions), :3, 3] = shift_mm * directions
    for generator, part in zip(result[len(directions) :], parts, strict=True):
        generator[:3, :3], generator[:3, 3] = turn * part, -turn * part @ centre
    return result


def motions(parameters: Array, basis: Array) -> Array:
    """The matrices (..., 4, 4) for parameters (..., k), by a power series after scaling down, and then squaring."""
    small = np.einsum("...k,kij->...ij", parameters, basis) / 32
    result = np.eye(4) + small / 5
    for order in (4, 3, 2, 1):
        result = np.eye(4) + small @ result / order
    for _ in range(5):
        result = result @ result
    return np.asarray(result)


def apart_mm(poses: Array, other: Array, points: Array) -> Array:
    """The root mean square distance between where each of `poses` and `other` put the points (n, 3)."""
    lifted = np.column_stack([points, np.ones(len(points))])
    difference = poses - other
    squares = (difference @ (lifted.T @ lifted / len(points)) * difference).sum((-2, -1))
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def about(linear: Array, centre: Array) -> Array:
    """The 4 x 4 matrix that applies a 3 x 3 one and leaves `centre` where it is."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, centre - linear @ centre
    return matrix
