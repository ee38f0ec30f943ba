"""Swap moves (thesis §2.4.2.1), solved by QPBO. Swaps that share no label are made together, as in a tournament."""

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.moves import Moves
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = True


def solve(energy: Energy, start: Array, sweeps: int = 3) -> Array:
    labels = np.arange(energy.unary.shape[1])
    return Moves(energy).sweep(start, [((total - labels) % len(labels)).take for total in labels], sweeps)
