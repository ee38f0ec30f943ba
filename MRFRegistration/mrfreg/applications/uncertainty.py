"""How far each place could lie from where a transform puts it, as far as the images can tell (thesis §4.3.1).

docs/checking.md has the calibration behind the constants, and what the figure cannot see.
"""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.grid import Grid, Image
from mrfreg.geometry.resample import resample
from mrfreg.geometry.scan import Scan, blur_to_match
from mrfreg.geometry.spline import Spline, control_grid
from mrfreg.geometry.transform import Transform
from mrfreg.models.ffd import LevelProblem
from mrfreg.models.labels import label_levels, pattern
from mrfreg.models.pair import Pair
from mrfreg.mrf import marginals
from mrfreg.settings import DeformableSettings, Settings

_STEPS, _SMOOTHNESS, _TEMPERATURE = 3, 0.03, 0.02
_OF_SPREAD, _OF_CHANGE, _OF_VOXEL = 0.6, 0.4, 0.25


def uncertainty(fixed: Scan, moving: Scan, transform: Transform, grid: Grid) -> Image:
    """In millimetres, on a grid in the fixed scan. Three parts add in squares.

    The spread of the min-marginals about the transform is large where other shifts fit as well, or better.
    The deformation's change across a control cell is large where organs slide, which a spline blurs.
    And nothing is known to better than a share of a voxel.
    """
    size_mm, wide = min(fixed.size_mm, moving.size_mm), fixed.grid.wide
    voxel_mm = float(max(np.clip(2.0, size_mm / 160, size_mm / 64), fixed.grid.spacing_mm[wide].min()))
    pair, grid_mm = _aligned(fixed, moving, transform, voxel_mm), 4 * voxel_mm
    trial = DeformableSettings("mind", _STEPS * voxel_mm, _STEPS, first_grid_mm=grid_mm, smoothness=_SMOOTHNESS)
    settings, nodes = Settings(grid_spacing_mm=grid_mm, deformable=trial), control_grid(pair.region, grid_mm)
    still, vectors = Spline.zero(nodes), voxel_mm * pattern("dense", _STEPS, wide)
    energy = LevelProblem(pair, nodes, still, label_levels(settings)[0], settings).step(still, 1.0).energy
    shares = marginals.confidence(marginals.min_marginals(energy, sweeps=2), _TEMPERATURE)
    mean, covariance = marginals.covariance(shares, vectors)
    spread = (np.trace(covariance, axis1=1, axis2=2) + (mean**2).sum(1)).reshape(nodes.shape)
    squares = _OF_SPREAD**2 * spread + _OF_CHANGE**2 * _change(transform, nodes) + (_OF_VOXEL * voxel_mm) ** 2

    unknown = _OF_SPREAD * float(np.sqrt((vectors**2).sum(1).mean()))
    found = resample(Image(np.sqrt(squares).astype(np.float32), nodes), Transform(), grid, outside=unknown).values
    assert pair.moving.present is not None
    shown = resample(Image(pair.moving.present.astype(np.float32), pair.moving.grid), Transform(), grid, outside=1.0)
    return Image(np.maximum(found, np.float32(unknown) * (1 - shown.values)), grid)


def _aligned(fixed: Scan, moving: Scan, transform: Transform, voxel_mm: float) -> Pair:
    """The moving scan is carried over first, so that labels are shifts from the transform, whatever its kind."""
    on_fixed, on_moving = blur_to_match(fixed.grid, moving.grid, transform.matrix)
    own, other = fixed.level(voxel_mm / 1.5, on_fixed), moving.level(voxel_mm / 1.5, on_moving)
    values, usable = (
        resample(Image(array.astype(np.float32), other.grid), transform, own.grid, outside=0.0).values
        for array in (other.values, other.usable)
    )
    return Pair(Scan(own.grid, own.values, own.usable), Scan(own.grid, values, usable > 0.5), np.eye(4))


def _change(transform: Transform, nodes: Grid) -> Array:
    """The squared change of the deformation from one node to the next, summed over the axes."""
    field = Transform(spline=transform.spline).displacement(nodes)
    return np.asarray(sum((np.gradient(field, axis=axis) ** 2).sum(-1) for axis in np.flatnonzero(nodes.wide).tolist()))
