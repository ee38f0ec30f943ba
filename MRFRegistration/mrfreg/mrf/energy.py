"""The interface between a labelling problem and its solvers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from mrfreg.runtime.arrays import Array

_TABLE_ENTRIES = 250_000
"""Pair costs are tabulated for only so many entries at a time, which then stay in the cache."""


class Cliques(ABC):
    """Terms that each depend on the labels of one row of `nodes` (cliques, order) (thesis eq. 3.19)."""

    nodes: Array

    @abstractmethod
    def costs(self, *labels: Array) -> Array:
        """Each clique's cost when its k-th member takes `labels[k][clique]`."""


class TableCliques(Cliques):
    """Any costs, as `tables` (cliques, labels, ..., labels)."""

    def __init__(self, nodes: Array, tables: Array) -> None:
        self.nodes, self.tables = np.asarray(nodes, np.int64), tables

    def costs(self, *labels: Array) -> Array:
        return np.asarray(self.tables[np.arange(len(self.nodes)), *labels])


class Energy(ABC):
    """E(x) = Σ unary[i, x_i] + Σ pair_e(x_i, x_j) over the edges e = (i, j) + Σ cliques (thesis eqs. 3.12, 3.19)."""

    def __init__(self, unary: Array, edges: Array, cliques: Sequence[Cliques] = ()) -> None:
        self.unary = np.ascontiguousarray(unary, np.float32)
        self.edges = np.asarray(edges, np.int64).reshape(-1, 2)
        self.cliques = tuple(cliques)
        if (self.edges[:, 0] >= self.edges[:, 1]).any():
            raise ValueError("Each edge must name its lower node first.")

    @abstractmethod
    def pair_costs(self, first: Array, second: Array) -> Array:
        """Each edge's cost when its two ends take the labels `first[e]` and `second[e]`."""

    @abstractmethod
    def pair_tables(self, edges: Array) -> Array:
        """All the costs (edges, labels, labels) of some of the edges."""

    @property
    def message_work(self) -> int:
        """Roughly, the operations in one message."""
        return int(self.unary.shape[1] ** 2)

    def min_convolve(self, messages: Array, edges: Array, forward: bool) -> None:
        """Replaces row e of `messages` by b ↦ min over a of messages[e, a] + pair_e(a, b), for each e in `edges`.

        Unless `forward`, a is the label of the edge's second end and b that of its first.
        """
        for some, sums in self._sums(messages, edges, forward):
            messages[some] = sums.min(1)

    def soft_convolve(self, messages: Array, edges: Array, forward: bool, temperature: float) -> None:
        """The same, with the soft minimum."""
        for some, sums in self._sums(messages, edges, forward):
            messages[some] = soft_minimum(sums, 1, temperature)

    def factors(self) -> list[Cliques]:
        """The edges and the cliques alike."""
        return [terms for terms in (_Pairs(self), *self.cliques) if len(terms.nodes)]

    def __call__(self, labels: Array) -> float:
        unary = self.unary[np.arange(len(labels)), labels].sum(dtype=float)
        return float(unary + sum(terms.costs(*labels[terms.nodes.T]).sum(dtype=float) for terms in self.factors()))

    def _sums(self, messages: Array, edges: Array, forward: bool) -> Iterator[tuple[Array, Array]]:
        count = 1 + _TABLE_ENTRIES // messages.shape[1] ** 2
        for first in range(0, len(edges), count):
            some = edges[first : first + count]
            tables = self.pair_tables(some)
            yield some, messages[some, :, None] + (tables if forward else tables.transpose(0, 2, 1))


class _Pairs(Cliques):
    def __init__(self, energy: Energy) -> None:
        self.nodes, self._energy = energy.edges, energy

    def costs(self, *labels: Array) -> Array:
        return self._energy.pair_costs(*labels)


class TableEnergy(Energy):
    """Any pairwise costs, as `tables` (edges, labels, labels)."""

    def __init__(self, unary: Array, edges: Array, tables: Array, cliques: Sequence[Cliques] = ()) -> None:
        super().__init__(unary, edges, cliques)
        self.tables = tables

    @staticmethod
    def of_cliques(unary: Array, cliques: Sequence[Cliques]) -> "TableEnergy":
        """An energy with no edges."""
        return TableEnergy(unary, np.empty((0, 2)), np.empty((0, *unary.shape[1:] * 2)), cliques)

    def pair_costs(self, first: Array, second: Array) -> Array:
        return np.asarray(self.tables[np.arange(len(first)), first, second])

    def pair_tables(self, edges: Array) -> Array:
        return np.asarray(self.tables[edges])


def soft_minimum(costs: Array, axis: int, temperature: float) -> Array:
    """-T · log Σ exp(-costs / T) along an axis."""
    least = costs.min(axis, keepdims=True)
    spread = np.exp(np.maximum((least - costs) / temperature, -60)).sum(axis)
    return np.asarray(least.squeeze(axis) - temperature * np.log(spread))


def grid_runs(shape: tuple[int, ...], length: int) -> tuple[Array, Array]:
    """Every `length` nodes in a row of a lattice whose nodes are numbered in C order, and the axis of each run."""
    nodes = np.arange(np.prod(shape)).reshape(shape)
    along = [np.moveaxis(nodes, axis, 0) for axis in range(len(shape))]
    runs = [
        np.stack([line[k : k + max(len(line) - length + 1, 0)].ravel() for k in range(length)], 1) for line in along
    ]
    return np.concatenate(runs), np.repeat(np.arange(len(shape)), [len(part) for part in runs])


def grid_edges(shape: tuple[int, ...]) -> Array:
    """The edges between a lattice's neighbours."""
    return grid_runs(shape, 2)[0]


def by_node(ends: Array, count: int) -> tuple[Array, Array]:
    """(bounds, places), where places[bounds[i]:bounds[i + 1]] are those at which `ends` holds node i."""
    return np.concatenate([[0], np.cumsum(np.bincount(ends, minlength=count))]), np.argsort(ends, kind="stable")
