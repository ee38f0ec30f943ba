"""The checks that make a result doubtful. Each returns its reasons as sentences for the user.

A new check of the pose goes in `check_pose`, and one of the finished transform in `check_result`. A transform from
elsewhere goes through `check_foreign`. `benchmark cases` counts the doubts on real pairs.
"""

import numpy as np

from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.scan import Scan
from mrfreg.registration.constraints.contours import Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.linear import headers, impossible_poses, start
from mrfreg.registration.linear.search import CLEAR_AGREEMENT, NEAR_TIE, RIVAL_VOXELS, Search
from mrfreg.registration.linear.stage import LinearResult
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform

_LEAST_AGREEMENT = 0.07
_LEAST_OVERLAP = 0.25
_CLEARLY_BETTER = 1.15
"""A pose that the headers or the user also vouch for yields only to one with this much more merit."""
_BACKED_VOXELS = 1.5
_EDGE_SHARE, _NEAR_MISS_SHARE = 0.6, 0.85
_MOST_SCALE = 2.0
_BEYOND_RIVALS = 0.85
_MIRROR_SHARE, _SCALED_SHARE = 1.08, 1.4
"""On true pairs a mirror image reaches 0.97 of the result's credibility, and a stretch 1.3 after a deep breath."""
_LEAST_WRONG_SCALE = 1.08
_OF_ONE_KIND, _OF_ONE_SEQUENCE = 0.65, 0.75
"""The correlation of the intensities. CT against CBCT lies between the two."""
_LEAST_DETAIL = 0.19
_RESHAPED, _MOST_RESHAPED = 1.5, 0.19
"""Breathing reshapes up to 15% of the tissue, and another person's anatomy 23% or more."""
STOPPED = "The run was stopped early, so the result is unfinished and has not been checked."
_FEATURELESS_MASK = (
    "The mask holds too little that both scans show, so the result is the alignment without it: "
    "enlarge the mask to take in clear edges, such as bone."
)


def check_linear(linear: LinearResult, vouched: bool, is_last_stage: bool, is_one_subject: bool) -> list[str]:
    search, pose = linear.search, linear.whole_pose
    doubts = check_pose(search, linear.rivals, pose, vouched, is_one_subject)
    if (
        is_one_subject
        and search.overlap(pose) >= _LEAST_OVERLAP
        and not any(scan.grid.is_flat for scan in search.scans)
    ):
        doubts = _wrong_header(search, pose) or doubts or (_unlike_detail(search, pose) if is_last_stage else [])
    return [*doubts, _FEATURELESS_MASK] if linear.is_mask_featureless and is_last_stage else doubts


def check_result(
    transform: Transform, scans: tuple[Scan, Scan], points: PointPairs | None, is_one_subject: bool
) -> list[str]:
    """The checks of a finished transform, linear or not."""
    return [*_unmet_points(transform, points, scans), *(_reshaped(transform, scans) if is_one_subject else [])]


def _wrong_header(search: Search, matrix: Array) -> list[str]:
    if (direct := impossible_poses.credibility(search, matrix)) > _BEYOND_RIVALS or np.linalg.det(matrix) < 0:
        return []
    if impossible_poses.best_mirrored(search, matrix) > max(_MIRROR_SHARE * direct + 0.02, 2 * _LEAST_AGREEMENT):
        return ["A mirror image fits better: one scan probably has left and right swapped, or its slices in reverse."]
    scaled, factor = impossible_poses.best_scaled(search, matrix)
    if factor > _LEAST_WRONG_SCALE and scaled > max(_SCALED_SHARE * direct + 0.05, 3 * _LEAST_AGREEMENT):
        return [f"The scans fit far better with one stretched {factor:.2f} times: check their voxel sizes."]
    return []


def _unlike_detail(search: Search, matrix: Array) -> list[str]:
    """For a linear result. Scans of one kind and one patient agree in their detail as well as in their bulk."""
    if not search.resolves_detail or impossible_poses.credibility(search, matrix) > _LEAST_DETAIL:
        return []
    both = Comparison.of(Pair(*search.scans, matrix), None, search.voxel_mm / 2)
    if both.overall_correlation(both.usable) < _OF_ONE_KIND:
        return []
    return ["The scans are of one kind, yet their detail does not match: they may be of two people, or much has moved."]


