"""Pointwise mutual information (thesis eq. 4.1): one histogram of the whole overlap prices every pair of voxels.

Summed over that overlap it is the mutual information, so it differs from that measure only in a labelling.
"""

import numpy as np

from mrfreg.measures._cells import Cells
from mrfreg.measures._information import BINS, binned
from mrfreg.measures.mi import MutualInformation
from mrfreg.runtime.arrays import Array

_NODE_SCALE = 0.1
_WORST = 3.0
"""Bounds the cost of a pair of intensities never seen together, such as metal against anything."""


class PointwiseMutualInformation(MutualInformation):
    def adapt(self, warped: Array) -> None:
        joint, _ = self.smooth_joint(warped)
        surprise = -np.log(joint / np.outer(joint.sum(1), joint.sum(0)))
        self._table = (_NODE_SCALE * np.minimum(surprise, _WORST)).astype(np.float32)

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        return cells.means(self._fixed_bins, binned(padded, BINS), self.weight, table=self._table)


MEASURE = PointwiseMutualInformation
