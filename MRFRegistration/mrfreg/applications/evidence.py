"""Whether to believe a pose. A good score proves nothing by itself, so it is set against the search's other poses."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.cutout import reconciled
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.transform import Transform
from mrfreg.models import start
from mrfreg.models.landmarks import PointPairs
from mrfreg.models.search import NEAR_TIE, RIVAL_VOXELS, Search
from mrfreg.progress import Progress

_LEAST_AGREEMENT = 0.07
_LEAST_OVERLAP = 0.25
_RIVAL_SHARE_IF_BACKED = 1.15
"""A pose that the headers or the user also vouch for yields only to a clearly better one."""
_BACKED_VOXELS = 1.5
_EDGE_SHARE = 0.6
_MOST_SCALE = 2.0
FEATURELESS_MASK = (
    "The mask holds too little that both scans show, so the result is the alignment without it: "
    "enlarge the mask to take in clear edges, such as bone."
)


def doubts(search: Search, candidates: Array, matrix: Array, vouched: bool) -> list[str]:
    """Reasons to doubt the linear result `matrix`. `vouched` says that the user gave a start or points."""
    poses = np.concatenate([matrix[None], candidates])
    if (overlap := search.overlap(matrix)) < _LEAST_OVERLAP:
        return [f"The scans hardly overlap: only {overlap:.0%} of the smaller one's anatomy lies inside the other."]
    agreement, merit = search.evidence(poses)
    apart_mm = search.apart_mm(poses, matrix)
    far = apart_mm > RIVAL_VOXELS * search.voxel_mm
    if agreement[~far].max() < _LEAST_AGREEMENT:
        return ["The scans' edges do not line up in this pose: check that they show the same anatomy."]
    found = []
    backed = vouched or search.apart_mm(search.headers, matrix) < _BACKED_VOXELS * search.voxel_mm
    rival = int(np.where(far, merit, -1).argmax())
    if far.any() and merit[rival] > (_RIVAL_SHARE_IF_BACKED if backed else NEAR_TIE) * merit[~far].max():
        how = "better" if merit[rival] > 1.1 * merit[~far].max() else "about as well"
        found.append(
            f"Another pose, {apart_mm[rival]:.0f} mm away, fits {how}: check that the scans show the same anatomy, "
            "and give a start or a few point pairs."
        )
    nearby = int(np.where(far, -1, agreement).argmax())
    if agreement[0] < _EDGE_SHARE * agreement[nearby]:
        found.append(
            f"The measure and the scans' edges disagree: the edges line up better {apart_mm[nearby]:.0f} mm away."
        )
    scales = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    if not vouched and (extreme := max(scales.max(), 1 / scales.min())) > _MOST_SCALE:
        found.append(f"The result stretches or shrinks the scan {extreme:.1f} times: check the voxel sizes.")
    return found


def unmet_points(transform: Transform, points: PointPairs | None, scans: tuple[Scan, Scan]) -> list[str]:
    """A pair that the result leaves far apart contradicts the images or the other pairs."""
    if points is None:
        return []
    misses_mm = np.linalg.norm(transform.to_moving(points.fixed) - points.moving, axis=1)
    if misses_mm.max() < scans[0].size_mm / (80 if transform.spline else 20):
        return []
    pair = misses_mm.argmax() + 1
    return [
        f"Steering pair {pair} is left {misses_mm.max():.0f} mm apart: "
        "check its place, the pairs' order, and LPS against RAS."
    ]


def doubts_of(fixed: Scan, moving: Scan, transform: Transform) -> list[str]:
    """The same for a transform from elsewhere, judged by the affine map closest to it."""
    fixed, moving = reconciled(fixed, moving)
    search = start.search_between(fixed, moving)
    points = fixed.anatomy_points[:: 1 + len(fixed.anatomy_points) // 2000]
    centre, matrix = points.mean(0), np.eye(4)
    shifts = transform.to_moving(points) - points
    slope = np.linalg.lstsq(points - centre, shifts - shifts.mean(0), rcond=1e-6)[0].T
    matrix[:3, :3], matrix[:3, 3] = np.eye(3) + slope, shifts.mean(0) - slope @ centre
    return doubts(search, search.candidates(True, Progress()), matrix, vouched=True)
