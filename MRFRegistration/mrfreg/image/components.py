"""The connected parts of a mask. SciPy could find them too, but importing it would take a tenth of a short run."""

import numpy as np
import SimpleITK as sitk

from mrfreg.runtime.arrays import Array


def numbered(marked: Array) -> Array:
    """Each part has its own number from 1 on, and the rest is 0. Voxels are connected across their faces."""
    image = sitk.ConnectedComponent(sitk.GetImageFromArray(marked.view(np.uint8), False))
    return np.asarray(sitk.GetArrayFromImage(image))


def boxes(numbers: Array, margins: list[int]) -> list[tuple[slice, ...]]:
    """Around each part in turn, with so many more voxels along each axis."""
    voxels = np.flatnonzero(numbers)
    parts, count = numbers.reshape(-1)[voxels] - 1, int(numbers.max())
    sides = []
    for index, margin in zip(np.unravel_index(voxels, numbers.shape), margins, strict=True):
        first, last = np.full(count, numbers.size), np.zeros(count, np.int64)
        np.minimum.at(first, parts, index)
        np.maximum.at(last, parts, index)
        sides.append(map(slice, np.maximum(first - margin, 0), last + 1 + margin))
    return list(zip(*sides, strict=True))


def pockets(marked: Array) -> Array:
    """The parts that do not reach the rim of the grid."""
    numbers = numbered(marked)
    is_pocket = np.arange(numbers.max() + 1) > 0
    for axis in np.flatnonzero(np.array(marked.shape) > 1).tolist():
        is_pocket[numbers.take([0, -1], axis)] = False
    return np.asarray(is_pocket[numbers])
