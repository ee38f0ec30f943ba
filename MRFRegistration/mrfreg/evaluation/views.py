"""Pictures for checking an alignment by eye, on a whole volume or one slice of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.evaluation.uncertainty import uncertainty
from mrfreg.image.box_filter import box_mean
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.kinds import AIR_HU, Kind
from mrfreg.image.scan import Scan
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import resample, resample_volume
from mrfreg.transforms.transform import Transform

SOFT_TISSUE_HU = -160, 240
_TILES, _GRID_LINES = 6, 20


@dataclass(frozen=True, eq=False)
class Views:
    """Each view has the shape of `grid`, which lies in the fixed scan. Grey levels run from 0 to about 1."""

    fixed_scan: Scan
    moving_scan: Scan
    transform: Transform
    grid: Grid
    originals: tuple[Image | None, Image | None] = (None, None)
    """One that is given, and is a CT, is shown in a soft-tissue window."""

    @cached_property
    def fixed(self) -> Array:
        return self._pulled(self.fixed_scan, Transform(), self.originals[0])

    @cached_property
    def moving(self) -> Array:
        return self._pulled(self.moving_scan, self.transform, self.originals[1])

    def checkerboard(self) -> Array:
        tile_mm = self.fixed_scan.size_mm / _TILES
        z, y, x = (
            np.arange(n) * step // tile_mm % 2 > 0
            for n, step in zip(self.grid.shape, self.grid.spacing_mm, strict=True)
        )
        return np.where(z[:, None, None] ^ y[:, None] ^ x, self.moving, self.fixed)

    def subtraction(self) -> Array:
        """The moving scan less the fixed one, each on its own unit range."""
        return np.asarray(self.moving - self.fixed)

    def edges(self) -> Array:
        """True on the moving scan's strong edges: where its slope is steep and its curvature changes sign."""
        axes, spacing_mm = np.flatnonzero(self.grid.non_singleton_axes).tolist(), self.grid.spacing_mm
        radii = (
            np.rint(self.moving_scan.size_mm / 150 / spacing_mm).clip(0, 3) * self.grid.non_singleton_axes
        ).tolist()
        smooth = box_mean(box_mean(self.moving, radii), radii)
        slopes = [np.gradient(smooth, float(spacing_mm[axis]), axis=axis) for axis in axes]
        steepness = np.sqrt(sum(slope * slope for slope in slopes))
        along = sum(
            slope * np.gradient(steepness, float(spacing_mm[axis]), axis=axis)
            for slope, axis in zip(slopes, axes, strict=True)
        )
        return np.asarray(changes(np.asarray(along) > 0) & (steepness > 0.2 * np.percentile(steepness, 99)))

    def deformation_grid(self) -> Array:
        """True on the lines of a regular grid, as the deformation bends it. The linear part is left out."""
        bent = Transform(deformation=self.transform.deformation)
        position = map_points(self.fixed_scan.grid.inverse, self.grid.points() + bent.displacement(self.grid))
        cells = np.floor(position * self.fixed_scan.grid.spacing_mm / (self.fixed_scan.size_mm / _GRID_LINES))
        return np.asarray(
            np.any([changes(cells[..., axis]) for axis in np.flatnonzero(self.grid.non_singleton_axes)], 0)
        )

    def jacobian(self) -> Array:
        return self.transform.jacobian(self.grid)

    def uncertainty(self) -> Array:
        return uncertainty(self.fixed_scan, self.moving_scan, self.transform, self.grid).values

    def _pulled(self, scan: Scan, transform: Transform, original: Image | None) -> Array:
        if original and original.kind is Kind.CT:
            units = np.nan_to_num(resample_volume(original, transform, self.grid).values.astype(np.float32), nan=AIR_HU)
            return np.asarray(np.clip((units - SOFT_TISSUE_HU[0]) / np.ptp(SOFT_TISSUE_HU), 0, 1), np.float32)
        return resample(Image(scan.values, scan.grid), transform, self.grid).values


def slices_through(grid: Grid, centre: Array, pixels: int) -> list[Grid]:
    """Up to three orthogonal slices of a grid through a world point, with square pixels."""
    whole = grid.respaced(grid.extent_mm.max() / pixels)
    if whole.is_flat:
        return [whole]
    middle = np.clip(map_points(whole.inverse, centre), 0, np.array(whole.shape) - 1)
    return [whole.window(across * middle, np.where(across, 1, whole.shape)) for across in np.eye(3, dtype=bool)]


def changes(values: Array) -> Array:
    """True where a value differs from the one before it along any axis."""
    before = [values.take(np.maximum(np.arange(count) - 1, 0), axis) for axis, count in enumerate(values.shape)]
    return np.asarray((np.array(before) != values).any(0))
