"""What a measure offers the linear stage, the labelling and the refinement.

Lower costs are better, and intensities run from 0 to 1.2.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from mrfreg.image.scan import Level
from mrfreg.measures._cells import Cells
from mrfreg.runtime.arrays import Array

NO_OVERLAP = 1e3
"""The cost of a pose under which no sample is present."""


class Measure(ABC):
    """Compares warped moving images with one level of the fixed scan, at the `usable` voxels."""

    stencil: ClassVar[Array] = np.zeros((1, 3))
    """Offsets in voxels at which the linear stage samples around each of its points."""

    is_binned: ClassVar[bool] = False
    """Whether it works on histograms, and so gains from intensities that are stretched to fill them."""

    def __init__(self, fixed: Level, usable: Array, window_voxels: int = 2, noise: float = 0.01) -> None:
        self.fixed = fixed.values
        self.weight = usable.astype(np.float32) if fixed.trust is None else usable * fixed.trust
        self.non_singleton_axes = fixed.grid.non_singleton_axes
        spacing_mm = fixed.grid.spacing_mm
        self.radii = (
            np.ceil(window_voxels * spacing_mm[self.non_singleton_axes].min() / spacing_mm - 0.01).astype(int)
            * self.non_singleton_axes
        )
        self.noise = noise

    @classmethod
    @abstractmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        """For the linear stage: the cost of each pose, from samples `fixed` (n) and `moving` (poses, n).

        A stencil's samples are adjacent. A missing moving sample is NaN.
        """

    def adapt(self, warped: Array) -> None:  # noqa: B027
        """Called with the current warped image before each labelling, and each level of the refinement."""

    @abstractmethod
    def node_costs(self, padded: Array, cells: Cells) -> Array:
        """For the labelling: the cost (*nodes, shifts) around each control point, for each shift of `padded`."""

    @abstractmethod
    def slope(self, warped: Array) -> tuple[float, Array]:
        """For the refinement: the cost summed over voxels, and its derivative by each voxel of `warped`.

        The next call may write over the derivative.
        """

    def add_slope(self, warped: Array, share: float, derivative: Array) -> float:
        """Adds a share of the derivative to another measure's, and returns that share of the cost."""
        cost, slope = self.slope(warped)
        derivative += np.float32(share) * slope
        return share * cost


def mean_of_present(costs: Array) -> Array:
    """The mean of each row without its NaNs; huge if nothing else is left."""
    present = ~np.isnan(costs)
    count = present.sum(1)
    return np.where(count > 0, np.where(present, costs, 0).sum(1, dtype=float) / np.maximum(count, 1), NO_OVERLAP)
