"""Rigid registration of a CT to radiographs: the linear CRF over simulated ones (Zikic et al. 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.sampling import sample_poses
from mrfreg.image.scan import Scan
from mrfreg.measures.cc import Correlation
from mrfreg.registration.descent import descend
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.pose_crf import PoseProblem, solve
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.progress import Progress

_LEVELS = ((20, 8, 14), (40, 4, 8), (80, 1.5, 6))
"""For each: the rays across the anatomy, the smoothing that is taken out of them in rays, and the cycles."""


@dataclass(frozen=True, eq=False)
class View:
    """A radiograph whose grid places its pixels in the room, and the position of its source."""

    image: Image
    source: Array

    def readings(self) -> list[Scan]:
        """What its values could mean: attenuation, that inverted for display, or the intensity that came through."""
        values = self.image.values.astype(np.float32)
        options = [values, -values, -np.log(np.maximum(values, 0) + 0.002 * np.ptp(values))]
        return [Scan(self.image.grid, (one - one.min()) / np.ptp(one)) for one in options]


class Rays:
    """The rays to a coarse grid of one view's pixels, sampled where they pass the CT's anatomy in the pose `near`."""

    def __init__(self, view: View, ct: Scan, near: Array, across: int, detail: float) -> None:
        anatomy, grid = map_points(np.linalg.inv(near), ct.anatomy_points), view.image.grid
        voxel_mm = max(float(np.ptp(anatomy, axis=0).mean()) / across, ct.grid.spacing_mm.min())
        away, normal = anatomy - view.source, grid.axes[:, 0]
        depths = away @ normal / ((grid.centre - view.source) @ normal)
        self.is_seen = bool((depths > 0).all() and grid.contains(shadow := view.source + away / depths[:, None]).any())
        if not self.is_seen:
            return
        self._blur_mm, margin_mm = voxel_mm / float(depths.mean()), 3 * voxel_mm
        self.grid: Grid = grid.around(shadow, margin_mm).respaced(np.maximum(self._blur_mm, grid.spacing_mm))
        directions = self.grid.points().reshape(-1, 3) - view.source
        lengths = np.linalg.norm(directions, axis=1)
        steps = np.arange(
            depths.min() - margin_mm / lengths.mean(),
            depths.max() + margin_mm / lengths.mean(),
            voxel_mm / lengths.mean(),
        )
        points, self._centre = view.source + directions[:, None] * steps[:, None], anatomy.mean(0)
        self._offsets = np.ascontiguousarray((points - self._centre).reshape(-1, 3).T, np.float32)
        self._ct, self._lengths = ct.level(1.5 * voxel_mm), (lengths / lengths.mean()).astype(np.float32)
        self._radii = np.ceil(detail * self.grid.non_singleton_axes)
        self._options = [self._details(one.on(self.grid, 1.5 * self._blur_mm).values[None]) for one in view.readings()]
        simulated_detail = self._details(self.simulated(near[None]))
        self._seen = min(
            self._options, key=lambda option: float(Correlation.pose_costs(option[0], simulated_detail)[0])
        )[0]

    def simulated(self, poses: Array) -> Array:
        """(poses, *grid.shape): the CT summed along each ray."""
        matrices = self._ct.grid.inverse @ poses
        matrices[:, :3, 3] += matrices[:, :3, :3] @ self._centre
        sums = np.empty((len(poses), len(self._lengths)), np.float32)

        def work(start: int, stop: int) -> None:
            for pose in range(start, stop):
                samples = sample_poses(self._ct.values, self._offsets, matrices[pose, None], 0).reshape(
                    sums.shape[1], -1
                )
                sums[pose] = samples.sum(1) * self._lengths

        run_slabs(work, len(poses))
        return sums.reshape(-1, *self.grid.shape)

    def costs(self, poses: Array) -> Array:
        simulated_detail = self._details(self.simulated(poses.reshape(-1, 4, 4)))
        return Correlation.pose_costs(self._seen, simulated_detail).reshape(poses.shape[:-2])

    def compared(self, pose: Array) -> Array:
        """The detail of the radiograph and of its simulation."""
        return np.stack([self._seen, self._details(self.simulated(pose[None]))[0]]).reshape(2, *self.grid.shape[1:])

    def _details(self, images: Array) -> Array:
        """Without the smooth part, which scatter and the beam's profile change."""
        return np.asarray(images - box_mean(images, self._radii)).reshape(len(images), -1)


def fit(views: Sequence[View], ct: Scan, start: Array, progress: Progress) -> tuple[Array, list[float]]:
    """The matrix from the room to the CT, and the correlation of each view's fine detail with the simulation's."""
    matrix, radius_mm = start, float(np.sqrt(ct.anatomy_points.var(0).sum()))
    for level, (across, detail, cycles) in enumerate(_LEVELS):
        rays = [Rays(view, ct, matrix, across, detail) for view in views]
        if not all(one.is_seen for one in rays):
            return matrix, [0.0] * len(views)
        centre, reach_mm = map_points(np.linalg.inv(matrix), ct.anatomy_points.mean(0)), 1.5 * radius_mm / across
        basis = motions.generators("rigid", np.eye(3), centre, reach_mm, reach_mm / radius_mm)
        problem, part = PoseProblem(partial(_costs, rays), basis, 1), progress.level(level, len(_LEVELS))
        matrix = descend(matrix, problem.step, solve, cycles, 0.5, part, least_scale=0.2)
    return matrix, [1 - float(one.costs(matrix)) for one in rays]


def _costs(rays: Sequence[Rays], poses: Array) -> Array:
    return np.asarray(np.mean([one.costs(poses) for one in rays], 0))
