"""The cubic B-spline free-form deformation (thesis eq. 3.11)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mrfreg.arrays import Array
from mrfreg.geometry import spline_points
from mrfreg.geometry.grid import Grid, map_points
from mrfreg.geometry.separable import Separable
from mrfreg.parallel import run_slabs


def basis(positions: Array, count: int, derivative: bool = False) -> Array:
    """The weight of each of `count` control points at `positions`. The end points repeat outwards."""
    below = np.floor(positions)
    t = positions - below
    if derivative:
        weights = -((1 - t) ** 2) / 2, 1.5 * t**2 - 2 * t, 2 * (1 - t) - 1.5 * (1 - t) ** 2, t**2 / 2
    else:
        weights = (1 - t) ** 3 / 6, 2 / 3 - t**2 + t**3 / 2, 2 / 3 - (1 - t) ** 2 + (1 - t) ** 3 / 2, t**3 / 6
    matrix = np.zeros((len(positions), count))
    for tap, weight in enumerate(weights):
        matrix[np.arange(len(positions)), np.clip(below + tap - 1, 0, count - 1).astype(int)] += weight
    return matrix


def control_grid(region: Grid, spacing_mm: ArrayLike) -> Grid:
    """Control points that start on the region's first voxel and cover all of it."""
    return region.window(0, np.ceil(region.extent_mm / spacing_mm - 1e-6) + 1, spacing_mm / region.spacing_mm)


@dataclass(frozen=True, eq=False)
class Spline:
    """`coefficients` (3, *grid.shape) are float32 millimetres along the grid's own axes."""

    IS_LINEAR: ClassVar[bool] = False
    grid: Grid
    coefficients: Array

    @staticmethod
    def zero(grid: Grid) -> "Spline":
        return Spline(grid, np.zeros((3, *grid.shape), np.float32))

    @staticmethod
    def of_vectors(grid: Grid, vectors: Array) -> "Spline":
        """From coefficients (3, *grid.shape) that are LPS vectors."""
        return Spline(grid, np.einsum("ij,j...->i...", np.linalg.inv(grid.axes), vectors).astype(np.float32, order="C"))

    @staticmethod
    def through(grid: Grid, displacement: Array) -> "Spline":
        """The spline that takes the value of an LPS displacement field (*grid.shape, 3) at each of its voxels."""
        from scipy.ndimage import spline_filter

        return Spline.of_vectors(
            grid, np.array([spline_filter(displacement[..., n], mode="reflect") for n in range(3)])
        )

    def bases(self, grid: Grid) -> list[Array]:
        """For each axis of a parallel grid, the control points' weights at its voxels."""
        positions = grid.positions_in(self.grid)
        assert positions is not None
        return [basis(along, count) for along, count in zip(positions, self.grid.shape, strict=True)]

    def on(self, grid: Grid) -> Array:
        """The displacement (3, *grid.shape) at the voxels of any grid, in millimetres along the spline's axes."""
        if grid.positions_in(self.grid) is not None:
            return Separable(self.bases(grid))(self.coefficients)
        return np.ascontiguousarray(self.at(grid.points().reshape(-1, 3)).T, np.float32).reshape(3, *grid.shape)

    def at(self, points: Array) -> Array:
        """The displacement (n, 3) at world points (n, 3), in millimetres along the spline's axes."""
        return self._evaluated(points)[:, :3]

    def determinants_at(self, points: Array) -> Array:
        """The Jacobian determinant of p + displacement(p) at world points (n, 3)."""
        return self._evaluated(points)[:, 3]

    def _evaluated(self, points: Array) -> Array:
        index, found = map_points(self.grid.inverse, points), np.empty((len(points), 4))
        run_slabs(spline_points.evaluate, len(index), *self._for_kernels, index, found, least=1024)
        return found

    @property
    def _for_kernels(self) -> tuple[Array, bool, Array]:
        return self.coefficients, self.IS_LINEAR, self.grid.spacing_mm

    def undo(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        """The world points that the deformation takes to `points` (n, 3), and how far each misses in millimetres."""
        targets = map_points(self.grid.inverse, points)
        found, residual_mm = map_points(self.grid.inverse, points if starts is None else starts), np.empty(len(targets))
        run_slabs(spline_points.invert, len(targets), *self._for_kernels, targets, found, residual_mm, least=1024)
        return map_points(self.grid.matrix, found), residual_mm

    def refitted(self, grid: Grid) -> "Spline":
        """The least-squares copy of this deformation on parallel control points."""
        dense = grid.window(0, 4 * np.array(grid.shape) - 3, 0.25)
        fits = []
        for old, new in zip(self.bases(dense), Spline.zero(grid).bases(dense), strict=True):
            fit = np.linalg.solve(new.T @ new, new.T @ old)
            fits.append(fit * (np.abs(fit) > 1e-4))
        return Spline(grid, Separable(fits)(self.coefficients))

    def after(self, update: "Spline") -> "Spline":
        """The deformation p ↦ self(update(p)), exact at this spline's control points. The grids are parallel."""
        shift = np.moveaxis(update.on(self.grid), 0, -1) @ self.grid.axes.T
        further = self.at((self.grid.points() + shift).reshape(-1, 3)) @ self.grid.axes.T
        return Spline.through(self.grid, shift + further.reshape(shift.shape))

    def faded(self) -> "Spline":
        """The same deformation, with more control points around it over which it dies away to nothing.

        ITK and VTK continue a spline differently beyond its grid. Once it is zero there, they agree everywhere.
        """
        matrices, before = [np.ones((1, 1))] * 3, np.zeros(3, int)
        for axis in np.flatnonzero(self.grid.wide):
            ramps, count = [], self.grid.shape[axis]
            for end in (0, -1):
                across_mm = np.abs(self.coefficients[axis].take(end, axis)).max()
                length = int(np.ceil(1.5 * across_mm / self.grid.spacing_mm[axis])) + 2
                ramps.append(np.concatenate([np.zeros(3), np.linspace(0, 1, length + 1)]))
            envelope, before[axis] = np.concatenate([ramps[0], np.ones(count), ramps[1][::-1]]), len(ramps[0])
            source = np.clip(np.arange(len(envelope)) - before[axis], 0, count - 1)
            matrices[axis] = envelope[:, None] * (source[:, None] == np.arange(count))
        coefficients = Separable(matrices)(self.coefficients)
        return Spline(self.grid.window(-before, coefficients.shape[1:]), coefficients)
