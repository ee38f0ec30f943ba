"""Small phantom scans, made once for all tests."""

from functools import cache

import numpy as np
import SimpleITK as sitk

import mrfreg
from mrfreg.image.grid import Grid, Image
from mrfreg.io.itk_objects import to_itk_image, to_itk_transform
from mrfreg.phantom import Head, rigid_motion
from mrfreg.transforms.transform import Transform

STILL = Head(np.eye(4))
MOVED = Head(rigid_motion((9, -6, 14), (14, -22, 17)))
WARPED = Head(MOVED.pose, 4.0)
QUICK = {"polish.voxel_mm": 4, "linear.voxel_mm": 3, "linear.levels": 2, "linear.samples": 10_000}
"""Settings that suit the phantoms' coarse voxels."""
TOLERANCE_MM = 1.5
"""The usual tolerance for a warped CT and MR pair: half a voxel."""


@cache
def scan(head, contrast, spacing=(3.0, 3.0, 3.0), tilt=None):
    """Oblique, unless told otherwise."""
    tilt = tilt or ((3, -2, 8) if head is STILL else (-12, 5, 0))
    return head.scan(contrast, head.grid(spacing, tilt), seed=int(head is STILL))


def itk(image):
    return to_itk_image(image.values, image.grid, image.dimension)


def register(fixed, moving, preset="general", settings=None, **options):
    images = {key: itk(value) if isinstance(value, Image) else value for key, value in options.items()}
    return mrfreg.register(itk(fixed), itk(moving), preset, settings=QUICK | (settings or {}), **images)


def placed(image, matrix):
    return Image(image.values, Grid(image.grid.shape, matrix @ image.grid.matrix))


def save(image, path):
    sitk.WriteImage(itk(image), str(path))
    return path


def error_mm(to_moving, head):
    fixed, moving = head.landmarks()
    return np.linalg.norm(to_moving(fixed) - moving, axis=1).mean()


def through(transform):
    """A SimpleITK transform as a function of points (n, 3)."""
    return lambda points: np.array([transform.TransformPoint(point) for point in points.tolist()])


def changed(image, values):
    return Image(values, image.grid)


def part(image, axis, first, count):
    chosen = np.arange(3) == axis
    grid = image.grid.window(first * chosen, np.where(chosen, count, image.grid.shape))
    return Image(image.values.take(range(first, first + count), axis), grid)


def near(head):
    return to_itk_transform(Transform(head.pose @ rigid_motion((2, -2, 1), (2, 1, -2))))
