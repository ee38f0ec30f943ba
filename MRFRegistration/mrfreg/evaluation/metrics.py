"""How good a transform is, in millimetres and overlaps. The panel, the command line and the report all use this."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mrfreg.config.schema import Value
from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import Distances, Jacobian, LinearPart, Metrics, StructureMatch
from mrfreg.evaluation.regions import find_regions
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.image.segmentation import MOST_SEGMENTS, Mask
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.linear.samples import scatter
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.field import DisplacementField, borders
from mrfreg.transforms.output_grids import landing
from mrfreg.transforms.resample import labels_at, labels_on, resample_labels
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class LabelMaps:
    """Two label maps in which equal values mark the same structure."""

    fixed: Image
    moving: Image
    names: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class NamedStructure:
    name: str
    fixed: Mask
    moving: Mask

    def as_label_maps(self, transform: Transform) -> LabelMaps:
        """The fixed mask is widened to take in all of the moving one, where that lands."""
        moving = self.moving.image()
        landed = landing(moving.grid.padded(1), transform, inverse=False)
        grid = self.fixed.grid.covering(np.concatenate([self.fixed.grid.corners, landed]), margin=2)
        return LabelMaps(resample_labels(self.fixed.image(), Transform(), grid), moving, {1: self.name})


@dataclass(frozen=True, eq=False)
class Checks:
    """Evidence that the registration did not see. `reverse` comes from registering the scans the other way round."""

    points: PointPairs | None = None
    structures: tuple[LabelMaps | NamedStructure, ...] = ()
    reverse: Transform | None = None
    guidance: tuple[str, ...] = ()
    """What steered the run, in words, to be listed with the figures."""
    layers: Image | None = None
    """Regions of the fixed scan that were free to slide. Between them a determinant means nothing."""
    used: Mapping[str, Value] = field(default_factory=dict)
    """The settings that the run adapted."""


def evaluate(fixed: Scan, moving: Scan, transform: Transform, checks: Checks) -> Metrics:
    """Plain numbers, lists and strings. docs/checking.md explains each."""
    inside = scatter(fixed, 20_000)
    mapped = transform.to_moving(inside)
    covered = moving.grid.contains(mapped)
    metrics: Metrics = {
        "largest_voxel_mm": max(
            float(scan.grid.spacing_mm[scan.grid.non_singleton_axes].max()) for scan in (fixed, moving)
        ),
        "overlap": {
            "of_fixed": float(covered.mean()),
            "of_moving": float(fixed.grid.contains(transform.to_fixed(scatter(moving, 20_000))).mean()),
        },
        "guided_by": list(checks.guidance),
        "linear": read_out(transform.matrix, fixed.grid.centre),
        "regions": find_regions(fixed, moving, transform),
        "used": dict(checks.used),
    }
    if transform.deformation:
        metrics["jacobian"] = _jacobian(transform, fixed, inside, checks.layers)
        metrics["deformation_mm"] = _summary(mapped - map_points(transform.matrix, inside))
        metrics["inverse_residual_mm"] = _summary(transform.to_fixed(mapped) - inside)
    if checks.reverse and covered.any():
        metrics["inverse_consistency_mm"] = _summary(checks.reverse.to_moving(mapped[covered]) - inside[covered])
    if checks.points:
        misses = transform.to_moving(checks.points.fixed) - checks.points.moving
        metrics["landmarks_mm"] = _summary(misses)
        metrics["landmarks_mm"]["each"] = np.linalg.norm(misses, axis=1).tolist()
        metrics["landmarks_before_mm"] = _summary(checks.points.fixed - checks.points.moving)
    if checks.structures:
        pairs = (one if isinstance(one, LabelMaps) else one.as_label_maps(transform) for one in checks.structures)
        metrics["structures"] = [row for pair in pairs for row in _compare(pair, transform)]
    return metrics


def read_out(matrix: Array, centre: Array) -> LinearPart:
    """How `centre` moves, and the turns about the L, P and S axes, in that order, that follow any scaling."""
    left, scales, right = np.linalg.svd(matrix[:3, :3])
    turn = left @ right
    angles = (
        np.arctan2(turn[2, 1], turn[2, 2]),
        np.arcsin(np.clip(-turn[2, 0], -1, 1)),
        np.arctan2(turn[1, 0], turn[0, 0]),
    )
    if abs(turn[2, 0]) > 1 - 1e-9:  # a quarter turn about P makes the other two axes one
        angles = np.arctan2(-turn[1, 2], turn[1, 1]), angles[1], 0.0
    return {
        "centre_lps_mm": centre.tolist(),
        "shift_lps_mm": (map_points(matrix, centre) - centre).tolist(),
        "rotation_lps_degrees": np.degrees(angles).tolist(),
        "scales": scales.tolist(),
    }


def _summary(vectors: Array) -> Distances:
    lengths = np.linalg.norm(vectors, axis=1)
    return {"mean": float(lengths.mean()), "max": float(lengths.max()), "count": len(lengths)}


def _jacobian(transform: Transform, fixed: Scan, inside: Array, layers: Image | None) -> Jacobian:
    assert transform.deformation
    least, most, folded = np.inf, -np.inf, 0
    grid = transform.deformation.grid if isinstance(transform.deformation, DisplacementField) else fixed.grid
    within = Image(~borders(labels_on(layers, grid)), grid)
    for planes, slab in grid.slabs():
        values = transform.jacobian(slab)[within.values[planes]]
        least, most = values.min(initial=least), values.max(initial=most)
        folded += int((values <= 0).sum())
    inside = inside[labels_at(within, inside)] if layers else inside
    spread = np.log(np.maximum(transform.deformation.determinants_at(inside), 1e-3)).std()
    summary = Jacobian(min=float(least), max=float(most), folded_voxels=folded, sd_log=float(spread))
    if layers:
        summary["within_layers"] = True
    return summary


def _compare(pair: LabelMaps, transform: Transform) -> list[StructureMatch]:
    from scipy import ndimage

    values = np.intersect1d(np.unique(pair.fixed.values), np.unique(pair.moving.values))
    values = values[values != 0]
    if not len(values):
        raise InputError("The fixed and moving label maps have no label in common.")
    if len(values) > MOST_SEGMENTS or (values != np.rint(values)).any():
        raise InputError(f"A label map must hold whole numbers, at most {MOST_SEGMENTS} different ones.")

    def numbered(image: Image) -> Image:
        place = np.minimum(np.searchsorted(values, image.values), len(values) - 1)
        return Image(((place + 1) * (values[place] == image.values)).astype(np.uint16), image.grid)

    fixed, moving = numbered(pair.fixed), numbered(pair.moving)
    carried = resample_labels(moving, transform, fixed.grid)
    fixed_voxels, carried_voxels, moving_voxels, shared_voxels = (
        np.bincount(labels.ravel(), minlength=len(values) + 1)[1:]
        for labels in (fixed.values, carried.values, moving.values, fixed.values[fixed.values == carried.values])
    )
    boxes = [ndimage.find_objects(image.values, len(values)) for image in (fixed, carried)]
    rows = []
    for n, value in enumerate(values):
        row = StructureMatch(
            name=pair.names.get(int(value), f"Label {int(value)}"),
            dice=float(2 * shared_voxels[n] / (fixed_voxels[n] + carried_voxels[n])),
            fixed_ml=float(fixed_voxels[n] * voxel_ml(fixed.grid)),
            moving_ml=float(moving_voxels[n] * voxel_ml(moving.grid)),
            carried_ml=float(carried_voxels[n] * voxel_ml(fixed.grid)),
        )
        if carried_voxels[n]:
            distances = _surface_distances(_surface(fixed, n + 1, boxes[0][n]), _surface(carried, n + 1, boxes[1][n]))
            row["mean_surface_mm"], row["surface_95_mm"] = float(distances.mean()), float(np.percentile(distances, 95))
        rows.append(row)
    return rows


def voxel_ml(grid: Grid) -> float:
    return float(abs(np.linalg.det(grid.matrix)) / 1000)


def _surface(labels: Image, value: int, box: tuple[slice, ...]) -> Array:
    """The world centres of the faces between a structure's voxels and the rest."""
    inside = np.pad(labels.values[box] == value, 1)
    faces = [
        np.argwhere(np.diff(inside, axis=axis)) + (np.arange(3) == axis) / 2
        for axis in np.flatnonzero(labels.grid.non_singleton_axes)
    ]
    return map_points(labels.grid.matrix, np.concatenate(faces) + [part.start - 1 for part in box])


def _surface_distances(first: Array, second: Array) -> Array:
    from scipy.spatial import KDTree

    return np.concatenate([KDTree(first).query(second)[0], KDTree(second).query(first)[0]])
