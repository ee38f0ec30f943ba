"""The fast case of a vector energy: a quadratic penalty on differences, between labels on an even lattice."""

import itertools

import numpy as np

from mrfreg.mrf.energy import Energy, TableEnergy, soft_minimum
from mrfreg.mrf.vectors import Differences, VectorCliques, VectorEnergy
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel

_LANES = 64
"""Messages are computed for this many edges at once, one in each SIMD lane."""


def energy_of(unary: Array, terms: Differences, vectors: Array) -> Energy:
    """The fastest form that the terms and the labels' `vectors` allow."""
    if terms.nodes.shape[1] > 2:
        return TableEnergy.of_cliques(unary, [VectorCliques(terms, vectors)])
    is_quadratic = terms.power == 2 and terms.limit == np.inf and np.array_equal(terms.stencils, [[1, -1]])
    return (QuadraticEnergy if is_quadratic and _is_lattice(vectors) else VectorEnergy)(unary, terms, vectors)


def _is_lattice(vectors: Array) -> bool:
    if vectors.ndim > 2:
        return False
    ticks = [np.unique(column) for column in vectors.T]
    return (
        np.prod([len(along) for along in ticks]) == len(vectors)
        and np.array_equal(list(itertools.product(*ticks)), vectors)
        and all(np.allclose(np.diff(along, 2), 0, atol=1e-6 * np.ptp(along)) for along in ticks)
    )


class QuadraticEnergy(VectorEnergy):
    """The penalty separates by axis, so a message costs labels^(4/3) operations in place of labels²."""

    def __init__(self, unary: Array, terms: Differences, vectors: Array) -> None:
        super().__init__(unary, terms, vectors)
        self._offsets, self._weights = (np.ascontiguousarray(a[0], np.float32) for a in (terms.offsets, terms.weights))
        self._counts = np.array([len(np.unique(column)) for column in vectors.T])
        self._steps = (np.ptp(vectors, axis=0) / np.maximum(self._counts - 1, 1)).astype(np.float32)

    @property
    def message_work(self) -> int:
        return int(self._counts.prod() * self._counts.sum())

    def min_convolve(self, messages: Array, edges: Array, forward: bool) -> None:
        sign = np.float32(1 if forward else -1)
        _by_axis(messages, edges, self._counts, self._steps, self._offsets, self._weights, sign)

    def soft_convolve(self, messages: Array, edges: Array, forward: bool, temperature: float) -> None:
        for some in np.array_split(edges, 1 + len(edges) // _LANES):
            costs = messages[some].T.reshape(*self._counts, len(some))
            for axis, (count, step) in enumerate(zip(self._counts, self._steps, strict=True)):
                ticks = step * np.arange(count, dtype=np.float32)
                gaps = (ticks[:, None] - ticks)[..., None] + self._offsets[some, axis] * (1 if forward else -1)
                sums = costs[:, :, :, None] + (self._weights[some] * gaps**2)[:, None, None]
                costs = soft_minimum(sums, 0, temperature)  # the axis just done goes last, so all three come round
            messages[some] = costs.reshape(messages.shape[1], len(some)).T


@helper
def _one_axis(source: Array, target: Array, penalty: Array, count: int, stride: int) -> None:
    """A min-convolution along the axis whose labels are `stride` apart. `penalty` is indexed by a - b + count - 1."""
    for label in range(len(source)):
        b = label // stride % count
        least_cost = target[label]
        costs, extra = source[label - b * stride], penalty[count - 1 - b]
        for lane in range(_LANES):
            least_cost[lane] = costs[lane] + extra[lane]
        for a in range(1, count):
            costs, extra = source[label + (a - b) * stride], penalty[a - b + count - 1]
            for lane in range(_LANES):
                least_cost[lane] = min(least_cost[lane], costs[lane] + extra[lane])


@kernel
def _by_axis(
    messages: Array, edges: Array, counts: Array, steps: Array, offsets: Array, weights: Array, sign: np.float32
) -> None:
    labels, widest = messages.shape[1], max(counts[0], counts[1], counts[2])
    buffers, penalty = np.zeros((2, labels, _LANES), np.float32), np.zeros((2 * widest, _LANES), np.float32)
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
