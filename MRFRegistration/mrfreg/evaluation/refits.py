"""How far a result moves when it is fitted again, by other measures of structure than the blend that found it."""

from itertools import product

import numpy as np

from mrfreg.config.settings import LinearSettings, PolishSettings, Settings
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.refinement import refine
from mrfreg.registration.linear.fitting import fit_symmetrically
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

_MEASURES = "ngf", "mind"
"""Neither needs a likeness of intensities, so both serve for any pair."""
_GRID_VOXELS, _STIFFNESS = 7, 3.0


def pose_moves(fixed: Scan, moving: Scan, matrix: Array, voxel_mm: float, nodes: Grid) -> Array:
    """The mean squared move at the `nodes`, over rigid fits by each measure at two resolutions."""
    points, moves = nodes.points(), []
    for measure, level_mm in product(_MEASURES, (0.75 * voxel_mm, 1.5 * voxel_mm)):
        nearby = LinearSettings(measure=measure, reach_mm=voxel_mm, reach_degrees=2.0, levels=1, voxel_mm=level_mm)
        refitted = fit_symmetrically(fixed, moving, matrix, nearby, Progress())
        moves.append(((map_points(refitted, points) - map_points(matrix, points)) ** 2).sum(-1))
    return np.asarray(np.mean(moves, 0))


def deformation_moves(aligned: Pair, voxel_mm: float, nodes: Grid) -> Array:
    """The same over smooth deformations, by each measure in both directions."""
    points, moves = nodes.points().reshape(-1, 3), []
    for measure, pair in product(_MEASURES, (aligned, Pair(aligned.moving, aligned.fixed, np.eye(4)))):
        polish = PolishSettings(1, measure, second_measure="none", voxel_mm=voxel_mm, force_blur=0.0)
        settings = Settings(stiffness=_STIFFNESS, grid_spacing_mm=_GRID_VOXELS * voxel_mm, polish=polish)
        spline = refine(pair, None, settings, Progress())
        assert spline is not None
        moves.append((spline.at(points) ** 2).sum(-1).reshape(nodes.shape))
    return np.asarray(np.mean(moves, 0))
