"""A penalty on control cells that come close to folding: (floor - determinant)² / 2 at each corner under the floor."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_slabs

FLOOR = np.float32(0.25)
_RUN = 512


def add_gradient(coefficients: Array, spacing_mm: Array, weight: float, gradient: Array) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty."""
    _, depth, height, width = coefficients.shape
    area, layers = height * width, max(depth - 1, 1)
    strides = np.array([area, width, 1]) * (np.array([depth, height, width]) > 1)
    # For each corner of a cell and each axis: where the edge along that axis through the corner starts.
    starts = np.array(
        [[corner * (np.arange(3) != axis) @ strides for axis in range(3)] for corner in np.argwhere(np.ones((2, 2, 2)))]
    )
    is_cell = (np.arange(area - strides[1] - strides[2]) % width < max(width - 1, 1)).astype(np.float32)
    costs, rates = np.zeros(layers), (1 / spacing_mm).astype(np.float32)
    arguments = (
        coefficients.reshape(3, -1),
        area,
        strides,
        starts,
        is_cell,
        rates,
        np.float32(weight),
        gradient.reshape(3, -1),
        costs,
    )
    for parity in (0, 1):  # neighbouring layers of cells share control points, so they take turns
        run_slabs(_push_apart, (layers + 1 - parity) // 2, parity, *arguments)
    return weight * float(costs.sum())


@helper
def _cofactor(jacobian: Array, row: int, column: int, n: int) -> np.float32:
    i, j, a, b = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
    return jacobian[a, i, n] * jacobian[b, j, n] - jacobian[a, j, n] * jacobian[b, i, n]  # type: ignore[no-any-return]


@kernel
def _push_apart(
    start: int, stop: int, parity: int, nodes: Array, area: int, strides: Array, starts: Array, is_cell: Array,
    rates: Array, weight: np.float32, gradient: Array, costs: Array,
) -> None:  # fmt: skip
    """`jacobian[axis, component]` holds one corner's derivatives for a run of cells."""
    jacobian, lack = np.zeros((3, 3, _RUN), np.float32), np.empty(_RUN, np.float32)
    entries = len(rates) * len(nodes)
    for z in range(2 * start + parity, 2 * stop + parity, 2):
        for first in range(0, len(is_cell), _RUN):
            count, base, real = min(_RUN, len(is_cell) - first), z * area + first, is_cell[first:]
            for corner in range(len(starts)):
                for entry in range(entries):
                    axis, component = divmod(entry, 3)
                    low, row = nodes[component, base + starts[corner, axis] :], jacobian[axis, component]
                    high, identity, rate = low[strides[axis] :], np.float32(axis == component), rates[axis]
                    for n in range(count):
                        row[n] = identity + rate * (high[n] - low[n])
                worst = np.float32(0)
                for n in range(count):
                    volume = jacobian[0, 0, n] * _cofactor(jacobian, 0, 0, n) + jacobian[0, 1, n] * _cofactor(
                        jacobian, 1, 0, n
                    )
                    lack[n] = real[n] * (FLOOR - volume - jacobian[0, 2, n] * _cofactor(jacobian, 2, 0, n))
                    worst += max(lack[n], np.float32(0))
                for n in range(count if worst > 0 else 0):
                    if lack[n] <= 0:
                        continue
                    costs[z] += lack[n] * lack[n] / 2
                    for entry in range(entries):
                        axis, component = divmod(entry, 3)
                        push = weight * lack[n] * rates[axis] * _cofactor(jacobian, component, axis, n)
                        gradient[component, base + starts[corner, axis] + n] += push
                        gradient[component, base + starts[corner, axis] + n + strides[axis]] -= push
