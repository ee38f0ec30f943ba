"""Fits the working resolution to the scans and to memory, and refuses label spaces that could never be solved."""

from dataclasses import replace

import numpy as np

from mrfreg.errors import InputError
from mrfreg.geometry.scan import Scan
from mrfreg.models.labels import label_count, label_levels
from mrfreg.settings import Settings

MOST_COSTS = 400_000_000
"""Control points times labels on one level. Each takes about 24 bytes."""
_WORKING_VOXELS = 12_000_000
_WORKING_NODES = 2_000_000


def fitted(settings: Settings, fixed: Scan) -> Settings:
    """The settings that will really be used. Fitting them again changes nothing."""
    if settings.model != "bspline":
        return settings
    region = fixed.grid.around(fixed.anatomy_points, 0)
    sides = (region.spacing_mm * region.shape)[region.wide]

    def coarse_enough(wanted_mm: float, most: int) -> float:
        return max(wanted_mm, float(np.ceil(10 * (sides.prod() / most) ** (1 / len(sides))) / 10))

    polish = replace(settings.polish, voxel_mm=coarse_enough(settings.polish.voxel_mm, _WORKING_VOXELS))
    settings = replace(settings, polish=polish, grid_spacing_mm=coarse_enough(settings.grid_spacing_mm, _WORKING_NODES))
    for level in label_levels(settings):
        nodes = int(np.prod(np.ceil(sides / level.grid_mm) + 1))
        labels = label_count(settings.deformable.pattern, level.steps, len(sides))
        voxels = np.prod(sides / level.voxel_mm + 2 * level.steps * level.step_mm / level.voxel_mm)
        if nodes * labels > MOST_COSTS or voxels > 4 * _WORKING_VOXELS:
            raise InputError(
                f"{nodes:,} control points with {labels:,} labels each are past the limit of {MOST_COSTS:,} costs "
                f"on {4 * _WORKING_VOXELS:,} voxels: use fewer steps or levels, or a wider first grid."
            )
    return settings
