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
from mrfreg.runtime.arrays import Array, ramps
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.resample import resample, values_at
from mrfreg.transforms.transform import Transform

_GRID_VOXELS, _STEPS, _SMOOTHNESS, _TEMPERATURE = 4, 3, 0.1, 0.02
_NEIGHBOURS = 2
_CLEAR_GAIN = 0.2, 0.4
"""The share of the cost that an offset must save. Between kinds of scan a trial drifts where it saves less."""
WEIGHTS = {"pose": 0.65, "round trip": 0.66, "refit": 1.07, "drift": 1.39, "change": 0.74}
_OF_SHIFT = 0.1
"""Is added to the lever, since an error of shift remains where an error of rotation vanishes."""
_OF_REACH = 0.6
"""Where the scans cannot be compared, the figure is this share of the trial's typical label."""


def uncertainty(fixed: Scan, moving: Scan, transform: Transform, grid: Grid) -> Image:
    """In millimetres, on a grid in the fixed scan. The misfit and the weighted parts add in squares."""
    pair, voxel_mm = _aligned(fixed, moving, transform)
    lattice, parts = _parts((fixed, moving), pair, voxel_mm, transform)
    squares = parts["misfit"] + sum(weight**2 * parts[name] for name, weight in WEIGHTS.items())
    labels = pattern("dense", _STEPS, lattice.non_singleton_axes)
    unknown = _OF_REACH * voxel_mm * float(np.sqrt((labels**2).sum(1).mean()))
    on_grid = resample(Image(np.sqrt(squares).astype(np.float32), lattice), Transform(), grid, outside=unknown).values
    assert pair.moving.present is not None
    shown = resample(Image(pair.moving.present.astype(np.float32), pair.moving.grid), Transform(), grid, outside=1.0)
    return Image(np.maximum(on_grid, np.float32(unknown) * (1 - shown.values)), grid)


def squared_parts(fixed: Scan, moving: Scan, transform: Transform) -> tuple[Grid, dict[str, Array]]:
    """Before their weights, which `benchmark uncertainty` fits."""
    return _parts((fixed, moving), *_aligned(fixed, moving, transform), transform)


def _parts(
    scans: tuple[Scan, Scan], pair: Pair, voxel_mm: float, transform: Transform
) -> tuple[Grid, dict[str, Array]]:
    """Squared millimetres, on a grid twice as fine as a trial labelling's.

    misfit: the trial's offset, where that clearly matches better. After a linear result it also holds the round trip,
        which is then the bending of the anatomy. Both are measured, and so have no weight to fit.
    round trip: after a deformation, what a registration the other way round does not undo.
    drift: the offset that a node shares with its neighbours, in which noise cancels. It counts by its geometric mean
        with the round trip, since a trial can also drift where the result is right.
    pose, refit: an error grows with the lever from the middle of the shared anatomy, and is large where other measures
        would move the result. Both are noisy guesses at one error, so they count by their geometric mean.
    change: the deformation changes abruptly where organs slide, which a spline blurs. The trial's grid would miss it.
    """
    nodes, masked = control_grid(pair.region, _GRID_VOXELS * voxel_mm), mask_blank_background(*scans)
    (offsets, gains), shared = _trial(pair, nodes, voxel_mm), _shared_anatomy(pair)
    levers = _OF_SHIFT + ((nodes.points() - shared.mean(0)) ** 2).sum(-1) / max(shared.var(0).sum(), voxel_mm**2)
    round_trips = refits.round_trips(*masked, transform, nodes)
    parts: dict[str, Array] = dict.fromkeys(WEIGHTS, np.zeros(nodes.shape))
    parts["misfit"] = (offsets**2).sum(0) * ramps(gains, *_CLEAR_GAIN) ** 2
    if transform.deformation:
        parts["refit"] = voxel_mm * np.sqrt(levers * refits.deformation_moves(pair, voxel_mm, nodes))
        drifts = np.sum([_around(component, nodes, _NEIGHBOURS) ** 2 for component in offsets], 0)
        parts["drift"] = np.sqrt(_around(drifts, nodes, 1) * round_trips)
        parts["round trip"] = round_trips
    else:
        # Where the trial wanders all over, as between PET and MR, every measure is less sure of the pose.
        wander = np.nanmean(values_at(Image((offsets**2).sum(0), nodes), shared))
        moves = refits.pose_moves(*masked, transform.matrix, voxel_mm, nodes)
        parts["pose"] = (voxel_mm + wander / voxel_mm) * np.sqrt(levers * moves)
        parts["misfit"] += _bending(Image(round_trips, nodes), shared, voxel_mm)
    finer = nodes.window(0, 2 * np.array(nodes.shape) - 1, np.where(nodes.non_singleton_axes, 0.5, 1))
    for name, part in parts.items():
        parts[name] = resample(Image(part.astype(np.float32), nodes), Transform(), finer).values
    return finer, parts | {"change": _change(transform, finer)}


def _bending(round_trips: Image, anatomy: Array, voxel_mm: float) -> Array:
    """What a linear result's round trips show beyond noise.

    Between kinds of scan even a rigid head is bent by about a voxel, and in places by two. So they count as far as the
    typical one exceeds a voxel, or else as far as each exceeds two.
    """
    typical = max(float(np.nanmedian(values_at(round_trips, anatomy))), voxel_mm**2)
    squares = round_trips.values
    return np.asarray(np.maximum(squares * (1 - voxel_mm**2 / typical), squares - (2 * voxel_mm) ** 2))


def _shared_anatomy(pair: Pair) -> Array:
    """Points of the anatomy that both scans show."""
    points = pair.fixed.anatomy_points
    assert pair.moving.present is not None
    index = np.rint(map_points(pair.moving.grid.inverse, points)).astype(int)
    is_shared = pair.moving.present[*np.clip(index, 0, np.array(pair.moving.grid.shape) - 1).T]
    return np.asarray(points[is_shared]) if is_shared.any() else points


def _trial(pair: Pair, nodes: Grid, voxel_mm: float) -> tuple[Array, Array]:
    """The mean shift (3, z, y, x) of each node by its min-marginals, and the share of the cost nearby that it saves."""
    grid_mm = _GRID_VOXELS * voxel_mm
    trial = DeformableSettings("mind", _STEPS * voxel_mm, _STEPS, first_grid_mm=grid_mm, smoothness=_SMOOTHNESS)
    settings, still = Settings(grid_spacing_mm=grid_mm, deformable=trial), BSpline.zero(nodes)
    step = LevelProblem(pair, nodes, still, label_levels(settings)[0], settings).step(still, 1.0)
    shares = marginals.confidence(marginals.min_marginals(step.energy, sweeps=2), _TEMPERATURE)
    offsets = shares @ (voxel_mm * pattern("dense", _STEPS, nodes.non_singleton_axes))
    costs = step.energy.unary[:, step.stay[0]], np.einsum("nl,nl->n", shares, step.energy.unary)
    before, after = (_around(cost, nodes, 1) for cost in costs)
    return offsets.T.reshape(3, *nodes.shape), (before - after) / np.maximum(before, 1e-6)


def _around(values: Array, nodes: Grid, radius: int) -> Array:
    """The mean over each node's neighbourhood."""
    on_nodes = np.ascontiguousarray(values.reshape(nodes.shape), np.float32)
    return box_mean(on_nodes, (radius * nodes.non_singleton_axes).tolist())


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
