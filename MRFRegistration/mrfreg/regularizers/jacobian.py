"""Penalties on the Jacobian determinant J at the corners of the control cells.

Against folding: (floor - J)² / 2 under a floor. Against change of volume: (J + 1 / J - 2) / 2, which is close to
(log J)² / 2, and goes on as a straight line under the floor.
"""

from functools import lru_cache

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs

FLOOR = np.float32(0.25)
_RUN = 512
_CORNERS = np.array([(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)])
"""Between them these four have each edge of a cell once. Each counts for two."""


def add_gradient(coefficients: Array, spacing_mm: Array, folding: float, volume: float, gradient: Array) -> float:
    """Adds the gradient of the two weighted penalties to `gradient`, and returns their sum."""
    _, depth, height, width = coefficients.shape
    area, sheets = height * width, max(depth - 1, 1)
    costs, rates, layout = np.zeros(sheets), (1 / spacing_mm).astype(np.float32), _layout(depth, height, width)
    weights = np.float32(2 * folding), np.float32(2 * volume)
    arguments = coefficients.reshape(3, -1), area, *layout, rates, *weights, gradient.reshape(3, -1)
    for parity in (0, 1):  # neighbouring sheets of cells share control points, so odd and even ones run apart
        run_slabs(_push, (sheets + 1 - parity) // 2, parity, *arguments, costs, least=1 + 4000 // area)
    return float(costs.sum())


@lru_cache(8)
def _layout(depth: int, height: int, width: int) -> tuple[Array, Array, Array]:
    """Among flattened control points: the strides, where each corner's edges start, and which points start a cell."""
    strides = np.array([height * width, width, 1]) * (np.array([depth, height, width]) > 1)
    starts = (_CORNERS[:, None] * (1 - np.eye(3, dtype=int))) @ strides
    is_cell = np.tile(np.arange(width) < max(width - 1, 1), height)[: height * width - strides[1] - strides[2]]
    return strides, starts, is_cell.astype(np.float32)


@helper
def _cofactors(jacobian: Array, cofactors: Array, count: int) -> None:
    for entry in range(9):
        axis, component = divmod(entry, 3)
        a, b, i, j = (axis + 1) % 3, (axis + 2) % 3, (component + 1) % 3, (component + 2) % 3
        ai, bj, aj, bi, out = jacobian[a, i], jacobian[b, j], jacobian[a, j], jacobian[b, i], cofactors[axis, component]
        for n in range(count):
            out[n] = ai[n] * bj[n] - aj[n] * bi[n]


@kernel
def _push(
    start: int, stop: int, parity: int, nodes: Array, area: int, strides: Array, starts: Array, is_cell: Array,
    rates: Array, folding: np.float32, volume: np.float32, gradient: Array, costs: Array,
) -> None:  # fmt: skip
    """`jacobian[axis, component]` holds one corner's derivatives for a run of cells."""
    jacobian, cofactors = np.zeros((3, 3, _RUN), np.float32), np.zeros((3, 3, _RUN), np.float32)
    pressure, entries, half, one = np.empty(_RUN, np.float32), len(rates) * len(nodes), np.float32(0.5), np.float32(1)
    for sheet in range(start, stop):
        z = 2 * sheet + parity
        for first in range(0, len(is_cell), _RUN):
            count, base, real = min(_RUN, len(is_cell) - first), z * area + first, is_cell[first:]
            for corner in range(len(starts)):
                for entry in range(entries):
                    axis, component = divmod(entry, 3)
                    low, row = nodes[component, base + starts[corner, axis] :], jacobian[axis, component]
                    high, identity, rate = low[strides[axis] :], np.float32(axis == component), rates[axis]
                    for n in range(count):
                        row[n] = identity + rate * (high[n] - low[n])
                _cofactors(jacobian, cofactors, count)
                cost, top, below = np.float32(0), jacobian[0], cofactors[0]
                for n in range(count):
                    determinant = top[0, n] * below[0, n] + top[1, n] * below[1, n] + top[2, n] * below[2, n]
                    kept = max(determinant, FLOOR)
                    lack, inverse = kept - determinant, one / kept
                    spring = volume * half * (inverse * inverse - one)
                    pressure[n] = real[n] * (folding * lack + spring)
                    change = volume * (half * (kept + inverse) - one)
                    cost += real[n] * (change + lack * (half * folding * lack + spring))
                costs[z] += cost
                for entry in range(entries if cost > 0 else 0):
                    axis, component = divmod(entry, 3)
                    row, low = cofactors[axis, component], gradient[component, base + starts[corner, axis] :]
                    high, rate = low[strides[axis] :], rates[axis]
                    for n in range(count):
                        low[n] += rate * pressure[n] * row[n]
                    for n in range(count):
                        high[n] -= rate * pressure[n] * row[n]
