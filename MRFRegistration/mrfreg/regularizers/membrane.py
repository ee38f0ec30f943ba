"""The squared displacement gradient (thesis eq. 3.22 on the total displacement), optionally rounded off for sliding.

With s the squared norm of the gradient at a control point, its penalty is s / (1 + √(1 + sliding² · s)):
half of s while strain is small, and growing as √s beyond a strain of 1 / sliding.
"""

from functools import lru_cache

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_parts
from mrfreg.turns import Turns


def add_gradient(
    coefficients: Array, spacing_mm: Array, weight: float, sliding: float, gradient: Array, local: Array | None = None
) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty.

    `local` multiplies the weight at each control point (eq. 3.15).
    """
    _, depth, height, width = coefficients.shape
    planes, rates = coefficients.reshape(3, depth, -1), (1 / spacing_mm**2).astype(np.float32)
    give, costs = np.empty(planes.shape[1:], np.float32), np.empty(depth)
    inside_row, ones = _plane_masks(height, width)
    local = ones if local is None else local.reshape(depth, -1)
    run_parts(_tension, depth, planes, rates, width, inside_row, np.float32(sliding**2), local, give, costs)
    run_parts(_pull, depth, planes, rates * np.float32(weight), width, inside_row, give, gradient.reshape(planes.shape))
    return weight * float(costs.sum())


@lru_cache(8)
def _plane_masks(height: int, width: int) -> tuple[Array, Array]:
    """Along a flattened plane: whether the next control point is in the same row, and a row of ones."""
    return np.tile(np.arange(width) < width - 1, height).astype(np.float32), np.ones((1, height * width), np.float32)


@helper
def _add_squares(total: Array, here: Array, ahead: Array, rate: np.float32, share: Array) -> None:
    for n in range(len(ahead)):
        total[n] += rate * share[n] * (ahead[n] - here[n]) * (ahead[n] - here[n])


@kernel
def _tension(
    turns: Turns, planes: Array, rates: Array, width: int, inside_row: Array, sliding_squared: np.float32,
    local: Array, tension: Array, costs: Array,
) -> None:  # fmt: skip
    """The factor 1 / √(1 + sliding² · s) on each control point's three forward springs."""
    ones = np.ones(len(inside_row), np.float32)
    for z in turns:
        strain, share, cost = tension[z], local[min(z, len(local) - 1)], np.float32(0)
        for n in range(len(strain)):
            strain[n] = 0
        for stack in planes:
            _add_squares(strain, stack[z], stack[min(z + 1, len(stack) - 1)], rates[0], ones)
            _add_squares(strain, stack[z], stack[z, width:], rates[1], ones)
            _add_squares(strain, stack[z], stack[z, 1:], rates[2], inside_row)
        for n in range(len(strain)):
            root = np.sqrt(np.float32(1) + sliding_squared * strain[n])
            cost += share[n] * strain[n] / (np.float32(1) + root)
            strain[n] = share[n] / root
        costs[z] = cost


@helper
def _add_springs(out: Array, here: Array, other: Array, tension: Array, rate: np.float32, share: Array) -> None:
    for n in range(min(len(here), len(other))):
        out[n] += rate * share[n] * tension[n] * (here[n] - other[n])


@kernel
def _pull(
    turns: Turns, planes: Array, rates: Array, width: int, inside_row: Array, tension: Array, gradient: Array
) -> None:
    ones = np.ones(len(inside_row), np.float32)
    for z in turns:
        below, above = max(z - 1, 0), min(z + 1, len(tension) - 1)
        for component in range(3):
            out, plane = gradient[component, z], planes[component, z]
            _add_springs(out, plane, planes[component, above], tension[z], rates[0], ones)
            _add_springs(out, plane, planes[component, below], tension[below], rates[0], ones)
            for axis in range(1, 3):
                stride, share = (width, ones) if axis == 1 else (1, inside_row)
                _add_springs(out, plane, plane[stride:], tension[z], rates[axis], share)
                _add_springs(out[stride:], plane[stride:], plane, tension[z], rates[axis], share)
