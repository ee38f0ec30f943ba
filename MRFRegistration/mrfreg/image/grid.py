"""Voxel lattices in the world, and the images that live on them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mrfreg.image.kinds import Kind
from mrfreg.runtime.arrays import Array


def map_points(matrix: Array, points: Array) -> Array:
    """Applies a 4 x 4 matrix to points (..., 3)."""
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


@dataclass(frozen=True, eq=False)
class Grid:
    """`matrix` takes an array index (in numpy's order) to LPS millimetres. A 2D image has one slice."""

    shape: tuple[int, ...]
    matrix: Array

    @property
    def spacing_mm(self) -> Array:
        return np.asarray(np.linalg.norm(self.matrix[:3, :3], axis=0))

    @property
    def axes(self) -> Array:
        """The unit vector of each array axis, as columns."""
        return np.asarray(self.matrix[:3, :3] / self.spacing_mm)

    @property
    def extent_mm(self) -> Array:
        """From the first voxel's centre to the last one's, along each axis."""
        return np.asarray((np.array(self.shape) - 1) * self.spacing_mm)

    @property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @property
    def centre(self) -> Array:
        return map_points(self.matrix, (np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> Array:
        return map_points(self.matrix, np.array(list(itertools.product(*((0, n - 1) for n in self.shape)))))

    @property
    def non_singleton_axes(self) -> Array:
        """Which axes have more than one voxel."""
        return np.array(self.shape) > 1

    @property
    def is_flat(self) -> bool:
        return not self.non_singleton_axes.all()

    @property
    def is_sheared(self) -> bool:
        return not np.allclose(self.axes.T @ self.axes, np.eye(3), atol=1e-4)

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.matrix, other.matrix, atol=1e-3)

    def contains(self, points: Array) -> Array:
        """Whether each world point (n, 3) lies in a voxel."""
        z, y, x = (
            np.abs(index - (count - 1) / 2) <= count / 2
            for index, count in zip(self._indices(points), self.shape, strict=True)
        )
        return np.asarray(z & y & x)

    def _indices(self, points: Array) -> Array:
        """Of world points (..., 3), as (3, ...). numpy is ten times as slow along a last axis of three."""
        inverse = self.inverse
        index = np.ascontiguousarray(np.moveaxis(points @ inverse[:3, :3].T, -1, 0))
        return np.asarray((index.T + inverse[:3, 3]).T)

    def points(self) -> Array:
        """The world position of every voxel, (*shape, 3)."""
        return map_points(self.matrix, np.moveaxis(np.indices(self.shape), 0, -1))

    def lattice(self, count: int) -> Array:
        """World points (count³, 3) spread evenly from corner to corner."""
        return self.window(0, (count,) * 3, (np.array(self.shape) - 1) / (count - 1)).points().reshape(-1, 3)

    def window(self, first: ArrayLike, shape: ArrayLike, step: ArrayLike = 1.0) -> "Grid":
        """A parallel grid that starts at index `first` of this one and advances by `step` of its voxels."""
        inner = np.diag([*np.broadcast_to(step, 3), 1.0])
        inner[:3, 3] = first
        return Grid(tuple(int(n) for n in np.asarray(shape)), self.matrix @ inner)

    def respaced(self, spacing_mm: ArrayLike) -> "Grid":
        """A parallel grid, centred within this one. An axis with several voxels keeps at least two."""
        spacing = np.where(self.non_singleton_axes, np.minimum(spacing_mm, self.extent_mm), self.spacing_mm)
        gaps = np.floor(self.extent_mm / spacing + 1e-3)
        step = spacing / self.spacing_mm
        return self.window((np.array(self.shape) - 1 - gaps * step) / 2, gaps + 1, step)

    def padded(self, voxels: ArrayLike) -> "Grid":
        margin = np.asarray(voxels, int)
        return self.window(-margin, np.array(self.shape) + 2 * margin)

    def around(self, points: Array, margin_mm: float) -> "Grid":
        """The part of this grid that holds the world points (n, 3), with a margin."""
        index, margin = self._indices(points), margin_mm / self.spacing_mm
        last = np.array(self.shape) - 1
        first = np.clip(np.floor(index.min(1) - margin), 0, last - self.non_singleton_axes)
        return self.window(
            first, np.clip(np.ceil(index.max(1) + margin), first + self.non_singleton_axes, last) - first + 1
        )

    def covering(self, points: Array, margin: int = 0) -> "Grid":
        """The least window of this grid's lattice that holds the world points (n, 3). It may reach past the grid."""
        index = map_points(self.inverse, points)
        first, last = np.floor(index.min(0) + 1e-3) - margin, np.ceil(index.max(0) - 1e-3) + margin
        return self.window(first, last - first + 1)

    def overlap_with(self, other: "Grid") -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """For two windows of one lattice: the voxels that they share, as slices of this one and of the other."""
        offset = np.rint(map_points(self.inverse, other.matrix[:3, 3])).astype(int)
        first = np.maximum(offset, 0)
        stop = np.maximum(np.minimum(offset + other.shape, self.shape), first)
        return tuple(map(slice, first, stop)), tuple(map(slice, first - offset, stop - offset))

    def subdivided(self, parts: ArrayLike) -> "Grid":
        """The same space, with each voxel cut into `parts` along each axis."""
        step = 1 / np.asarray(parts, float)
        return self.window((step - 1) / 2, np.multiply(self.shape, parts), step)

    def squared_up(self) -> "Grid":
        """The same slices, stacked at right angles to them along the cross product of their rows and columns."""
        down, across = self.axes[:, 1], self.axes[:, 2]
        normal = np.cross(across, down) / np.linalg.norm(np.cross(across, down))
        matrix = self.matrix.copy()
        matrix[:3, 0] = normal * abs(normal @ self.matrix[:3, 0])
        matrix[:3, 1] = np.cross(normal, across) * self.spacing_mm[1]
        return Grid(self.shape, matrix).covering(self.corners)

    def slabs(self, voxels: int = 2_000_000) -> Iterator[tuple[slice, "Grid"]]:
        """Runs of slices, few enough for a vector at each voxel to take little memory."""
        depth = max(1, voxels // (self.shape[1] * self.shape[2]))
        for first in range(0, self.shape[0], depth):
            count = min(depth, self.shape[0] - first)
            yield slice(first, first + count), self.window((first, 0, 0), (count, *self.shape[1:]))

    def positions_in(self, other: "Grid") -> list[Array] | None:
        """Where this grid's planes lie along each axis of `other`, or None unless the two are parallel."""
        inner = other.inverse @ self.matrix
        steps = np.diag(inner)[:3]
        if np.abs((inner[:3, :3] - np.diag(steps)) * self.shape).max() > 1e-5:
            return None
        return [inner[axis, 3] + steps[axis] * np.arange(self.shape[axis]) for axis in range(3)]


@dataclass(frozen=True, eq=False)
class Image:
    """Scalars on a grid, or LPS vectors along a fourth axis. `dimension` is 2 for a file with no third axis."""

    values: Array
    grid: Grid
    dimension: int = 3
    kind: Kind | None = None
    """Settled on reading. A working array has none."""

    def in_standard_order(self) -> "Image":
        """A view whose array axes run most nearly along S, P and L, so that storage order cannot affect a result."""
        axes = self.grid.axes[::-1]
        order = max(itertools.permutations(range(3)), key=lambda order: np.abs(axes[range(3), order]).sum())
        values = self.values.transpose(*order, *range(3, self.values.ndim))
        grid = Grid(values.shape[:3], self.grid.matrix[:, [*order, 3]])
        backward = axes[range(3), order] < 0
        grid = grid.window(backward * (np.array(grid.shape) - 1), grid.shape, np.where(backward, -1, 1))
        return Image(np.flip(values, tuple(np.flatnonzero(backward))), grid, self.dimension, self.kind)
