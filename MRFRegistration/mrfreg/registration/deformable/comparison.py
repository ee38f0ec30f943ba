"""Two scans side by side on one grid, and where they disagree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.image.box_filter import box_mean, grown
from mrfreg.image.grid import Grid
from mrfreg.image.intensity import CEILING
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.deformation import Deformation

_BINS = 48
_NOISE = 0.01
_LEAST_CONTRAST, _DEVIATIONS = 0.12, 4
"""A voxel is unexplained if it misses what the other scan predicts by both of these."""


@dataclass(frozen=True, eq=False)
class Comparison:
    grid: Grid
    voxel_mm: float
    fixed: Array
    moving: Array
    usable: Array

    @staticmethod
    def of(pair: Pair, deformation: Deformation | None, voxel_mm: float, most_mm: float = np.inf) -> "Comparison":
        """Of a region that is more than `most_mm` across, only the middle is compared."""
        grid = pair.region.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
        grid = grid.padded(-(np.maximum(grid.extent_mm - most_mm, 0) / grid.spacing_mm // 2))
        fixed, moving = pair.levels(grid, voxel_mm)
        displacement = np.zeros((3, *grid.shape), np.float32) if deformation is None else deformation.on(grid)
        if deformation and not np.allclose(deformation.grid.axes, grid.axes):
            turn = (np.linalg.inv(grid.axes) @ deformation.grid.axes).astype(np.float32)
            displacement = np.einsum("ij,j...->i...", turn, displacement)
        usable = fixed.usable & pair.covered(moving, grid, displacement)
        return Comparison(grid, voxel_mm, fixed.values, pair.pull(moving, grid, displacement), usable)

    def radii(self, voxels: float) -> list[int]:
        """Along each axis, for a distance in the voxels that were asked for."""
        return list(
            np.ceil(voxels * self.voxel_mm / self.grid.spacing_mm - 0.4).astype(int) * self.grid.non_singleton_axes
        )

    def grown(self, marked: Array, voxels: float) -> Array:
        return grown(marked, self.radii(voxels))

    @cached_property
    def correlation(self) -> Array:
        """Of the intensities around each voxel."""
        (fixed_mean, first), (moving_mean, second) = self._moments
        covariance = box_mean(self.fixed * self.moving, self.radii(2)) - fixed_mean * moving_mean
        return np.asarray(covariance / np.sqrt((first + _NOISE**2) * (second + _NOISE**2)))

    @cached_property
    def texture(self) -> Array:
        """From 0 to 1: whether either scan has enough there to give the correlation a meaning."""
        variance = np.maximum(self._moments[0][1], self._moments[1][1])
        return np.asarray(self.usable * variance / (variance + (2 * _NOISE) ** 2))

    def mean_correlation(self, where: Array, box: tuple[slice, ...] = ()) -> float:
        weights = self.texture[box] * where
        return float((self.correlation[box] * weights).sum(dtype=float) / max(weights.sum(dtype=float), 1e-9))

    @cached_property
    def detail_agreement(self) -> float:
        """How parallel the edges of the finest detail are, whatever their sign and strength: 0 by chance, at most 1."""
        if not (inner := self.usable & ~self.grown(~self.usable, 1)).any():
            return 0.0
        first, second = (self.detail_normals(values, inner) for values in (self.fixed, self.moving))
        parallel, most = ((first * second).sum(0) ** 2).mean(), ((first**2).sum(0) * (second**2).sum(0)).mean()
        chance = (
            np.einsum("in,jn->ij", first, first) * np.einsum("in,jn->ij", second, second)
        ).sum() / inner.sum() ** 2
        return float((parallel - chance) / max(most - chance, 1e-9))

    def detail_normals(self, values: Array, where: Array) -> Array:
        """Gradients (axes, n) of what a blur removes, of nearly unit length except in noise."""
        detail, axes = values - box_mean(values, self.radii(2)), np.flatnonzero(self.grid.non_singleton_axes).tolist()
        slopes = np.array([np.gradient(detail, axis=axis)[where] / self.grid.spacing_mm[axis] for axis in axes])
        squares = (slopes**2).sum(0)
        return np.asarray(slopes / np.sqrt(squares + 0.1 * np.median(squares) + 1e-9))

    @cached_property
    def unexplained(self) -> Array:
        """Patches, and not lone voxels, where the moving scan is not as the fixed one predicts."""
        if not (is_textured := self.texture > 0.5).any():
            return is_textured
        misses = np.abs(self.moving - self._predicted())
        limit = max(_LEAST_CONTRAST, _DEVIATIONS * 1.48 * float(np.median(misses[is_textured])))
        return box_mean(((misses > limit) & self.usable).astype(np.float32), self.radii(1)) > 0.5

    @property
    def tissue(self) -> Array:
        return np.asarray(self.usable & (self.fixed > 0.1))

    def overall_correlation(self, where: Array) -> float:
        """Of the intensities themselves, which is high only between scans of one kind."""
        first, second = (
            (values[where] - values[where].mean() for values in (self.fixed, self.moving))
            if where.any()
            else (np.zeros(1),) * 2
        )
        return float(
            (first * second).sum(dtype=float)
            / max(np.sqrt((first**2).sum(dtype=float) * (second**2).sum(dtype=float)), 1e-9)
        )

    @cached_property
    def _moments(self) -> list[tuple[Array, Array]]:
        means = [(values, box_mean(values, self.radii(2))) for values in (self.fixed, self.moving)]
        return [(mean, np.maximum(box_mean(values * values, self.radii(2)) - mean * mean, 0)) for values, mean in means]

    def _predicted(self) -> Array:
        """The median moving value for each fixed value, so that the scans may have any intensity curves."""
        rows = (self.fixed * np.float32(_BINS / CEILING)).astype(np.int32).clip(0, _BINS - 1)
        columns = (self.moving * np.float32(4 * _BINS / CEILING)).astype(np.int32).clip(0, 4 * _BINS - 1)
        counts = np.bincount((rows * (4 * _BINS) + columns)[self.usable], minlength=4 * _BINS**2)
        totals = counts.reshape(_BINS, -1).cumsum(1)
        medians = ((totals < totals[:, -1:] / 2).sum(1) + 0.5) * CEILING / (4 * _BINS)
        return np.asarray(medians.astype(np.float32)[rows])
