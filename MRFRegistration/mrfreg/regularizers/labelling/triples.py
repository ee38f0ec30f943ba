"""True second differences, on cliques of three (thesis eq. 4.5). They leave every affine motion free."""

import numpy as np

from mrfreg.mrf.energy import grid_runs
from mrfreg.mrf.vectors import Differences
from mrfreg.regularizers.labelling._regularizer import Regularizer
from mrfreg.runtime.arrays import Array


def terms(current: Array) -> Differences:
    runs, _ = grid_runs(current.shape[:3], 3)
    first, middle, last = current.reshape(-1, 3)[runs.T]
    return Differences(runs, np.array([[1, -2, 1]]), (first - 2 * middle + last)[None], np.ones((1, len(runs))))


REGULARIZER = Regularizer(terms, order=3)
