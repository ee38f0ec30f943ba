"""The efficient likelihood scheme (thesis §3.4.3.1): every label is a whole-voxel shift of one warped image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import by_type, helper, intrinsic, kernel
from mrfreg.runtime.parallel import run_slabs

ABSOLUTE, SQUARED, PRODUCT = range(3)
_NO_TABLE = np.empty((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Cells:
    """A level cut into the cells between control points, each `size` voxels, and the `shifts` (n, 3) to try.

    The moving image comes with `margin` more voxels on each side than the fixed one.
    """

    size: Array
    shifts: Array
    margin: Array

    def means(self, fixed: Array, padded: Array, weight: Array, kind: int = SQUARED, table: Array = _NO_TABLE) -> Array:
        """The weighted mean voxel cost (*nodes, shifts) over the cells that touch each control point.

        The voxel cost follows the element type: differing bits for uint64, `table[fixed, moving]` for uint8 and
        `kind` for float32. A box two cells wide has the variance of the cubic B-spline, so it stands in for ω̂.
        """
        _, height, width = padded.shape
        cells = np.array(fixed.shape) // self.size
        sums = np.zeros((*cells, len(self.shifts)), np.float32)
        widen = ((0, 0), (0, 0), (0, width - fixed.shape[2]))  # so that a run of rows is one run in both images
        rows = [np.pad(array, widen).reshape(len(array), -1) for array in (fixed, weight)]
        is_used = weight.reshape(cells[0], self.size[0], cells[1], -1).any((1, 3))
        offsets = (self.shifts + self.margin) @ np.array([height * width, width, 1])
        arguments = *rows, padded.reshape(-1), height, width, offsets, self.size, is_used, kind, table, sums
        run_slabs(_sum_cells, cells[0] * cells[1], *arguments)
        for axis in np.flatnonzero(np.array(fixed.shape) > 1).tolist():
            sums = _to_nodes(sums, axis)
        sums *= np.float32(1 / self.window(fixed.shape).prod())
        return sums

    def window(self, shape: tuple[int, ...]) -> Array:
        """The voxels around a control point, along each axis."""
        return np.where(np.array(shape) > 1, 2 * self.size, 1)

    def unshifted(self) -> "Cells":
        return Cells(self.size, np.zeros((1, 3), np.int64), np.zeros(3, np.int64))


@dataclass(frozen=True, eq=False)
class Patches(Cells):
    """In place of cells, regions of any shape with no shifts: `owners` holds the region of each voxel."""

    owners: Array
    count: int
    usual_voxels: float

    @staticmethod
    def of(owners: Array, count: int, usual_voxels: float) -> "Patches":
        still = np.zeros((1, 3), np.int64)
        return Patches(still[0] + 1, still, still[0], owners, count, usual_voxels)

    def means(self, fixed: Array, padded: Array, weight: Array, kind: int = SQUARED, table: Array = _NO_TABLE) -> Array:
        """The cost (regions, 1) of each region, over the usual number of voxels in one."""
        sums = np.zeros(self.count, np.float32)
        _sum_patches(fixed.ravel(), weight.ravel(), padded.ravel(), self.owners.ravel(), kind, table, sums)
        return np.asarray(sums[:, None] / np.float32(self.usual_voxels))

    def unshifted(self) -> "Cells":
        return self


def _to_nodes(sums: Array, axis: int) -> Array:
    nodes = np.empty(np.add(sums.shape, np.arange(4) == axis), np.float32)
    source, target = np.moveaxis(sums, axis, 0), np.moveaxis(nodes, axis, 0)
    target[0], target[-1] = source[0], source[-1]
    np.add(source[:-1], source[1:], out=target[1:-1])
    return nodes


@intrinsic
def _count_bits(typing_context: Any, word: Any) -> Any:
    from numba import types

    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@by_type
def _voxel_cost(fixed: Any, moving: Any, kind: Any, table: Any) -> Any:
    from numba import types

    def differing_bits(fixed: Any, moving: Any, kind: Any, table: Any) -> Any:
        return np.float32(np.int32(_count_bits(fixed ^ moving)))

    def looked_up(fixed: Any, moving: Any, kind: Any, table: Any) -> Any:
        return table[fixed, moving]

    def compared(fixed: Any, moving: Any, kind: Any, table: Any) -> Any:
        return _compare(fixed, moving, kind)

    return {types.uint64: differing_bits, types.uint8: looked_up}.get(fixed, compared)


@helper
def _compare(fixed: np.float32, moving: np.float32, kind: int) -> np.float32:
    gap = abs(fixed - moving)
    return gap if kind == ABSOLUTE else gap * gap if kind == SQUARED else fixed * moving


@kernel
def _sum_cells(
    start: int, stop: int, fixed: Array, weight: Array, moving: Array, height: int, width: int, offsets: Array,
    size: Array, is_used: Array, kind: int, table: Array, sums: Array,
) -> None:  # fmt: skip
    _, rows, columns, _ = sums.shape
    depth, tall, long = size[0], size[1], size[2]
    run = (tall - 1) * width + columns * long
    total, line = np.zeros(run, np.float32), np.empty(columns * long, np.float32)
    for job in range(start, stop):
        i, j = divmod(job, rows)
        first = j * tall * width
        if not is_used[i, j]:
            continue
        for label in range(len(offsets)):
            for x in range(run):
                total[x] = 0
            for z in range(i * depth, (i + 1) * depth):
                here, share = fixed[z, first:], weight[z, first:]
                there = moving[z * height * width + first + offsets[label] :]
                for x in range(run):
                    total[x] += share[x] * _voxel_cost(here[x], there[x], kind, table)
            for x in range(len(line)):
                line[x] = total[x]
            for y in range(1, tall):
                row = total[y * width :]
                for x in range(len(line)):
                    line[x] += row[x]
            for k in range(columns):
                cell, at = np.float32(0), np.uint64(k * long)
                while at < np.uint64((k + 1) * long):
                    cell, at = cell + line[at], at + np.uint64(1)
                sums[i, j, k, label] = cell


@kernel
def _sum_patches(
    fixed: Array, weight: Array, moving: Array, owners: Array, kind: int, table: Array, sums: Array
) -> None:
    for n in range(len(fixed)):
        sums[np.uint64(owners[n])] += weight[n] * _voxel_cost(fixed[n], moving[n], kind, table)
