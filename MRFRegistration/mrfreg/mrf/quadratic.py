"""Labels that are vectors, with a quadratic penalty on their differences. Pair costs are never tabulated."""

import itertools

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import helper, kernel
from mrfreg.mrf.energy import Energy

_LANES = 64
"""Messages are computed for this many edges at once, one in each SIMD lane."""


class QuadraticEnergy(Energy):
    """pair_e(a, b) = weights[e] · |offsets[e] + vectors[a] - vectors[b]|²: eq. 3.22 on the total displacement.

    Where the `vectors` (labels, 3) form an evenly spaced lattice the penalty separates by axis, and a message
    costs labels^(4/3) operations in place of labels².
    """

    def __init__(self, unary: Array, edges: Array, vectors: Array, offsets: Array, weights: Array) -> None:
        super().__init__(unary, edges)
        self.vectors, self.offsets, self.weights = (
            np.ascontiguousarray(array, np.float32) for array in (vectors, offsets, weights)
        )
        ticks = [np.unique(column) for column in self.vectors.T]
        self._counts = np.array([len(along) for along in ticks])
        self._steps = np.array([np.ptp(along) / max(len(along) - 1, 1) for along in ticks], np.float32)
        self._is_lattice = (
            self._counts.prod() == len(vectors)
            and np.array_equal(list(itertools.product(*ticks)), self.vectors)
            and all(np.allclose(np.diff(along), step) for along, step in zip(ticks, self._steps, strict=True))
        )

    def pair_costs(self, first: Array, second: Array) -> Array:
        difference = self.offsets + self.vectors.take(first, 0) - self.vectors.take(second, 0)
        return np.asarray(self.weights * np.einsum("ij,ij->i", difference, difference))

    def min_convolve(self, messages: Array, edges: Array, forward: bool) -> None:
        sign = np.float32(1 if forward else -1)
        if self._is_lattice:
            _by_axis(messages, edges, self._counts, self._steps, self.offsets, self.weights, sign)
        else:
            _by_pair(messages, edges, np.ascontiguousarray(self.vectors.T), self.offsets, self.weights, sign)


@kernel
def _by_pair(messages: Array, edges: Array, vectors: Array, offsets: Array, weights: Array, sign: np.float32) -> None:
    best = np.empty(messages.shape[1], np.float32)
    for edge in edges:
        message, weight = messages[edge], weights[edge]
        for b in range(len(best)):
            best[b] = 1e30
        for a in range(len(best)):
            z = sign * offsets[edge, 0] + vectors[0, a]
            y = sign * offsets[edge, 1] + vectors[1, a]
            x = sign * offsets[edge, 2] + vectors[2, a]
            cost = message[a]
            for b in range(len(best)):
                dz, dy, dx = z - vectors[0, b], y - vectors[1, b], x - vectors[2, b]
                best[b] = min(best[b], cost + weight * (dz * dz + dy * dy + dx * dx))
        for b in range(len(best)):
            message[b] = best[b]


@helper
def _one_axis(source: Array, target: Array, penalty: Array, count: int, stride: int) -> None:
    """A min-convolution along the axis whose labels are `stride` apart. `penalty` is indexed by a - b + count - 1."""
    for label in range(len(source)):
        b = label // stride % count
        best = target[label]
        costs, extra = source[label - b * stride], penalty[count - 1 - b]
        for lane in range(_LANES):
            best[lane] = costs[lane] + extra[lane]
        for a in range(1, count):
            costs, extra = source[label + (a - b) * stride], penalty[a - b + count - 1]
            for lane in range(_LANES):
                best[lane] = min(best[lane], costs[lane] + extra[lane])


@kernel
def _by_axis(
    messages: Array, edges: Array, counts: Array, steps: Array, offsets: Array, weights: Array, sign: np.float32
) -> None:
    labels = messages.shape[1]
    buffers, penalty = np.zeros((2, labels, _LANES), np.float32), np.zeros((labels * 2, _LANES), np.float32)
    for first in range(0, len(edges), _LANES):
        batch = edges[first : first + _LANES]
        for lane, edge in enumerate(batch):
            for label in range(labels):
                buffers[0, label, lane] = messages[edge, label]
        stride = labels
        for axis in range(3):
            count = counts[axis]
            stride //= count
            for lane, edge in enumerate(batch):
                for gap in range(2 * count - 1):
                    difference = sign * offsets[edge, axis] + np.float32(gap - count + 1) * steps[axis]
                    penalty[gap, lane] = weights[edge] * difference * difference
            _one_axis(buffers[axis % 2], buffers[1 - axis % 2], penalty, count, stride)
        for lane, edge in enumerate(batch):
            for label in range(labels):
                messages[edge, label] = buffers[1, label, lane]
