"""Labels that stand for vectors, with penalties on weighted sums of them. Costs are computed on demand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfreg.mrf.energy import Cliques, Energy
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs


@dataclass(frozen=True, eq=False)
class Differences:
    """Clique c costs Σ over t of weights[t, c] · min(|offsets[t, c] + Σ stencils[t, k] · v_k|, limit)^power.

    v_k is the vector of its k-th member's label. `nodes` is (cliques, order), `offsets` (terms, cliques, 3).
    """

    nodes: Array
    stencils: Array
    offsets: Array
    weights: Array
    power: int = 2
    limit: float = np.inf


class VectorCliques(Cliques):
    """`vectors` is (labels, 3), or (nodes, labels, 3) where each node has labels of its own."""

    def __init__(self, terms: Differences, vectors: Array) -> None:
        self.nodes = np.ascontiguousarray(terms.nodes, np.int64)
        arrays = vectors.reshape(-1, *vectors.shape[-2:]), terms.stencils, terms.offsets, terms.weights
        self.arguments: tuple[Any, ...] = (
            self.nodes,
            *(np.ascontiguousarray(array, np.float32) for array in arrays),
            terms.power == 1,
            np.float32(min(terms.limit, 1e15) ** 2),
        )

    def costs(self, *labels: Array) -> Array:
        costs = np.empty(len(self.nodes), np.float32)
        run_slabs(_costs, len(costs), tuple(map(np.ascontiguousarray, labels)), *self.arguments, costs, least=20_000)
        return costs


class VectorEnergy(Energy):
    """An energy whose edges are `terms` of order two."""

    def __init__(self, unary: Array, terms: Differences, vectors: Array) -> None:
        super().__init__(unary, terms.nodes)
        self._pairs = VectorCliques(terms, vectors)

    def pair_costs(self, first: Array, second: Array) -> Array:
        return self._pairs.costs(first, second)

    def pair_tables(self, edges: Array) -> Array:
        tables = np.zeros((len(edges), *self.unary.shape[1:] * 2), np.float32)
        _tables(edges, tables, *self._pairs.arguments)
        return tables


@helper
def _penalty(z: np.float32, y: np.float32, x: np.float32, is_absolute: bool, most: np.float32) -> np.float32:
    square = min(z * z + y * y + x * x, most)
    return np.sqrt(square) if is_absolute else square


@kernel
def _costs(
    start: int, stop: int, labels: tuple[Array, ...], nodes: Array, vectors: Array, stencils: Array, offsets: Array,
    weights: Array, is_absolute: bool, most: np.float32, costs: Array,
) -> None:  # fmt: skip
    is_shared = len(vectors) == 1
    for clique in range(np.uint64(start), np.uint64(stop)):
        cost = np.float32(0)
        for term in range(len(stencils)):
            z, y, x = offsets[term, clique, 0], offsets[term, clique, 1], offsets[term, clique, 2]
            for k in range(len(labels)):
                node, label = np.uint64(0 if is_shared else nodes[clique, k]), np.uint64(labels[k][clique])
                z += stencils[term, k] * vectors[node, label, 0]
                y += stencils[term, k] * vectors[node, label, 1]
                x += stencils[term, k] * vectors[node, label, 2]
            cost += weights[term, clique] * _penalty(z, y, x, is_absolute, most)
        costs[clique] = cost


@kernel
def _tables(
    edges: Array, tables: Array, nodes: Array, vectors: Array, stencils: Array, offsets: Array, weights: Array,
    is_absolute: bool, most: np.float32,
) -> None:  # fmt: skip
    labels = vectors.shape[1]
    seconds = np.empty((3, labels), np.float32)
    for row, edge in enumerate(edges):
        first, second = min(nodes[edge, 0], len(vectors) - 1), min(nodes[edge, 1], len(vectors) - 1)
        for term in range(len(stencils)):
            share, weight = stencils[term, 0], weights[term, edge]
            for axis in range(3):
                for b in range(labels):
                    seconds[axis, b] = offsets[term, edge, axis] + stencils[term, 1] * vectors[second, b, axis]
            for a in range(labels):
                z, y, x = share * vectors[first, a, 0], share * vectors[first, a, 1], share * vectors[first, a, 2]
                for b in range(labels):
                    cost = _penalty(z + seconds[0, b], y + seconds[1, b], x + seconds[2, b], is_absolute, most)
                    tables[row, a, b] += weight * cost
