"""Where a group's scans begin, and the grid of their mean."""

from dataclasses import replace

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.evaluation import failure_checks
from mrfreg.groupwise.members import LazyList
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.linear import fitting, start
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress

_LEAST_TO_SEARCH = 4096
"""Smaller images have too few edges to tell one rotation from another."""
_REFERENCES, _MOST_VOXELS = 3, 20_000_000


def rough_pose(reference: Scan, scan: Scan, settings: Settings) -> tuple[Array, list[str]]:
    """From the reference to the scan, and any doubts about it."""
    linear, matrix = replace(settings.linear, model=settings.linear_model), np.eye(4)
    if linear.model == "none":
        return matrix, []
    (here, reference_spread), (there, spread) = _moments(reference), _moments(scan)
    if linear.model == "affine" and not np.isnan(reference.surroundings + scan.surroundings):  # both are seen whole
        matrix[:3, :3] = spread @ np.linalg.inv(reference_spread)
    matrix[:3, 3] = there - matrix[:3, :3] @ here
    if linear.search == "local" or min(reference.values.size, scan.values.size) < _LEAST_TO_SEARCH:
        return matrix, []
    search = start.search_between(reference, scan)
    candidates = search.candidates(linear.model != "translation", Progress())
    quick = replace(
        linear, measure="ecc", levels=2, cycles=8, samples=5000, voxel_mm=max(linear.voxel_mm, search.voxel_mm / 3)
    )
    quick = replace(quick, model=linear.model.replace("affine", "similarity"))
    tried = [*candidates[:2], matrix]  # the search is rigid, so a difference in size can mislead it
    poses = search.ranked(
        np.array([fitting.fit_symmetrically(reference, scan, pose, quick, Progress()) for pose in tried])
    )
    return poses[0], failure_checks.check_pose(search, np.concatenate([poses[1:], candidates]), poses[0], vouched=False)


def _moments(scan: Scan) -> tuple[Array, Array]:
    """The centre of what stands out from the background, and the root of its covariance."""
    grid = scan.grid.respaced(np.maximum(scan.size_mm / 48, scan.grid.spacing_mm))
    values, points = scan.on(grid, grid.spacing_mm).values, grid.points().reshape(-1, 3)
    mass = np.abs(values - np.nan_to_num(scan.surroundings)).ravel() ** 2 + 1e-12
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=mass) + np.eye(3) * (scan.size_mm / 100) ** 2)
    variances[: scan.grid.is_flat] = 1
    return np.average(points, 0, mass), axes * np.sqrt(variances) @ axes.T


def rough_poses(
    scans: LazyList[Scan], settings: Settings, pool: Pool, progress: Progress
) -> tuple[int, list[Array], list[list[str]]]:
    """Against the first scan that most of the others match: its number, and each scan's pose and doubts."""
    tries = []
    for number in range(min(_REFERENCES, len(scans) - 1)):
        reference, outcomes = scans[number], []
        tasks = ((reference, scans[n], settings) for n in range(len(scans)) if n != number)
        for pose in pool.map(rough_pose, tasks, 1 + 20_000 // reference.values.size):
            outcomes.append(pose)
            progress.report(1 if number else len(outcomes) / len(scans))
        outcomes.insert(number, (np.eye(4), []))
        tries.append((number, [pose for pose, _ in outcomes], [doubts for _, doubts in outcomes]))
        if 2 * sum(map(bool, tries[-1][2])) < len(scans):
            break
    return min(tries, key=lambda tried: sum(map(bool, tried[2])))


def common_grid(placed: list[tuple[Grid, Array]]) -> Grid:
    """The scans' own grid if they share one. Otherwise their usual voxel and field of view, along the first's axes."""
    grids, first = [grid for grid, _ in placed], placed[0][0]
    if all(map(first.matches, grids)) and np.prod(first.shape) <= _MOST_VOXELS:
        return first
    spacing_mm = np.where(first.non_singleton_axes, np.median([grid.spacing_mm for grid in grids], 0), first.spacing_mm)
    boxes = np.array([map_points(first.inverse @ np.linalg.inv(m), g.corners) for g, m in placed])
    low, high = (
        np.median(boxes.min(1), 0) * first.non_singleton_axes,
        np.median(boxes.max(1), 0) * first.non_singleton_axes,
    )
    step = spacing_mm / first.spacing_mm
    step *= np.where(
        first.non_singleton_axes,
        max(np.prod((high - low) / step + 1) / _MOST_VOXELS, 1) ** (1 / first.non_singleton_axes.sum()),
        1,
    )
    return first.window(low, np.rint((high - low) / step) + 1, step)
