"""The grids that an output can take."""

import numpy as np

from mrfreg.config.settings import OUTPUT_GRIDS
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, map_points
from mrfreg.runtime import memory
from mrfreg.runtime.arrays import Array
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
        index = map_points(reference.inverse, landing(source, transform, inverse))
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
        target.contains(landing(source, transform, inverse)).any()
        or source.contains(landing(target, transform, not inverse)).any()
    )


def check_memory(grid: Grid, bytes_per_voxel: int) -> None:
    """Refuses an output that would not fit, counting the copies that are made of it on its way to a file."""
    voxels = int(np.prod(grid.shape, dtype=float))
    memory.check(3 * voxels * bytes_per_voxel, f"That output grid has {voxels:,} voxels", "choose a coarser one")


def landing(source: Grid, transform: Transform, inverse: bool) -> Array:
    """Where a lattice of points throughout `source` is carried to."""
    points = source.lattice(17)
    return transform.to_moving(points) if inverse else transform.to_fixed(points)
