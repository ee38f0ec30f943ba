"""A fixed set of off-grid points at which linear poses are compared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import map_points
from mrfreg.image.sampling import sample_poses
from mrfreg.image.scan import Level, Scan
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs


def bulk_ratio(first: Scan, second: Scan) -> float:
    """How much anatomy the first scan has, against the second."""
    first_bulk, second_bulk = (
        len(scan.anatomy_points) * scan.anatomy.grid.spacing_mm[scan.grid.non_singleton_axes].prod()
        for scan in (first, second)
    )
    return float(first_bulk / second_bulk)


def scatter(scan: Scan, count: int) -> Array:
    """World points (count, 3) spread evenly over the anatomy, the same on every run, and in order of storage."""
    random, grid, voxels = np.random.default_rng(0), scan.anatomy.grid, scan.anatomy_voxels
    chosen = voxels[((np.arange(count) + random.random(count)) * len(voxels) / count).astype(int)]
    index = np.clip(chosen + random.uniform(-0.5, 0.5, (count, 3)), 0, np.array(grid.shape) - 1)
    return map_points(grid.matrix, index)


def read(level: Level, points: Array, pose: Array | None = None) -> Array:
    """The level's values at world points (..., 3), after `pose`; NaN where it has none."""
    index = map_points(level.grid.inverse @ (np.eye(4) if pose is None else pose), points.reshape(-1, 3))
    values = sample_poses(level.with_gaps, np.ascontiguousarray(index.T, np.float32), np.eye(4)[None])
    return values.reshape(points.shape[:-1])


@dataclass(frozen=True, eq=False)
class Samples:
    """The `values` of one scan at `offsets` (3, n) from `centre`, to be compared with the `other` scan."""

    centre: Array
    offsets: Array
    values: Array
    other: Level
    beyond: float = np.nan

    @staticmethod
    def of(level: Level, other: Level, points: Array, beyond: float = np.nan) -> "Samples":
        """`points` (n, k, 3) come in clusters of k. A cluster is dropped unless `level` has a value at all of it."""
        values = read(level, points)
        whole = ~np.isnan(values).any(1)
        centre = points.mean((0, 1))
        offsets = np.ascontiguousarray((points[whole] - centre).reshape(-1, 3).T, np.float32)
        return Samples(centre, offsets, values[whole].reshape(-1), other, beyond)

    @property
    def radius_mm(self) -> float:
        return float(np.sqrt(3 * np.mean(self.offsets**2)))

    def score(self, poses: Array, scorer: Callable[[Array, Array], Array]) -> Array:
        """`scorer(values, other values)` for each of `poses` (..., 4, 4), which lead to the other scan's world."""
        matrices = self.other.grid.inverse @ poses.reshape(-1, 4, 4)
        matrices[:, :3, 3] += matrices[:, :3, :3] @ self.centre
        scores, volume = np.empty(len(matrices)), self.other.with_gaps
        # Poses that go through together read the same voxels, but even a few are worth two threads.
        batch = max(min(18, -(-len(matrices) // 2)), 50_000 // max(len(self.values), 1), 1)

        def work(start: int, stop: int) -> None:
            for first in range(start, stop, batch):
                part = slice(first, min(first + batch, stop))
                scores[part] = scorer(self.values, sample_poses(volume, self.offsets, matrices[part], self.beyond))

        run_slabs(work, len(matrices), least=batch)
        return scores.reshape(poses.shape[:-2])
