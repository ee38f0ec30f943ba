"""The stages of optical flow in order."""

from dataclasses import replace

import numpy as np

from mrfreg.config.settings import FLOW_METHODS, Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.optical_flow import motion_layers
from mrfreg.optical_flow.frames import Frames
from mrfreg.registration.deformable import labelling, mesh_crf, refinement
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

MOST_PIXELS = 10_000_000
_MOST_MISMATCH = 0.75
_SETTINGS = Settings().changed(
    {
        "grid_spacing_mm": 2,
        "deformable.measure": "lcc",
        "deformable.first_grid_mm": 16,
        "deformable.reach_mm": 32,
        "deformable.steps": 8,
        "deformable.smoothness": 0.015,
        "polish.measure": "lcc",
        "polish.second_measure": "none",
        "polish.bending_mm": 0,
        "polish.incompressibility": 0,
        "polish.step_voxels": 1,
        "polish.voxel_mm": 1,
        "polish.iterations": 60,
        "polish.smoothness": 15,
        "polish.noise": 0.005,
        "polish.sliding": 30,
        "polish.window_voxels": 1,
        "mesh.spacing_mm": 10,
        "mesh.regularizer": "affine",
        "mesh.smoothness": 0.2,
        "mesh.levels": 1,
        "mesh.shape": "adapted",
        "mesh.cycles": 4,
    }
)
_ADAPTED = {"labels": "adaptive", "pattern": "dense", "steps": 1, "reach_mm": 3, "first_grid_mm": 8, "cycles": 4}
_ADAPTED |= {"penalty": "absolute"}


def estimate(first: Array, second: Array, method: str, progress: Progress) -> tuple[Array, tuple[str, ...]]:
    """The flow (rows, columns, 2) as across and down, and any doubts."""
    if method not in FLOW_METHODS:
        raise InputError(f"There is no method {method!r}; choose from {', '.join(FLOW_METHODS)}.")
    if first.shape != second.shape:
        raise InputError("The two frames differ in size.")
    if min(first.shape[:2]) < 16 or first[..., 0].size > MOST_PIXELS:
        raise InputError(f"A frame needs 16 pixels each way, and at most {MOST_PIXELS:,} in all.")
    if not (np.ptp(first) and np.ptp(second)):
        raise InputError("A frame is blank: it has one value throughout.")
    frames = Frames.of(first, second)
    flow = first_order(frames, progress.part(0, 1 if method == "first-order" else 0.3, "First flow"))
    if method == "layers":
        flow = _layered(frames, flow, progress.part(0.3, 1, "Layers"))
    elif method == "regular":
        regular = _SETTINGS.changed({"mesh.shape": "regular"})
        flow = _meshed(frames, flow, np.zeros(flow.shape[1:], int), regular, progress.part(0.3, 1, "Mesh"))
    vectors = np.moveaxis(flow[::-1], 0, -1).copy()
    if frames.mismatch(flow).mean() > _MOST_MISMATCH:
        return vectors, (
            "The frames do not match even under the flow: check that they show one scene, a moment apart.",
        )
    return vectors, ()


def first_order(frames: Frames, progress: Progress) -> Array:
    """Dense labels for large motion, then labels adapted to their uncertainty (§4.3.1), then gradient descent."""
    pair, scale = frames.pair, max(max(frames.grid.shape) / 800, 1)
    wide = _SETTINGS.changed({"deformable.first_grid_mm": 16 * scale, "deformable.reach_mm": 32 * scale})
    spline = labelling.label_control_points(pair, wide, progress.part(0, 0.2))
    adapted = _SETTINGS.changed({f"deformable.{key}": value for key, value in _ADAPTED.items()})
    spline = refinement.refine(
        pair,
        labelling.label_control_points(pair, adapted, progress.part(0.2, 0.6), spline),
        _SETTINGS,
        progress.part(0.6, 1),
    )
    assert spline
    return spline.on(frames.grid)[1:, 0]


def _layered(frames: Frames, flow: Array, progress: Progress) -> Array:
    flow, regions = motion_layers.settled(frames, flow, motion_layers.clustered(frames, flow))
    flow = _meshed(frames, flow, regions, _SETTINGS, progress.part(0.2, 0.8))
    return motion_layers.settled(frames, flow, regions)[0]


def _meshed(frames: Frames, flow: Array, regions: Array, settings: Settings, progress: Progress) -> Array:
    def guess(layer: int, points: Array) -> Array:
        pixels = np.clip(np.rint(map_points(grid.inverse, points)), 0, np.array(grid.shape) - 1).astype(int)
        layer_flow = motion_layers.extended(flow, regions, layer) if regions.any() else flow
        return np.pad(layer_flow[:, pixels[:, 1], pixels[:, 2]].T, ((0, 0), (1, 0)))

    grid = frames.grid
    seen = Scan(grid, frames.pair.fixed.values, mask=~frames.hidden(flow, regions)[None])
    deformed = mesh_crf.label_vertices(
        replace(frames.pair, fixed=seen), Image(regions[None], grid), guess, settings, progress
    )
    return deformed.mesh.spread(deformed.shifts[deformed.mesh.simplices])[1:, 0]
