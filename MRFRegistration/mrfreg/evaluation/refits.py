"""How far a result moves when it is fitted again: by other measures of structure, or the other way round."""

from dataclasses import replace
from itertools import product

import numpy as np

from mrfreg.config.settings import LinearSettings, PolishSettings, Settings
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.scan import Scan
from mrfreg.registration import limits
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.refinement import refine
from mrfreg.registration.deformable.stage import fit_bspline, plan_for
from mrfreg.registration.linear.fitting import fit_symmetrically
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform

_MEASURES = "ngf", "mind"
"""Neither needs a likeness of intensities, so both serve for any pair."""
_GRID_VOXELS, _STIFFNESS = 7, 3.0


def pose_moves(fixed: Scan, moving: Scan, matrix: Array, voxel_mm: float, nodes: Grid) -> Array:
    """The squared move at the `nodes`, from rigid fits by each measure at two resolutions.

    The move that the fits share counts in full. Their scatter is their own noise, and counts as its standard error.
    """
    points, moves = nodes.points(), []
    for measure, level_mm in product(_MEASURES, (0.75 * voxel_mm, 1.5 * voxel_mm)):
        nearby = LinearSettings(measure=measure, reach_mm=voxel_mm, reach_degrees=2.0, levels=1, voxel_mm=level_mm)
        refitted = fit_symmetrically(fixed, moving, matrix, nearby, Progress())
        moves.append(map_points(refitted - matrix, points))
    return np.asarray((np.mean(moves, 0) ** 2 + np.var(moves, 0) / len(moves)).sum(-1))


def deformation_moves(aligned: Pair, voxel_mm: float, nodes: Grid) -> Array:
    """The mean squared move over smooth deformations, by each measure in both directions."""
    points, moves = nodes.points().reshape(-1, 3), []
    for measure, pair in product(_MEASURES, (aligned, Pair(aligned.moving, aligned.fixed, np.eye(4)))):
        polish = PolishSettings(1, measure, second_measure="none", voxel_mm=voxel_mm, force_blur=0.0)
        settings = Settings(stiffness=_STIFFNESS, grid_spacing_mm=_GRID_VOXELS * voxel_mm, polish=polish)
        spline = refine(pair, None, settings, Progress())
        assert spline is not None
        moves.append((spline.at(points) ** 2).sum(-1).reshape(nodes.shape))
    return np.asarray(np.mean(moves, 0))


def round_trips(fixed: Scan, moving: Scan, transform: Transform, nodes: Grid) -> Array:
    """The squared miss of a way there by `transform`, and back by an everyday deformation of the scans swapped.

    That deformation starts from the linear part alone, so it does not share a false match with the result.
    """
    cache, pair = StageCache(), Pair(moving, fixed, np.linalg.inv(transform.matrix))
    plan = plan_for(pair, limits.fitted(Settings(), moving, fixed), cache)
    plan = replace(plan, settings=limits.fitted(plan.settings, moving, fixed))
    back, points = Transform(pair.matrix, fit_bspline(plan, Progress(), cache)), nodes.points().reshape(-1, 3)
    return np.asarray(((back.to_moving(transform.to_moving(points)) - points) ** 2).sum(-1).reshape(nodes.shape))
