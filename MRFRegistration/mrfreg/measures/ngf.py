"""Normalised gradient fields (Haber and Modersitzki 2006): whether edges run the same way, whatever their contrast.

Each gradient is scaled to near unit length at an edge, and the cost is minus the squared dot product of the
two, less what that comes to by chance.
"""

import itertools
from functools import cached_property

import numpy as np

from mrfreg.measures._cells import PRODUCT, Cells
from mrfreg.measures._measure import NO_OVERLAP, Measure
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel, nan_kernel
from mrfreg.runtime.parallel import run_slabs

_EDGE = np.float32(0.02**2)
"""The squared difference across one voxel at which an edge counts half, in the linear stage."""
_NOISE_SAMPLES, _TISSUE, _OF_NOISE = 20_000, 0.08, 0.5
_NODE_SCALE, _SLOPE_SCALE = 0.4, 10
"""They bring the costs near the other measures', so that one smoothness weight suits them all."""


class GradientDirections(Measure):
    stencil = np.concatenate([np.eye(3), -np.eye(3)]) / 2

    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        ends, costs = fixed.reshape(-1, 6).T, np.empty(len(moving))
        _pose_costs(np.ascontiguousarray(ends[:3] - ends[3:]), moving, costs)
        return costs

    def adapt(self, warped: Array) -> None:
        self._edges[1] = self._edge_of(warped)

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        """The cost is a product of two tensors, one from each image, so it is a sum of six shifted products."""
        fixed, moving = self._normals, self._softened(padded, self._edges[1])
        fixed_strength, moving_strength = ((normals * normals).sum(0) / len(normals) for normals in (fixed, moving))
        costs: Array = np.zeros(1, np.float32)
        for i, j in itertools.combinations_with_replacement(range(len(fixed)), 2):
            first, second = (
                fixed[i] * fixed[j] - (i == j) * fixed_strength,
                moving[i] * moving[j] - (i == j) * moving_strength,
            )
            costs = costs - np.float32(_NODE_SCALE * (2 - (i == j))) * cells.means(first, second, self.weight, PRODUCT)
        return costs

    def slope(self, warped: Array) -> tuple[float, Array]:
        costs, (pulls, derivative, weight) = np.empty(len(warped)), self._buffers
        strides = np.array([warped[0].size, warped.shape[2], 1]) * self.non_singleton_axes
        images = self.fixed.reshape(-1), warped.reshape(-1), weight
        run_slabs(_pulls, len(warped), *images, strides, *self._edges, pulls, costs)
        run_slabs(_divergence, len(warped), pulls, strides, derivative.reshape(len(warped), -1))
        return float(costs.sum()), derivative

    @cached_property
    def _buffers(self) -> tuple[Array, Array, Array]:
        """The pulls have an empty plane at each end. The weight is zero on the rim of each plane."""
        inner = (slice(None), *(slice(1, -1) if used else slice(None) for used in self.non_singleton_axes[1:]))
        weight, depth = np.zeros_like(self.weight), len(self.weight)
        weight[inner] = _SLOPE_SCALE * self.weight[inner]
        return np.zeros((3, (depth + 2) * weight[0].size), np.float32), np.empty_like(weight), weight.reshape(depth, -1)

    def _edge_of(self, values: Array) -> np.float32:
        """The squared gradient at which an edge counts half: above the noise that is set, and above the image's own.

        The flattest quarter of the tissue shows mostly noise. Its edges would make the cost too rough to descend.
        """
        voxels = np.random.default_rng(0).integers(values.size, size=_NOISE_SAMPLES)
        flat = values.reshape(-1)
        voxels = voxels[(self.weight.reshape(-1)[voxels] > 0) & (flat[voxels] > _TISSUE)]
        strides = np.array([values[0].size, values.shape[2], 1])[self._axes, None]
        halves = (flat.take(voxels + strides, mode="clip") - flat.take(voxels - strides, mode="clip")) / 2
        own = float(np.quantile((halves**2).sum(0), 0.25)) if len(voxels) else 0.0
        return np.float32(max((2 * self.noise) ** 2, _OF_NOISE**2 * own))

    def _softened(self, values: Array, edge: np.float32) -> Array:
        gradient = np.array([_difference(values, axis) for axis in self._axes])
        return np.asarray(gradient / np.sqrt((gradient * gradient).sum(0) + edge))

    @cached_property
    def _normals(self) -> Array:
        return self._softened(self.fixed, self._edges[0])

    @cached_property
    def _edges(self) -> list[np.float32]:
        """The fixed image's and the moving one's, which are alike until `adapt` has seen the latter."""
        return [self._edge_of(self.fixed)] * 2

    @property
    def _axes(self) -> list[int]:
        return [axis for axis in range(3) if self.non_singleton_axes[axis]]


