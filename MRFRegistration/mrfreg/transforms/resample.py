"""Carries an image through a transform, in one interpolation from the original."""

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.interpolation import NO_DISPLACEMENT, interpolate
from mrfreg.image.kinds import INTERPOLATIONS, Kind, kind_of_values
from mrfreg.image.sampling import sample_poses, warp
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.transform import Transform


def resample_volume(
    image: Image, transform: Transform, grid: Grid, inverse: bool = False, interpolation: str | None = None,
    fill: float | None = None,
) -> Image:  # fmt: skip
    """For outputs: the moving `image` on the fixed `grid`; with `inverse`, the fixed image on the moving grid.

    The voxel type is kept. Unless they are given, the interpolation and the fill follow from the image's kind.
    """
    kind = image.kind or kind_of_values(image.values, image.dimension)
    _check_options(image, interpolation, fill)
    fill = kind.fill(image.values) if fill is None else fill
    source = np.ascontiguousarray(image.values, np.uint8 if image.values.dtype == bool else None)
    result = np.empty(grid.shape, image.values.dtype)
    target = _in_working_order(Image(result, grid), transform, inverse)
    for planes, slab in target.grid.slabs():
        matrix, displacement, axes = _pull(transform, slab, inverse)
        to_index, part = image.grid.inverse @ matrix, np.empty(slab.shape, source.dtype)
        where = to_index @ slab.matrix, to_index[:3, :3] @ axes, displacement
        interpolate(source, *where, interpolation or kind.interpolation, fill, part)
        target.values[planes] = part
    return Image(result, grid, image.dimension, kind)


def _check_options(image: Image, interpolation: str | None, fill: float | None) -> None:
    if interpolation not in (None, *INTERPOLATIONS):
        raise InputError(f"There is no interpolation {interpolation!r}; choose from {', '.join(INTERPOLATIONS)}.")
    if fill is not None and image.values.dtype.kind in "iu":
        limits = np.iinfo(image.values.dtype)
        if not (limits.min <= fill <= limits.max and fill == round(fill)):
            raise InputError(f"The fill must be a whole number from {limits.min} to {limits.max}, as the voxels are.")


def resample_labels(image: Image, transform: Transform, grid: Grid, inverse: bool = False) -> Image:
    """The nearest label, and 0 beyond the image."""
    return resample_volume(Image(image.values, image.grid, image.dimension, Kind.LABELS), transform, grid, inverse)


def resample(image: Image, transform: Transform, grid: Grid, outside: float = 0.0) -> Image:
    """For working arrays with no NaN: quicker than `resample_volume`, in float32."""
    result, source = np.empty(grid.shape, np.float32), np.ascontiguousarray(image.values, np.float32)
    target = _in_working_order(Image(result, grid), transform, False)
    for planes, slab in target.grid.slabs():
        matrix, displacement, axes = _pull(transform, slab, False)
        displacement = displacement if displacement.size else np.zeros((3, *slab.shape), np.float32)
        to_index = image.grid.inverse @ matrix
        target.values[planes] = warp(source, to_index @ slab.matrix, to_index[:3, :3] @ axes, displacement, outside)
    return Image(result, grid, image.dimension)


def _in_working_order(target: Image, transform: Transform, inverse: bool) -> Image:
    """In standard order the fixed grid is parallel to the control points, which is much quicker."""
    return target.in_standard_order() if transform.deformation and not inverse else target


def _pull(transform: Transform, grid: Grid, inverse: bool) -> tuple[Array, Array, Array]:
    """The map at the grid's voxels p as (matrix, u, axes), meaning matrix · (p + axes · u)."""
    if not transform.deformation:
        return np.linalg.inv(transform.matrix) if inverse else transform.matrix, NO_DISPLACEMENT, np.eye(3)
    if inverse:
        return np.eye(4), np.ascontiguousarray(np.moveaxis(transform.displacement(grid, True), -1, 0)), np.eye(3)
    displacement = np.ascontiguousarray(transform.deformation.on(grid), np.float32)
    return transform.matrix, displacement, transform.deformation.grid.axes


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
    return resample_labels(image, Transform(), grid).values if image else np.zeros(grid.shape, np.uint8)


def cast(values: Array, dtype: np.dtype) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.rint(values.astype(np.float64) if dtype.itemsize > 2 else values), limits.min, limits.max)
    return values.astype(dtype)
