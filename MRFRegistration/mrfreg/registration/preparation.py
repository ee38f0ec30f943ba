"""Checks an image and its masks, and makes a scan of them."""

import itertools

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image import intensity
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.intensity import CEILING, RANGE_PERCENTILES
from mrfreg.image.scan import Scan
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

_MOST_VOXELS = 48_000_000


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
    low, high = np.percentile(some, RANGE_PERCENTILES)
    if high == low:  # a small object on an even background
        low, high = some.min(), some.max()
    grid, values, present = _rescaled(image, float(low), float(high), -np.inf if limit is None else limit)
    region = None if mask is None else _mask_on(grid, mask, f"{role} mask", role)
    if ignore:
        kept = ~_mask_on(grid, ignore, f"{role} region to ignore", role)
        region = kept if region is None else region & kept
    scan = Scan(grid, values, present, region)
    if (scan.present is not None or region is not None) and not scan.anatomy.values.any():
        raise InputError(f"The {role} image has no usable data{' left by its mask' if mask or ignore else ''}.")
    return scan


def _rescaled(image: Image, low: float, high: float, least: float) -> tuple[Grid, Array, Array | None]:
    """The unit-range values and where they are present, averaged in blocks if there are too many to hold."""
    block = np.ones(3, int)
    while image.values.size > _MOST_VOXELS * block.prod():
        block[np.argmin(np.where(np.array(image.grid.shape) > 16 * block, image.grid.spacing_mm * block, np.inf))] += 1
    grid = image.grid.window((block - 1) / 2, np.array(image.grid.shape) // block, block)
    values = np.zeros(grid.shape, np.float32)
    present = np.ones(grid.shape, bool) if least > -np.inf or image.values.dtype.kind == "f" else None

    def rescale(start: int, stop: int) -> None:
        for z, (dz, dy, dx) in itertools.product(range(start, stop), np.ndindex(*block)):
            plane = image.values[z * block[0] + dz, dy :: block[1], dx :: block[2]][: grid.shape[1], : grid.shape[2]]
            plane = plane.astype(np.result_type(plane.dtype, np.float32))
            if present is not None:
                present[z] &= (is_there := (plane > least) & (plane < np.inf))
                plane[~is_there] = low
            plane -= low
            plane /= (high - low) * int(block.prod())
            values[z] += plane.clip(0, CEILING / int(block.prod()), plane)

    run_slabs(rescale, len(values))
    return grid, values, None if present is None or present.all() else present


def _mask_on(grid: Grid, mask: Image, name: str, role: str) -> Array:
    inside = np.nan_to_num(mask.values) != 0
    if not inside.any():
        raise InputError(f"The {name} is empty.")
    region = resample(Image(inside.astype(np.float32), mask.grid), Transform(), grid).values >= 0.5
    if not region.any():  # it may be small enough to slip between the voxels
        points = map_points(mask.grid.matrix, np.argwhere(inside))
        index = np.rint(map_points(grid.inverse, points[grid.contains(points)])).astype(int)
        region[*np.clip(index, 0, np.array(grid.shape) - 1).T] = True
    if not region.any():
        raise InputError(f"The {name} does not overlap the {role} image.")
    return np.asarray(region)
