"""A penalty on control cells that come close to folding: (floor - determinant)² / 2 at each corner under the floor."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_slabs

FLOOR = np.float32(0.25)


def add_gradient(coefficients: Array, spacing_mm: Array, weight: float, gradient: Array) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty."""
    _, depth, height, width = coefficients.shape
    planes, layers = coefficients.reshape(3, depth, -1), max(depth - 1, 1)
    costs, rates = np.zeros(layers), (1 / spacing_mm).astype(np.float32)
    for parity in (0, 1):  # neighbouring layers of cells share control points, so they take turns
        arguments = planes, height, width, rates, np.float32(weight), gradient.reshape(planes.shape), costs
        run_slabs(_push_apart, (layers + 1 - parity) // 2, parity, *arguments)
    return weight * float(costs.sum())


@helper
def _edge(planes: Array, z0: int, n0: int, z1: int, n1: int, axis: int, rate: np.float32, out: Array) -> None:
    """Column `axis` of the Jacobian, along the cell edges from (z0, n0 + n) to (z1, n1 + n)."""
    for component in range(3):
        low, high, row = planes[component, z0, n0:], planes[component, z1, n1:], out[component]
        identity = np.float32(component == axis)
        for n in range(min(len(row), len(high))):
            row[n] = identity + rate * (high[n] - low[n])


@helper
def _cross(a: Array, b: Array, component: int, n: int) -> np.float32:
    i, j = (component + 1) % 3, (component + 2) % 3
    return a[i, n] * b[j, n] - a[j, n] * b[i, n]  # type: ignore[no-any-return]


@kernel
def _push_apart(
    start: int, stop: int, parity: int, planes: Array, height: int, width: int, rates: Array, weight: np.float32,
    gradient: Array, costs: Array,
) -> None:  # fmt: skip
    dz, dy, dx = int(planes.shape[1] > 1), width * int(height > 1), int(width > 1)
    count = planes.shape[2] - dy - dx
    edges, lack = np.zeros((3, 4, 3, count), np.float32), np.empty(count, np.float32)
    for z in range(2 * start + parity, 2 * stop + parity, 2):
        for side in range(4):
            a, b = divmod(side, 2)
            _edge(planes, z, a * dy + b * dx, z + dz, a * dy + b * dx, 0, rates[0], edges[0, side])
            _edge(planes, z + a * dz, b * dx, z + a * dz, dy + b * dx, 1, rates[1], edges[1, side])
            _edge(planes, z + a * dz, b * dy, z + a * dz, b * dy + dx, 2, rates[2], edges[2, side])
        for corner in range(8):
            i, j, k = corner // 4, corner // 2 % 2, corner % 2
            u, v, w = edges[0, 2 * j + k], edges[1, 2 * i + k], edges[2, 2 * i + j]
            for n in range(count):
                volume = u[0, n] * _cross(v, w, 0, n) + u[1, n] * _cross(v, w, 1, n) + u[2, n] * _cross(v, w, 2, n)
                lack[n] = FLOOR - volume
            for n in range(count):
                if lack[n] <= 0 or (dx and n % width == width - 1):
                    continue
                costs[z] += lack[n] * lack[n] / 2
                for component in range(3):
                    out, push = gradient[component], weight * lack[n]
                    along = push * rates[0] * _cross(v, w, component, n)
                    out[z, n + j * dy + k * dx] += along
                    out[z + dz, n + j * dy + k * dx] -= along
                    along = push * rates[1] * _cross(w, u, component, n)
                    out[z + i * dz, n + k * dx] += along
                    out[z + i * dz, n + dy + k * dx] -= along
                    along = push * rates[2] * _cross(u, v, component, n)
                    out[z + i * dz, n + j * dy] += along
                    out[z + i * dz, n + j * dy + dx] -= along
