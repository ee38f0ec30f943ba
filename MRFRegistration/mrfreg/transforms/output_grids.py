"""Carries images and contours from one scan to the other, onto a choice of grids."""

import numpy as np

from mrfreg.config.settings import OUTPUT_GRIDS
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

MOST_VOXELS = 1_500_000_000


def output_grid(kind: str, reference: Grid, source: Grid, transform: Transform, inverse: bool = False) -> Grid:
    """The grid of one of `OUTPUT_GRIDS` for carrying an image on `source` into the scan on `reference`."""
    if kind not in OUTPUT_GRIDS:
        raise InputError(f"There is no output grid {kind!r}; choose from {', '.join(OUTPUT_GRIDS)}.")
    if kind == "reference":
        return reference
    linear = np.linalg.inv(transform.matrix) if inverse else transform.matrix
    voxels_per_step = np.linalg.norm(
        (source.inverse @ linear @ reference.matrix)[:3, :3][source.non_singleton_axes], axis=0
    )
    step = np.where(reference.non_singleton_axes, np.minimum(1 / np.maximum(voxels_per_step, 1e-6), 1), 1)
    first, last = np.zeros(3), np.array(reference.shape) - 1.0
    if kind == "whole":
        index = map_points(reference.inverse, _landing(source, transform, inverse))
        first, last = (
            np.minimum(first, index.min(0) * reference.non_singleton_axes),
            np.maximum(last, index.max(0) * reference.non_singleton_axes),
        )
    shape = np.ceil((last - first) / step - 1e-3) + 1
    if shape.prod() > MOST_VOXELS:
        raise InputError(f"That output grid has {shape.prod():,.0f} voxels, past the limit of {MOST_VOXELS:,}.")
    return reference.window(first, shape, step)


def reaches(source: Grid, target: Grid, transform: Transform, inverse: bool) -> bool:
    """Whether anything of `source` is carried onto `target`."""
    return bool(
        target.contains(_landing(source, transform, inverse)).any()
        or source.contains(_landing(target, transform, not inverse)).any()
    )


def resample_contour(contour: Image, transform: Transform, grid: Grid, inverse: bool = False) -> Image:
    """A small label image on just that part of `grid`'s lattice where it lands, which may reach past the grid."""
    index = map_points(grid.inverse, _landing(contour.grid.padded(1), transform, inverse)) * grid.non_singleton_axes
    first = np.floor(index.min(0)) - 2 * grid.non_singleton_axes
    return resample(
        contour,
        transform,
        grid.window(first, np.ceil(index.max(0)) + 2 * grid.non_singleton_axes - first + 1),
        True,
        inverse,
    )


def _landing(source: Grid, transform: Transform, inverse: bool) -> Array:
    """Where a lattice of points throughout `source` is carried to."""
    points = source.lattice(17)
    return transform.to_moving(points) if inverse else transform.to_fixed(points)
