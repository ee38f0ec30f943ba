"""A displacement at every voxel, interpolated linearly as ITK and VTK do. Unlike a cubic spline, it can jump."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.separable import gaussian_matrix
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.deformation import InterpolatedDeformation, along_axes
from mrfreg.transforms.plain import PlainTransform

_MOST_RESTARTS = 500_000


@dataclass(frozen=True, eq=False)
class DisplacementField(InterpolatedDeformation):
    """The coefficients are the displacements themselves."""

    DEGREE: ClassVar[int] = 1

    @staticmethod
    def of_image(vectors: Image) -> "DisplacementField":
        """From LPS vectors (*grid.shape, 3)."""
        vectors = vectors.in_standard_order()
        return DisplacementField(vectors.grid, along_axes(vectors.grid, np.moveaxis(vectors.values, -1, 0)))

    def bases(self, grid: Grid) -> list[Array]:
        positions = grid.positions_in(self.grid)
        assert positions is not None
        return [gaussian_matrix(along, count, 0) for along, count in zip(positions, self.grid.shape, strict=True)]

    def determinants_at(self, points: Array) -> Array:
        index = np.clip(np.rint(map_points(self.grid.inverse, points)), 0, np.array(self.grid.shape) - 1)
        return np.asarray(self.determinants[*index.astype(int).T])

    def plain(self, matrix: Array) -> PlainTransform:
        return PlainTransform(matrix, field=Image(self._lps_vectors, self.grid))

    def invert_points(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        """Where a jump stalls the search, it starts again from the voxel that lands nearest."""
        origins, misses_mm = super().invert_points(points, starts)
        if len(stalled := np.flatnonzero(misses_mm > 0.01 * self.grid.spacing_mm.min())):
            voxels, tree = self._landings
            again, left_mm = super().invert_points(points[stalled], voxels[tree.query(points[stalled])[1]])
            better = left_mm < misses_mm[stalled]
            origins[stalled[better]], misses_mm[stalled[better]] = again[better], left_mm[better]
        return origins, misses_mm

    @cached_property
    def determinants(self) -> Array:
        """At each voxel, by central differences."""
        result, spacing_mm = np.empty(self.grid.shape, np.float32), self.grid.spacing_mm.astype(np.float32)
        for z, plane in enumerate(self.coefficients.transpose(1, 0, 2, 3)):
            below, above = max(z - 1, 0), min(z + 1, len(result) - 1)
            slopes = [(self.coefficients[:, above] - self.coefficients[:, below]) / max(above - below, 1)]
            slopes += [np.gradient(plane, axis=axis) if plane.shape[axis] > 1 else 0 * plane for axis in (1, 2)]
            (a, b, c), (d, e, f), (g, h, i) = (slope / mm for slope, mm in zip(slopes, spacing_mm, strict=True))
            result[z] = (a + 1) * ((e + 1) * (i + 1) - f * h) - b * (d * (i + 1) - f * g) + c * (d * h - (e + 1) * g)
        return result

    @cached_property
    def _landings(self) -> tuple[Array, Any]:
        from scipy.spatial import KDTree

        stride = int(np.ceil((np.prod(self.grid.shape) / _MOST_RESTARTS) ** (1 / self.grid.non_singleton_axes.sum())))
        voxels = self.grid.window(0, -(-np.array(self.grid.shape) // stride), stride).points().reshape(-1, 3)
        return voxels, KDTree(voxels + self.at(voxels) @ self.grid.axes.T, balanced_tree=False)


def borders(regions: Array) -> Array:
    """The voxels that have a neighbour in another region."""
    is_border = np.zeros(regions.shape, bool)
    for axis in range(regions.ndim):
        marks, differs = np.moveaxis(is_border, axis, 0), np.diff(np.moveaxis(regions, axis, 0), axis=0) != 0
        marks[1:] |= differs
        marks[:-1] |= differs
    return is_border
