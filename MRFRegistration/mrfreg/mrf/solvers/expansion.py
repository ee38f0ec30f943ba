"""Expansion moves (thesis §2.4.2.1), each solved by QPBO so that the energy may be of any kind."""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.mrf.energy import Energy
from mrfreg.mrf.qpbo import qpbo
from mrfreg.progress import checkpoint


def solve(energy: Energy, start: Array, sweeps: int = 2) -> Array:
    labels = start
    for _ in range(sweeps):
        before = labels
        for label in range(energy.unary.shape[1]):
            checkpoint()
            labels = fuse(energy, labels, np.full_like(labels, label))
        if np.array_equal(before, labels):
            break
    return labels


def fuse(energy: Energy, current: Array, proposal: Array) -> Array:
    """Gives each node its current label or the proposed one, without raising the energy."""
    options = np.stack([current, proposal])
    firsts, seconds = options[:, energy.edges[:, 0]], options[:, energy.edges[:, 1]]
    tables = np.array([[energy.pair_costs(first, second) for second in seconds] for first in firsts])
    choice = qpbo(np.take_along_axis(energy.unary, options.T, 1), energy.edges, np.moveaxis(tables, -1, 0))
    return np.where(choice == 1, proposal, current)
