"""Jacobian determinants of a B-spline at the voxels of a grid parallel to its control points."""

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.image.separable import Band
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms.bspline_basis import basis

LEAST_DETERMINANT = 0.03
"""The margin above zero covers the places between the points that are checked."""


class Lattice:
    """Evaluates determinants at the voxels of a grid parallel to the control points.

    With `differences`, derivatives are central differences between those voxels, as they are for anyone who
    differentiates a saved field. Across thick slices these can fold although the spline does not.
    """

    def __init__(self, nodes: Grid, grid: Grid, differences: bool) -> None:
        positions = grid.positions_in(nodes)
        assert positions is not None
        self.shape = grid.shape
        firsts, weights, nearest = [], [], []
        for along, count, spacing_mm in zip(positions, nodes.shape, nodes.spacing_mm, strict=True):
            value = basis(along, count)
            if differences and len(along) > 1:
                slope = np.gradient(value, (along[1] - along[0]) * spacing_mm, axis=0)
            else:
                slope = basis(along, count, derivative=True) / spacing_mm
            band = Band.of(np.abs(value) + np.abs(slope))
            columns = band.first[:, None] + np.arange(band.weights.shape[1])
            firsts.append(band.first)
            weights.append(np.array([np.take_along_axis(m, columns, 1) for m in (value, slope)], np.float32))
            nearest.append(np.clip(np.rint(along), 0, count - 1).astype(np.uint32))
        self._tables = tuple(firsts), tuple(weights), tuple(nearest)
        self.reach = [table.shape[2] // 2 + 1 for table in weights]

    def check(self, coefficients: Array, wanted: Array, folded: Array, out: Array | None = None) -> None:
        """Looks near the `wanted` control points, and marks in `folded` those near too small a determinant."""
        out = np.empty((0, 0, 0), np.float32) if out is None else out
        run_slabs(_determinants, self.shape[0], coefficients, *self._tables, wanted, wanted.any(2), folded, out)


def determinants(coefficients: Array, nodes: Grid, grid: Grid) -> Array:
    """The Jacobian determinant at each voxel of a grid parallel to the control points."""
    result, everywhere = np.empty(grid.shape, np.float32), np.ones(nodes.shape, bool)
    Lattice(nodes, grid, False).check(coefficients, everywhere, everywhere.copy(), result)
    return result


@helper
def _mix(rows: Array, first: int, weights: Array, total: Array) -> None:
    for x in range(len(total)):
        total[x] = 0
    for tap in range(len(weights)):
        row, weight = rows[first + tap], weights[tap]
        for x in range(len(total)):
            total[x] += weight * row[x]


@kernel
def _determinants(
    start: int, stop: int, coefficients: Array, first: tuple[Array, ...], weights: tuple[Array, ...],
    nearest: tuple[Array, ...], wanted: Array, wanted_rows: Array, folded: Array, out: Array,
) -> None:  # fmt: skip
    _, depth, height, width = coefficients.shape
    stacks, planes = coefficients.reshape(3, depth, -1), np.empty((2, 3, height * width), np.float32)
    sheets, rows = planes.reshape(2, 3, height, width), np.empty((3, 3, width), np.float32)
    first_x, weights_x, nearest_x = first[2], weights[2], nearest[2]
    for z in range(start, stop):
        is_wanted = False
        for y in range(height):
            is_wanted |= wanted_rows[nearest[0][z], y]
        for part in range(6 * is_wanted):
            order, component = divmod(part, 3)
            _mix(stacks[component], first[0][z], weights[0][order, z], planes[order, component])
        for y in range(len(first[1])):
            wanted_row, folded_row = wanted[nearest[0][z], nearest[1][y]], folded[nearest[0][z], nearest[1][y]]
            if not wanted_rows[nearest[0][z], nearest[1][y]]:
                continue
            for part in range(9):
                by, component = divmod(part, 3)
                _mix(sheets[int(by == 0), component], first[1][y], weights[1][int(by == 1), y], rows[component, by])
            for x in range(len(first_x)):
                if not wanted_row[nearest_x[x]]:
                    continue
                zz = yy = xx = np.float32(1)
                zy = zx = yz = yx = xz = xy = np.float32(0)
                tap, node = np.uint64(0), np.uint64(first_x[x])
                while tap < np.uint64(weights_x.shape[2]):
                    w, d = weights_x[0, x, tap], weights_x[1, x, tap]
                    zz, zy, zx = zz + w * rows[0, 0, node], zy + w * rows[0, 1, node], zx + d * rows[0, 2, node]
                    yz, yy, yx = yz + w * rows[1, 0, node], yy + w * rows[1, 1, node], yx + d * rows[1, 2, node]
                    xz, xy, xx = xz + w * rows[2, 0, node], xy + w * rows[2, 1, node], xx + d * rows[2, 2, node]
                    tap, node = tap + np.uint64(1), node + np.uint64(1)
                value = zz * (yy * xx - yx * xy) - zy * (yz * xx - yx * xz) + zx * (yz * xy - yy * xz)
                if value < LEAST_DETERMINANT:
                    folded_row[nearest_x[x]] = True
                if out.size:
                    out[z, y, x] = value
