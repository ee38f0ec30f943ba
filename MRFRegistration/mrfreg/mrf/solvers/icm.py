"""Iterated conditional modes (thesis §2.2): each node in turn takes its best label. The baseline."""

import itertools

import numpy as np

from mrfreg.mrf.energy import Energy, by_node
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.progress import checkpoint

HIGHER_ORDER = True


def solve(energy: Energy, start: Array, sweeps: int = 8) -> Array:
    """Nodes of one colour share no clique, so they can all move at once."""
    count, factors = len(start), energy.factors()
    links = [two for terms in factors for two in itertools.permutations(terms.nodes.T, 2)]
    centre, beside = np.concatenate([np.zeros((2, 0), int), *links], 1)
    bounds, places = by_node(centre, count)
    colours, labels = _colours(bounds, beside[places]), start

    def costs(trial: Array) -> Array:
        """Of all the terms that each node has a part in."""
        checkpoint()
        total = energy.unary[np.arange(count), trial].astype(float)
        for terms in factors:
            clique_costs = terms.costs(*trial[terms.nodes.T])
            total += sum(np.bincount(members, clique_costs, count) for members in terms.nodes.T)
        return np.asarray(total)

    for _ in range(sweeps):
        before = labels
        for colour in range(colours.max() + 1):
            moving, least = colours == colour, costs(labels)
            for label in range(energy.unary.shape[1]):
                clique_costs = costs(np.where(moving, label, labels))
                labels, least = (
                    np.where(moving & (clique_costs < least), label, labels),
                    np.minimum(clique_costs, least),
                )
        if np.array_equal(before, labels):
            break
    return labels


@kernel
def _colours(bounds: Array, neighbours: Array) -> Array:
    count = len(bounds) - 1
    colours, taken_for = np.full(count, count), np.full(count + 1, -1)
    for node in range(count):
        for other in neighbours[bounds[node] : bounds[node + 1]]:
            taken_for[colours[other]] = node
        colours[node] = 0
        while taken_for[colours[node]] == node:
            colours[node] += 1
    return colours
