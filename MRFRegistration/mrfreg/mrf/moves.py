"""The fusion move (thesis eq. 2.11), of which expansions and swaps are special cases."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.flips import Flips
from mrfreg.mrf.qpbo import improvement
from mrfreg.mrf.reduction import Reduction
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import checkpoint

Proposal = Callable[[Array], Array]
"""Makes a labelling from the current one."""


class Moves:
    def __init__(self, energy: Energy) -> None:
        self._energy, self._factors = energy, energy.factors()
        nodes = [terms.nodes for terms in self._factors]
        if energy.cliques:
            self._reduction, self._flips = Reduction(len(energy.unary), nodes), Flips(len(energy.unary), nodes)

    def fuse(self, current: Array, proposal: Array) -> Array:
        """Gives each node its current label or the proposed one, without raising the energy."""
        checkpoint()
        options, count = np.stack([current, proposal]), len(current)
        keeps, takes = np.take_along_axis(self._energy.unary, options.T, 1).T
        slopes, tables = takes.astype(float) - keeps, []
        for terms in self._factors:
            corners = itertools.product(*(options[:, members] for members in terms.nodes.T))
            costs = np.array([terms.costs(*labels) for labels in corners], float)
            tables.append(costs.reshape(*[2] * terms.nodes.shape[1], -1))
        if not tables:
            return np.where(slopes < 0, proposal, current)
        if not self._energy.cliques:
            return np.where(improvement(*self._pairwise(slopes, tables[0])), proposal, current)
        ones = improvement(*self._reduction(slopes, tables))[:count]
        self._flips(slopes, tables, ones)
        return np.where(ones, proposal, current)

    def sweep(self, start: Array, proposals: Iterable[Proposal], sweeps: int) -> Array:
        """Fuses each proposal in turn, until a whole sweep changes nothing."""
        labels, proposals = start, list(proposals)
        for _ in range(sweeps):
            before = labels
            for propose in proposals:
                if not np.array_equal(proposal := propose(labels), labels):
                    labels = self.fuse(labels, proposal)
            if np.array_equal(before, labels):
                break
        return labels

    def _pairwise(self, slopes: Array, table: Array) -> tuple[Array, Array, Array]:
        (a, b), (c, d) = table
        first, second = self._energy.edges.T
        slopes += np.bincount(first, c - a, len(slopes)) + np.bincount(second, b - a, len(slopes))
        return slopes, self._energy.edges, a + d - b - c
