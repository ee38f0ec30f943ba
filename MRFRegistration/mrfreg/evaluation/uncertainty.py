"""How far each place could lie from where a transform puts it, as far as the images can tell (thesis §4.3.1).

docs/benchmark.md has the calibration behind the weights, and docs/checking.md what the figure cannot see.
"""

import numpy as np

from mrfreg.config.label_levels import label_levels, pattern
from mrfreg.config.settings import DeformableSettings, Settings
from mrfreg.evaluation import refits
from mrfreg.image.box_filter import box_mean
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Scan, blur_to_match
from mrfreg.mrf import marginals
from mrfreg.registration.deformable.labelling import LevelProblem
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

_GRID_VOXELS, _STEPS, _SMOOTHNESS, _TEMPERATURE = 4, 3, 0.1, 0.02
_NEIGHBOURS = 2
WEIGHTS = {"pose": 0.88, "refit": 1.02, "drift": 1.03, "change": 0.37}
_OF_SHIFT = 0.1
"""Is added to the lever, since an error of shift remains where an error of rotation vanishes."""
_OF_REACH = 0.6
"""Where the scans cannot be compared, the figure is this share of the trial's typical label."""


def uncertainty(fixed: Scan, moving: Scan, transform: Transform, grid: Grid) -> Image:
    """In millimetres, on a grid in the fixed scan. The misfit and the weighted parts add in squares."""
    pair, voxel_mm = _aligned(fixed, moving, transform)
    nodes, parts = _parts((fixed, moving), pair, voxel_mm, transform)
    squares = parts["misfit"] + sum(weight**2 * parts[name] for name, weight in WEIGHTS.items())
    labels = pattern("dense", _STEPS, nodes.non_singleton_axes)
    unknown = _OF_REACH * voxel_mm * float(np.sqrt((labels**2).sum(1).mean()))
    on_grid = resample(Image(np.sqrt(squares).astype(np.float32), nodes), Transform(), grid, outside=unknown).values
    assert pair.moving.present is not None
    shown = resample(Image(pair.moving.present.astype(np.float32), pair.moving.grid), Transform(), grid, outside=1.0)
    return Image(np.maximum(on_grid, np.float32(unknown) * (1 - shown.values)), grid)


def squared_parts(fixed: Scan, moving: Scan, transform: Transform) -> tuple[Grid, dict[str, Array]]:
    """Before their weights, which `benchmark uncertainty` fits."""
    return _parts((fixed, moving), *_aligned(fixed, moving, transform), transform)


def _parts(
    scans: tuple[Scan, Scan], pair: Pair, voxel_mm: float, transform: Transform
) -> tuple[Grid, dict[str, Array]]:
    """Squared millimetres at the nodes of a trial labelling.

    misfit: the trial's offset, as far as it exceeds a label's step. It is measured, and so has no weight to fit.
    drift: the offset that a node shares with its neighbours, in which noise cancels. After a linear result it shows
        anatomy that has bent, and is part of the misfit beyond half a step.
    pose, refit: an error grows with the lever from the middle of the shared anatomy, and is large where other measures
        would move the result. Both are noisy guesses at one error, so they count by their geometric mean.
    change: the deformation changes across a control cell where organs slide, which a spline blurs.
    """
    nodes = control_grid(pair.region, _GRID_VOXELS * voxel_mm)
    offsets, around = _trial_offsets(pair, nodes, voxel_mm), (_NEIGHBOURS * nodes.non_singleton_axes).tolist()
    drift_mm = np.linalg.norm([box_mean(component, around) for component in offsets], axis=0)
    levers = _OF_SHIFT + _levers(pair, nodes, voxel_mm)
    parts: dict[str, Array] = dict.fromkeys(WEIGHTS, np.zeros(nodes.shape))
    parts["misfit"] = np.maximum(np.linalg.norm(offsets, axis=0) - voxel_mm, 0) ** 2
    if transform.deformation:
        parts["refit"] = voxel_mm * np.sqrt(levers * refits.deformation_moves(pair, voxel_mm, nodes))
        parts["drift"], parts["change"] = drift_mm**2, _change(transform, nodes)
    else:
        moves = refits.pose_moves(*mask_blank_background(*scans), transform.matrix, voxel_mm, nodes)
        parts["pose"] = voxel_mm * np.sqrt(levers * moves)
        parts["misfit"] += np.maximum(drift_mm - voxel_mm / 2, 0) ** 2
    return nodes, parts


def _levers(pair: Pair, nodes: Grid, voxel_mm: float) -> Array:
    """The squared distance from the middle of the anatomy that both scans show, in units of its mean there."""
    points = pair.fixed.anatomy_points
    assert pair.moving.present is not None
    index = np.rint(map_points(pair.moving.grid.inverse, points)).astype(int)
    is_shared = pair.moving.present[*np.clip(index, 0, np.array(pair.moving.grid.shape) - 1).T]
    shared = points[is_shared] if is_shared.any() else points
    return np.asarray(((nodes.points() - shared.mean(0)) ** 2).sum(-1) / max(shared.var(0).sum(), voxel_mm**2))


def _trial_offsets(pair: Pair, nodes: Grid, voxel_mm: float) -> Array:
    """The mean shift (3, z, y, x) of each node, weighted by its min-marginals."""
    grid_mm = _GRID_VOXELS * voxel_mm
    trial = DeformableSettings("mind", _STEPS * voxel_mm, _STEPS, first_grid_mm=grid_mm, smoothness=_SMOOTHNESS)
    settings, still = Settings(grid_spacing_mm=grid_mm, deformable=trial), BSpline.zero(nodes)
    energy = LevelProblem(pair, nodes, still, label_levels(settings)[0], settings).step(still, 1.0).energy
    shares = marginals.confidence(marginals.min_marginals(energy, sweeps=2), _TEMPERATURE)
    offsets = shares @ (voxel_mm * pattern("dense", _STEPS, nodes.non_singleton_axes))
    return np.ascontiguousarray(offsets.T.reshape(3, *nodes.shape), np.float32)


def _aligned(fixed: Scan, moving: Scan, transform: Transform) -> tuple[Pair, float]:
    """The moving scan is carried over first, so that labels are shifts from the transform, whatever its kind."""
    size_mm, wide = min(fixed.size_mm, moving.size_mm), fixed.grid.non_singleton_axes
    voxel_mm = float(max(np.clip(2.0, size_mm / 160, size_mm / 64), fixed.grid.spacing_mm[wide].min()))
    on_fixed, on_moving = blur_to_match(fixed.grid, moving.grid, transform.matrix)
    fixed_level, moving_level = fixed.level(voxel_mm / 1.5, on_fixed), moving.level(voxel_mm / 1.5, on_moving)
    values, usable = (
        resample(Image(array.astype(np.float32), moving_level.grid), transform, fixed_level.grid).values
        for array in (moving_level.values, moving_level.usable)
    )
    scans = Scan(fixed_level.grid, fixed_level.values, fixed_level.usable), Scan(fixed_level.grid, values, usable > 0.5)
    return Pair(*scans, np.eye(4)), voxel_mm


def _change(transform: Transform, nodes: Grid) -> Array:
    """The squared change of the deformation from one node to the next, summed over the axes."""
    field = Transform(deformation=transform.deformation).displacement(nodes)
    return np.asarray(
        sum((np.gradient(field, axis=axis) ** 2).sum(-1) for axis in np.flatnonzero(nodes.non_singleton_axes).tolist())
    )
