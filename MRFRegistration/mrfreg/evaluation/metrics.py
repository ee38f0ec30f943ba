"""How good a transform is, in millimetres and overlaps. The panel, the command line and the report all use this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mrfreg.config.schema import Value
from mrfreg.evaluation.metric_types import Distances, Jacobian, LinearPart, Metrics, OnePatient
from mrfreg.evaluation.regions import find_regions
from mrfreg.evaluation.structure_matches import Structures, matches
from mrfreg.image.grid import Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.image.segmentation import Mask, plain_name
from mrfreg.registration.constraints.contours import GUIDING_CONTOUR
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.linear.samples import scatter
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.field import DisplacementField, borders
from mrfreg.transforms.resample import labels_at, labels_on
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Checks:
    """Evidence that the registration did not see. `reverse` comes from registering the scans the other way round."""

    points: PointPairs | None = None
    structures: Structures = ()
    reverse: Transform | None = None
    guidance: tuple[str, ...] = ()
    """What steered the run, in words, to be listed with the figures."""
    layers: Image | None = None
    """Regions of the fixed scan that were free to slide. Between them a determinant means nothing."""
    used: Mapping[str, Value] = field(default_factory=dict)
    """The settings that the run adapted."""
    tolerances: Mapping[str, float] = field(default_factory=dict)
    target: Sequence[float] = ()
    """The LPS point that the run was focused on, if any."""
    one_patient: OnePatient | None = None


def target_of(fixed_mask: Image | None, moving_mask: Image | None, transform: Transform) -> list[float]:
    """The middle of a mask, in the fixed scan."""
    if (mask := fixed_mask or moving_mask) is None or not (found := Mask.of(mask.values != 0, mask.grid)):
        return []
    centre = found.grid.centre[None]
    return list((centre if fixed_mask else transform.to_fixed(centre))[0].round(1).tolist())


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
        metrics["structures"] = list(matches(checks.structures, transform, fixed.grid))
        guiding = {plain_name(words) for words in checks.guidance}
        for row in metrics["structures"]:
            if plain_name(GUIDING_CONTOUR + row["name"]) in guiding:
                row["is_guiding"] = True
    if checks.one_patient:
        metrics["one_patient"] = checks.one_patient
    if checks.tolerances:
        metrics["tolerances"] = dict(checks.tolerances)
    if checks.target:
        metrics["target_lps_mm"] = list(checks.target)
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
