"""The difference between neighbours' whole displacements (thesis eqs. 3.17 and 4.3)."""

import numpy as np

from mrfreg.mrf.energy import grid_edges
from mrfreg.mrf.vectors import Differences
from mrfreg.regularizers.labelling._regularizer import Regularizer
from mrfreg.runtime.arrays import Array


def terms(current: Array) -> Differences:
    edges = grid_edges(current.shape[:3])
    first, second = current.reshape(-1, 3)[edges.T]
    return Differences(edges, np.array([[1, -1]]), (first - second)[None], np.ones((1, len(edges))))


REGULARIZER = Regularizer(terms)
