"""The difference between neighbours' updates (thesis eqs. 3.16 and 3.22), which are bounded and composed (§3.6.2)."""

import numpy as np

from mrfreg.mrf.energy import grid_edges
from mrfreg.mrf.vectors import Differences
from mrfreg.regularizers.labelling._regularizer import Regularizer
from mrfreg.runtime.arrays import Array


def terms(current: Array) -> Differences:
    edges = grid_edges(current.shape[:3])
    return Differences(edges, np.array([[1, -1]]), np.zeros((1, len(edges), 3)), np.ones((1, len(edges))))


REGULARIZER = Regularizer(terms, composes=True)
