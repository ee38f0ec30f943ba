"""The checks that make a result doubtful. Each returns its reasons as sentences for the user.

A new check of the pose goes in `check_pose`, and one of the finished transform in `check_result`. A transform from
elsewhere goes through `check_foreign`.
"""

import numpy as np

from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.scan import Scan
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.linear import start
from mrfreg.registration.linear.search import NEAR_TIE, RIVAL_VOXELS, Search
from mrfreg.registration.linear.stage import LinearResult
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform

_LEAST_AGREEMENT = 0.07
_LEAST_OVERLAP = 0.25
_RIVAL_SHARE_IF_BACKED = 1.15
"""A pose that the headers or the user also vouch for yields only to a clearly better one."""
_BACKED_VOXELS = 1.5
_EDGE_SHARE = 0.6
_MOST_SCALE = 2.0
STOPPED = "The run was stopped early, so the result is unfinished and has not been checked."
_FEATURELESS_MASK = (
    "The mask holds too little that both scans show, so the result is the alignment without it: "
    "enlarge the mask to take in clear edges, such as bone."
)


def check_linear(linear: LinearResult, vouched: bool, is_last_stage: bool) -> list[str]:
    doubts = check_pose(linear.search, linear.rivals, linear.whole_pose, vouched)
    return [*doubts, _FEATURELESS_MASK] if linear.is_mask_featureless and is_last_stage else doubts


def check_result(transform: Transform, scans: tuple[Scan, Scan], points: PointPairs | None) -> list[str]:
    """The checks of a finished transform, linear or not."""
    return _unmet_points(transform, points, scans)


def check_folds(transform: Transform, fixed: Scan) -> list[str]:
    """For a result that began from a warp. Only the engine's own B-splines are repaired."""
    if transform.deformation and (transform.deformation.determinants_at(fixed.anatomy_points) <= 0).any():
        return ["The result folds the anatomy in places: give a smoother start, or a linear one."]
    return []


def check_pose(search: Search, candidates: Array, matrix: Array, vouched: bool) -> list[str]:
    """A good score proves nothing by itself, so the pose `matrix` is set against the search's other `candidates`.

    `vouched` says that the user gave a start or points.
    """
    poses = np.concatenate([matrix[None], candidates])
    if (overlap := search.overlap(matrix)) < _LEAST_OVERLAP:
        return [f"The scans hardly overlap: only {overlap:.0%} of the smaller one's anatomy lies inside the other."]
    agreement, merit = search.score_poses(poses)
    apart_mm = search.apart_mm(poses, matrix)
    far = apart_mm > RIVAL_VOXELS * search.voxel_mm
    if agreement[~far].max() < _LEAST_AGREEMENT:
        return ["The scans' edges do not line up in this pose: check that they show the same anatomy."]
    doubts = []
    backed = vouched or search.apart_mm(search.headers, matrix) < _BACKED_VOXELS * search.voxel_mm
    rival = int(np.where(far, merit, -1).argmax())
    if far.any() and merit[rival] > (_RIVAL_SHARE_IF_BACKED if backed else NEAR_TIE) * merit[~far].max():
        how = "better" if merit[rival] > 1.1 * merit[~far].max() else "about as well"
        doubts.append(
            f"Another pose, {apart_mm[rival]:.0f} mm away, fits {how}: check that the scans show the same anatomy, "
            "and give a start or a few point pairs."
        )
    nearby = int(np.where(far, -1, agreement).argmax())
    if agreement[0] < _EDGE_SHARE * agreement[nearby]:
        doubts.append(
            f"The measure and the scans' edges disagree: the edges line up better {apart_mm[nearby]:.0f} mm away."
        )
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if not vouched and (extreme := max(scales.max(), 1 / scales.min())) > _MOST_SCALE:
        doubts.append(f"The result stretches or shrinks the scan {extreme:.1f} times: check the voxel sizes.")
    return doubts


def _unmet_points(transform: Transform, points: PointPairs | None, scans: tuple[Scan, Scan]) -> list[str]:
    """A pair that the result leaves far apart contradicts the images or the other pairs."""
    if points is None:
        return []
    misses_mm = np.linalg.norm(transform.to_moving(points.fixed) - points.moving, axis=1)
    if misses_mm.max() < scans[0].size_mm / (80 if transform.deformation else 20):
        return []
    pair = misses_mm.argmax() + 1
    return [
        f"Steering pair {pair} is left {misses_mm.max():.0f} mm apart: "
        "check its place, the pairs' order, and LPS against RAS."
    ]


def check_foreign(fixed: Scan, moving: Scan, transform: Transform) -> list[str]:
    """A transform from elsewhere, judged by the affine map closest to it."""
    fixed, moving = mask_blank_background(fixed, moving)
    search = start.search_between(fixed, moving)
    matrix = transform.closest_affine(fixed.anatomy_points[:: 1 + len(fixed.anatomy_points) // 2000])
    return check_pose(search, search.candidates(True, Progress()), matrix, vouched=True)
