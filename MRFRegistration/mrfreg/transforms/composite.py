"""Transforms from elsewhere that are chains: several warps in a row, or a warp that is stored inverted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.deformation import Deformation, InterpolatedDeformation, along_axes
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Step:
    transform: Transform
    is_inverted: bool = False

    @property
    def matrix(self) -> Array:
        return np.linalg.inv(self.transform.matrix) if self.is_inverted else self.transform.matrix

    def forward(self, points: Array) -> Array:
        return self.transform.to_fixed(points) if self.is_inverted else self.transform.to_moving(points)

    def backward(self, points: Array) -> Array:
        return self.transform.to_moving(points) if self.is_inverted else self.transform.to_fixed(points)


def chained(steps: Sequence[Step]) -> Transform:
    """The steps in the order that a fixed point goes through them."""
    matrix = _product(steps)
    warps = [(n, step.transform.deformation) for n, step in enumerate(steps) if step.transform.deformation]
    if not warps:
        return Transform(matrix)
    number, warp = warps[0]
    back = np.linalg.inv(_product(steps[:number]))
    grid = Grid(warp.grid.shape, back @ warp.grid.matrix)
    if len(warps) > 1 or steps[number].is_inverted or not isinstance(warp, InterpolatedDeformation):
        return Transform(matrix, Composite(grid, tuple(steps)))
    if number == 0:
        return Transform(matrix, warp)
    # A warp after a matrix is the same warp, seen from before the matrix.
    vectors = np.einsum("ij,j...->i...", back[:3, :3] @ warp.grid.axes, warp.coefficients)
    return Transform(matrix, replace(warp, grid=grid, coefficients=along_axes(grid, vectors)))


def _product(steps: Sequence[Step]) -> Array:
    return reduce(lambda earlier, step: step.matrix @ earlier, steps, np.eye(4))


@dataclass(frozen=True, eq=False)
class Composite(Deformation):
    """What the steps do, less the product of their matrices."""

    steps: tuple[Step, ...]

    def at(self, points: Array) -> Array:
        return np.asarray((self._deformed(points) - points) @ np.linalg.inv(self.grid.axes).T)

    def invert_points(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        origins = map_points(_product(self.steps), points)
        for step in reversed(self.steps):
            origins = step.backward(origins)
        return origins, np.linalg.norm(self._deformed(origins) - points, axis=1)

    def determinants_at(self, points: Array) -> Array:
        half_steps = 0.05 * self.grid.spacing_mm.min() * np.eye(3)
        slopes = [self._deformed(points + half) - self._deformed(points - half) for half in half_steps]
        return np.asarray(np.linalg.det(np.stack(slopes, -1) / (2 * half_steps[0, 0])))

    def plain(self, matrix: Array) -> PlainTransform:
        """Sampled as a field, more finely than any coarse grid of control points."""
        parts = int(np.clip((4e6 / np.prod(self.grid.shape)) ** (1 / 3), 1, 8))
        grid = self.grid.subdivided(np.where(self.grid.non_singleton_axes, parts, 1))
        return PlainTransform(matrix, field=Image(Transform(deformation=self).displacement(grid), grid))

    def _deformed(self, points: Array) -> Array:
        for step in self.steps:
            points = step.forward(points)
        return map_points(np.linalg.inv(_product(self.steps)), points)
