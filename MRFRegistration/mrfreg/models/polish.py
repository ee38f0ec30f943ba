"""Gradient descent on the control points, which finds the detail that lies between labels (thesis §3.6.4)."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.grid import Grid
from mrfreg.geometry.spline import Spline, control_grid
from mrfreg.geometry.spline_warp import SplineWarp
from mrfreg.jit import kernel
from mrfreg.measures import measure_named
from mrfreg.models.pair import Pair
from mrfreg.parallel import run_parts
from mrfreg.progress import Progress
from mrfreg.regularizers import bending, jacobian, membrane
from mrfreg.settings import Settings
from mrfreg.turns import Turns

_FOLD_WEIGHT = 1.5
_MOMENTUM, _MEMORY = 0.8, 0.99
_FAINT = 1e-4


def polish(pair: Pair, spline: Spline | None, settings: Settings, progress: Progress) -> Spline | None:
    own = settings.polish
    finest_mm = _finest_mm(pair.fixed.grid, own.per_slice)
    work = np.cumsum([0] + [(1.5 / 8) ** coarser for coarser in reversed(range(own.levels))])
    for number, coarser in enumerate(reversed(range(own.levels))):
        nodes = control_grid(pair.region, np.maximum(settings.grid_spacing_mm * 2**coarser, finest_mm))
        spline = spline.refitted(nodes) if spline else Spline.zero(nodes)
        voxel_mm = own.voxel_mm * 2**coarser
        part = progress.level(number, own.levels, work[number] / work[-1], work[number + 1] / work[-1])
        objective = _Objective(pair, spline, voxel_mm, settings)
        spline = _descend(
            objective, spline, voxel_mm, own.step_voxels * voxel_mm, round(own.iterations * 1.5**coarser), part
        )
    return spline


def _finest_mm(fixed: Grid, per_slice: int) -> Array:
    """Only across thick slices is anything gained by looking between the fixed scan's voxels."""
    spacing_mm = fixed.spacing_mm
    return np.asarray(spacing_mm / np.where(spacing_mm > 1.5 * spacing_mm[fixed.wide].min(), per_slice, 1))


class _Objective:
    """The measures averaged over each control cell, plus the penalties, summed over the control points."""

    def __init__(self, pair: Pair, spline: Spline, voxel_mm: float, settings: Settings) -> None:
        own = settings.polish
        grid = pair.region.respaced(np.maximum(voxel_mm, _finest_mm(pair.fixed.grid, own.per_slice)))
        fixed, moving = pair.levels(grid, voxel_mm)
        level = fixed, pair.overlap(fixed, moving, spline), own.window_voxels, own.noise
        self._measure = measure_named(own.first_measure)(*level)
        self._second = None
        if own.second_measure != "none":
            self._second = measure_named(own.second_measure)(*level)
        self._cell_voxels = float(np.prod((spline.grid.spacing_mm / grid.spacing_mm)[grid.wide]))
        self._warp = SplineWarp(pair.puller(moving, grid), spline.bases(grid), 1 / self._cell_voxels)
        self._local, self._bodies = pair.tissue.stiffness_at(spline.grid), pair.tissue.bodies(spline.grid, pair.matrix)
        of_bending = float(own.bending_mm / spline.grid.spacing_mm[grid.wide].mean()) ** 2
        self._springs = pair.springs(
            spline.grid, settings.point_weight, settings.stiffness * (own.smoothness + of_bending)
        )
        self._settings, self._spacing_mm, self._flat = settings, spline.grid.spacing_mm, ~spline.grid.wide

    def __call__(self, spline: Spline) -> tuple[float, Array]:
        """The objective and its gradient."""
        own, stiffness, warped = self._settings.polish, self._settings.stiffness, self._warp(spline.coefficients)
        cost, derivative = self._measure.slope(warped)
        if self._second:
            cost += self._second.add_slope(warped, own.second_weight, derivative)
        cost, gradient = cost / self._cell_voxels, self._warp.back(derivative)
        state = spline.coefficients, self._spacing_mm
        cost += membrane.add_gradient(*state, stiffness * own.smoothness, own.sliding, gradient, self._local)
        cost += jacobian.add_gradient(*state, _FOLD_WEIGHT, stiffness * own.incompressibility, gradient)
        if own.bending_mm:
            cost += bending.add_gradient(*state, stiffness * own.bending_mm**2, gradient, self._local)
        if self._springs:
            cost += self._springs.add_gradient(spline, gradient)
        if self._bodies:
            self._bodies.share(gradient)
        gradient[self._flat] = 0
        return cost, gradient

    def straighten(self, spline: Spline) -> None:
        if self._bodies:
            self._bodies.straighten(spline)


def _descend(
    objective: _Objective, start: Spline, voxel_mm: float, step_mm: float, iterations: int, progress: Progress
) -> Spline:
    """Adam's steps can overshoot, so what is reported and returned is the best of them, or the start."""
    spline, best = (Spline(start.grid, start.coefficients.copy()) for _ in range(2))
    shape, least_cost = (3, start.grid.shape[0], -1), np.inf
    moments = np.zeros((2, *start.coefficients.shape), np.float32)
    for done in range(iterations + 1):
        objective.straighten(spline)  # the start too, or a bent body might pass for the best
        cost, gradient = objective(spline)
        before = spline
        if cost < least_cost:  # the next step is written over the former best, which spares a copy
            least_cost, best, spline = cost, spline, best
        progress.report(done / iterations, best, 3 * least_cost / gradient.size)
        if done < iterations:
            length_mm = step_mm * min(1, 2 * (1 - done / iterations))
            rates = length_mm / (1 - _MOMENTUM ** (done + 1)), 1 / (1 - _MEMORY ** (done + 1)), _FAINT / voxel_mm
            planes = [array.reshape(shape) for array in (before.coefficients, spline.coefficients, gradient, *moments)]
            run_parts(_adam, shape[1], *planes, *map(np.float32, rates), least=1 + 30_000 // planes[0].shape[2])
    return best


@kernel
def _adam(
    turns: Turns, before: Array, after: Array, gradient: Array, mean: Array, square: Array, step: np.float32,
    unbias: np.float32, floor: np.float32,
) -> None:  # fmt: skip
    """One step of Adam (Kingma and Ba 2015). A gradient under `floor` moves its control point less than a full step."""
    moved = np.empty(before.shape[2], np.float32)  # `after` may be `before`, and a loop over both would not vectorise
    for z in turns:
        for axis in range(len(before)):
            slopes, means, squares = gradient[axis, z], mean[axis, z], square[axis, z]
            for n in range(len(moved)):
                means[n] += np.float32(1 - _MOMENTUM) * (slopes[n] - means[n])
                squares[n] += np.float32(1 - _MEMORY) * (slopes[n] * slopes[n] - squares[n])
                moved[n] = before[axis, z, n] - step * means[n] / (np.sqrt(squares[n] * unbias) + floor)
            for n in range(len(moved)):
                after[axis, z, n] = moved[n]
