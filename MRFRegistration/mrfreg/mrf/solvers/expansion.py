"""Expansion moves (thesis §2.4.2.1), each solved by QPBO so that the energy may be of any kind."""

from functools import partial

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.moves import Moves
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = True


def solve(energy: Energy, start: Array, sweeps: int = 2) -> Array:
    proposals = [partial(np.full_like, fill_value=label) for label in range(energy.unary.shape[1])]
    return Moves(energy).sweep(start, proposals, sweeps)
