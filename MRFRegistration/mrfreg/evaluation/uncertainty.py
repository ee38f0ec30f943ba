"""How far each place could lie from where a transform puts it, as far as the images can tell (thesis §4.3.1).

docs/checking.md has the calibration behind the constants, and what the figure cannot see.
"""

import numpy as np

from mrfreg.config.label_levels import label_levels, pattern
from mrfreg.config.settings import DeformableSettings, Settings
from mrfreg.image.grid import Grid, Image
from mrfreg.image.scan import Scan, blur_to_match
from mrfreg.mrf import marginals
from mrfreg.registration.deformable.labelling import LevelProblem
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

_STEPS, _SMOOTHNESS, _TEMPERATURE = 3, 0.1, 0.02
WEIGHTS = {"offset": 0.54, "spread": 0.24, "change": 0.39, "lever": 0.35, "voxel": 0.12}
_OF_REACH = 0.6
"""Where the scans cannot be compared, the figure is this share of the trial's typical label."""


def uncertainty(fixed: Scan, moving: Scan, transform: Transform, grid: Grid) -> Image:
    """In millimetres, on a grid in the fixed scan. The weighted parts add in squares."""
    pair, voxel_mm = _aligned(fixed, moving, transform)
    nodes, parts = _parts(pair, voxel_mm, transform)
    squares = sum(WEIGHTS[name] ** 2 * part for name, part in parts.items())
    labels = pattern("dense", _STEPS, nodes.non_singleton_axes)
    unknown = _OF_REACH * voxel_mm * float(np.sqrt((labels**2).sum(1).mean()))
    on_grid = resample(Image(np.sqrt(squares).astype(np.float32), nodes), Transform(), grid, outside=unknown).values
    assert pair.moving.present is not None
    shown = resample(Image(pair.moving.present.astype(np.float32), pair.moving.grid), Transform(), grid, outside=1.0)
    return Image(np.maximum(on_grid, np.float32(unknown) * (1 - shown.values)), grid)


def squared_parts(fixed: Scan, moving: Scan, transform: Transform) -> tuple[Grid, dict[str, Array]]:
    """Before their weights, which `benchmark uncertainty` fits."""
    return _parts(*_aligned(fixed, moving, transform), transform)


def _parts(pair: Pair, voxel_mm: float, transform: Transform) -> tuple[Grid, dict[str, Array]]:
    """The min-marginals of a trial labelling are offset where another shift fits better, and spread where many fit.

    The deformation changes across a control cell where organs slide, which a spline blurs. An error in rotation grows
    with the lever from the middle of the shared anatomy. And nothing is known to better than a share of a voxel.
    """
    grid_mm = 4 * voxel_mm
    trial = DeformableSettings("mind", _STEPS * voxel_mm, _STEPS, first_grid_mm=grid_mm, smoothness=_SMOOTHNESS)
    settings, nodes = Settings(grid_spacing_mm=grid_mm, deformable=trial), control_grid(pair.region, grid_mm)
    still, vectors = BSpline.zero(nodes), voxel_mm * pattern("dense", _STEPS, nodes.non_singleton_axes)
    energy = LevelProblem(pair, nodes, still, label_levels(settings)[0], settings).step(still, 1.0).energy
    shares = marginals.confidence(marginals.min_marginals(energy, sweeps=2), _TEMPERATURE)
    mean, covariance = marginals.covariance(shares, vectors)
    shared = min(pair.fixed.anatomy_points, pair.moving.anatomy_points, key=lambda points: len(points) or np.inf)
    levers = ((nodes.points() - shared.mean(0)) ** 2).sum(-1) / max(shared.var(0).sum(), voxel_mm**2)
    return nodes, {
        "offset": (mean**2).sum(1).reshape(nodes.shape),
        "spread": np.trace(covariance, axis1=1, axis2=2).reshape(nodes.shape),
        "change": _change(transform, nodes),
        "lever": voxel_mm**2 * levers,
        "voxel": np.full(nodes.shape, voxel_mm**2),
    }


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
