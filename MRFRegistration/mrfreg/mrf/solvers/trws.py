"""Sequential tree-reweighted message passing (Kolmogorov 2006), in wavefronts that run in parallel."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.jit import kernel
from mrfreg.mrf.energy import Energy
from mrfreg.parallel import run_slabs


def solve(energy: Energy, start: Array, sweeps: int = 2) -> Array:
    """Each sweep goes through the nodes and back. An edge stores one message, the last one sent along it.

    A last pass labels the nodes in turn, each given the labels before it.
    """
    count = len(energy.unary)
    leaving, arriving = (_edges_by_node(ends, count) for ends in energy.edges.T)
    chains = np.maximum(np.maximum(np.diff(leaving[0]), np.diff(arriving[0])), 1).astype(np.float32)
    depth = _depths(energy.edges, leaving[1], count)
    fronts = np.split(np.argsort(depth, kind="stable"), np.cumsum(np.bincount(depth))[:-1])
    messages = np.zeros((len(energy.edges), energy.unary.shape[1]), np.float32)
    labels = np.empty_like(start)

    def update(first: int, last: int, front: Array, forward: bool, decodes: bool) -> None:
        ahead, behind = (leaving, arriving) if forward else (arriving, leaving)
        edges = _prepare_messages(front[first:last], energy.unary, chains, *ahead, *behind, messages, labels, decodes)
        energy.min_convolve(messages, edges, forward)

    for number in range(2 * sweeps + 1):
        forward, least = number % 2 == 0, 21 * (1 + 400 // messages.shape[1])
        for front in fronts if forward else fronts[::-1]:
            run_slabs(update, len(front), front, forward, number == 2 * sweeps, least=least)
    return labels if energy(labels) <= energy(start) else start


def _edges_by_node(ends: Array, count: int) -> tuple[Array, Array]:
    """(bounds, edges), where edges[bounds[i]:bounds[i + 1]] have node i at this end."""
    return np.concatenate([[0], np.cumsum(np.bincount(ends, minlength=count))]), np.argsort(ends, kind="stable")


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
    messages: Array, labels: Array, decodes: bool,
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
        best, least = 0, belief[0]
        for label in range(len(belief)):
            if belief[label] < least:
                best, least = label, belief[label]
        labels[node] = best
        share = np.float32(1) / chains[node]
        for edge in onward:
            for label in range(len(belief)):
                onward_cost = share * (belief[label] - least) - messages[edge, label]
                messages[edge, label] = np.float32(1e20) * np.float32(label != best) if decodes else onward_cost
            total -= 1
            prepared[total] = edge
    return prepared
