"""Linear maps that act on one axis at a time: smoothing, resampling and B-spline evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs

_WORTH_A_THREAD = 400_000, 400_000, 50_000
"""In multiplications, along each axis."""


@dataclass(frozen=True, eq=False)
class Band:
    """A matrix whose row i is `weights[i]` from column `first[i]` on, and zero elsewhere."""

    first: Array
    weights: Array

    @staticmethod
    def of(matrix: Array) -> "Band":
        used = np.abs(matrix) > 1e-6
        first, last = used.argmax(1), matrix.shape[1] - 1 - used[:, ::-1].argmax(1)
        width = int(np.where(used.any(1), last - first, 0).max()) + 1
        first = np.minimum(first, matrix.shape[1] - width)
        weights = np.take_along_axis(matrix, first[:, None] + np.arange(width), 1)
        return Band(first.astype(np.uint32), np.ascontiguousarray(weights, np.float32))

    def mix_products(self, source: Array, factor: Array, target: Array) -> None:
        """The matrix applied to the rows of `source` (n, z, y, x) times `factor` (z, y, x), which is never stored."""
        run_slabs(_mix_products, len(factor), self.first, self.weights, source, factor, target)


class Separable:
    """Applies one matrix, or None, along each of the last three axes of a float32 array.

    With `reuse`, each call writes over the last one's result, which spares a loop the cost of fresh memory.
    """

    def __init__(self, matrices: Sequence[Array | None], reuse: bool = False) -> None:
        self._bands = {axis: Band.of(matrix) for axis, matrix in enumerate(matrices) if matrix is not None}
        growth = [1.0 if matrix is None else matrix.shape[0] / matrix.shape[1] for matrix in matrices]
        # Only the pass along the last axis does not vectorise, so it goes where the array is smallest.
        self._order = sorted(self._bands, key=lambda axis: 1.0 if axis == 2 else growth[axis] - 1e-9)
        self._reuse = reuse
        self._kept: dict[int, Array] = {}

    def __call__(self, values: Array) -> Array:
        stays_small = values.dtype == bool and self._order[:1] in ([0], [1])  # a mask, until the first pass has read it
        values = (
            np.ascontiguousarray(values).view(np.uint8) if stays_small else np.ascontiguousarray(values, np.float32)
        )
        for axis in self._order:
            band, at = self._bands[axis], values.ndim - 3 + axis
            shape = (*values.shape[:at], len(band.first), *values.shape[at + 1 :])
            result = self._kept[axis] if axis in self._kept else np.empty(shape, np.float32)
            _along(band, values, axis, result)
            if self._reuse:
                self._kept[axis] = result
            values = result
        return values


def _along(band: Band, values: Array, axis: int, result: Array) -> None:
    """Threads share out the result by planes, as in the other kernels, so each mostly reads what it wrote.

    A 2D image has one plane, and is shared out a few rows at a time.
    """
    source, target = values.reshape(-1, *values.shape[-3:]), result.reshape(-1, *result.shape[-3:])
    if axis == 0:
        source, target = (array.reshape(len(array), 1, array.shape[1], -1) for array in (source, target))
    _, blocks, rows, _ = target.shape
    size = 1 if axis == 0 else rows if blocks > 1 else 16
    count, mix = -(-blocks * rows // size), _mix_columns if axis == 2 else _mix_rows
    least = 1 + _WORTH_A_THREAD[axis] * count // (result.size * band.weights.shape[1])
    run_slabs(mix, count, size, band.first, band.weights, source, target, least=least)


@helper
def _mix_row(row: int, first: Array, weights: Array, source: Array, target: Array) -> None:
    """Four taps to a pass, which is all of them for a cubic spline. Past the last tap, weights are zero."""
    last, zero = weights.shape[1] - 1, np.float32(0)
    for tap in range(0, last + 1, 4):
        a, share_a = first[row] + tap, weights[row, tap]
        b, share_b = (a + 1, weights[row, tap + 1]) if tap + 1 <= last else (a, zero)
        c, share_c = (a + 2, weights[row, tap + 2]) if tap + 2 <= last else (a, zero)
        d, share_d = (a + 3, weights[row, tap + 3]) if tap + 3 <= last else (a, zero)
        for x in range(target.shape[1]):
            part = share_a * source[a, x] + share_b * source[b, x] + (share_c * source[c, x] + share_d * source[d, x])
            target[row, x] = target[row, x] + part if tap else part


@kernel
def _mix_rows(start: int, stop: int, size: int, first: Array, weights: Array, source: Array, target: Array) -> None:
    """Along the third of four axes. A part is `size` rows of one block, in each of the arrays along the first."""
    for part in range(start, stop):
        block, first_row = divmod(part * size, len(first))
        for n in range(len(source)):
            rows, mixed = source[n, block], target[n, block]
            for row in range(first_row, min(first_row + size, len(first))):
                _mix_row(row, first, weights, rows, mixed)


@kernel
def _mix_products(
    start: int, stop: int, first: Array, weights: Array, source: Array, factor: Array, target: Array
) -> None:
    plane = np.empty((factor.shape[1], factor.shape[2]), np.float32)
    for z in range(start, stop):
        for n in range(len(source)):
            for y in range(factor.shape[1]):
                for x in range(factor.shape[2]):
                    plane[y, x] = source[n, z, y, x] * factor[z, y, x]
            mixed = target[n, z]
            for row in range(len(first)):
                _mix_row(row, first, weights, plane, mixed)


@kernel
def _mix_columns(start: int, stop: int, size: int, first: Array, weights: Array, source: Array, target: Array) -> None:
    """Four rows at a time, which share each weight and keep four sums in flight."""
    for part in range(start, stop):
        block, first_row = divmod(part * size, source.shape[2])
        last = min(first_row + size, source.shape[2]) - 1
        for n in range(len(source)):
            rows, mixed = source[n, block], target[n, block]
            for a in range(first_row, last + 1, 4):
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                row_a, row_b, row_c, row_d = rows[a], rows[b], rows[c], rows[d]
                for x in range(len(first)):
                    sum_a = sum_b = sum_c = sum_d = np.float32(0)
                    tap, column = 0, np.uint64(first[x])
                    while tap < weights.shape[1]:
                        weight = weights[x, np.uint64(tap)]
                        sum_a += weight * row_a[column]
                        sum_b += weight * row_b[column]
                        sum_c += weight * row_c[column]
                        sum_d += weight * row_d[column]
                        tap, column = tap + 1, column + np.uint64(1)
                    mixed[a, x], mixed[b, x], mixed[c, x], mixed[d, x] = sum_a, sum_b, sum_c, sum_d


def gaussian_matrix(positions: Array, count: int, sigma: float) -> Array:
    """Smooths `count` voxels by `sigma` voxels, then interpolates them linearly at `positions`."""
    positions = np.clip(positions, 0, count - 1)
    below, reach = np.floor(positions), min(int(3 * sigma), count)
    distance = np.abs(offsets := np.arange(-reach, reach + 1)) / max(sigma, 1e-3)
    bell, rows = np.exp(-0.5 * distance**2) * (distance < 3), np.arange(len(positions))[:, None]
    matrix = np.zeros((len(positions), count + 2 * reach))
    for centre, share in ((below, 1 - positions + below), (np.minimum(below + 1, count - 1), positions - below)):
        columns = centre.astype(int)[:, None] + offsets
        weights = bell * ((columns >= 0) & (columns < count))
        matrix[rows, columns + reach] += share[:, None] * weights / weights.sum(1, keepdims=True)
    return matrix[:, reach : reach + count]