def _reshaped(transform: Transform, scans: tuple[Scan, Scan]) -> list[str]:
    """Within one patient little tissue changes its volume by half.

    The limit is halved for scans of one sequence, whose detail should have matched before any bending, if none did.
    """
    if not transform.deformation:
        return []
    both = Comparison.of(
        Pair(*scans, transform.matrix), transform.deformation, min(scan.size_mm for scan in scans) / 50
    )
    if not (tissue := both.tissue).any() or (correlation := both.overall_correlation(tissue)) < _OF_ONE_KIND:
        return []
    ratios = transform.deformation.determinants_on(both.grid)[tissue]
    if (share := float(np.mean((ratios > _RESHAPED) | (ratios < 1 / _RESHAPED)))) < _MOST_RESHAPED / 2:
        return []
    if share < _MOST_RESHAPED and (
        correlation < _OF_ONE_SEQUENCE
        or impossible_poses.credibility(start.search_between(*scans), transform.matrix) > _LEAST_DETAIL
    ):
        return []
    return [
        f"To match, {share:.0%} of the tissue had to grow or shrink by half: check that the scans are of one patient, "
        "or choose the preset between-subjects."
    ]


def check_folds(transform: Transform, fixed: Scan) -> list[str]:
    """For a result that began from a warp. Only the engine's own B-splines are repaired."""
    if transform.deformation and (transform.deformation.determinants_at(fixed.anatomy_points) <= 0).any():
        return ["The result folds the anatomy in places: give a smoother start, or a linear one."]
    return []


def check_pose(
    search: Search, candidates: Array, matrix: Array, vouched: bool, is_one_subject: bool = True
) -> list[str]:
    """A good score proves nothing by itself, so the pose `matrix` is set against the search's other `candidates`.

    `vouched` says that the user gave a start or points.
    """
    poses = np.concatenate([matrix[None], candidates])
    credibility, apart_mm = search.credibility(poses), search.apart_mm(poses, matrix)
    backed = vouched or search.apart_mm(search.headers, matrix) < _BACKED_VOXELS * search.voxel_mm
    if (overlap := search.overlap(matrix)) < _LEAST_OVERLAP and not (backed and credibility[0] > CLEAR_AGREEMENT):
        return [f"The scans hardly overlap: only {overlap:.0%} of the smaller one's anatomy lies inside the other."]
    agreement, merit = search.score_poses(poses)
    far = apart_mm > RIVAL_VOXELS * search.voxel_mm
    if max(agreement[~far].max(), credibility[0]) < _LEAST_AGREEMENT:
        return ["The scans' edges do not line up in this pose: check that they show the same anatomy."]
    # A rival must beat a pose that is backed. Otherwise it is dismissed only if its edges line up far worse.
    least = credibility[0] + headers.MARGIN if backed else min(credibility[0] / 2, credibility[0] - 2 * headers.MARGIN)
    doubts, is_rival = [], far & (credibility > least)
    # Two people never fit closely, so poses some way apart are bound to fit about as well.
    share = NEAR_TIE if is_one_subject and not backed else _CLEARLY_BETTER
    rival = int(np.where(is_rival, merit, -1).argmax())
    if is_rival.any() and merit[rival] > share * merit[~far].max():
        how = "better" if merit[rival] > 1.1 * merit[~far].max() else "about as well"
        doubts.append(
            f"Another pose, {apart_mm[rival]:.0f} mm away, fits {how}: check that the scans show the same anatomy, "
            "and give a start or a few point pairs."
        )
    nearby = int(np.where(far, -1, agreement).argmax())
    if agreement[0] < _EDGE_SHARE * agreement[nearby] and credibility[0] < credibility[nearby]:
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


def unmet_contours(transform: Transform, contours: Contours | None, scans: tuple[Scan, Scan]) -> list[str]:
    """Guiding contours that are left far apart contradict the images, or each other."""
    if contours is None:
        return []
    name, miss_mm = max(contours.misses_mm(transform), key=lambda found: found[1])
    if miss_mm < scans[0].size_mm / (50 if transform.deformation else 20):
        return []
    return [f"The two contours of {name} are left {miss_mm:.0f} mm apart: check that they outline the same thing."]


def check_foreign(fixed: Scan, moving: Scan, transform: Transform) -> list[str]:
    """A transform from elsewhere, judged by the affine map closest to it."""
    fixed, moving = mask_blank_background(fixed, moving)
    search = start.search_between(fixed, moving)
    matrix = transform.closest_affine(fixed.anatomy_points[:: 1 + len(fixed.anatomy_points) // 2000])
    candidates = search.candidates(True, Progress())
    doubts = check_pose(search, candidates, matrix, vouched=True)
    return doubts or (
        [] if transform.deformation or not len(candidates) else _off_its_peak(search, candidates[0], matrix)
    )


def _off_its_peak(search: Search, best: Array, matrix: Array) -> list[str]:
    """A pose that was not fitted here may be a near miss, which only the detail shows."""
    apart_mm = float(search.apart_mm(best, matrix))
    given, found = (impossible_poses.credibility(search, pose) for pose in (matrix, best))
    if apart_mm < search.voxel_mm / 2 or given > _NEAR_MISS_SHARE * found - headers.MARGIN:
        return []
    return [f"The scans' edges line up far better {apart_mm:.0f} mm away, over the scans as a whole."]
