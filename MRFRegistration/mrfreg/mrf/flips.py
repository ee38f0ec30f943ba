"""Greedy single flips in a binary energy of any order. They finish a move that a cut of its reduction left open."""

from collections.abc import Sequence

import numpy as np

from mrfreg.mrf.energy import by_node
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel

_ROUNDS = 4


class Flips:
    def __init__(self, count: int, cliques: Sequence[Array]) -> None:
        """Each of `cliques` is (n, order). Their tables are laid end to end, so a member's flip is a stride in them."""
        sizes = np.cumsum([0] + [len(nodes) << nodes.shape[1] for nodes in cliques])
        self._origins = np.concatenate([size + np.arange(len(n)) for size, n in zip(sizes, cliques, strict=False)])
        strides = [np.tile(len(nodes) << np.arange(nodes.shape[1])[::-1], len(nodes)) for nodes in cliques]
        owners = np.repeat(np.arange(len(self._origins)), np.concatenate([[n.shape[1]] * len(n) for n in cliques]))
        self._bounds, places = by_node(np.concatenate([nodes.ravel() for nodes in cliques]), count)
        self._owners, self._strides = owners[places], np.concatenate(strides)[places]

    def __call__(self, slopes: Array, tables: Sequence[Array], ones: Array) -> None:
        """Improves the labelling `ones` in place. Each of `tables` is (2, ..., 2, n)."""
        costs = np.concatenate([table.ravel() for table in tables])
        _flip(self._bounds, self._owners, self._strides, self._origins.copy(), costs, slopes, ones)


@kernel
def _flip(bounds: Array, owners: Array, strides: Array, entry: Array, costs: Array, slopes: Array, ones: Array) -> None:
    for node in range(len(ones)):
        for place in range(bounds[node], bounds[node + 1]):
            entry[owners[place]] += ones[node] * strides[place]
    for _ in range(_ROUNDS):
        for node in range(len(ones)):
            sign = -1 if ones[node] else 1
            change = sign * slopes[node]
            for place in range(bounds[node], bounds[node + 1]):
                change += costs[entry[owners[place]] + sign * strides[place]] - costs[entry[owners[place]]]
            if change < 0:
                ones[node] = not ones[node]
                for place in range(bounds[node], bounds[node + 1]):
                    entry[owners[place]] += sign * strides[place]
