"""Sum of squared differences (thesis eq. 3.3): for scans with the same contrast and Gaussian noise."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.measures._cells import SQUARED, Cells
from mrfreg.measures._measure import Measure, mean_of_present

_SCALE = np.float32(4)
"""Brings the cost near the other measures', so that one smoothness weight suits them all."""


class SquaredDifference(Measure):
    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        return mean_of_present((moving - fixed) ** 2)

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        return _SCALE * cells.means(self.fixed, padded, self.weight, SQUARED)

    def slope(self, warped: Array) -> tuple[float, Array]:
        difference = warped - self.fixed
        weighted = _SCALE * self.weight * difference
        return float((weighted * difference).sum(dtype=float)), 2 * weighted


MEASURE = SquaredDifference
