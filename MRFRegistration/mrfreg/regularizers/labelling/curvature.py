"""The approximated curvature penalty (thesis eq. 4.6): second differences that take the third node as standing still.

It is pairwise, and exact for no update. It charges even a uniform update, so it needs many cycles.
"""

import numpy as np

from mrfreg.mrf.energy import grid_runs
from mrfreg.mrf.vectors import Differences
from mrfreg.regularizers.labelling._regularizer import Regularizer
from mrfreg.runtime.arrays import Array


def terms(current: Array) -> Differences:
    edges, axes = grid_runs(current.shape[:3], 2)
    bends, is_inner = np.zeros((3, *current.shape), np.float32), np.zeros((3, *current.shape[:3]))
    for axis in range(3):
        np.moveaxis(bends[axis], axis, 0)[1:-1] = np.diff(np.moveaxis(current, axis, 0), 2, 0)
        np.moveaxis(is_inner[axis], axis, 0)[1:-1] = 1
    offsets, weights = bends.reshape(3, -1, 3)[axes, edges.T], is_inner.reshape(3, -1)[axes, edges.T] / 2
    return Differences(edges, np.array([[-2, 1], [1, -2]]), offsets, weights)


REGULARIZER = Regularizer(terms, momentum=0.9)
