"""Sum of squared differences (thesis eq. 3.3): for scans with the same contrast and Gaussian noise."""

import numpy as np

from mrfreg.measures._cells import SQUARED, Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

_SCALE = np.float32(4)
"""Brings the cost near the other measures', so that one smoothness weight suits them all."""


class SquaredDifference(Measure):
    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        return mean_of_present((moving - fixed) ** 2)

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        return _SCALE * cells.means(self.fixed, padded, self.weight, SQUARED)

    def slope(self, warped: Array) -> tuple[float, Array]:
        derivative = np.zeros_like(warped)
        return self.add_slope(warped, 1.0, derivative), derivative

    def add_slope(self, warped: Array, share: float, derivative: Array) -> float:
        costs = np.empty(len(warped))
        planes = (array.reshape(len(warped), -1) for array in (self.fixed, warped, self.weight, derivative))
        run_slabs(_add_slopes, len(warped), *planes, np.float32(share * _SCALE), costs)
        return float(costs.sum())


@kernel
def _add_slopes(
    start: int, stop: int, fixed: Array, moving: Array, weight: Array, derivative: Array, scale: np.float32,
    costs: Array,
) -> None:  # fmt: skip
    for z in range(start, stop):
        cost = np.float32(0)
        for n in range(fixed.shape[1]):
            difference = moving[z, n] - fixed[z, n]
            derivative[z, n] += np.float32(2) * scale * weight[z, n] * difference
            cost += weight[z, n] * difference * difference
        costs[z] = scale * cost


MEASURE = SquaredDifference
