"""Carries an image through a transform, in one interpolation from the original."""

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.intensity import background, without_gaps
from mrfreg.image.sampling import sample_poses, warp
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.transform import Transform


def resample(
    image: Image,
    transform: Transform,
    grid: Grid,
    labels: bool = False,
    inverse: bool = False,
    outside: float | None = None,
) -> Image:
    """The moving `image` on the fixed `grid`; with `inverse`, the fixed image on the moving grid.

    The voxel type is kept. Where the image has no data the result is `outside`: by default its background,
    or 0 for `labels`. Padding and NaN then count as no data.
    """
    result = np.empty(grid.shape, image.values.dtype)
    target = Image(result, grid)
    if transform.deformation and not inverse:  # in this order the fixed grid is parallel to the control points
        target = target.in_standard_order()
    fill = 0.0 if labels else background(image.values) if outside is None else outside
    source = image.values if labels else np.ascontiguousarray(image.values, np.float32)
    if not labels and outside is None:
        source = without_gaps(source, fill)
    for planes, slab in target.grid.slabs():
        matrix, displacement, axes = _pull(transform, slab, inverse)
        to_index = image.grid.inverse @ matrix
        if labels:
            points = slab.points() + np.moveaxis(displacement, 0, -1) @ axes.T
            target.values[planes] = labels_at(image, map_points(matrix, points))
        else:
            warped = warp(source, to_index @ slab.matrix, to_index[:3, :3] @ axes, displacement, fill)
            target.values[planes] = cast(warped, result.dtype)
    return Image(result, grid, image.dimension)


def _pull(transform: Transform, grid: Grid, inverse: bool) -> tuple[Array, Array, Array]:
    """The map at the grid's voxels p as (matrix, u, axes), meaning matrix · (p + axes · u)."""
    if not transform.deformation:
        matrix = np.linalg.inv(transform.matrix) if inverse else transform.matrix
        return matrix, np.zeros((3, *grid.shape), np.float32), np.eye(3)
    if inverse:
        return np.eye(4), np.ascontiguousarray(np.moveaxis(transform.displacement(grid, True), -1, 0)), np.eye(3)
    return transform.matrix, transform.deformation.on(grid), transform.deformation.grid.axes


def values_at(image: Image, points: Array) -> Array:
    """At world points (..., 3), interpolated; NaN outside the image."""
    offsets = np.ascontiguousarray((points.reshape(-1, 3) - image.grid.centre).T, np.float32)
    to_index = image.grid.inverse
    to_index[:3, 3] += to_index[:3, :3] @ image.grid.centre
    return sample_poses(np.ascontiguousarray(image.values, np.float32), offsets, to_index[None]).reshape(
        points.shape[:-1]
    )


def labels_at(image: Image, points: Array) -> Array:
    """The nearest voxel to each of the world points (..., 3); 0 outside the image."""
    values, index = image.values, np.floor(map_points(image.grid.inverse, points) + 0.5).astype(np.int64)
    inside = ((index >= 0) & (index < values.shape)).all(-1)
    result = np.zeros(inside.shape, values.dtype)
    result[inside] = values[*index[inside].T]
    return result


def labels_on(image: Image | None, grid: Grid) -> Array:
    """With no image, zeros."""
    return resample(image, Transform(), grid, labels=True).values if image else np.zeros(grid.shape, np.uint8)


def cast(values: Array, dtype: np.dtype) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.rint(values.astype(np.float64) if dtype.itemsize > 2 else values), limits.min, limits.max)
    return values.astype(dtype)
