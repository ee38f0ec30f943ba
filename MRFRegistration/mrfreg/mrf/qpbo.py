"""Roof duality for binary energies that need not be submodular (Kolmogorov and Rother 2007)."""

import maxflow
import numpy as np

from mrfreg.runtime.arrays import Array

UNLABELLED = -1


def qpbo(slopes: Array, edges: Array, products: Array) -> Array:
    """A partial labelling of Σ slopes[i] · x_i + Σ products[e] · x_i · x_j: 0, 1 or UNLABELLED.

    Writing the labelled nodes into any labelling never raises its energy. Node i + n of the graph stands for
    "not i", which turns a supermodular edge into a submodular one between the two halves.
    """
    count = len(slopes)
    slopes, crossed = _centred(slopes, edges, products), np.outer(products > 0, (0, count))
    mirrored = np.concatenate([edges + crossed, edges + count - crossed])
    plain, negated = _cut(np.concatenate([slopes, -slopes]), mirrored, np.tile(np.abs(products) / 2, 2)).reshape(2, -1)
    return np.where(plain != negated, plain, UNLABELLED)


def improvement(slopes: Array, edges: Array, products: Array) -> Array:
    """A whole labelling, as booleans, that is no worse than all zeros.

    What QPBO leaves open is cut again, with each positive x · y overpriced as (x + y) / 2, which is submodular.
    """
    labels = qpbo(slopes, edges, products)
    ones, is_open = labels == 1, labels == UNLABELLED
    if is_open.any():
        inner = is_open[edges].all(1)
        slopes = slopes + np.bincount(edges.ravel(), (products[:, None] * ones[edges[:, ::-1]]).ravel(), len(slopes))
        slopes, kept = _centred(slopes, edges[inner], products[inner]), inner & (products < 0)
        ones[is_open] = _cut(slopes[is_open], (np.cumsum(is_open) - 1)[edges[kept]], -products[kept] / 2)
    return np.asarray(ones)


def _centred(slopes: Array, edges: Array, products: Array) -> Array:
    """The slopes once each x · y is written as (x + y - [x ≠ y]) / 2."""
    return np.asarray(slopes + np.bincount(edges.ravel(), products.repeat(2) / 2, len(slopes)))


def _cut(slopes: Array, edges: Array, strengths: Array) -> Array:
    """Minimises Σ slopes[i] · x_i + Σ strengths[e] · [x_i ≠ x_j]."""
    graph = maxflow.Graph[float](len(slopes), len(edges))
    nodes = graph.add_grid_nodes(len(slopes))
    if len(edges):
        graph.add_edges(*edges.T, strengths, strengths)
    graph.add_grid_tedges(nodes, np.maximum(slopes, 0), np.maximum(-slopes, 0))
    graph.maxflow()
    return np.asarray(graph.get_grid_segments(nodes))