def _difference(values: Array, axis: int) -> Array:
    """Central differences, and zero on the two outer planes."""
    result = np.zeros_like(values)
    source, target = np.moveaxis(values, axis, 0), np.moveaxis(result, axis, 0)
    target[1:-1] = (source[2:] - source[:-2]) / 2
    return result


@nan_kernel
def _pose_costs(slopes: Array, moving: Array, costs: Array) -> None:
    """`slopes` (3, n) are the fixed scan's. Each row of `moving` holds six samples around each of the n points."""
    own, zero = np.empty((3, slopes.shape[1]), np.float32), np.float32(0)
    for pose in range(len(moving)):
        ends, total, count = moving[pose], zero, zero
        for n in range(slopes.shape[1]):
            for axis in range(3):
                own[axis, n] = ends[np.uint64(6 * n + axis)] - ends[np.uint64(6 * n + axis + 3)]
        for n in range(slopes.shape[1]):
            aa = slopes[0, n] * slopes[0, n] + slopes[1, n] * slopes[1, n] + slopes[2, n] * slopes[2, n]
            bb = own[0, n] * own[0, n] + own[1, n] * own[1, n] + own[2, n] * own[2, n]
            ab = slopes[0, n] * own[0, n] + slopes[1, n] * own[1, n] + slopes[2, n] * own[2, n]
            cost = (aa * bb * np.float32(1 / 3) - ab * ab) / ((aa + _EDGE) * (bb + _EDGE))
            total, count = total + (cost if bb >= 0 else zero), count + np.float32(bb >= 0)
        costs[pose] = total / count if count else NO_OVERLAP


@kernel
def _pulls(
    start: int, stop: int, fixed: Array, moving: Array, weight: Array, strides: Array, fixed_edge: np.float32,
    edge: np.float32, pulls: Array, costs: Array,
) -> None:  # fmt: skip
    """Each plane's cost, and its derivative by each voxel's three differences of the moving image."""
    (depth, area), rim, half = weight.shape, max(strides[1], strides[2]), np.float32(0.5)
    by_chance, count = np.float32(1 / ((strides[0] > 0) + (strides[1] > 0) + (strides[2] > 0))), area - 2 * rim
    fixed_slopes, moving_slopes = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for z in range(start, stop):
        first, used, cost = z * area + rim, weight[z, rim:], np.float32(0)
        for part in range(6):
            axis, values, out = (
                part % 3,
                fixed if part < 3 else moving,
                (fixed_slopes if part < 3 else moving_slopes)[part % 3],
            )
            stride = strides[axis] if axis or 0 < z < depth - 1 else 0
            ahead, behind = values[first + stride :], values[first - stride :]
            for n in range(count):
                out[n] = half * (ahead[n] - behind[n])
        by_own, by_other = np.empty(count, np.float32), np.empty(count, np.float32)
        for n in range(count):
            aa = (
                fixed_slopes[0, n] * fixed_slopes[0, n]
                + fixed_slopes[1, n] * fixed_slopes[1, n]
                + fixed_slopes[2, n] * fixed_slopes[2, n]
            )
            bb = (
                moving_slopes[0, n] * moving_slopes[0, n]
                + moving_slopes[1, n] * moving_slopes[1, n]
                + moving_slopes[2, n] * moving_slopes[2, n]
            )
            ab = (
                fixed_slopes[0, n] * moving_slopes[0, n]
                + fixed_slopes[1, n] * moving_slopes[1, n]
                + fixed_slopes[2, n] * moving_slopes[2, n]
            )
            scale = used[n] / ((aa + fixed_edge) * (bb + edge))
            here = scale * (by_chance * aa * bb - ab * ab)
            by_own[n], by_other[n] = -scale * ab, scale * by_chance * aa - here / (bb + edge)
            cost += here
        for axis in range(3):
            out, moves = pulls[axis, first + area :], np.float32(axis > 0 or 0 < z < depth - 1)
            for n in range(count):
                out[n] = moves * (by_own[n] * fixed_slopes[axis, n] + by_other[n] * moving_slopes[axis, n])
        costs[z] = cost


@kernel
def _divergence(start: int, stop: int, pulls: Array, strides: Array, derivative: Array) -> None:
    area = derivative.shape[1]
    for z in range(start, stop):
        for axis in range(3):
            first, out = (z + 1) * area, derivative[z]
            ahead, behind = pulls[axis, first + strides[axis] :], pulls[axis, first - strides[axis] :]
            for n in range(area):
                out[n] = (out[n] if axis else np.float32(0)) + behind[n] - ahead[n]


MEASURE = GradientDirections
