"""Fits the settings to the scans' size and to memory, and refuses label spaces that could never be solved."""

from dataclasses import replace

import numpy as np

from mrfreg.config import schema
from mrfreg.config.label_levels import LabelLevel, label_count, label_levels, pattern_name
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.scan import Scan
from mrfreg.registration.constraints.prior import Prior
from mrfreg.registration.deformable import labelling
from mrfreg.runtime.arrays import Array

MOST_COSTS = 400_000_000
"""Control points times labels on one level. Each takes about 20 bytes."""
_WORKING_VOXELS = 6_000_000
_WORKING_NODES = 2_000_000
_WORKING_VERTICES = 50_000


def fitted(settings: Settings, fixed: Scan, moving: Scan, prior: Prior | None = None) -> Settings:
    """Fitting them again changes nothing."""
    settings = _in_proportion(settings, fixed, moving)
    settings = prior.fitted(settings, fixed.grid) if prior else settings
    region = fixed.anatomy_box
    sides = (region.spacing_mm * region.shape)[region.non_singleton_axes]

    def coarse_enough(wanted_mm: float, most: int) -> float:
        return max(wanted_mm, float(f"{(sides.prod() / most) ** (1 / len(sides)):.2g}"))

    changes = {"linear.voxel_mm": coarse_enough(settings.linear.voxel_mm, 2 * _WORKING_VOXELS)}
    if not settings.deforms:
        return settings.changed(changes)
    changes["polish.voxel_mm"] = coarse_enough(settings.polish.voxel_mm, _WORKING_VOXELS)
    settings = settings.changed(changes | {"grid_spacing_mm": coarse_enough(settings.grid_spacing_mm, _WORKING_NODES)})
    if settings.model == "mesh":
        if settings.polish.measure in ("mi", "ecc"):
            raise InputError(f"A simplex has too few voxels for the measure {settings.polish.measure}: use pmi.")
        settings = settings.changed({"mesh.spacing_mm": coarse_enough(settings.mesh.spacing_mm, _WORKING_VERTICES)})
    labelling.check_solver(settings.deformable)
    levels = label_levels(settings)
    for level in levels:
        _check(level, settings, sides)
    while len(levels) > 1 and np.prod(sides / levels[-1].voxel_mm) > 1.5 * _WORKING_VOXELS:
        levels.pop()
    return replace(settings, deformable=replace(settings.deformable, levels=len(levels)))


def _in_proportion(settings: Settings, fixed: Scan, moving: Scan) -> Settings:
    """Presets are made for human anatomy. For a mouse, or for micrometres read as millimetres, all lengths scale."""
    size_mm, voxel_mm = min(fixed.size_mm, moving.size_mm), settings.polish.voxel_mm
    finest_mm = fixed.grid.spacing_mm[fixed.grid.non_singleton_axes].min()
    if settings.anatomy_size:
        factor = min(_anatomy_mm(fixed), _anatomy_mm(moving)) / settings.anatomy_size
        settings = replace(settings, anatomy_size=0.0)
    elif voxel_mm > size_mm / 32 and voxel_mm > 1.5 * finest_mm:
        factor = max(size_mm / 80, finest_mm) / voxel_mm
    elif finest_mm > 8 * voxel_mm:
        factor = finest_mm / voxel_mm
    else:
        return settings
    lengths = {key: float(value) for key, spec, value in schema.walk(settings) if spec.unit == "mm"}
    return settings.changed({key: f"{factor * length:.3g}" for key, length in lengths.items()})


def _anatomy_mm(scan: Scan) -> float:
    """The side of a cube, or square, as large as the box around the anatomy."""
    box = scan.without_mask.anatomy_box
    sides = (box.spacing_mm * box.shape)[box.non_singleton_axes]
    return float(sides.prod() ** (1 / len(sides)))


def _check(level: LabelLevel, settings: Settings, sides: Array) -> None:
    nodes = int(np.prod(np.ceil(sides / level.grid_mm) + 1))
    labels = label_count(pattern_name(settings), level.steps, len(sides))
    if nodes * labels > MOST_COSTS:
        raise InputError(
            f"{nodes:,} control points times {labels:,} labels is past the limit of {MOST_COSTS:,}: "
            "use fewer steps or levels, a sparser pattern or a wider first grid."
        )
    if (
        level == label_levels(settings)[0]
        and np.prod((sides + 2 * level.steps * level.step_mm) / level.voxel_mm) > 8 * _WORKING_VOXELS
    ):
        raise InputError(
            f"The first level is past the limit of {8 * _WORKING_VOXELS:,} voxels: "
            "use a wider first grid or a shorter reach."
        )
