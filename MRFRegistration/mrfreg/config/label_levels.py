"""The displacement labels and control grids that the settings imply (thesis §3.4.5). Loads without numba."""

import itertools
from dataclasses import dataclass

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.runtime.arrays import Array

FLUID_REACH = 0.4
"""An update of under this share of the grid spacing cannot fold (Choi and Lee 2000)."""


def pattern(name: str, steps: int, wide: Array) -> Array:
    """Labels (n, 3) in whole steps, using only the `wide` axes (thesis figure 3.9)."""
    if name == "dense":
        return np.array(list(itertools.product(*(range(-steps, steps + 1) if used else [0] for used in wide))))
    rays = pattern("dense", 1, wide)
    turns = np.abs(rays).sum(1)
    rays = rays[(turns == 1) | ((turns == wide.sum()) & (name == "star"))]
    return np.concatenate([np.zeros((1, 3), int), *(length * rays for length in range(1, steps + 1))])


@dataclass(frozen=True)
class LabelLevel:
    voxel_mm: float
    cell_voxels: int
    step_mm: float
    steps: int

    @property
    def grid_mm(self) -> float:
        return self.voxel_mm * self.cell_voxels


def label_levels(settings: Settings) -> list[LabelLevel]:
    """Coarse to fine. Where it can, a level's voxel divides its step, so that labels need no interpolation."""
    deformable, levels = settings.deformable, []
    for level in range(deformable.levels):
        grid_mm = max(deformable.first_grid_mm / 2**level, settings.grid_spacing_mm)
        step_mm, voxel_mm = deformable.reach_mm / deformable.steps / 2**level, grid_mm / deformable.cell_voxels
        steps = min(deformable.steps, 2) if level and pattern_name(settings) == "dense" else deformable.steps
        if deformable.regularizer == "fluid":
            step_mm = min(step_mm, FLUID_REACH * grid_mm / steps)
        if pattern_name(settings) == "dense" and step_mm >= voxel_mm / 4:
            voxel_mm = step_mm / max(1, round(step_mm / voxel_mm))
        levels.append(LabelLevel(voxel_mm, max(round(grid_mm / voxel_mm), 1), step_mm, steps))
    return levels


def pattern_name(settings: Settings) -> str:
    deformable = settings.deformable
    return "gradient" if deformable.labels == "gradient" else deformable.pattern


def label_count(name: str, steps: int, dimension: int = 3) -> int:
    """The length of `pattern`, without building it."""
    if name == "gradient":
        return 1 + steps
    if name == "dense":
        return int((2 * steps + 1) ** dimension)
    return int(1 + steps * (2 * dimension + 2**dimension * (name == "star")))


def describe(settings: Settings, dimension: int = 3) -> str:
    """What the label spaces come to, a line for each stage."""
    linear, lines = settings.linear, []
    if settings.linear_model != "none":
        turn = "" if settings.linear_model == "translation" else f" and {linear.reach_degrees:g}°"
        start = "after a search of all poses" if linear.search == "global" else "from the headers"
        lines.append(f"The pose moves by up to {linear.reach_mm:g} mm{turn} at a time, {start}.")
    for level in label_levels(settings) if settings.deforms else []:
        labels = label_count(pattern_name(settings), level.steps, dimension)
        lines.append(
            f"Each point of a {level.grid_mm:.3g} mm grid tries {labels:,} shifts, "
            f"reaching {level.steps * level.step_mm:.3g} mm in steps of {level.step_mm:.3g} mm."
        )
    if settings.model == "mesh":
        lines.append(f"A mesh of {settings.mesh.spacing_mm:g} mm then goes on from there.")
    if settings.deforms and settings.caution:
        lines.append(
            "The grid is made finer for scans of one kind, and coarser for unlike ones. The reach grows when it must."
        )
    return "\n".join(lines)
