"""How well two scans' edges line up: evidence that holds across modalities, and that no stage optimises finely."""

from dataclasses import dataclass

import numpy as np

from mrfreg.image.scan import Level, Scan
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.samples import Samples, read, scatter
from mrfreg.runtime.arrays import Array


def gradients(level: Level, points: Array, directions: Array, voxel_mm: float) -> Array:
    """Central differences (n, 3) in world axes, over one voxel, at world points; zero where data is missing."""
    ends = read(level, points[:, None, None] + voxel_mm / 2 * np.stack([directions, -directions], 1))
    return np.asarray(np.nan_to_num(ends[..., 0] - ends[..., 1]) @ directions)


def typical_contrast(slopes: Array) -> float:
    """The squared gradient at which an edge counts half."""
    squares = (slopes**2).sum(-1)
    return max(float(np.median(squares[squares > 0])) if squares.any() else 0.0, 1e-5)


def softened(slopes: Array, contrast: float) -> Array:
    """Gradients scaled to near unit length at edges, and to near zero in noise."""
    return np.asarray(slopes / np.sqrt((slopes**2).sum(-1, keepdims=True) + contrast))


@dataclass(frozen=True, eq=False)
class EdgeAgreement:
    """Scores poses from `probe` to `target`: 0 for unrelated scans, and up to 1 where every edge has its match."""

    samples: Samples
    normals: Array
    target_contrast: float

    @staticmethod
    def between(probe: Scan, target: Scan, voxel_mm: float, count: int) -> "EdgeAgreement":
        directions = motions.plane_or_space(probe.grid)
        probe_level, target_level = probe.level(voxel_mm), target.level(voxel_mm)
        stencil = voxel_mm / 2 * np.stack([directions, -directions], 1).reshape(-1, 3)
        samples = Samples.of(probe_level, target_level, scatter(probe, count)[:, None] + stencil)
        slopes = _differences(samples.values, len(directions))
        others = gradients(target_level, scatter(target, count), motions.plane_or_space(target.grid), voxel_mm)
        return EdgeAgreement(samples, softened(slopes, typical_contrast(slopes)), typical_contrast(others))

    def __call__(self, poses: Array) -> Array:
        return self.samples.score(poses, self._score)

    def in_overlap(self, poses: Array) -> tuple[Array, Array]:
        """The agreement where both scans have data, however little that is; and that share of the probe."""
        dimension = self.normals.shape[1]

        def share(_: Array, target_values: Array) -> Array:
            return np.asarray(1 - np.isnan(_differences(target_values, dimension)).any(-1).mean(1))

        if not len(self.normals):
            return np.zeros(len(poses)), np.zeros(len(poses))
        return self.samples.score(poses, self._correlation), self.samples.score(poses, share)

    def _correlation(self, _: Array, target_values: Array) -> Array:
        dimension = self.normals.shape[1]
        slopes = _differences(target_values, dimension)
        is_shared = np.asarray(~np.isnan(slopes).any(-1))
        normals = softened(np.where(is_shared[..., None], slopes, 0), self.target_contrast)
        probe_strength, target_strength = (self.normals**2).sum(-1) * is_shared, (normals**2).sum(-1)
        excess = np.einsum("nk,pnk->pn", self.normals, normals) ** 2 - probe_strength * target_strength / dimension
        most = np.sqrt((probe_strength**2).sum(1) * (target_strength**2).sum(1)) * (1 - 1 / dimension)
        return np.asarray(excess.sum(1) / np.maximum(most, 1e-9))

    def _score(self, _: Array, target_values: Array) -> Array:
        dimension = self.normals.shape[1]
        normals = softened(np.nan_to_num(_differences(target_values, dimension)), self.target_contrast)
        probe_strength, target_strength = (self.normals**2).sum(-1), (normals**2).sum(-1)
        excess = np.einsum("nk,pnk->pn", self.normals, normals) ** 2 - probe_strength * target_strength / dimension
        return np.asarray(excess.sum(1) / max((probe_strength * probe_strength).sum() * (1 - 1 / dimension), 1e-9))


def _differences(values: Array, dimension: int) -> Array:
    ends = values.reshape(*values.shape[:-1], -1, dimension, 2)
    return np.asarray(ends[..., 0] - ends[..., 1])
