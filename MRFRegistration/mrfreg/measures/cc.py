"""The correlation coefficient (thesis eq. 3.4): of the overlap, or in a labelling of each control point's cells."""

import numpy as np

from mrfreg.measures._cells import PRODUCT, Cells
from mrfreg.measures._measure import Measure
from mrfreg.runtime.arrays import Array

_NODE_SCALE = 0.25


class Correlation(Measure):
    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        present = ~np.isnan(moving)
        count = np.maximum(present.sum(1, keepdims=True), 1).astype(np.float32)
        a, b = (np.where(present, samples, np.float32(0)) for samples in (fixed, moving))
        a, b = (present * (samples - samples.sum(1, keepdims=True) / count) for samples in (a, b))
        return np.asarray(1 - (a * b).sum(1) / np.sqrt((a * a).sum(1, dtype=float) * (b * b).sum(1) + 1e-12))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        ones, fixed = np.ones_like(self.fixed), self.fixed
        share, sum_f, sum_ff = (
            cells.unshifted().means(a, b, self.weight, PRODUCT)
            for a, b in ((ones, ones), (ones, fixed), (fixed, fixed))
        )
        sum_m, sum_mm, sum_fm = (
            cells.means(a, b, self.weight, PRODUCT) for a, b in ((ones, padded), (ones, padded**2), (fixed, padded))
        )
        count = np.maximum(share, 1e-6)
        spread_f = np.maximum(sum_ff - sum_f**2 / count, 0) + count * self.noise**2
        spread_m = np.maximum(sum_mm - sum_m**2 / count, 0) + count * self.noise**2
        return np.asarray(_NODE_SCALE * share * (1 - (sum_fm - sum_f * sum_m / count) / np.sqrt(spread_f * spread_m)))

    def slope(self, warped: Array) -> tuple[float, Array]:
        count = max(float(self.weight.sum(dtype=float)), 1.0)
        a, b = (self.weight * (v - float((self.weight * v).sum(dtype=float)) / count) for v in (self.fixed, warped))
        aa, bb, ab = (float((x * y).sum(dtype=float)) / count for x, y in ((a, a), (b, b), (a, b)))
        norm = ((aa + 1e-12) * (bb + 1e-12)) ** 0.5
        return count * (1 - ab / norm), (b * (ab / (bb + 1e-12)) - a) / norm


MEASURE = Correlation
