"""Jacobian determinants of a spline, and the repair that keeps them positive."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.box import box_mean
from mrfreg.geometry.grid import Grid
from mrfreg.geometry.separable import Band
from mrfreg.geometry.spline import Spline, basis
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_parts
from mrfreg.turns import Turns

LEAST_DETERMINANT = 0.03
"""The margin above zero covers the places between the points that are checked."""


class _Lattice:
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
        run_parts(_determinants, self.shape[0], coefficients, *self._tables, wanted, wanted.any(2), folded, out)


def determinants(spline: Spline, grid: Grid) -> Array:
    """The Jacobian determinant at each voxel of a grid parallel to the control points."""
    result, everywhere = np.empty(grid.shape, np.float32), np.ones(spline.grid.shape, bool)
    _Lattice(spline.grid, grid, False).check(spline.coefficients, everywhere, everywhere.copy(), result)
    return result


def unfolded(spline: Spline, fixed: Grid) -> Spline:
    """Smooths the control points around every fold until none is left, in the spline or on the fixed voxels."""
    nodes = spline.grid
    per_cell = 2 if np.prod(nodes.shape) > 200_000 else 4
    finer = nodes.window(0, per_cell * (np.array(nodes.shape) - 1) + 1, 1 / per_cell)
    lattices = _Lattice(nodes, finer, False), _Lattice(nodes, fixed, True), _Lattice(nodes, fixed, False)
    reach = np.max([lattice.reach for lattice in lattices], 0)
    coefficients, wanted = spline.coefficients.copy(), np.ones(nodes.shape, bool)
    attempt = 0
    while True:
        folded = np.zeros(nodes.shape, bool)
        for lattice in lattices:
            lattice.check(coefficients, wanted, folded)
        if not folded.any():
            return Spline(nodes, coefficients)
        attempt += 1
        if attempt > 60:  # shrinking the whole deformation always ends the matter
            coefficients *= np.float32(0.9)
            wanted[:] = True
            continue
        radius = 1 + attempt // 6
        changing = _grown(folded, np.full(3, radius))
        _relax(coefficients, np.unravel_index(np.flatnonzero(changing), changing.shape))
        wanted = _grown(changing, reach)


def _grown(marked: Array, radii: Array) -> Array:
    return box_mean(marked.astype(np.float32), radii.tolist()) > 0


def _relax(coefficients: Array, nodes: tuple[Array, ...]) -> None:
    """Moves some control points most of the way to the mean of their neighbours."""
    around = np.zeros((3, len(nodes[0])), np.float32)
    axes = np.flatnonzero(np.array(coefficients.shape[1:]) > 1)
    for axis in axes:
        for side in (-1, 1):
            beside = list(nodes)
            beside[axis] = np.clip(nodes[axis] + side, 0, coefficients.shape[axis + 1] - 1)
            around += coefficients[:, beside[0], beside[1], beside[2]]
    z, y, x = nodes
    coefficients[:, z, y, x] = 0.3 * coefficients[:, z, y, x] + 0.7 * around / (2 * len(axes))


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
    turns: Turns, coefficients: Array, first: tuple[Array, ...], weights: tuple[Array, ...],
    nearest: tuple[Array, ...], wanted: Array, wanted_rows: Array, folded: Array, out: Array,
) -> None:  # fmt: skip
    _, depth, height, width = coefficients.shape
    stacks, planes = coefficients.reshape(3, depth, -1), np.empty((2, 3, height * width), np.float32)
    sheets, rows = planes.reshape(2, 3, height, width), np.empty((3, 3, width), np.float32)
    first_x, weights_x, nearest_x = first[2], weights[2], nearest[2]
    for z in turns:
        for part in range(6):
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
