"""Gradient descent on the control points, which finds the detail that lies between labels (thesis §3.6.4).

The settings and the manual call this step the polish.
"""

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.image.grid import Grid
from mrfreg.image.separable import Separable, gaussian_matrix
from mrfreg.measures import measure_named
from mrfreg.registration.deformable import changed_tissue
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.regularizers import jacobian, membrane
from mrfreg.regularizers.bending import Bending
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.bspline_warp import BSplineWarp

_FOLD_WEIGHT = 1.5
_MOMENTUM = 0.8
_FAINT = 0.005
_DAMPING = 4.0


def refine(
    pair: Pair, spline: BSpline | None, settings: Settings, progress: Progress, artefacts: float = 0.0,
    is_far: bool = False,
) -> BSpline | None:  # fmt: skip
    """`artefacts`, from 0 to 1, is how far the last level leaves out the detail that only one scan has.

    Where the motion `is_far`, the coarser levels take twice the steps, or they would stop short. A second descent would
    go as far, but its fresh long steps would let the least change to an input grow.
    """
    polish = settings.polish
    finest_mm = _finest_mm(pair.fixed.grid, polish.per_slice)
    work = np.cumsum([0] + [(1.5 / 8) ** coarser for coarser in reversed(range(polish.levels))])
    for number, coarser in enumerate(reversed(range(polish.levels))):
        nodes = control_grid(pair.region, np.maximum(settings.grid_spacing_mm * 2**coarser, finest_mm))
        spline = spline.refitted(nodes) if spline else BSpline.zero(nodes)
        voxel_mm = polish.voxel_mm * 2**coarser
        part = progress.level(number, polish.levels, work[number] / work[-1], work[number + 1] / work[-1])
        if artefacts and not coarser:
            changes = changed_tissue.one_sided_detail(Comparison.of(pair, spline, voxel_mm), artefacts)
            pair = changed_tissue.holding(pair, changes, voxel_mm)
        objective = _Objective(pair, spline, voxel_mm, settings)
        iterations = round(polish.iterations * 1.5**coarser) * (2 if is_far and coarser else 1)
        spline = _descend(objective, spline, voxel_mm, polish.step_voxels * voxel_mm, iterations, part)
    return spline


def _finest_mm(fixed: Grid, per_slice: int) -> Array:
    """Only across thick slices is anything gained by looking between the fixed scan's voxels."""
    spacing_mm = fixed.spacing_mm
    return np.asarray(
        spacing_mm / np.where(spacing_mm > 1.5 * spacing_mm[fixed.non_singleton_axes].min(), per_slice, 1)
    )


def _blur(nodes: Grid, sigma: float) -> Separable:
    """A blurred gradient still leads downhill, and moves a whole region before its detail meets a false match."""
    sigmas = sigma * nodes.spacing_mm[nodes.non_singleton_axes].min() / nodes.spacing_mm
    matrices = [
        gaussian_matrix(np.arange(count), count, one) if sigma and count > 1 else None
        for count, one in zip(nodes.shape, sigmas, strict=True)
    ]
    return Separable(matrices, reuse=True)


