"""The parameters of the linear models, as generators: a change x is the matrix exp(Σ x_k · G_k).

This replaces the thesis's eq. 3.25, whose shear angles do nothing while the scales are equal.
"""

import itertools

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel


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
    matrices = parameters.reshape(-1, len(basis)) @ (basis.reshape(-1, 16) / 32)
    _exponentiate(matrices)
    return matrices.reshape(*parameters.shape[:-1], 4, 4)


@kernel
def _exponentiate(matrices: Array) -> None:
    """In place, on flat 4 x 4 matrices: five terms of the series by Horner's rule, and then five squarings."""
    left, right = np.empty(16), np.empty(16)
    for matrix in matrices:
        for n in range(16):
            left[n], matrix[n] = matrix[n], n % 5 == 0
        for order in range(5, -5, -1):
            for n in range(16):
                right[n] = matrix[n]
                left[n] = left[n] if order > 0 else matrix[n]
            for n in range(16):
                total = 0.0
                for k in range(4):
                    total += left[n - n % 4 + k] * right[4 * k + n % 4]
                matrix[n] = (n % 5 == 0) + total / order if order > 0 else total


def part_way(first: Array, second: Array, share: float) -> Array:
    """The pose a `share` of the way along the motion between two. By the binomial series, so for turns under 45°."""
    step, power = np.linalg.inv(first) @ second - np.eye(4), np.eye(4)
    for order in range(100, 0, -1):
        power = np.eye(4) + (share - order + 1) / order * step @ power
    return np.asarray(first @ power)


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
