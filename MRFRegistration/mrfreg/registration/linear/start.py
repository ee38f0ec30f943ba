"""Where a registration starts: the headers, the search's best pose, or the pose that steering points imply."""

from dataclasses import replace

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.image.scan import Scan
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.linear.search import Search
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.transform import Transform

_SMALL_MASK = 0.2
_POINT_TOLERANCE_MM = 40.0


def header_pose(fixed: Grid, moving: Grid) -> Array:
    """The identity; for two single slices, the least motion that lays the fixed plane on the moving one."""
    pose = np.eye(4)
    if not moving.is_flat:
        return pose
    if not fixed.is_flat:
        raise InputError("A single slice cannot move onto a volume: make the slice the fixed image.")
    fixed_normal, moving_normal = (np.cross(*grid.axes[:, grid.non_singleton_axes].T) for grid in (fixed, moving))
    fixed_normal, moving_normal = (
        fixed_normal / np.linalg.norm(fixed_normal),
        moving_normal / np.linalg.norm(moving_normal) * (1 if fixed_normal @ moving_normal >= 0 else -1),
    )
    turn = np.outer(moving_normal, fixed_normal) - np.outer(fixed_normal, moving_normal)
    pose[:3, :3] += turn + turn @ turn / (1 + fixed_normal @ moving_normal)
    pose[:3, 3] = (
        fixed.centre - pose[:3, :3] @ fixed.centre + moving_normal * (moving_normal @ (moving.centre - fixed.centre))
    )
    return pose


def check_initial(initial: Transform | None) -> None:
    if initial and not (np.isfinite(initial.matrix).all() and np.linalg.det(initial.matrix) > 1e-9):
        raise InputError("The initial transform mirrors or flattens the image, which no motion of a patient does.")


def search_between(fixed: Scan, moving: Scan) -> Search:
    """A mask around a small target says nothing about the overall pose, so the search looks past it."""

    def searched(scan: Scan) -> Scan:
        whole = scan.without_mask
        return whole if len(scan.anatomy_points) < _SMALL_MASK * len(whole.anatomy_points) else scan

    scans = searched(fixed), searched(moving)
    return replace(Search.between(*scans, header_pose(fixed.grid, moving.grid)), is_masked=scans != (fixed, moving))


def choose(candidates: Array, headers: Array, points: PointPairs | None, model: str) -> Array:
    """The candidates that the points allow, best first. If they allow none, the points alone decide."""
    candidates = candidates if len(candidates) else headers[None]
    if points is None or model == "none":
        return candidates
    allowed = points.misses_mm(candidates).mean(1) < _POINT_TOLERANCE_MM
    if allowed.any():
        return np.asarray(candidates[allowed])
    pose = candidates[0].copy()
    fixed, moving = points.fixed - points.fixed.mean(0), points.moving - points.moving.mean(0)
    left, spread, right = np.linalg.svd(moving.T @ fixed)
    if model != "translation" and spread[1] > 0.01 * spread[0]:
        pose[:3, :3] = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
    pose[:3, 3] = points.moving.mean(0) - pose[:3, :3] @ points.fixed.mean(0)
    return np.asarray(pose[None])
