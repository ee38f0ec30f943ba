"""What every deformation can do, and what a B-spline and a displacement field have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrfreg.image.grid import Grid, map_points
from mrfreg.image.separable import Separable
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms import point_kernels
from mrfreg.transforms.plain import PlainTransform

_POINTS_PER_SLAB = 1024


@dataclass(frozen=True, eq=False)
class Deformation(ABC):
    """The map p ↦ p + displacement(p). `grid` covers where it bends, at the scale of its detail."""

    grid: Grid

    @abstractmethod
    def at(self, points: Array) -> Array:
        """The displacement (n, 3) at world points (n, 3), in millimetres along the grid's axes."""

    @abstractmethod
    def invert_points(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        """The world points that the deformation takes to `points` (n, 3), and how far each misses in millimetres."""

    @abstractmethod
    def determinants_at(self, points: Array) -> Array:
        """The Jacobian determinant at world points (n, 3)."""

    @abstractmethod
    def plain(self, matrix: Array) -> PlainTransform:
        """As ITK and VTK hold it, followed by `matrix`."""

    def determinants_on(self, grid: Grid) -> Array:
        """The Jacobian determinant at each voxel of any grid, as float32."""
        determinants = np.empty(grid.shape, np.float32)
        for planes, slab in grid.slabs():
            determinants[planes] = self.determinants_at(slab.points().reshape(-1, 3)).reshape(slab.shape)
        return determinants

    def on(self, grid: Grid) -> Array:
        """The displacement (3, *grid.shape) at the voxels of any grid, in millimetres along this one's axes."""
        return np.ascontiguousarray(self.at(grid.points().reshape(-1, 3)).T, np.float32).reshape(3, *grid.shape)


@dataclass(frozen=True, eq=False)
class InterpolatedDeformation(Deformation):
    """Vectors on the grid, and a way to interpolate them. `coefficients` (3, *grid.shape) are float32 mm."""

    DEGREE: ClassVar[int]
    """Of the interpolation between the grid's points."""
    coefficients: Array

    @abstractmethod
    def bases(self, grid: Grid) -> list[Array]:
        """For each axis of a parallel grid, the coefficients' weights at its voxels."""

    def on(self, grid: Grid) -> Array:
        if grid.positions_in(self.grid) is None:
            return super().on(grid)
        return Separable(self.bases(grid))(self.coefficients)

    def at(self, points: Array) -> Array:
        return self._displacements_and_determinants(points)[:, :3]

    def invert_points(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        targets, misses_mm = map_points(self.grid.inverse, points), np.empty(len(points))
        origins = map_points(self.grid.inverse, points if starts is None else starts)
        arguments = *self._for_kernels, targets, origins, misses_mm
        run_slabs(point_kernels.invert, len(targets), *arguments, least=_POINTS_PER_SLAB)
        return map_points(self.grid.matrix, origins), misses_mm

    def _displacements_and_determinants(self, points: Array) -> Array:
        index, table = map_points(self.grid.inverse, points), np.empty((len(points), 4))
        run_slabs(point_kernels.evaluate, len(index), *self._for_kernels, index, table, least=_POINTS_PER_SLAB)
        return table

    @property
    def _for_kernels(self) -> tuple[Array, bool, Array]:
        return self.coefficients, self.DEGREE == 1, self.grid.spacing_mm

    @property
    def _lps_vectors(self) -> Array:
        return np.asarray(np.moveaxis(self.coefficients, 0, -1) @ self.grid.axes.T.astype(np.float32))


def along_axes(grid: Grid, vectors: Array) -> Array:
    """LPS vectors (3, *grid.shape) as coefficients."""
    return np.asarray(np.einsum("ij,j...->i...", np.linalg.inv(grid.axes), vectors).astype(np.float32, order="C"))
