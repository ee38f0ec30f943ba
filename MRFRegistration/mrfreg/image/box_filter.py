"""The mean and the maximum over a sliding box, and a mask grown by one."""

from collections.abc import Iterable

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs


def box_mean(values: Array, radii: Iterable[int], out: Array | None = None) -> Array:
    """The mean of float32 `values` (..., z, y, x) within `radii` voxels, with the border repeated outwards."""
    result = np.empty(values.shape, np.float32) if out is None else out
    shape, planes = np.array(values.shape[-3:]), int(np.prod(values.shape[:-2]))
    run_slabs(_box_mean, planes, values.reshape(-1), result.reshape(-1), shape, np.array([int(n) for n in radii]))
    return result


def box_maximum(values: Array, radii: Iterable[int]) -> Array:
    """The largest value within `radii` voxels."""
    result = values.copy()
    for axis, radius in enumerate(radii):
        _spread(np.maximum, result, axis, radius)
    return result


def grown(marked: Array, radii: Iterable[int]) -> Array:
    """The voxels that lie within `radii` of a marked one. Across rows and planes, they go eight to a byte."""
    *across, along_rows = radii
    packed = np.packbits(marked, -1)
    for axis, radius in enumerate(across):
        _spread(np.bitwise_or, packed, axis, radius)
    result = np.unpackbits(packed, -1, marked.shape[-1]).view(bool)

    def grow_rows(start: int, stop: int) -> None:
        _spread(np.bitwise_or, result[start:stop], -1, along_rows)

    run_slabs(grow_rows, len(result), least=1 + 1_000_000 // result[0].size, per_thread=16)
    return result


def _spread(combine: np.ufunc, values: Array, axis: int, radius: int) -> None:
    """In place, by steps that double."""
    along, reached = np.moveaxis(values, axis, 0), 0
    while reached < radius:
        before, step = along.copy("K"), min(reached + 1, radius - reached)
        combine(along[step:], before[:-step], out=along[step:])
        combine(along[:-step], before[step:], out=along[:-step])
        reached += step


@helper
def _sum_strided(
    total: Array, source: Array, first: int, stride: int, least: int, most: int, radius: int, share: np.float32
) -> None:
    """Sums the 2 · radius + 1 runs of `source` that start `stride` apart around `first`, within `least` and `most`."""
    zero = np.float32(0)
    for step in range(max(radius, 1)):
        reach = (step + 1) * stride * (radius > 0)
        centre, before, after = source[first:], source[max(first - reach, least) :], source[min(first + reach, most) :]
        outer = share if radius else zero
        for x in range(len(total)):
            total[x] = (total[x] if step else share * centre[x]) + outer * (before[x] + after[x])


@kernel
def _box_mean(start: int, stop: int, source: Array, target: Array, shape: Array, radii: Array) -> None:
    """Each pass runs over a whole flattened plane, so its loop is long however short the rows are."""
    depth, height, width = shape[0], shape[1], shape[2]
    area, rim, rx = height * width, radii[1] * width, radii[2]
    tall, wide = np.empty(area + 2 * rim, np.float32), np.zeros(area + 2 * rx, np.float32)
    for job in range(start, stop):
        bottom = job // depth * depth * area
        result = target[job * area : (job + 1) * area]
        for axis in range(3):
            if axis == 0:
                total, values, first, stride = tall[rim : rim + area], source, job * area, area
                least, most = bottom, bottom + (depth - 1) * area
            elif axis == 1:
                for n in range(rim):  # repeat the first and the last row outwards
                    tall[rim - 1 - n], tall[rim + area + n] = tall[rim - 1 - n + width], tall[rim + area + n - width]
                total, values, first, stride, least, most = wide[rx : rx + area], tall, rim, width, 0, 2 * rim
            else:
                total, values, first, stride, least, most = result, wide, rx, 1, 0, 2 * rx
            _sum_strided(total, values, first, stride, least, most, radii[axis], np.float32(1 / (2 * radii[axis] + 1)))
        for row in range(0, area, width):  # mend the row ends, where the flat pass read the neighbouring row
            for edge in range(2 * min(rx, width)):
                x, dx, mended = edge // 2 if edge % 2 else width - 1 - edge // 2, -rx, np.float32(0)
                while dx <= rx:
                    mended, dx = mended + wide[np.uint64(rx + row + min(max(x + dx, 0), width - 1))], dx + 1
                result[row + x] = mended / np.float32(2 * rx + 1)
