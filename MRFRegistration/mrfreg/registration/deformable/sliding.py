"""Regions that may slide past one another, and where the mesh of each one starts."""

from dataclasses import replace

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable import labelling, refinement
from mrfreg.registration.deformable.mesh_crf import Guess
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.resample import labels_on

MOST_LAYERS = 32
_FEWEST_POINTS = 8


def numbered(layers: Image | None, fixed: Grid) -> Image | None:
    """With the values 0, 1, 2 and so on. Everything unlabelled is one layer."""
    if layers is None:
        return None
    voxels, values = np.argwhere(layers.values), np.union1d(layers.values, [0])
    if not fixed.contains(map_points(layers.grid.matrix, voxels[:: 1 + len(voxels) // 100_000])).any():
        raise InputError("The map of layers is empty, or does not overlap the fixed image.")
    if len(values) > MOST_LAYERS + 1 or not values[0] >= 0 or np.isnan(values[-1]):
        raise InputError(f"The map of layers must be a label map, with at most {MOST_LAYERS} labels.")
    return Image(np.searchsorted(values, layers.values).astype(np.uint8), layers.grid)


def first_guess(pair: Pair, layers: Image | None, settings: Settings, progress: Progress) -> Guess:
    """A B-spline for each layer, from its own voxels alone. The mesh's few labels could not find large motion."""
    fixed, splines = pair.fixed, dict[int, BSpline | None]()
    layer_of_voxel = labels_on(layers, fixed.grid)
    rough = replace(settings.polish, levels=min(settings.polish.levels, 1), voxel_mm=2 * settings.polish.voxel_mm)
    settings, present = (
        replace(settings, polish=rough, grid_spacing_mm=settings.mesh.spacing_mm),
        np.unique(layer_of_voxel),
    )
    for number, layer in enumerate(present):
        mask = layer_of_voxel == layer if fixed.mask is None else fixed.mask & (layer_of_voxel == layer)
        layer_scan = Scan(fixed.grid, fixed.values, fixed.present, mask) if layers else fixed
        if mask.any() and len(layer_scan.anatomy_points) >= _FEWEST_POINTS:
            alone, part = (
                replace(pair, fixed=layer_scan),
                progress.part(number / len(present), (number + 1) / len(present)),
            )
            splines[layer] = refinement.refine(
                alone, labelling.label_control_points(alone, settings, part.part(0, 0.5)), settings, part.part(0.5, 1)
            )

    def guess(layer: int, points: Array) -> Array:
        spline = splines.get(layer) or next(iter(splines.values()), None)
        return spline.at(points) if spline else np.zeros_like(points)

    return guess
