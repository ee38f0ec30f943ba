"""The cubic B-spline free-form deformation (thesis eq. 3.11)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mrfreg.image.grid import Grid, Image
from mrfreg.image.separable import Separable
from mrfreg.runtime.arrays import Array
from mrfreg.transforms import jacobian_lattice
from mrfreg.transforms.bspline_basis import basis
from mrfreg.transforms.deformation import InterpolatedDeformation, along_axes
from mrfreg.transforms.plain import PlainTransform


def control_grid(region: Grid, spacing_mm: ArrayLike) -> Grid:
    """Control points that start on the region's first voxel and cover all of it."""
    return region.window(0, np.ceil(region.extent_mm / spacing_mm - 1e-6) + 1, spacing_mm / region.spacing_mm)


@dataclass(frozen=True, eq=False)
class BSpline(InterpolatedDeformation):
    """`grid` holds the control points."""

    DEGREE: ClassVar[int] = 3

    @staticmethod
    def zero(grid: Grid) -> "BSpline":
        return BSpline(grid, np.zeros((3, *grid.shape), np.float32))

    @staticmethod
    def of_vectors(grid: Grid, vectors: Array) -> "BSpline":
        """From coefficients (3, *grid.shape) that are LPS vectors."""
        return BSpline(grid, along_axes(grid, vectors))

    @staticmethod
    def of_plain(plain: PlainTransform) -> "BSpline":
        assert plain.coefficients
        vectors, grid, repeated = plain.coefficients.values, plain.coefficients.grid, plain.repeated_axes
        grid = grid.window(repeated * (np.array(grid.shape) // 2), np.where(repeated, 1, grid.shape))
        vectors = vectors[tuple(slice(n) for n in grid.shape)]
        return BSpline.of_vectors(grid, np.moveaxis(vectors, -1, 0))

    @staticmethod
    def through(grid: Grid, displacement: Array) -> "BSpline":
        """The spline that takes the value of an LPS displacement field (*grid.shape, 3) at each of its voxels."""
        from scipy.ndimage import spline_filter

        return BSpline.of_vectors(
            grid, np.array([spline_filter(displacement[..., n], mode="reflect") for n in range(3)])
        )

    def bases(self, grid: Grid) -> list[Array]:
        positions = grid.positions_in(self.grid)
        assert positions is not None
        return [basis(along, count) for along, count in zip(positions, self.grid.shape, strict=True)]

    def determinants_at(self, points: Array) -> Array:
        return self._displacements_and_determinants(points)[:, 3]

    def determinants_on(self, grid: Grid) -> Array:
        standard = Image(determinants := np.empty(grid.shape, np.float32), grid).in_standard_order()
        if standard.grid.positions_in(self.grid) is None:
            return super().determinants_on(grid)
        standard.values[...] = jacobian_lattice.determinants(self.coefficients, self.grid, standard.grid)
        return determinants

    def plain(self, matrix: Array) -> PlainTransform:
        grid = self.grid.padded(3 * ~self.grid.non_singleton_axes)
        return PlainTransform(matrix, Image(np.broadcast_to(self._lps_vectors, (*grid.shape, 3)), grid))

    def refitted(self, grid: Grid) -> "BSpline":
        """The least-squares copy of this deformation on parallel control points."""
        dense = grid.window(0, 4 * np.array(grid.shape) - 3, 0.25)
        fits = []
        for old, new in zip(self.bases(dense), BSpline.zero(grid).bases(dense), strict=True):
            fit = np.linalg.solve(new.T @ new, new.T @ old)
            fits.append(fit * (np.abs(fit) > 1e-4))
        return BSpline(grid, Separable(fits)(self.coefficients))

    def after(self, update: "BSpline") -> "BSpline":
        """The deformation p ↦ self(update(p)), exact at this spline's control points. The grids are parallel."""
        shift = np.moveaxis(update.on(self.grid), 0, -1) @ self.grid.axes.T
        further = self.at((self.grid.points() + shift).reshape(-1, 3)) @ self.grid.axes.T
        return BSpline.through(self.grid, shift + further.reshape(shift.shape))

    def faded(self) -> "BSpline":
        """The same deformation, with more control points around it over which it dies away to nothing.

        ITK and VTK continue a spline differently beyond its grid. Once it is zero there, they agree everywhere.
        """
        matrices, before = [np.ones((1, 1))] * 3, np.zeros(3, int)
        for axis in np.flatnonzero(self.grid.non_singleton_axes):
            ramps, count = [], self.grid.shape[axis]
            for end in (0, -1):
                across_mm = np.abs(self.coefficients[axis].take(end, axis)).max()
                length = int(np.ceil(1.5 * across_mm / self.grid.spacing_mm[axis])) + 2
                ramps.append(np.concatenate([np.zeros(3), np.linspace(0, 1, length + 1)]))
            envelope, before[axis] = np.concatenate([ramps[0], np.ones(count), ramps[1][::-1]]), len(ramps[0])
            source = np.clip(np.arange(len(envelope)) - before[axis], 0, count - 1)
            matrices[axis] = envelope[:, None] * (source[:, None] == np.arange(count))
        coefficients = Separable(matrices)(self.coefficients)
        return BSpline(self.grid.window(-before, coefficients.shape[1:]), coefficients)
