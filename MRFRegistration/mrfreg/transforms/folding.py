"""The repair that keeps a B-spline's Jacobian determinant positive."""

import numpy as np

from mrfreg.image.box_filter import grown
from mrfreg.image.grid import Grid
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.jacobian_lattice import LEAST_DETERMINANT, Lattice


def finished(spline: BSpline, fixed: Grid) -> BSpline:
    """Fit to be a result: it fades out beyond its grid, and folds nowhere."""
    return unfolded(spline.faded(), fixed)


def unfolded(spline: BSpline, fixed: Grid) -> BSpline:
    """Smooths the control points around every fold until none is left, in the spline or on the fixed voxels."""
    nodes = spline.grid
    per_cell = 2 if np.prod(nodes.shape) > 200_000 else 4
    finer = nodes.window(0, per_cell * (np.array(nodes.shape) - 1) + 1, 1 / per_cell)
    lattices = Lattice(nodes, finer, False), Lattice(nodes, fixed, True), Lattice(nodes, fixed, False)
    reach = np.max([lattice.reach for lattice in lattices], 0)
    coefficients, wanted = spline.coefficients.copy(), grown(_steep(spline), reach + 1)
    attempt = 0
    while True:
        folded = np.zeros(nodes.shape, bool)
        for lattice in lattices:
            lattice.check(coefficients, wanted, folded)
        if not folded.any():
            return BSpline(nodes, coefficients)
        attempt += 1
        if attempt > 60:  # shrinking the whole deformation towards zero must end it
            coefficients *= np.float32(0.9)
            wanted[:] = True
            continue
        radius = 1 + attempt // 6
        changing = grown(folded, np.full(3, radius))
        _relax(coefficients, np.unravel_index(np.flatnonzero(changing), changing.shape))
        wanted = grown(changing, reach)


def _steep(spline: BSpline) -> Array:
    """The control points near which it could fold.

    The spline's derivative along an axis is a weighted mean of the differences between control points. If all three
    are shorter than s, the determinant is at least (1 - √3 s)³.
    """
    steep, most = np.zeros(spline.grid.shape, bool), (1 - LEAST_DETERMINANT ** (1 / 3)) / np.sqrt(3)
    for axis, spacing_mm in enumerate(spline.grid.spacing_mm):
        steps = np.diff(spline.coefficients, axis=axis + 1)
        steep[tuple(map(slice, steps.shape[1:]))] |= np.einsum("i...,i...", steps, steps) > (most * spacing_mm) ** 2
    return steep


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
