"""Sum of absolute differences (thesis eq. 3.2): for scans with the same contrast."""

import numpy as np

from mrfreg.measures._cells import ABSOLUTE, Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.runtime.arrays import Array


class AbsoluteDifference(Measure):
    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        return mean_of_present(np.abs(moving - fixed))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        return cells.means(self.fixed, padded, self.weight, ABSOLUTE)

    def slope(self, warped: Array) -> tuple[float, Array]:
        difference = warped - self.fixed
        rounded = np.sqrt(difference**2 + self.noise**2)  # the corner at zero would make the descent rattle
        return float((self.weight * rounded).sum(dtype=float)), self.weight * difference / rounded


MEASURE = AbsoluteDifference
