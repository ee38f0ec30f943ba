"""Structures drawn on both scans, which pull on one another beside the intensities.

A point of the fixed scan should be as far from a structure's surface as its match is from the partner's. The points
lie on both surfaces, so that neither structure can come to cover just a part of the other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.sampling import sample_poses
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.bspline_basis import taps
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

MOST_CONTOURS = 200
GUIDING_CONTOUR = "the contour "
"""Before a name, among the things that guided a run."""
_MAP_VOXELS = 300_000
_ALL_POINTS, _FEWEST_POINTS, _MOST_POINTS = 40_000, 200, 3000
"""Shared among the surfaces, and the limits for one."""
_PULL, _PULL_AGAINST_STIFFNESS = 3.0, 3.0
"""A surface pulls this many times as hard as an image edge of its area, and harder the stiffer the deformation is."""
_LINEAR_COST = 0.2
"""Per millimetre of mean distance, in the units of a linear measure."""
_SLACK_MM = 1.0


@dataclass(frozen=True, eq=False)
class Surface:
    distances: Image
    """To the surface in millimetres, and negative within it."""
    points: Array
    area: float

    @staticmethod
    def of(mask: Image, count: int) -> "Surface":
        from scipy import ndimage

        wide = mask.grid.non_singleton_axes | (mask.dimension == 3)
        inside, grid = np.pad(mask.values != 0, [(n, n) for n in wide.astype(int)]), mask.grid.padded(wide)
        faces, areas = [], []
        for axis in np.flatnonzero(wide):
            faces.append(np.argwhere(np.diff(inside, axis=axis)) + (np.arange(3) == axis) / 2)
            areas.append(np.full(len(faces[-1]), grid.spacing_mm[wide].prod() / grid.spacing_mm[axis]))
        total = np.concatenate(areas).cumsum()
        chosen = np.searchsorted(total, np.random.default_rng(0).random(count) * total[-1])
        around = grid.padded(wide * np.ceil(0.25 * grid.extent_mm.max() / grid.spacing_mm))
        voxel_mm = (around.extent_mm[wide].prod() / _MAP_VOXELS) ** (1 / wide.sum())
        coarse = around.respaced(max(voxel_mm, grid.spacing_mm.min() / 2))
        filled = resample(Image(inside, grid), Transform(), coarse).values
        filled = filled >= 0.5 * filled.max()
        outward, inward = (ndimage.distance_transform_edt(side, coarse.spacing_mm) for side in (~filled, filled))
        half = coarse.spacing_mm[wide].min() / 2
        distances = ndimage.gaussian_filter(np.where(filled, half - inward, outward - half), 0.6 * wide)
        points = map_points(grid.matrix, np.concatenate(faces)[chosen])
        return Surface(Image(distances.astype(np.float32), coarse), points, float(total[-1]))

    def at(self, points: Array, matrices: Array) -> Array:
        """The distances (p, n) of points (n, 3) under each of `matrices` (p, 4, 4). They go on growing past the map."""
        grid, centre = self.distances.grid, points.mean(0)
        to_index = grid.inverse @ matrices
        to_index[:, :3, 3] += to_index[:, :3, :3] @ centre
        offsets = np.ascontiguousarray((points - centre).T, np.float32)
        found = sample_poses(self.distances.values, offsets, to_index)
        pose, point = np.nonzero(np.isnan(found))
        if len(pose):
            index = np.einsum("nij,jn->ni", to_index[pose, :3, :3], offsets[:, point]) + to_index[pose, :3, 3]
            nearest = np.clip(index, 0, np.array(grid.shape) - 1)
            on_rim = sample_poses(self.distances.values, np.ascontiguousarray(nearest.T, np.float32), np.eye(4)[None])
            found[pose, point] = on_rim[0] + np.linalg.norm((index - nearest) * grid.spacing_mm, axis=1)
        return found


@dataclass(frozen=True, eq=False)
class ContourPair:
    """Each image is non-zero within the structure."""

    name: str
    fixed: Image
    moving: Image


@dataclass(frozen=True, eq=False)
class Contours:
    pairs: Sequence[ContourPair]

    @cached_property
    def surfaces(self) -> list[tuple[Surface, Surface]]:
        count = int(np.clip(_ALL_POINTS / 2 / len(self.pairs), _FEWEST_POINTS, _MOST_POINTS))
        return [(Surface.of(pair.fixed, count), Surface.of(pair.moving, count)) for pair in self.pairs]

    def swapped(self) -> "Contours":
        return Contours([ContourPair(pair.name, pair.moving, pair.fixed) for pair in self.pairs])

    def pose_costs(self, matrices: Array, weight: float) -> Array:
        poses = matrices.reshape(-1, 4, 4)
        total = np.zeros(len(poses))
        for fixed, moving in self.surfaces:
            total += _rounded(moving.at(fixed.points[:500], poses)).mean(1)
            total += _rounded(fixed.at(moving.points[:500], np.linalg.inv(poses))).mean(1)
        return np.reshape(weight * _LINEAR_COST * total / (2 * len(self.pairs)), matrices.shape[:-2])

    def misses_mm(self, transform: Transform) -> Iterator[tuple[str, float]]:
        """The mean distance left between each pair's surfaces."""
        for pair, (fixed, moving) in zip(self.pairs, self.surfaces, strict=True):
            there = moving.at(transform.to_moving(fixed.points[:500]), np.eye(4)[None])
            back = fixed.at(transform.to_fixed(moving.points[:500]), np.eye(4)[None])
            yield pair.name, float(np.abs([there, back]).mean())

    def are_near(self, points: Array, transform: Transform, margin_mm: float) -> Array:
        """Whether each fixed point (n, 3) is in or beside a structure, in either scan."""
        both = points, transform.to_moving(points)
        found = [one.at(at, np.eye(4)[None])[0] for pair in self.surfaces for one, at in zip(pair, both, strict=True)]
        return np.asarray(np.min(found, 0) < margin_mm)


