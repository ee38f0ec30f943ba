"""The fast case of a vector energy: a quadratic penalty on differences, between labels on an even lattice."""

import itertools
from typing import Any

import numpy as np

from mrfreg.mrf.energy import Energy, TableEnergy, soft_minimum
from mrfreg.mrf.vectors import Differences, VectorCliques, VectorEnergy
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import intrinsic, kernel

_LANES = 8
"""Messages are computed for this many edges at once, one in each SIMD lane."""
_SOFT_EDGES = 64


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
        for some in np.array_split(edges, 1 + len(edges) // _SOFT_EDGES):
            costs = messages[some].T.reshape(*self._counts, len(some))
            for axis, (count, step) in enumerate(zip(self._counts, self._steps, strict=True)):
                ticks = step * np.arange(count, dtype=np.float32)
                gaps = (ticks[:, None] - ticks)[..., None] + self._offsets[some, axis] * (1 if forward else -1)
                sums = costs[:, :, :, None] + (self._weights[some] * gaps**2)[:, None, None]
                costs = soft_minimum(sums, 0, temperature)  # the axis just done goes last, so all three come round
            messages[some] = costs.reshape(messages.shape[1], len(some)).T


@intrinsic
def _least_sum(
    typing_context: Any, source: Any, at: Any, penalty: Any, gap: Any, target: Any, to: Any, stride: Any, count: Any
) -> Any:
    """target[to] = the least source[at + a · stride] + penalty[gap + a] for a < count. Each element is a row of lanes.

    Written as loops over the lanes, the running minimum would not stay in a register, and take twice as long.
    """
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.FloatType(), _LANES)

        def row(array: int, further: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(builder.bitcast(data, lanes.as_pointer()), [builder.add(arguments[array + 1], further)])

        least = cgutils.alloca_once_value(builder, ir.Constant(lanes, [1e30] * _LANES))
        with cgutils.for_range(builder, arguments[7]) as loop:
            cost = builder.load(row(0, builder.mul(loop.index, arguments[6])), align=4)
            cost, before = builder.fadd(cost, builder.load(row(2, loop.index), align=4)), builder.load(least)
            builder.store(builder.select(builder.fcmp_ordered("<", cost, before), cost, before), least)
        builder.store(builder.load(least), row(4, arguments[7].type(0)), align=4)

    index = types.intp
    return types.void(source, index, penalty, index, target, index, index, index), generate


@kernel
def _by_axis(
    messages: Array, edges: Array, counts: Array, steps: Array, offsets: Array, weights: Array, sign: np.float32
) -> None:
    """Along each axis in turn, from label a to label b. `penalty` is indexed by a - b + count - 1."""
    labels, widest = messages.shape[1], max(counts[0], counts[1], counts[2])
    source, target = np.zeros((labels, _LANES), np.float32), np.zeros((labels, _LANES), np.float32)
    penalty = np.zeros((2 * widest, _LANES), np.float32)
    for first in range(0, len(edges), _LANES):
        lanes, stride = min(_LANES, len(edges) - first), labels
        for lane in range(lanes):
            edge = np.uint64(edges[first + lane])
            for label in range(labels):
                source[label, lane] = messages[edge, label]
        for axis in range(3):
            count = counts[axis]
            stride //= count
            for lane in range(lanes):
                offset, weight = sign * offsets[edges[first + lane], axis], weights[edges[first + lane]]
                for gap in range(2 * count - 1):
                    difference = offset + np.float32(gap - count + 1) * steps[axis]
                    penalty[gap, lane] = weight * difference * difference
            for block in range(0, labels, count * stride):
                for line in range(block, block + stride):
                    for b in range(count):
                        _least_sum(source, line, penalty, count - 1 - b, target, line + b * stride, stride, count)
            source, target = target, source
        for lane in range(lanes):
            edge = np.uint64(edges[first + lane])
            for label in range(labels):
                messages[edge, label] = source[label, lane]
