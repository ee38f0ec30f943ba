"""Roof duality for binary energies that need not be submodular (Kolmogorov and Rother 2007)."""

import maxflow
import numpy as np

from mrfreg.arrays import Array

UNLABELLED = -1


def qpbo(unary: Array, edges: Array, tables: Array) -> Array:
    """A partial labelling of the energy with `unary` (nodes, 2) and `tables` (edges, 2, 2): 0, 1 or UNLABELLED.

    Writing the labelled nodes into any labelling never raises its energy. Node i + n of the graph stands for
    "not i", which turns a supermodular edge into a submodular one between the two halves.
    """
    count, (first, second) = len(unary), edges.T
    (a, b), (c, d) = np.moveaxis(tables.astype(np.float64), 0, -1)
    # table(x, y) = a + (c + d - a - b) / 2 · x + (b + d - a - c) / 2 · y + coupling · [x ≠ y]
    coupling = (b + c - a - d) / 2
    slope = unary[:, 1].astype(np.float64) - unary[:, 0]
    slope += np.bincount(first, (c + d - a - b) / 2, count) + np.bincount(second, (b + d - a - c) / 2, count)
    crossed, strength = count * (coupling < 0), np.abs(coupling)

    graph = maxflow.Graph[float](2 * count, 2 * len(edges))
    nodes = graph.add_grid_nodes(2 * count)
    graph.add_edges(first, second + crossed, strength, strength)
    graph.add_edges(first + count, second + count - crossed, strength, strength)
    rising, falling = np.maximum(slope, 0), np.maximum(-slope, 0)
    graph.add_grid_tedges(nodes, np.concatenate([rising, falling]), np.concatenate([falling, rising]))
    graph.maxflow()
    plain, negated = graph.get_grid_segments(nodes).reshape(2, count)
    return np.where(plain != negated, plain, UNLABELLED)
