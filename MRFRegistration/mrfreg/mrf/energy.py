"""The interface between a labelling problem and its solvers."""

from abc import ABC, abstractmethod

import numpy as np

from mrfreg.arrays import Array


class Energy(ABC):
    """E(x) = Σ unary[i, x_i] + Σ pair_e(x_i, x_j) over the edges e = (i, j), where i < j (thesis eq. 3.12)."""

    def __init__(self, unary: Array, edges: Array) -> None:
        self.unary = np.ascontiguousarray(unary, np.float32)
        self.edges = np.asarray(edges, np.int64).reshape(-1, 2)

    @abstractmethod
    def pair_costs(self, first: Array, second: Array) -> Array:
        """Each edge's cost when its two ends take the labels `first[e]` and `second[e]`."""

    @abstractmethod
    def min_convolve(self, messages: Array, edges: Array, forward: bool) -> None:
        """Replaces row e of `messages` by b ↦ min over a of messages[e, a] + pair_e(a, b), for each e in `edges`.

        Unless `forward`, a is the label of the edge's second end and b that of its first.
        """

    def __call__(self, labels: Array) -> float:
        unary = self.unary[np.arange(len(labels)), labels].sum(dtype=float)
        return float(unary + self.pair_costs(*labels[self.edges].T).sum(dtype=float))


class TableEnergy(Energy):
    """Any pairwise costs, as `tables` (edges, labels, labels)."""

    def __init__(self, unary: Array, edges: Array, tables: Array) -> None:
        super().__init__(unary, edges)
        self.tables = tables

    def pair_costs(self, first: Array, second: Array) -> Array:
        return np.asarray(self.tables[np.arange(len(first)), first, second])

    def min_convolve(self, messages: Array, edges: Array, forward: bool) -> None:
        tables = self.tables[edges] if forward else self.tables[edges].transpose(0, 2, 1)
        messages[edges] = (messages[edges, :, None] + tables).min(1)


def grid_edges(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The edges between neighbours of a lattice whose nodes are numbered in C order, and the axis of each."""
    nodes = np.arange(np.prod(shape)).reshape(shape)
    along = [np.moveaxis(nodes, axis, 0) for axis in range(len(shape))]
    edges = [np.stack([line[:-1].ravel(), line[1:].ravel()], 1) for line in along]
    return np.concatenate(edges), np.repeat(np.arange(len(shape)), [len(part) for part in edges])
