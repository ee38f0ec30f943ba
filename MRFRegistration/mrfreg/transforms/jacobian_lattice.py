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


@helper
def _along_x(sheets: Array, row: int, first: Array, weights: Array, spread: Array) -> None:
    """Fills one row of control points in `spread` (component, derivative, row, x), at the voxels' x."""
    for component in range(3):
        values, slopes = sheets[0, component, row], sheets[1, component, row]
        for x in range(len(first)):
            by_z = level = by_x = np.float32(0)
            tap, node = np.uint64(0), np.uint64(first[x])
            while tap < np.uint64(weights.shape[2]):
                by_z, level = by_z + weights[0, x, tap] * slopes[node], level + weights[0, x, tap] * values[node]
                by_x += weights[1, x, tap] * values[node]
                tap, node = tap + np.uint64(1), node + np.uint64(1)
            spread[component, 0, row, x], spread[component, 1, row, x], spread[component, 2, row, x] = by_z, level, by_x


@kernel
def _determinants(
    start: int, stop: int, coefficients: Array, first: tuple[Array, ...], weights: tuple[Array, ...],
    nearest: tuple[Array, ...], wanted: Array, wanted_rows: Array, folded: Array, out: Array,
) -> None:  # fmt: skip
    """Only the pass along x does not vectorise, so it comes before the pass along y, while the rows are few."""
    (_, depth, height, width), count = coefficients.shape, len(first[2])
    stacks, planes = coefficients.reshape(3, depth, -1), np.empty((2, 3, height * width), np.float32)
    sheets, spread = planes.reshape(2, 3, height, width), np.empty((3, 3, height, count), np.float32)
    rows, values, nearest_x = np.empty((3, 3, count), np.float32), np.empty(count, np.float32), nearest[2]
    for z in range(start, stop):
        is_wanted, is_spread = False, np.zeros(height, np.uint8)
        for y in range(height):
            is_wanted |= wanted_rows[nearest[0][z], y]
        for part in range(6 * is_wanted):
            order, component = divmod(part, 3)
            _mix(stacks[component], first[0][z], weights[0][order, z], planes[order, component])
        for y in range(len(first[1])):
            if not wanted_rows[nearest[0][z], nearest[1][y]]:
                continue
            for row in range(first[1][y], first[1][y] + weights[1].shape[2]):
                if not is_spread[row]:
                    _along_x(sheets, row, first[2], weights[2], spread)
                    is_spread[row] = 1
            for part in range(9):
                by, component = divmod(part, 3)
                _mix(spread[component, by], first[1][y], weights[1][int(by == 1), y], rows[component, by])
            folds, line = 0, out[z, y] if out.size else values
            for x in range(count):
                zz, zy, zx = np.float32(1) + rows[0, 0, x], rows[0, 1, x], rows[0, 2, x]
                yz, yy, yx = rows[1, 0, x], np.float32(1) + rows[1, 1, x], rows[1, 2, x]
                xz, xy, xx = rows[2, 0, x], rows[2, 1, x], np.float32(1) + rows[2, 2, x]
                line[x] = zz * (yy * xx - yx * xy) - zy * (yz * xx - yx * xz) + zx * (yz * xy - yy * xz)
                folds += line[x] < LEAST_DETERMINANT
            for x in range(count if folds else 0):
                if line[x] < LEAST_DETERMINANT and wanted[nearest[0][z], nearest[1][y], nearest_x[x]]:
                    folded[nearest[0][z], nearest[1][y], nearest_x[x]] = True
