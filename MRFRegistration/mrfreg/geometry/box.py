"""The mean over a sliding box."""

from collections.abc import Iterable

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_slabs


def box_mean(values: Array, radii: Iterable[int], out: Array | None = None) -> Array:
    """The mean of float32 `values` (..., z, y, x) within `radii` voxels, with the border repeated outwards."""
    result = np.empty(values.shape, np.float32) if out is None else out
    source, target = values.reshape(-1, *values.shape[-3:]), result.reshape(-1, *values.shape[-3:])
    run_slabs(_box_mean, source.shape[0] * source.shape[1], source, target, *(int(radius) for radius in radii))
    return result


@helper
def _sum_three(total: Array, a: Array, b: Array, c: Array) -> None:
    for x in range(len(total)):
        total[x] = a[x] + b[x] + c[x]


@helper
def _add_two(total: Array, a: Array, b: Array, factor: np.float32) -> None:
    for x in range(len(total)):
        total[x] += factor * (a[x] + b[x])


@helper
def _scale(target: Array, source: Array, factor: np.float32) -> None:
    for x in range(len(target)):
        target[x] = factor * source[x]


@helper
def _sum_strided(total: Array, source: Array, stride: int, radius: int) -> None:
    """total[x] = source[x] + source[x + stride] + ... over 2 * radius + 1 terms."""
    if radius == 0:
        _scale(total, source, np.float32(1))
        return
    _sum_three(total, source, source[stride:], source[2 * stride :])
    for term in range(3, 2 * radius, 2):
        _add_two(total, source[term * stride :], source[(term + 1) * stride :], np.float32(1))


@kernel
def _box_mean(start: int, stop: int, source: Array, target: Array, rz: int, ry: int, rx: int) -> None:
    """Each pass runs over a whole flattened plane, so its loop is long however short the rows are."""
    _, depth, height, width = source.shape
    area, one = height * width, np.float32(1)
    share = np.float32(1 / ((2 * rz + 1) * (2 * ry + 1) * (2 * rx + 1)))
    planes, results = source.reshape(-1, depth, area), target.reshape(-1, depth, area)
    tall, wide = np.zeros(area + 2 * ry * width, np.float32), np.zeros(area + 2 * rx, np.float32)
    plane, rows = tall[ry * width : ry * width + area], wide[rx : rx + area]
    for job in range(start, stop):
        channel, z = divmod(job, depth)
        stack, result = planes[channel], results[channel, z]
        _scale(plane, stack[z], share)
        for dz in range(1, rz + 1):
            _add_two(plane, stack[max(z - dz, 0)], stack[min(z + dz, depth - 1)], share)
        for y in range(ry):
            _scale(tall[y * width : (y + 1) * width], plane, one)
            _scale(tall[area + (ry + y) * width : area + (ry + y + 1) * width], plane[area - width :], one)
        _sum_strided(rows, tall, width, ry)
        _sum_strided(result, wide, 1, rx)
        for y in range(height):  # mend the row ends, where the flat pass read the neighbouring row
            row, sums = rows[y * width : (y + 1) * width], result[y * width : (y + 1) * width]
            for edge in range(2 * min(rx, width)):
                x = edge // 2 if edge % 2 else width - 1 - edge // 2
                total = np.float32(0)
                for dx in range(-rx, rx + 1):
                    total += row[np.uint64(min(max(x + dx, 0), width - 1))]
                sums[x] = total
