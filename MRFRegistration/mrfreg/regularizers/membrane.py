"""The squared displacement gradient (thesis eq. 3.22 on the total displacement), optionally rounded off for sliding.

With s the squared norm of the gradient at a control point, its penalty is s / (1 + √(1 + sliding² · s)):
half of s while strain is small, and growing as √s beyond a strain of 1 / sliding.
"""

from functools import lru_cache

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs


def add_gradient(
    coefficients: Array, spacing_mm: Array, weight: float, sliding: float, gradient: Array, local: Array | None = None
) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty.

    `local` multiplies the weight at each control point (eq. 3.15).
    """
    _, depth, height, width = coefficients.shape
    planes, rates = coefficients.reshape(3, depth, -1), (1 / spacing_mm**2).astype(np.float32)
    costs, (inside_row, ones) = np.empty(depth), _plane_masks(height, width)
    springs = rates, width, inside_row, np.float32(sliding**2), ones if local is None else local.reshape(depth, -1)
    run_slabs(_pull, depth, planes, *springs, np.float32(weight), gradient.reshape(planes.shape), costs)
    return weight * float(costs.sum())


@lru_cache(8)
def _plane_masks(height: int, width: int) -> tuple[Array, Array]:
    """Along a flattened plane: whether the next control point is in the same row, and a row of ones."""
    return np.tile(np.arange(width) < width - 1, height).astype(np.float32), np.ones((1, height * width), np.float32)


@helper
def _add_squares(total: Array, here: Array, ahead: Array, rate: np.float32, share: Array) -> None:
    for n in range(len(ahead)):
        total[n] += rate * share[n] * (ahead[n] - here[n]) * (ahead[n] - here[n])


@helper
def _add_springs(out: Array, here: Array, other: Array, tension: Array, rate: np.float32, share: Array) -> None:
    for n in range(min(len(here), len(other))):
        out[n] += rate * share[n] * tension[n] * (here[n] - other[n])


@kernel
def _pull(
    start: int, stop: int, planes: Array, rates: Array, width: int, inside_row: Array, sliding_squared: np.float32,
    local: Array, weight: np.float32, gradient: Array, costs: Array,
) -> None:  # fmt: skip
    """A control point's three forward springs have the tension 1 / √(1 + sliding² · s). Two planes of it are held."""
    ones, tensions = np.ones(len(inside_row), np.float32), np.empty((2, len(inside_row)), np.float32)
    last, held = planes.shape[1] - 1, np.empty(2, np.int64)
    held[0] = held[1] = -1
    for z in range(start, stop):
        below, above = max(z - 1, 0), min(z + 1, last)
        for near in range(below, z + 1):
            if held[near % 2] == near:
                continue
            held[near % 2] = near
            strain, share, cost = tensions[near % 2], local[min(near, len(local) - 1)], np.float32(0)
            for n in range(len(strain)):
                strain[n] = 0
            for stack in planes:
                _add_squares(strain, stack[near], stack[min(near + 1, last)], rates[0], ones)
                _add_squares(strain, stack[near], stack[near, width:], rates[1], ones)
                _add_squares(strain, stack[near], stack[near, 1:], rates[2], inside_row)
            for n in range(len(strain)):
                root = np.sqrt(np.float32(1) + sliding_squared * strain[n])
                cost += share[n] * strain[n] / (np.float32(1) + root)
                strain[n] = weight * share[n] / root
            costs[near] = cost  # another thread may write the same value
        tension = tensions[z % 2]
        for component in range(3):
            out, plane = gradient[component, z], planes[component, z]
            _add_springs(out, plane, planes[component, above], tension, rates[0], ones)
            _add_springs(out, plane, planes[component, below], tensions[below % 2], rates[0], ones)
            for axis in range(1, 3):
                stride, share = (width, ones) if axis == 1 else (1, inside_row)
                _add_springs(out, plane, plane[stride:], tension, rates[axis], share)
                _add_springs(out[stride:], plane[stride:], plane, tension, rates[axis], share)
