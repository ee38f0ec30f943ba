"""A start that bends. The moving scan is pulled through it first, and what is then found goes before it."""

from dataclasses import replace

import numpy as np

from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind
from mrfreg.registration.constraints.contours import Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.inputs import Inputs
from mrfreg.transforms.composite import Step, chained
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.resample import resample_labels, resample_volume
from mrfreg.transforms.segments import resample_contour
from mrfreg.transforms.transform import Transform

_MARGIN = 0.1
"""Of the fixed scan's size on each side, so that the rest of the registration has room to move."""
_MOST_VECTORS = 8_000_000


def pulled_through(inputs: Inputs, start: Transform) -> Inputs:
    """The same inputs, with all that is on the moving scan brought to the fixed one, and the identity as the start."""
    fixed = inputs.fixed.in_standard_order().grid
    grid = fixed.padded(np.ceil(_MARGIN * np.array(fixed.shape)) * fixed.non_singleton_axes)
    moving = Image(inputs.moving.values.astype(np.float32), inputs.moving.grid, inputs.moving.dimension, Kind.QUANTITY)
    return replace(
        inputs,
        moving=resample_volume(moving, start, grid, fill=np.nan),
        moving_mask=inputs.moving_mask and resample_labels(inputs.moving_mask, start, grid),
        moving_ignore=inputs.moving_ignore and resample_labels(inputs.moving_ignore, start, grid),
        points=inputs.points and PointPairs(inputs.points.fixed, start.to_fixed(inputs.points.moving)),
        contours=inputs.contours
        and Contours(
            [replace(one, moving=resample_contour(one.moving, start, fixed)) for one in inputs.contours.pairs]
        ),
        initial=Transform(),
    )


def followed_by(found: Transform, start: Transform, fixed: Grid) -> Transform:
    """Both as one matrix and one displacement field, on the fixed grid or a coarser one."""
    coarser = max(1, (np.prod(fixed.shape) / _MOST_VECTORS) ** (1 / fixed.non_singleton_axes.sum()))
    grid = fixed.respaced(coarser * fixed.spacing_mm).padded(fixed.non_singleton_axes)
    whole = chained([Step(found), Step(start)])
    matrix = whole.closest_affine(grid.lattice(9))
    rest = Transform(np.linalg.inv(matrix) @ whole.matrix, whole.deformation)
    return Transform.of(PlainTransform(matrix, field=Image(rest.displacement(grid), grid)))
