"""An image made ready to register: in standard order, on a unit intensity range, with its Gaussian pyramid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.arrays import Array
from mrfreg.errors import InputError
from mrfreg.geometry import intensity
from mrfreg.geometry.box import box_mean
from mrfreg.geometry.grid import Grid, Image, map_points
from mrfreg.geometry.resample import resample
from mrfreg.geometry.separable import Separable, gaussian_matrix
from mrfreg.geometry.transform import Transform
from mrfreg.parallel import run_slabs

_BLUR = 0.42
"""A level's Gaussian has this sigma in its own voxels: its full width at half maximum is one voxel."""


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution of a scan. `usable` is False where data is missing or masked out."""

    grid: Grid
    values: Array
    usable: Array

    @cached_property
    def with_gaps(self) -> Array:
        """The values, with NaN where they are not usable."""
        return self.values if self.usable.all() else np.where(self.usable, self.values, np.float32(np.nan))


@dataclass(eq=False)
class Scan:
    """`values` are float32 from 0 to about 1. `present` and `mask` are None where they would be True throughout."""

    grid: Grid
    values: Array
    present: Array | None = None
    mask: Array | None = None

    def __post_init__(self) -> None:
        self._levels: dict[float, Level] = {}

    def level(self, voxel_mm: float) -> Level:
        """The scan blurred to `voxel_mm`, and sampled a little more finely so that interpolation adds little blur."""
        if voxel_mm not in self._levels:
            grid = self.grid.respaced(np.maximum(voxel_mm / 1.5, self.grid.spacing_mm))
            self._levels[voxel_mm] = self.on(grid, voxel_mm)
        return self._levels[voxel_mm]

    def on(self, grid: Grid, voxel_mm: float) -> Level:
        """The scan on a parallel grid. Each axis is blurred only by as much as it is finer than `voxel_mm`."""
        positions = grid.positions_in(self.grid)
        assert positions is not None
        sigmas = _BLUR * np.sqrt(np.maximum((voxel_mm / self.grid.spacing_mm) ** 2 - 1, 0))
        shrink = Separable([gaussian_matrix(*axis) for axis in zip(positions, self.grid.shape, sigmas, strict=True)])
        z, y, x = (np.abs(along - (n - 1) / 2) <= n / 2 for along, n in zip(positions, self.grid.shape, strict=True))
        usable = z[:, None, None] & y[:, None] & x
        if self.present is not None:
            usable &= shrink(self.present) > 0.8
        if self.mask is not None:
            share = shrink(self.mask)
            usable &= share > 0.3 * share.max()
        return Level(grid, shrink(self.values), usable)

    @cached_property
    def size_mm(self) -> float:
        """The side of a cube, or square, as large as the field of view."""
        sides = (self.grid.spacing_mm * self.grid.shape)[self.grid.wide]
        return float(np.prod(sides) ** (1 / len(sides)))

    @cached_property
    def anatomy(self) -> Image:
        """A coarse map of where there is something to register: usable voxels on or beside more than background."""
        voxel_mm = self.size_mm / (160 if self.grid.is_flat else 48)
        level = self.on(self.grid.respaced(np.maximum(voxel_mm, self.grid.spacing_mm)), voxel_mm)
        filled = np.abs(level.values - np.float32(intensity.background(level.values))) > 0.04
        near = box_mean(filled.astype(np.float32), np.rint(2 * voxel_mm / level.grid.spacing_mm).tolist()) > 0
        return Image(near & level.usable if (near & level.usable).any() else level.usable, level.grid)

    @cached_property
    def anatomy_points(self) -> Array:
        """The world positions (n, 3) of the anatomy's voxels."""
        return map_points(self.anatomy.grid.matrix, np.argwhere(self.anatomy.values))

    def without_mask(self) -> "Scan":
        return self if self.mask is None else Scan(self.grid, self.values, self.present)


def prepare(image: Image, role: str, mask: Image | None = None, ignore: Image | None = None) -> Scan:
    """Checks an image and rescales it. `role` names it in messages; the two masks may lie on any grid."""
    image = image.in_standard_order()
    if sorted(image.grid.shape)[1] < 8:
        raise InputError(f"The {role} image is too small to register: it needs 8 voxels along each of two axes.")
    some = intensity.some_values(image.values)
    if some.size == 0 or some.min() == some.max():
        raise InputError(f"The {role} image is blank: it has one value throughout.")
    limit = intensity.padding_limit(some)
    some = some if limit is None else some[some >= limit]
    low, high = np.percentile(some, [0.5, 99.5])
    if high == low:  # a small object on an even background
        low, high = some.min(), some.max()
    values, present = np.empty(image.grid.shape, np.float32), np.empty(image.grid.shape, bool)
    least = -np.inf if limit is None else limit

    def rescale(start: int, stop: int) -> None:
        for z in range(start, stop):
            plane = image.values[z].astype(np.result_type(image.values.dtype, np.float32))
            present[z] = (plane > least) & (plane < np.inf)
            np.clip((plane - float(low)) / float(high - low), 0, 1.2, out=values[z])
            values[z][~present[z]] = 0

    run_slabs(rescale, len(values))
    region = None if mask is None else _mask_on(image.grid, mask, f"{role} mask", role)
    if ignore:
        kept = ~_mask_on(image.grid, ignore, f"{role} region to ignore", role)
        region = kept if region is None else region & kept
    scan = Scan(image.grid, values, None if present.all() else present, region)
    if not scan.anatomy.values.any():
        raise InputError(f"The {role} image has no usable data{' left by its mask' if mask or ignore else ''}.")
    return scan


def _mask_on(grid: Grid, mask: Image, name: str, role: str) -> Array:
    inside = np.nan_to_num(mask.values) != 0
    if not inside.any():
        raise InputError(f"The {name} is empty.")
    region = resample(Image(inside.astype(np.float32), mask.grid), Transform(), grid, outside=0.0).values >= 0.5
    if not region.any():  # it may be small enough to slip between the voxels
        points = map_points(mask.grid.matrix, np.argwhere(inside))
        index = np.rint(map_points(grid.inverse, points[grid.contains(points)])).astype(int)
        region[*np.clip(index, 0, np.array(grid.shape) - 1).T] = True
    if not region.any():
        raise InputError(f"The {name} does not overlap the {role} image.")
    return np.asarray(region)
