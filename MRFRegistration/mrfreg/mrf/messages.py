"""Sequential message passing, in wavefronts that run in parallel. TRW-S and belief propagation differ by a weight."""

import numpy as np

from mrfreg.errors import InputError
from mrfreg.mrf.energy import Energy, by_node
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

MOST_WORK = 10**10
"""Operations in one pass over the edges."""


class Messages:
    """An edge stores one message, the last one sent along it.

    With `reweighted`, each node shares its belief among the chains through it (Kolmogorov 2006). With a
    `temperature`, minima are soft, and exp(-belief / temperature) estimates a marginal probability.
    """

    def __init__(self, energy: Energy, reweighted: bool = False, temperature: float = 0.0) -> None:
        if energy.cliques:
            raise InputError("Message passing needs a pairwise energy: use expansion, swap, fusion or icm.")
        if energy.message_work * len(energy.edges) > MOST_WORK:
            raise InputError("Message passing would take too long on so many labels: use fewer, or use fastpd.")
        self._energy, self._temperature, count = energy, temperature, len(energy.unary)
        self._leaving, self._arriving = (by_node(ends, count) for ends in energy.edges.T)
        chains = np.maximum(np.diff(self._leaving[0]), np.diff(self._arriving[0]))
        self._chains = np.maximum(chains * reweighted, 1).astype(np.float32)
        depth = _depths(energy.edges, self._leaving[1], count)
        self._fronts = np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])
        self._messages = np.zeros((len(energy.edges), energy.unary.shape[1]), np.float32)
        self._labels, self._minima = np.empty(count, np.int64), np.empty(count)

    def sweep(self, count: int = 1) -> float:
        """Goes through the nodes and back. If `reweighted`, returns a lower bound on the energy, which never falls."""
        for number in range(2 * count):
            self._pass(forward=number % 2 == 0)
        return float(self._minima.sum())

    def beliefs(self) -> Array:
        """(nodes, labels), least 0 for each node, from one more sweep."""
        beliefs = np.empty_like(self._energy.unary)
        self._pass(forward=True)
        self._pass(forward=False, beliefs=beliefs)
        return beliefs

    def decoded(self, start: Array) -> Array:
        """Labels the nodes in turn, each given those before it; `start` if that is better. It spends the messages."""
        self._pass(forward=True, decodes=True)
        return self._labels if self._energy(self._labels) <= self._energy(start) else start

    def _pass(self, forward: bool, decodes: bool = False, beliefs: Array | None = None) -> None:
        ahead, behind = (self._leaving, self._arriving) if forward else (self._arriving, self._leaving)
        energy, messages = self._energy, self._messages
        outputs = self._labels, self._minima, np.empty((0, 0), np.float32) if beliefs is None else beliefs

        def update(first: int, last: int, front: Array) -> None:
            nodes = front[first:last]
            edges = _prepare_messages(nodes, energy.unary, self._chains, *ahead, *behind, messages, *outputs, decodes)
            if self._temperature:
                energy.soft_convolve(messages, edges, forward, self._temperature)
            else:
                energy.min_convolve(messages, edges, forward)

        for front in self._fronts if forward else self._fronts[::-1]:
            run_slabs(update, len(front), front, least=21 * (1 + 400 // messages.shape[1]), per_thread=1)


@kernel
def _depths(edges: Array, order: Array, count: int) -> Array:
    """The longest chain that leads to each node. Nodes of one depth share no edge."""
    depth = np.zeros(count, np.int64)
    for edge in order:
        depth[edges[edge, 1]] = max(depth[edges[edge, 1]], depth[edges[edge, 0]] + 1)
    return depth


@kernel
def _prepare_messages(
    nodes: Array, unary: Array, chains: Array, ahead_bounds: Array, ahead: Array, behind_bounds: Array, behind: Array,
    messages: Array, labels: Array, minima: Array, beliefs: Array, decodes: bool,
) -> Array:  # fmt: skip
    """Labels each node by its belief, and leaves belief / chains - message on the edges ahead, which it returns.

    When it `decodes`, it leaves a message that rules out every other label.
    """
    belief, total = np.empty(unary.shape[1], np.float32), 0
    for node in nodes:
        total += ahead_bounds[node + 1] - ahead_bounds[node]
    prepared = np.empty(total, np.int64)
    for node in nodes:
        for label in range(len(belief)):
            belief[label] = unary[node, label]
        onward = ahead[ahead_bounds[node] : ahead_bounds[node + 1]]
        for edges in (onward, behind[behind_bounds[node] : behind_bounds[node + 1]]):
            for edge in edges:
                for label in range(len(belief)):
                    belief[label] += messages[edge, label]
        cheapest, least = 0, belief[0]
        for label in range(len(belief)):
            if belief[label] < least:
                cheapest, least = label, belief[label]
        labels[node], minima[node] = cheapest, least
        for label in range(beliefs.shape[1]):
            beliefs[node, label] = belief[label] - least
        share = np.float32(1) / chains[node]
        for edge in onward:
            for label in range(len(belief)):
                onward_cost = share * (belief[label] - least) - messages[edge, label]
                messages[edge, label] = np.float32(1e20) * np.float32(label != cheapest) if decodes else onward_cost
            total -= 1
            prepared[total] = edge
    return prepared
