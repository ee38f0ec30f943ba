"""Means of transforms."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.transform import Transform


def mean_matrix(matrices: Array, centre: Array) -> Array:
    """Of (n, 4, 4): the mean rotation, after the geometric mean stretch, taking `centre` to its mean place.

    Its determinant is the geometric mean of theirs, and it is rigid or a similarity if they all are.
    """
    left, scales, right = np.linalg.svd(matrices[:, :3, :3])
    logs, axes = np.linalg.eigh((right.transpose(0, 2, 1) * np.log(scales)[:, None] @ right).mean(0))
    left, _, right = np.linalg.svd((left @ right).mean(0))
    mean = np.eye(4)
    mean[:3, :3] = left * (1, 1, np.linalg.det(left @ right)) @ right @ (axes * np.exp(logs) @ axes.T)
    mean[:3, 3] = (matrices[:, :3] @ np.append(centre, 1)).mean(0) - mean[:3, :3] @ centre
    return mean


def mean_transform(transforms: Sequence[Transform], centre: Array) -> Transform:
    """Their splines, if any, share one control grid. A transform without one counts as not bending."""
    matrix = mean_matrix(np.array([transform.matrix for transform in transforms]), centre)
    splines = [one.deformation for one in transforms if isinstance(one.deformation, BSpline)]
    if not splines:
        return Transform(matrix)
    total = np.sum([spline.coefficients for spline in splines], 0)
    return Transform(matrix, BSpline(splines[0].grid, total / np.float32(len(transforms))))


def centred(transforms: Iterable[Transform], centre: Array, shares: Array) -> Iterator[Transform]:
    """The transforms, gone through twice, without what they have in common: a group then neither drifts nor shrinks.

    `shares` add up to 1. They are (n,), or (n, *nodes) to weigh each one's bending from place to place.
    """
    matrices, common = [], np.zeros((), np.float32)
    for transform, share in zip(transforms, shares.astype(np.float32), strict=True):
        if share.any():
            matrices.append(transform.matrix)
        common = (
            common + transform.deformation.coefficients * share
            if isinstance(transform.deformation, BSpline)
            else common
        )
    back = np.linalg.inv(mean_matrix(np.array(matrices), centre))
    for transform in transforms:
        if isinstance(transform.deformation, BSpline):
            yield Transform(
                transform.matrix, BSpline(transform.deformation.grid, transform.deformation.coefficients - common)
            )
        else:
            yield Transform(transform.matrix @ back)
