"""Kernels that evaluate and invert a deformation at scattered points, given as indices into its grid."""

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel


@helper
def _value_and_slopes(
    coefficients: Array, is_trilinear: bool, index: Array, weights: Array, nodes: Array, out: Array
) -> None:
    """Fills `out` (3, 4) with each component's derivatives by the three indices, and then its value."""
    for axis in range(3):
        below = np.floor(index[axis])
        t = index[axis] - below
        s = 1 - t
        w, d = weights[0, axis], weights[1, axis]
        w[0], w[1], w[2], w[3] = s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6
        d[0], d[1], d[2], d[3] = -s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2
        if is_trilinear:
            w[0], w[1], w[2], w[3], d[0], d[1], d[2], d[3] = 0, s, t, 0, 0, -1, 1, 0
        for tap in range(4):
            nodes[axis, tap] = min(max(below + tap - 1, 0), coefficients.shape[axis + 1] - 1)
    for component in range(3):
        value = by_z = by_y = by_x = 0.0
        for i in range(4):
            for j in range(4):
                along = slope = 0.0
                for k in range(4):
                    coefficient = coefficients[component, nodes[0, i], nodes[1, j], nodes[2, k]]
                    along += weights[0, 2, k] * coefficient
                    slope += weights[1, 2, k] * coefficient
                value += weights[0, 0, i] * weights[0, 1, j] * along
                by_z += weights[1, 0, i] * weights[0, 1, j] * along
                by_y += weights[0, 0, i] * weights[1, 1, j] * along
                by_x += weights[0, 0, i] * weights[0, 1, j] * slope
        out[component, 0], out[component, 1], out[component, 2], out[component, 3] = by_z, by_y, by_x, value


@helper
def _determinant(m: Array, a: int, b: int, c: int) -> float:
    """Of columns a, b and c."""
    return (  # type: ignore[no-any-return]
        m[0, a] * (m[1, b] * m[2, c] - m[1, c] * m[2, b])
        - m[0, b] * (m[1, a] * m[2, c] - m[1, c] * m[2, a])
        + m[0, c] * (m[1, a] * m[2, b] - m[1, b] * m[2, a])
    )


@kernel
def evaluate(
    start: int, stop: int, coefficients: Array, is_trilinear: bool, spacing_mm: Array, index: Array, table: Array
) -> None:
    """Fills `table` (n, 4) with the displacement and the Jacobian determinant."""
    weights, nodes, local = np.empty((2, 3, 4)), np.empty((3, 4), np.uint32), np.empty((3, 4))
    for n in range(start, stop):
        _value_and_slopes(coefficients, is_trilinear, index[n], weights, nodes, local)
        for axis in range(3):
            table[n, axis] = local[axis, 3]
            local[axis, axis] += spacing_mm[axis]
        table[n, 3] = _determinant(local, 0, 1, 2) / (spacing_mm[0] * spacing_mm[1] * spacing_mm[2])


@kernel
def invert(
    start: int, stop: int, coefficients: Array, is_trilinear: bool, spacing_mm: Array, targets: Array, origins: Array,
    residual_mm: Array,
) -> None:  # fmt: skip
    """Newton's method on index + displacement(index) = target, from `origins`, in steps of at most a control cell."""
    weights, nodes, local = np.empty((2, 3, 4)), np.empty((3, 4), np.uint32), np.empty((3, 4))
    trial, step = np.empty(3), np.zeros(3)
    for n in range(start, stop):
        least_miss, length = 1e30, 0.0
        for _ in range(200):
            for axis in range(3):
                trial[axis] = origins[n, axis] - length * step[axis]
            _value_and_slopes(coefficients, is_trilinear, trial, weights, nodes, local)
            miss = 0.0
            for axis in range(3):
                local[axis, axis] += spacing_mm[axis]
                local[axis, 3] += (trial[axis] - targets[n, axis]) * spacing_mm[axis]
                miss += local[axis, 3] ** 2
            if miss >= least_miss and length > 1e-3:
                length /= 2
                continue
            least_miss = miss
            for axis in range(3):
                origins[n, axis] = trial[axis]
            if least_miss < 1e-8:
                break
            volume = max(_determinant(local, 0, 1, 2), 1e-9)
            step[0] = _determinant(local, 3, 1, 2) / volume
            step[1] = _determinant(local, 0, 3, 2) / volume
            step[2] = _determinant(local, 0, 1, 3) / volume
            length = 1 / max(1.0, abs(step[0]), abs(step[1]), abs(step[2]))
        residual_mm[n] = np.sqrt(least_miss)
