"""The self-similarity descriptor and pointwise mutual information, added. Each fails where the other seldom does."""

import numpy as np

from mrfreg.image.scan import Level
from mrfreg.measures._cells import Cells
from mrfreg.measures.mind import SelfSimilarity
from mrfreg.measures.pmi import PointwiseMutualInformation
from mrfreg.runtime.arrays import Array


class Mixed(SelfSimilarity):
    """The linear stage, where nothing can bend, uses the descriptor alone."""

    def __init__(self, fixed: Level, usable: Array, window_voxels: int = 2, noise: float = 0.01) -> None:
        super().__init__(fixed, usable, window_voxels, noise)
        self._information = PointwiseMutualInformation(fixed, usable, window_voxels, noise)

    def adapt(self, warped: Array) -> None:
        self._information.adapt(warped)

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        return np.asarray(super().node_costs(padded, cells) + self._information.node_costs(padded, cells))

    def slope(self, warped: Array) -> tuple[float, Array]:
        cost, derivative = super().slope(warped)
        return cost + self._information.add_slope(warped, 1.0, derivative), derivative


MEASURE = Mixed
