"""Poses that no patient can take. If one fits far better than the result, a header is wrong."""

import numpy as np

from mrfreg.registration.linear import motions
from mrfreg.registration.linear.search import DETAIL, Search
from mrfreg.runtime.arrays import Array

_SCALES = 0.7, 0.85, 1.0, 1.18, 1.4


def credibility(search: Search, matrix: Array) -> float:
    return float(search.credibility(matrix[None], DETAIL)[0])


def best_mirrored(search: Search, matrix: Array) -> float:
    """The credibility of the best mirror image, about the planes of either scan's anatomy or grid.

    A head is nearly its own mirror image, and only its detail tells the two apart.
    """
    fixed, moving = search.scans
    flips = [np.eye(3) - 2 * np.outer(axis, axis) for axis in np.eye(3)]
    starts = [matrix @ motions.about(flip, fixed.anatomy_points.mean(0)) for flip in flips]
    starts += [motions.about(flip, moving.anatomy_points.mean(0)) @ matrix for flip in flips]
    starts += [motions.about(flip, scan.grid.centre) for flip in flips for scan in (fixed, moving)]
    return float(search.credibility(search.climbed(np.array(starts), "rigid"), DETAIL).max())


def best_scaled(search: Search, matrix: Array) -> tuple[float, float]:
    """The credibility of the best pose with other voxel sizes, and by how much the most wrong of them is off."""
    here, there = (scan.anatomy_points.mean(0) for scan in search.scans)
    centred = np.eye(4)
    centred[:3, 3] = there - here
    starts = [pose @ motions.about(scale * np.eye(3), here) for pose in (matrix, centred) for scale in _SCALES]
    axes = search.scans[0].grid.axes
    starts += [
        matrix @ motions.about(np.eye(3) + (scale - 1) * np.outer(axis, axis), here)
        for axis in axes.T
        for scale in _SCALES[::4]
    ]
    poses = search.climbed(np.array(starts), "similarity")
    poses = np.concatenate([poses, search.climbed(poses, "affine", is_near=True)])
    scores = search.credibility(poses, DETAIL)
    scales = np.linalg.svd(poses[scores.argmax(), :3, :3], compute_uv=False)
    return float(scores.max()), float(max(scales.max(), 1 / scales.min()))
