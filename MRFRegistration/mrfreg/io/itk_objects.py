"""Conversions between SimpleITK's objects and the engine's."""

import numpy as np
import SimpleITK as sitk

from mrfreg.image.grid import Grid, Image
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.composite import Step, chained
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.transform import Transform


def grid_of(image: sitk.Image) -> Grid:
    """A 2D image lies in the plane S = 0."""
    count = image.GetDimension()
    matrix = np.eye(4)
    matrix[:count, :count] = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    matrix[:count, 3] = image.GetOrigin()
    return Grid((1, *image.GetSize()[::-1])[-3:], matrix[:, [2, 1, 0, 3]])


def to_itk_image(values: Array, grid: Grid, dimension: int = 3) -> sitk.Image:
    """`values` have the grid's shape, and perhaps a last axis of channels."""
    image = sitk.GetImageFromArray(values[0] if dimension == 2 else values, isVector=values.ndim == 4)
    image.SetOrigin(grid.matrix[:dimension, 3].tolist())
    image.SetSpacing(grid.spacing_mm[::-1][:dimension].tolist())
    image.SetDirection(grid.axes[:, ::-1][:dimension, :dimension].ravel().tolist())
    return image


def of_image(image: Image) -> sitk.Image:
    return to_itk_image(image.values, image.grid, image.dimension)


def to_itk_transform(transform: Transform, dimension: int = 3) -> sitk.Transform:
    plain = transform.plain()
    matrix = plain.matrix[:dimension]
    linear = sitk.AffineTransform(matrix[:, :dimension].ravel().tolist(), matrix[:, 3].tolist())
    if plain.field:
        vectors = to_itk_image(plain.field.values[..., :dimension].astype(np.float64), plain.field.grid, dimension)
        return sitk.CompositeTransform([linear, sitk.DisplacementFieldTransform(vectors)])
    if plain.coefficients is None:
        return linear
    components = plain.coefficients.values.astype(np.float64)
    images = [to_itk_image(components[..., n], plain.coefficients.grid, dimension) for n in range(dimension)]
    return sitk.CompositeTransform([linear, sitk.BSplineTransform(images, 3)])


def from_itk_transform(transform: sitk.Transform) -> Transform | None:
    """None if it holds anything but linear transforms, displacement fields and cubic B-splines."""
    if transform.IsLinear():
        return Transform(_matrix_of(transform))
    composite = sitk.CompositeTransform(transform)
    composite.FlattenTransform()
    parts = [_single(composite.GetNthTransform(n).Downcast()) for n in range(composite.GetNumberOfTransforms())]
    return None if None in parts else chained([Step(part) for part in reversed(parts) if part])


def _single(transform: sitk.Transform) -> Transform | None:
    if transform.IsLinear():
        return Transform(_matrix_of(transform))
    if isinstance(transform, sitk.DisplacementFieldTransform):
        field = transform.GetDisplacementField()
        return Transform.of(
            PlainTransform(np.eye(4), field=_vectors(sitk.GetArrayViewFromImage(field), grid_of(field)))
        )
    if not isinstance(transform, sitk.BSplineTransform) or transform.GetOrder() != 3:
        return None
    images = transform.GetCoefficientImages()
    vectors = _vectors(np.stack([sitk.GetArrayViewFromImage(image) for image in images], -1), grid_of(images[0]))
    if not PlainTransform(np.eye(4), vectors).fades_out:  # beyond its grid it dies away, as it does in Slicer
        margin = 3 * vectors.grid.non_singleton_axes
        vectors = Image(np.pad(vectors.values, [(n, n) for n in (*margin, 0)]), vectors.grid.padded(margin))
    return Transform.of(PlainTransform(np.eye(4), vectors))


def _vectors(components: Array, grid: Grid) -> Image:
    vectors = np.zeros((*grid.shape, 3), np.float32)
    vectors[..., : components.shape[-1]] = components
    return Image(vectors, grid)


def _matrix_of(linear: sitk.Transform) -> Array:
    count, matrix = linear.GetDimension(), np.eye(4)
    matrix[:count, 3] = linear.TransformPoint([0.0] * count)
    for axis, unit in enumerate(np.eye(count)):
        matrix[:count, axis] = linear.TransformPoint(unit.tolist()) - matrix[:count, 3]
    return matrix
