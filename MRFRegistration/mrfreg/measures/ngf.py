"""Normalised gradient fields (Haber and Modersitzki 2006): whether edges run the same way, whatever their contrast.

Each gradient is scaled to near unit length at an edge, and the cost is minus the squared dot product of the
two, less what that comes to by chance.
"""

import itertools
from functools import cached_property

import numpy as np

from mrfreg.arrays import Array
from mrfreg.measures._cells import PRODUCT, Cells
from mrfreg.measures._measure import Measure, mean_of_present

_EDGE = np.float32(0.02**2)
"""The squared difference across one voxel at which an edge counts half."""
_NODE_SCALE = 0.4


class GradientDirections(Measure):
    stencil = np.concatenate([np.eye(3), -np.eye(3)]) / 2

    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        ends = fixed.reshape(-1, 6), moving.reshape(len(moving), -1, 6)
        a, b = ([end[..., axis] - end[..., axis + 3] for axis in range(3)] for end in ends)
        aa, bb, ab = (u[0] * v[0] + u[1] * v[1] + u[2] * v[2] for u, v in ((a, a), (b, b), (a, b)))
        return mean_of_present((aa * bb / 3 - ab * ab) / ((aa + _EDGE) * (bb + _EDGE)))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        """The cost is a product of two tensors, one from each image, so it is a sum of six shifted products."""
        fixed, moving = self._normals, self._softened(padded)[0]
        own, other = ((normals * normals).sum(0) / len(normals) for normals in (fixed, moving))
        costs: Array = np.zeros(1, np.float32)
        for i, j in itertools.combinations_with_replacement(range(len(fixed)), 2):
            first, second = fixed[i] * fixed[j] - (i == j) * own, moving[i] * moving[j] - (i == j) * other
            costs = costs - np.float32(_NODE_SCALE * (2 - (i == j))) * cells.means(first, second, self.weight, PRODUCT)
        return costs

    def slope(self, warped: Array) -> tuple[float, Array]:
        fixed, (moving, length) = self._normals, self._softened(warped)
        dot, chance = (fixed * moving).sum(0), (fixed * fixed).sum(0) / len(fixed)
        cost = self.weight * (chance * (moving * moving).sum(0) - dot * dot)
        by_gradient = 2 * (self.weight * (chance * moving - dot * fixed) - cost * moving) / length
        derivative = -sum(_difference(part, axis) for part, axis in zip(by_gradient, self._axes, strict=True))
        return float(cost.sum(dtype=float)), np.asarray(derivative, np.float32)

    def _softened(self, values: Array) -> tuple[Array, Array]:
        gradient = np.array([_difference(values, axis) for axis in self._axes])
        length = np.sqrt((gradient * gradient).sum(0) + _EDGE)
        return gradient / length, length

    @cached_property
    def _normals(self) -> Array:
        return self._softened(self.fixed)[0]

    @property
    def _axes(self) -> list[int]:
        return [axis for axis in range(3) if self.wide[axis]]


def _difference(values: Array, axis: int) -> Array:
    """Central differences, and zero on the two outer planes."""
    result = np.zeros_like(values)
    source, target = np.moveaxis(values, axis, 0), np.moveaxis(result, axis, 0)
    target[1:-1] = (source[2:] - source[:-2]) / 2
    return result


MEASURE = GradientDirections
