"""Point pairs that steer a registration beside the intensities (thesis eq. 4.7)."""

from dataclasses import dataclass

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.bspline_basis import basis

_LINEAR_COST = 0.002
"""Per pair and squared millimetre, in the units of a linear measure."""
_PULL_MM2 = 1500.0
"""A pair pulls as hard as an image edge of this area does. Within `_SLACK_MM` of its target the pull fades."""
_PULL_MM = 600.0
"""And as hard again as the smoothness resists a correction of about 15 mm, however stiff that is."""
_SLACK_MM = 0.5


@dataclass(frozen=True, eq=False)
class PointPairs:
    """Corresponding LPS points, each (n, 3)."""

    fixed: Array
    moving: Array

    def __post_init__(self) -> None:
        if len(self.fixed) != len(self.moving):
            raise InputError(
                f"There are {len(self.fixed)} fixed points but {len(self.moving)} moving points: they must pair up."
            )

    def swapped(self) -> "PointPairs":
        return PointPairs(self.moving, self.fixed)

    def misses_mm(self, matrices: Array) -> Array:
        """The distance (..., n) left at each pair by each of `matrices` (..., 4, 4)."""
        mapped = np.einsum("...ij,nj->...ni", matrices[..., :3, :3], self.fixed) + matrices[..., None, :3, 3]
        return np.asarray(np.linalg.norm(mapped - self.moving, axis=-1))

    def pose_costs(self, matrices: Array, weight: float) -> Array:
        return np.asarray(weight * _LINEAR_COST * (self.misses_mm(matrices) ** 2).sum(-1))


class Springs:
    """The pairs as forces on one grid of control points, in the units of a cost averaged over a control cell."""

    def __init__(self, pairs: PointPairs, matrix: Array, nodes: Grid, weight: float, smoothness: float) -> None:
        wanted = map_points(np.linalg.inv(matrix), pairs.moving) - pairs.fixed
        self._wanted = wanted @ np.linalg.inv(nodes.axes).T * nodes.non_singleton_axes
        self._points = pairs.fixed
        index = map_points(nodes.inverse, pairs.fixed)
        z, y, x = (basis(along, count) for along, count in zip(index.T, nodes.shape, strict=True))
        self._supports = []
        for along in zip(z, y, x, strict=True):
            near = np.ix_(*(np.flatnonzero(weights) for weights in along))
            shares = along[0][near[0]] * along[1][near[1]] * along[2][near[2]]
            self._supports.append((np.ravel_multi_index(near, nodes.shape).ravel(), shares.ravel()))
        dimension = nodes.non_singleton_axes.sum()
        against_images = _PULL_MM2 ** ((dimension - 1) / 2) / nodes.spacing_mm[nodes.non_singleton_axes].prod()
        self._pull = weight * (
            against_images + _PULL_MM * smoothness / nodes.spacing_mm[nodes.non_singleton_axes].min() ** 2
        )

    def add_costs(self, spline: BSpline, vectors: Array, unary: Array) -> None:
        """Adds to `unary` (nodes, labels) the distance each pair would be left at by each label of `vectors`."""
        for miss, (nodes, shares) in zip(self._misses(spline), self._supports, strict=True):
            offsets = vectors if vectors.ndim == 2 else vectors[nodes]
            unary[nodes] += self._pull * shares[:, None] * _rounded_length(miss + offsets)

    def add_gradient(self, spline: BSpline, gradient: Array) -> float:
        """Adds the cost's gradient to `gradient` (3, *nodes), and returns the cost."""
        misses = self._misses(spline)
        for miss, (nodes, shares) in zip(misses, self._supports, strict=True):
            gradient.reshape(3, -1)[:, nodes] += self._pull * np.outer(miss / _rounded_length(miss), shares)
        return float(self._pull * _rounded_length(misses).sum())

    def _misses(self, spline: BSpline) -> Array:
        return np.asarray(spline.at(self._points) - self._wanted)


def _rounded_length(vectors: Array) -> Array:
    return np.asarray(np.sqrt((vectors**2).sum(-1) + _SLACK_MM**2))