class _Objective:
    """The measures averaged over each control cell, plus the penalties, summed over the control points."""

    def __init__(self, pair: Pair, spline: BSpline, voxel_mm: float, settings: Settings) -> None:
        polish = settings.polish
        grid = pair.region.respaced(np.maximum(voxel_mm, _finest_mm(pair.fixed.grid, polish.per_slice)))
        fixed, moving = pair.levels(grid, voxel_mm)
        usable = pair.overlap(fixed, moving, spline)
        self._measures = [
            (measure_named(name)(fixed, usable, polish.window_voxels, noise), weight)
            for name, weight, noise in polish.measures
        ]
        self._cell_voxels = float(np.prod((spline.grid.spacing_mm / grid.spacing_mm)[grid.non_singleton_axes]))
        self._warp = BSplineWarp(
            pair.puller(moving, grid), spline.bases(grid), self._measures[0][1] / self._cell_voxels
        )
        start = self._warp(spline.coefficients)
        for measure, _ in self._measures:
            measure.adapt(start)
        self._local, self._bodies = pair.stiffness_at(spline.grid), pair.tissue.bodies(spline.grid, pair.matrix)
        bending = settings.stiffness * polish.bending_mm**2
        self._bending = Bending(spline.grid.shape, spline.grid.spacing_mm, bending, self._local) if bending else None
        of_bending = float(polish.bending_mm / spline.grid.spacing_mm[grid.non_singleton_axes].mean()) ** 2
        self._guides = pair.guides(
            spline.grid,
            spline,
            settings.point_weight,
            settings.stiffness * (polish.smoothness + of_bending + polish.incompressibility / 4),
        )
        self._blurred = _blur(spline.grid, polish.force_blur)
        self._settings, self._spacing_mm, self._flat = settings, spline.grid.spacing_mm, ~spline.grid.non_singleton_axes

    def __call__(self, spline: BSpline) -> tuple[float, Array]:
        """The objective, and its gradient once blurred."""
        polish, stiffness, warped = self._settings.polish, self._settings.stiffness, self._warp(spline.coefficients)
        (first, scale), *others = self._measures
        cost, derivative = first.slope(warped)
        cost += sum(measure.add_slope(warped, weight / scale, derivative) for measure, weight in others)
        cost, gradient = scale * cost / self._cell_voxels, self._warp.back(derivative)
        state = spline.coefficients, self._spacing_mm
        cost += membrane.add_gradient(*state, stiffness * polish.smoothness, polish.sliding, gradient, self._local)
        cost += jacobian.add_gradient(*state, _FOLD_WEIGHT, stiffness * polish.incompressibility, gradient)
        cost += self._bending.add_gradient(spline.coefficients, gradient) if self._bending else 0.0
        gradient = self._blurred(gradient)  # the user's guides meet no false match, and so pull where they are
        cost += sum(guide.add_gradient(spline, gradient) for guide in self._guides)
        if self._bodies:
            self._bodies.share(gradient)
        gradient[self._flat] = 0
        return cost, gradient

    def straighten(self, spline: BSpline) -> None:
        if self._bodies:
            self._bodies.straighten(spline)


def _descend(
    objective: _Objective, start: BSpline, voxel_mm: float, step_mm: float, iterations: int, progress: Progress
) -> BSpline:
    """Adam's steps can overshoot, so what is reported and returned is the best of them, or the start."""
    spline, cheapest = (BSpline(start.grid, start.coefficients.copy()) for _ in range(2))
    shape, least_cost = (3, start.grid.shape[0], -1), np.inf
    moments = np.zeros((2, *start.coefficients.shape), np.float32)
    for done in range(iterations + 1):
        objective.straighten(spline)  # the start too, or a bent body might pass for the best
        cost, gradient = objective(spline)
        before = spline
        if cost < least_cost:  # the next step is written over the former best, which spares a copy
            least_cost, cheapest, spline = cost, spline, cheapest
        progress.report(done / iterations, cheapest, 3 * least_cost / gradient.size)
        if done < iterations:
            rates = step_mm * min(1, 2 * (1 - done / iterations)), _FAINT / voxel_mm
            planes = [array.reshape(shape) for array in (before.coefficients, spline.coefficients, gradient, *moments)]
            run_slabs(_adam, shape[1], *planes, *map(np.float32, rates), least=1 + 30_000 // planes[0].shape[2])
    return cheapest


@kernel
def _adam(
    start: int, stop: int, before: Array, after: Array, gradient: Array, mean: Array, square: Array, step: np.float32,
    floor: np.float32,
) -> None:  # fmt: skip
    """One step of Adamax (Kingma and Ba 2015). A gradient under `floor` moves its control point less than a full step.

    The largest gradient is never forgotten, and every swing of the gradient adds to it. A control point on a steady
    slope thus keeps its pace, while one that oscillates settles. Otherwise the least change to an input would grow.
    The mean's bias is left in for the same reason: the first steps, which know only a gradient's sign, are short.
    """
    moved = np.empty(before.shape[2], np.float32)  # `after` may be `before`, and a loop over both would not vectorise
    for z in range(start, stop):
        for axis in range(len(before)):
            slopes, means, squares = gradient[axis, z], mean[axis, z], square[axis, z]
            for n in range(len(moved)):
                means[n] += np.float32(1 - _MOMENTUM) * (slopes[n] - means[n])
                surprise = slopes[n] - means[n]
                squares[n] = max(squares[n] + np.float32(_DAMPING) * surprise * surprise, slopes[n] * slopes[n])
                moved[n] = before[axis, z, n] - step * means[n] / (np.sqrt(squares[n]) + floor)
            for n in range(len(moved)):
                after[axis, z, n] = moved[n]