class ContourPull:
    """One pair as forces on the control points of a spline, in the units of a cost averaged over a control cell."""

    def __init__(
        self, fixed: Surface, moving: Surface, matrix: Array, nodes: Grid, start: BSpline, weight: float,
        smoothness: float,
    ) -> None:  # fmt: skip
        from scipy import sparse

        self._moving, self._matrix = moving, matrix
        self._points = np.concatenate([fixed.points, Transform(matrix, start).to_fixed(moving.points)])
        self._wanted = fixed.at(self._points, np.eye(4)[None])[0]
        index = map_points(nodes.inverse, self._points)
        (z, of_z), (y, of_y), (x, of_x) = (taps(along, n) for along, n in zip(index.T, nodes.shape, strict=True))
        columns = (z[:, :, None, None] * nodes.shape[1] + y[:, None, :, None]) * nodes.shape[2] + x[:, None, None]
        shares = np.einsum("ni,nj,nk->nijk", of_z, of_y, of_x).astype(np.float32)
        rows, shape = 64 * np.arange(len(index) + 1), (len(index), int(np.prod(nodes.shape)))
        self._shares = sparse.csr_array((shares.ravel(), columns.ravel(), rows), shape)
        strength = weight * (_PULL + _PULL_AGAINST_STIFFNESS * smoothness)
        # A small structure matters as much as a large one, so its pull falls off only with the root of its area.
        area = np.sqrt((fixed.area + moving.area) / 2 * 100.0 ** (nodes.non_singleton_axes.sum() - 1))
        self._pull = strength * area / len(index) / nodes.spacing_mm[nodes.non_singleton_axes].prod()

    def add_costs(self, spline: BSpline, vectors: Array, unary: Array) -> None:
        """Adds to `unary` (nodes, labels) the distance that each label of `vectors` would leave."""
        near = np.unique(self._shares.indices)
        if vectors.ndim == 2:
            misses = self._misses(self._moved(spline), vectors, spline.grid)
        else:  # each node has its own version of a label
            shifted = (self._moved(spline) + self._shares @ one @ spline.grid.axes.T for one in vectors.swapaxes(0, 1))
            misses = np.concatenate([self._misses(points, np.zeros((1, 3)), spline.grid) for points in shifted])
        unary[near] += self._pull * (self._shares[:, near].T @ _rounded(misses).T)

    def add_gradient(self, spline: BSpline, gradient: Array) -> float:
        """Adds the cost's gradient to `gradient` (3, *nodes), and returns the cost."""
        step_mm = float(self._moving.distances.grid.spacing_mm.min())
        steps = step_mm / 2 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        misses = self._misses(self._moved(spline), steps, spline.grid)
        slopes = (misses[1:4] - misses[4:]) * (self._pull / step_mm * misses[0] / _rounded(misses[0]))
        gradient.reshape(3, -1)[:] += (self._shares.T @ slopes.T.astype(np.float32)).T
        return float(self._pull * _rounded(misses[0]).sum(dtype=float))

    def _moved(self, spline: BSpline) -> Array:
        return np.asarray(self._points + spline.at(self._points) @ spline.grid.axes.T)

    def _misses(self, points: Array, vectors: Array, nodes: Grid) -> Array:
        matrices = np.tile(self._matrix, (len(vectors), 1, 1))
        matrices[:, :3, 3] += vectors @ (self._matrix[:3, :3] @ nodes.axes).T
        return np.asarray(self._moving.at(points, matrices) - self._wanted)


def _rounded(distances: Array) -> Array:
    return np.asarray(np.sqrt(distances**2 + _SLACK_MM**2))
